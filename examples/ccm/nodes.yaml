# Shortened output of "kubectl get nodes -o yaml", to try explain and validate with.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-01-05T09:00:00Z"
    name: worker-1
    uid: 6f1c0d52-0000-4000-8000-000000000001
  spec:
    taints:
    - effect: NoSchedule
      key: node.cloudprovider.kubernetes.io/uninitialized
      value: "true"
  status:
    capacity:
      cpu: "2"
      memory: 4Gi
    conditions:
    - lastHeartbeatTime: "2026-01-05T09:00:10Z"
      status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-01-05T09:00:00Z"
    name: worker-2
    uid: 6f1c0d52-0000-4000-8000-000000000002
  spec:
    providerID: example://1002
  status:
    conditions:
    - lastHeartbeatTime: "2026-01-05T09:00:10Z"
      status: Unknown
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-01-05T09:00:00Z"
    name: worker-3
    uid: 6f1c0d52-0000-4000-8000-000000000003
  spec:
    providerID: example://1003
  status:
    conditions:
    - lastHeartbeatTime: "2026-01-05T09:00:10Z"
      status: Unknown
      type: Ready
kind: List
metadata:
  resourceVersion: ""
