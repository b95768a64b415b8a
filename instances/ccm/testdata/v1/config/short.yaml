project: 0123
labels: {country: no, version: 1.10, owner: Zoë 😀, path: a/b}
instances:
  maxStaleness: 1m
  anyClusterTag: true
  deletion: {misses: 10}
