inventory: servers.yaml   # relative to this file; read again when it changes
instances:                # the library's options
  maxStaleness: 30s
nodeGroups:               # for validate
  tag: pool               # the server tag that names its group
  declared: [{name: web, min: 1, max: 5, target: 2}]
