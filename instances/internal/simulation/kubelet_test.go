package simulation

// This file models kubelets and kube-controller-manager.

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/mapper"
)

// Kubernetes' defaults.
const (
	monitorPeriod = 5 * time.Second  // of the lifecycle loop
	gracePeriod   = 50 * time.Second // until a kubelet without a heartbeat counts as silent
	statusPeriod  = 5 * time.Minute  // of a kubelet's unchanged status
	sweepPeriod   = 5 * time.Minute  // of the node controller's questions about every Node
)

// heartbeats is one round of every kubelet, and of kube-controller-manager.
func (w *world) heartbeats() {
	for _, m := range w.machines {
		w.kubelet(m)
	}

	for _, m := range w.machines {
		r := w.nodeOf(m)
		if r != nil && w.now()-r.lastBeat > gracePeriod && !silent(r.Node) {
			w.report(r, v1.ConditionUnknown)
		}
	}
}

// nodeOf returns the machine's own Node, or nil.
func (w *world) nodeOf(m *machine) *record {
	if r := w.records[m.name]; r != nil && r.owner == m {
		return r
	}
	return nil
}

func (w *world) reachesAPIServer(m *machine) bool {
	return m.booted && m.state == mapper.StateRunning && w.now() >= m.cutUntil
}

func (w *world) kubelet(m *machine) {
	if !w.reachesAPIServer(m) {
		return
	}
	if !m.registered {
		w.join(m)
		return
	}

	r := w.nodeOf(m)
	if r == nil {
		return // a kubelet registers only once
	}

	r.lastBeat = w.now()
	r.contradicted = r.contradicted || r.missed
	status := w.ownReadiness(m)
	if readiness(r.Node) != status || w.now()-r.lastStatus >= statusPeriod {
		w.report(r, status)
	}
}

func (w *world) ownReadiness(m *machine) v1.ConditionStatus {
	if w.now() < m.readyAt {
		return v1.ConditionFalse
	}
	return v1.ConditionTrue
}

// join gives a machine a Node, unless it has to wait for its predecessor's to be deleted.
//
// Exclusion: a kubelet takes over an old Node before that is initialized. An operator deletes it first.
func (w *world) join(m *machine) {
	old := w.records[m.name]
	sameID := old != nil && old.Spec.ProviderID == m.providerID

	switch {
	case old == nil:
	case (sameID || m.usurps) && !mapper.Uninitialized(old.Node):
		w.takeOver(old, m)
		return
	case m.evicts || sameID || old.Spec.ProviderID == "":
		w.forget(old)
		w.must(w.cluster.Delete(m.name))
	default:
		return
	}

	m.readyAt = w.now() + m.warmUp
	w.register(m, m.newNode(-w.skew), v1.ConditionFalse)
}

func (w *world) takeOver(r *record, m *machine) {
	w.dropDuties(r)
	w.referee.protect(m)
	m.registered = true

	// Until its next hit, the adapter may know only that the old server is absent.
	r.contradicted = true
	r.owner = m
	r.lastBeat = w.now()
	w.report(r, v1.ConditionTrue)
}

func (w *world) register(m *machine, node *v1.Node, status v1.ConditionStatus) {
	w.referee.protect(m)
	m.registered = true

	w.setReadiness(node, status)
	node, err := w.cluster.Client().CoreV1().Nodes().Create(w.t.Context(), node, metav1.CreateOptions{})
	w.must(err)
	w.records[m.name] = &record{Node: node, owner: m, lastBeat: w.now(), lastStatus: w.now()}
}

func (w *world) report(r *record, status v1.ConditionStatus) {
	r.lastStatus = w.now()
	w.must(w.cluster.UpdateStatus(r.Name, func(node *v1.Node) {
		w.setReadiness(node, status)
		node.Status.NodeInfo.SystemUUID = r.owner.systemUUID()
	}))
}

func (w *world) setReadiness(node *v1.Node, status v1.ConditionStatus) {
	heartbeat := metav1.NewTime(time.Now().Add(w.skew))
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status, LastHeartbeatTime: heartbeat}}
}

func readiness(node *v1.Node) v1.ConditionStatus { return node.Status.Conditions[0].Status }

func silent(node *v1.Node) bool { return readiness(node) == v1.ConditionUnknown }

func hasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

func hasShutdownTaint(node *v1.Node) bool { return hasTaint(node, cloudproviderapi.TaintNodeShutdown) }

func taintKeys(node *v1.Node) []string {
	var keys []string
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	return keys
}
