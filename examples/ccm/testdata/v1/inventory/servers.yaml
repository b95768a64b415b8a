servers:
- id: 0123
  name: worker-1
  state: running
  type: 1e3
  region: no
  zone: no-1
  addresses:
  - {type: InternalIP, address: 192.0.2.10}
  - {type: ExternalIP, address: "2001:db8::1"}
  - {type: Hostname, address: worker-1}
  - {type: InternalDNS, address: worker-1.internal}
  - {type: ExternalDNS, address: worker-1.example.com}
  tags: {version: 1.10, owner: Zoë 😀}
- {id: 2, name: worker-2, state: stopped, region: no}
