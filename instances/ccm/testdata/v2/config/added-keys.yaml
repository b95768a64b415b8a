tokenFile: token.txt
instances:
  namesakeMaxAge: 5m
  tagLabels: {pool: example.com/pool, no: 010}
  addresses:
    families: [IPv4]
    external: [192.0.2.0/24]
    prefer: [10.2.0.0/16, 10.1.0.0/16]
    order: backend
  deletion: {misses: 4, minNodeAge: 1m}
  sync: {instanceType: true, labels: yes, topology: on, providerID: true, outOfServiceAfter: 2m}
  parts:
    metal:
      maxStaleness: 0s
      tagLabels: {}
      addresses: {order: stable}
      deletion: {misses: 5}
    idle:
