package fakecluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
)

const (
	// reportPeriod is how often a kubelet writes a status that has not changed. In between, a real
	// one only renews its Lease, which the Node does not show.
	reportPeriod       = 5 * time.Minute
	defaultGracePeriod = 50 * time.Second
)

// Kubelet keeps a Node Ready, as a kubelet with --cloud-provider=external does. It runs whether
// or not the CCM does. It is safe for concurrent use.
type Kubelet struct {
	cluster *Cluster
	node    *v1.Node // what it registers

	// The cluster's kubeletMu protects the following fields.
	running   bool
	heartbeat *time.Timer // nil unless it is running and connected
}

// lease stands for a Node's Lease, which all kubelets of one name share.
type lease struct {
	holders int
	expiry  *time.Timer // nil while it has holders
}

// StartKubelet starts a kubelet, which registers its Node with the uninitialized taint. The options
// stand for its flags and its machine: [fake.ProviderID], [fake.NodeIP], [fake.SystemUUID] and
// [fake.Label].
//
// If a Node of that name exists, the kubelet takes it over. The UID, provider ID, labels, taints
// and addresses stay. The Ready condition, system UUID and node IP become the kubelet's own.
func (c *Cluster) StartKubelet(name string, options ...fake.NodeOption) (*Kubelet, error) {
	if c.options.GracePeriod < 0 {
		return nil, fmt.Errorf("the option GracePeriod is %v; use zero for the default", c.options.GracePeriod)
	}
	k := &Kubelet{cluster: c, node: fake.Node(name, options...)}
	if !slices.ContainsFunc(k.node.Spec.Taints, isUninitialized) {
		fake.Uninitialized()(k.node)
	}
	if err := k.Start(); err != nil {
		return nil, err
	}
	return k, nil
}

func isUninitialized(taint v1.Taint) bool {
	return taint.Key == cloudproviderapi.TaintExternalCloudProvider
}

// Start starts the kubelet again, or restarts it. Only then does it register a Node that was deleted.
func (k *Kubelet) Start() error {
	k.cluster.kubeletMu.Lock()
	defer k.cluster.kubeletMu.Unlock()

	node := k.node.DeepCopy()
	k.setStatus(node)
	switch err := k.cluster.api.register(node); {
	case apierrors.IsAlreadyExists(err):
		k.report()
	case err != nil:
		return fmt.Errorf("registering a Node: %w", err)
	}

	k.running = true
	k.connectLocked()
	return nil
}

// Stop ends the kubelet, as when its server stops or dies. After the grace period the Node's Ready
// condition becomes Unknown, and keeps the time of the last heartbeat.
func (k *Kubelet) Stop() {
	k.cluster.kubeletMu.Lock()
	defer k.cluster.kubeletMu.Unlock()
	k.running = false
	k.disconnectLocked()
}

// Disconnect cuts the kubelet off from the API server. The Node goes silent, as after [Kubelet.Stop].
func (k *Kubelet) Disconnect() {
	k.cluster.kubeletMu.Lock()
	defer k.cluster.kubeletMu.Unlock()
	k.disconnectLocked()
}

// Reconnect lets a kubelet that was disconnected report again, unless it was stopped meanwhile.
func (k *Kubelet) Reconnect() {
	k.cluster.kubeletMu.Lock()
	defer k.cluster.kubeletMu.Unlock()
	if !k.running || k.heartbeat != nil {
		return
	}

	// After a short gap the status is as the kubelet left it, so it has nothing to write.
	if node := k.cluster.Node(k.node.Name); node != nil && readyCondition(node).Status != v1.ConditionTrue {
		k.report()
	}
	k.connectLocked()
}

func (k *Kubelet) connectLocked() {
	if k.heartbeat != nil {
		return
	}
	k.heartbeat = time.AfterFunc(reportPeriod, k.beat)

	l := k.cluster.leases[k.node.Name]
	if l == nil {
		l = &lease{}
		k.cluster.leases[k.node.Name] = l
	}
	l.holders++
	if l.expiry != nil {
		l.expiry.Stop()
		l.expiry = nil
	}
}

func (k *Kubelet) disconnectLocked() {
	if k.heartbeat == nil {
		return
	}
	k.heartbeat.Stop()
	k.heartbeat = nil

	c, name := k.cluster, k.node.Name
	l := c.leases[name]
	l.holders--
	if l.holders > 0 {
		return
	}

	var expiry *time.Timer
	expiry = time.AfterFunc(cmp.Or(c.options.GracePeriod, defaultGracePeriod), func() {
		c.kubeletMu.Lock()
		defer c.kubeletMu.Unlock()
		if l.expiry == expiry { // Otherwise a kubelet came back while this waited for the lock.
			delete(c.leases, name)
			c.api.change(name, markSilent)
		}
	})
	l.expiry = expiry
}

func (k *Kubelet) beat() {
	k.cluster.kubeletMu.Lock()
	defer k.cluster.kubeletMu.Unlock()
	if k.heartbeat != nil {
		k.report()
		k.heartbeat.Reset(reportPeriod)
	}
}

// report writes the status to the Node of the kubelet's name, if there is one.
func (k *Kubelet) report() { k.cluster.api.change(k.node.Name, k.setStatus) }

func (k *Kubelet) setStatus(node *v1.Node) {
	setReady(node, v1.ConditionTrue, "KubeletReady").LastHeartbeatTime = metav1.Now().Rfc3339Copy()
	node.Status.NodeInfo = k.node.Status.NodeInfo

	nodeIPs := k.node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]
	if nodeIPs == "" {
		delete(node.Annotations, cloudproviderapi.AnnotationAlphaProvidedIPAddr)
	} else {
		fake.NodeIP(nodeIPs)(node)
	}

	// A kubelet gives the first addresses, and leaves them to the CCM from then on.
	if len(node.Status.Addresses) > 0 {
		return
	}
	for ip := range strings.FieldsFuncSeq(nodeIPs, func(r rune) bool { return r == ',' }) {
		node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip})
	}
	node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeHostName, Address: node.Name})
}

// markSilent does what kube-controller-manager does when a Node's Lease has run out.
func markSilent(node *v1.Node) { setReady(node, v1.ConditionUnknown, "NodeStatusUnknown") }

func setReady(node *v1.Node, status v1.ConditionStatus, reason string) *v1.NodeCondition {
	ready := readyCondition(node)
	if ready.Status != status {
		ready.LastTransitionTime = metav1.Now().Rfc3339Copy()
	}
	ready.Status, ready.Reason = status, reason
	return ready
}

// readyCondition returns the Node's Ready condition, after adding an empty one if it has none.
func readyCondition(node *v1.Node) *v1.NodeCondition {
	conditions := &node.Status.Conditions
	i := slices.IndexFunc(*conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady })
	if i < 0 {
		i = len(*conditions)
		*conditions = append(*conditions, v1.NodeCondition{Type: v1.NodeReady})
	}
	return &(*conditions)[i]
}
