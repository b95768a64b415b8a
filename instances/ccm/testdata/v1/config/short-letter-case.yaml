---
PROJECT: 0123
Labels: {country: no, version: 1.10, owner: Zoë 😀, path: a/b}
Instances:
  maxstaleness: 60s
  AnyClusterTag: ON
  DELETION: {Misses: 010, never: No}
nodegroups:
---
# An empty second document is no document.
