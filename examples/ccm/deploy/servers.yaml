servers:
- id: "1001"
  name: worker-1
  state: running   # starting, running, stopping, stopped, suspended, terminating, terminated, unknown
  type: small
  region: north
  zone: north-a
  addresses: [{type: InternalIP, address: 192.0.2.10}]
  tags: {pool: web}
- id: "1002"
  name: worker-2
  state: stopped
  type: small
  region: north
  zone: north-a
  addresses: [{type: InternalIP, address: 192.0.2.11}]
  tags: {pool: web}
