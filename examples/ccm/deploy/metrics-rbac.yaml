# The right to read the CCM's /metrics. Add your Prometheus' service account to the subjects.
apiVersion: v1
kind: ServiceAccount
metadata: {name: example-ccm-metrics, namespace: kube-system}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: example-ccm-metrics}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: example-ccm-metrics}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-ccm-metrics}
subjects:
- {kind: ServiceAccount, name: example-ccm-metrics, namespace: kube-system}
