---
kind: Node
metadata: {name: a}
---
kind: Node
metadata: {name: b}
spec:
status: null
---
