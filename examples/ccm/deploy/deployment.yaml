apiVersion: apps/v1
kind: Deployment
metadata: {name: example-ccm, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: example-ccm}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}   # a node has room for one pod
  template:
    metadata:
      labels: {app.kubernetes.io/name: example-ccm}
    spec:
      serviceAccountName: example-ccm
      priorityClassName: system-cluster-critical
      # The pod network may itself be waiting for nodes to be initialized.
      hostNetwork: true
      # Add any other taint that your nodes start with. Tolerating all would keep the pod on a drained node.
      tolerations:
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
      - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
      - {key: node.cilium.io/agent-not-ready, operator: Exists}
      - {key: karpenter.sh/unregistered, operator: Exists}
      - {key: ebs.csi.aws.com/agent-not-ready, operator: Exists}
      - {key: efs.csi.aws.com/agent-not-ready, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      - {key: CriticalAddonsOnly, operator: Exists}
      containers:
      - name: ccm
        image: example-ccm
        imagePullPolicy: IfNotPresent
        args:
        - --cloud-provider=example
        - --cloud-config=/etc/ccm/config.yaml
        - --leader-elect=true
        - --leader-elect-resource-name=example-ccm
        ports:
        - {name: https, containerPort: 10258}
        livenessProbe:
          # An uninitialized node may have no IP yet, and then neither has the pod.
          httpGet: {host: 127.0.0.1, port: https, scheme: HTTPS, path: /healthz}
          initialDelaySeconds: 15
        resources:
          # This fits 1,000 Nodes. Memory grows with their number, because the CCM caches each one.
          requests: {cpu: 50m, memory: 192Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: config, mountPath: /etc/ccm, readOnly: true}
      volumes:
      - name: config
        configMap: {name: example-ccm}
