project: prod
labels: {a: b}
instances:
  maxStaleness: 0s
  timeout: 5s
  requestsPerSecond: 2.5
  matchers: [name, shortName, nameAsID, "label:id", "annotation:example.com/id", systemUUID, ip]
  clusterTags: [cluster=prod, owned]
  anyClusterTag: true
  excludeSelector: edge in (a, b)
  deletion:
    never: true
    unclaimed: true
    minNodeAge: 1m30s
    misses: 4
    missInterval: 10s
    witnesses: 0
    blindHold: 0
  topology:
    regionFromZone: dropLetter
    regions: &renames {no: 010, Main Hall: main}
    zones: *renames
  addresses:
    families: [IPv6, IPv4]
    include: [10.0.0.0/8, "2001:db8::/32"]
    exclude: [10.1.0.0/16]
    trusted: [172.16.0.0/12]
nodeGroups:
  tag: pool
  detachedTag: detached
  revisionTag: revision
  declared:
  - &web {name: web, role: node, min: 1, max: 5, target: 2, revision: 007}
  - {<<: *web, name: 2024, target: 3}
  - {name: bastions, role: bastion, min: 1}
