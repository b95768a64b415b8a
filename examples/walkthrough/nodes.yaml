apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: worker-1}}
- {apiVersion: v1, kind: Node, metadata: {name: worker-2}, spec: {providerID: "acme://south/1"}}
- {apiVersion: v1, kind: Node, metadata: {name: worker-3}, spec: {providerID: "acme://south/2"}}
