package fake

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// Node builds a Node. Without options it has only a name: its kubelet is silent, and it
// has no creation time, so a missing server makes it gone at once.
func Node(name string, options ...NodeOption) *v1.Node {
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, option := range options {
		option(node)
	}
	return node
}

// NodeOption changes a Node.
type NodeOption func(*v1.Node)

// ProviderID sets the whole provider ID, such as "fake://1".
func ProviderID(providerID string) NodeOption {
	return func(node *v1.Node) { node.Spec.ProviderID = providerID }
}

// Uninitialized adds the taint of a kubelet with --cloud-provider=external.
func Uninitialized() NodeOption {
	return func(node *v1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{
			Key:    cloudproviderapi.TaintExternalCloudProvider,
			Value:  "true",
			Effect: v1.TaintEffectNoSchedule,
		})
	}
}

// Age gives the Node a creation time that long ago, and a UID. All the deletion rules
// then apply to it.
func Age(age time.Duration) NodeOption {
	return func(node *v1.Node) {
		node.CreationTimestamp = metav1.NewTime(time.Now().Add(-age))
		node.UID = uuid.NewUUID()
	}
}

// Ready sets the Ready condition, with a heartbeat now. True and False are a reporting
// kubelet. Unknown is a silent one, which keeps the heartbeat that it has.
func Ready(status v1.ConditionStatus) NodeOption {
	return func(node *v1.Node) {
		ready := v1.NodeCondition{Type: v1.NodeReady, Status: status, LastHeartbeatTime: metav1.Now()}
		for i, condition := range node.Status.Conditions {
			if condition.Type == v1.NodeReady {
				if status == v1.ConditionUnknown {
					ready.LastHeartbeatTime = condition.LastHeartbeatTime
				}
				node.Status.Conditions[i] = ready
				return
			}
		}
		node.Status.Conditions = append(node.Status.Conditions, ready)
	}
}

// Label sets a label.
func Label(key, value string) NodeOption {
	return func(node *v1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) }
}

// NodeIP records a kubelet's --node-ip: one IP, or two with a comma between.
func NodeIP(ips string) NodeOption {
	return func(node *v1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cloudproviderapi.AnnotationAlphaProvidedIPAddr, ips)
	}
}

// SystemUUID sets the firmware's UUID, as a kubelet reports it.
func SystemUUID(systemUUID string) NodeOption {
	return func(node *v1.Node) { node.Status.NodeInfo.SystemUUID = systemUUID }
}
