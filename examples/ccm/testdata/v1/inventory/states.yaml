servers:
- {id: 1, name: a, state: starting}
- {id: 2, name: b, state: stopping}
- {id: 3, name: c, state: terminating}
- {id: 4, name: d, state: terminated}
- {id: 5, name: e, state: unknown}
