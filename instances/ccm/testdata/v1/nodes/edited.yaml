Kind: nodelist
Items:
- Metadata: {Name: 0123, labels: &labels {rack: 7, spot: no, version: 1.10}, creationTimestamp: null}
  newField: {of: [a, later, release]}
  status: &status
    capacity: {cpu: 2}
    conditions: [{type: ready, status: true}, {type: networkunavailable, status: FALSE}, {type: Other, status: fine}]
- metadata: {name: 456, labels: {<<: *labels, rack: 8}}
  spec: {ProviderId: example://2, unschedulable: yes}
  status: *status
