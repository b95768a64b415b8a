package mapper

import (
	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodeutil "k8s.io/component-helpers/node/util"
)

// Reporting reports whether the node's kubelet is alive, as far as Kubernetes
// knows: Ready is True or False, with a heartbeat time. The time's age does not
// matter, as kube-controller-manager turns Ready to Unknown within a minute of a
// real loss. Ready=True needs no heartbeat time, on a Node that has a creation time.
func Reporting(node *v1.Node) bool {
	_, ready := nodeutil.GetNodeCondition(&node.Status, v1.NodeReady)
	switch {
	case ready == nil:
		return false
	case ready.Status == v1.ConditionTrue:
		return !ready.LastHeartbeatTime.IsZero() || !node.CreationTimestamp.IsZero()
	case ready.Status == v1.ConditionFalse:
		return !ready.LastHeartbeatTime.IsZero()
	default:
		return false
	}
}

// Uninitialized reports whether the node still has the taint that its kubelet set
// for a cloud provider to remove.
func Uninitialized(node *v1.Node) bool {
	for i := range node.Spec.Taints {
		if node.Spec.Taints[i].Key == cloudproviderapi.TaintExternalCloudProvider {
			return true
		}
	}
	return false
}
