inventory: servers.yaml   # relative to this file; read again when it changes
instances:                # the library's options
  maxStaleness: 30s
