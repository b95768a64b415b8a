apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      alpha.kubernetes.io/provided-node-ip: 192.0.2.10
      owner: Zoë 😀
    creationTimestamp: "2026-01-05T09:00:00Z"
    deletionTimestamp: "2026-01-06T09:00:00Z"
    finalizers:
    - example.com/drain
    labels:
      images: cached
      topology.kubernetes.io/zone: north-a
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:status:
          f:conditions:
            k:{"type":"Ready"}:
              .: {}
      manager: kubelet
      operation: Update
      time: "2026-01-05T09:00:10Z"
    name: worker-1
    ownerReferences:
    - apiVersion: example.com/v1
      kind: Claim
      name: claim-1
      uid: uid-0
    resourceVersion: "42"
    uid: uid-1
  spec:
    podCIDR: 10.244.0.0/24
    podCIDRs:
    - 10.244.0.0/24
    providerID: example://1001
    taints:
    - effect: NoSchedule
      key: node.cloudprovider.kubernetes.io/uninitialized
      value: "true"
    unschedulable: true
  status:
    addresses:
    - address: 192.0.2.10
      type: InternalIP
    allocatable:
      cpu: 1900m
    capacity:
      cpu: "2"
    conditions:
    - lastHeartbeatTime: "2026-01-05T09:00:10Z"
      lastTransitionTime: "2026-01-05T09:00:00Z"
      message: kubelet is posting ready status
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 10250
    images:
    - names:
      - registry.example/pause:3.10
      sizeBytes: 320368
    nodeInfo:
      kubeletVersion: v1.34.3
      systemUUID: 11223344-5566-7788-99aa-bbccddeeff00
    volumesAttached:
    - devicePath: ""
      name: kubernetes.io/csi/example^1
    volumesInUse:
    - kubernetes.io/csi/example^1
kind: List
metadata:
  resourceVersion: ""
