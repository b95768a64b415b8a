---
Servers:
- <<: &common {Region: no, State: STOPPED}
  ID: 0123
  Name: &name worker-1
  state: Running
  TYPE: 1e3
  Zone: no-1
  Addresses:
  - {Type: internalip, Address: 192.0.2.10}
  - {type: EXTERNALIP, address: "2001:db8::1"}
  - {type: hostname, address: *name}
  - {type: internaldns, address: worker-1.internal}
  - {type: externalDNS, address: worker-1.example.com}
  Tags: {version: 1.10, owner: Zoë 😀}
- {<<: *common, id: 2, name: worker-2}
---
