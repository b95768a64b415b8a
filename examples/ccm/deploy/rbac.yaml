apiVersion: v1
kind: ServiceAccount
metadata: {name: example-ccm, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: example-ccm}
rules:
# These rules for Nodes and events also cover instances.sync.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, update, patch, delete]
- apiGroups: [""]
  resources: [nodes/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To check who is asking for /metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: example-ccm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-ccm}
subjects:
- {kind: ServiceAccount, name: example-ccm, namespace: kube-system}
# With --use-service-account-credentials, instances.sync acts as this account. Kubernetes has a role
# of its own for the other one, node-controller.
- {kind: ServiceAccount, name: node-sync-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: example-ccm, namespace: kube-system}
rules:
# Leader election. RBAC cannot limit create to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [example-ccm]
  verbs: [get, update]
# The cluster's client CA, for /metrics.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [get, list, watch]
# The rest is only for --use-service-account-credentials. Add the names of the CCM's own controllers.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [create]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [node-controller, node-sync-controller]
  verbs: [get]
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [node-controller, node-sync-controller]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: example-ccm, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: example-ccm}
subjects:
- {kind: ServiceAccount, name: example-ccm, namespace: kube-system}
