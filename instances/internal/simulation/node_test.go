package simulation

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/mapper"
)

const autoscalerTaint = "ToBeDeletedByClusterAutoscaler"

// A node is the history of one Node object, from its registration to its deletion.
type node struct {
	name   string
	life   span
	states []state
}

// A state is what a Node showed from some time on.
type state struct {
	since time.Duration
	// machine is the one whose kubelet wrote to the Node last.
	machine *machine
	// source is the machine whose metadata initialized the Node, or nil before that.
	source     *machine
	providerID string
	heartbeat  time.Duration

	silent, announced, shutdown, outOfService bool
}

// hasOwnID reports whether the provider ID is that of the machine which the kubelet runs on.
func (s state) hasOwnID() bool { return s.providerID == s.machine.providerID }

func (n *node) at(t time.Duration) state {
	for _, s := range slices.Backward(n.states) {
		if s.since <= t {
			return s
		}
	}
	return n.states[0]
}

func (n *node) last() state { return n.states[len(n.states)-1] }

// first returns the first time, from a given one on, at which something was true of the Node, or never.
func (n *node) first(from time.Duration, is func(state) bool) time.Duration {
	if n.life.has(from) && is(n.at(from)) {
		return from
	}
	for _, s := range n.states {
		if s.since >= from && is(s) {
			return s.since
		}
	}
	return never
}

// wasTakenOver reports whether the Node has come to stand for another machine than it did at first.
func (n *node) wasTakenOver(t time.Duration) bool {
	s := n.at(t)
	return s.machine != n.states[0].machine || s.providerID != "" && !s.hasOwnID()
}

func isInitialized(s state) bool { return s.source != nil }
func isSilent(s state) bool      { return s.silent }
func isReporting(s state) bool   { return !s.silent }
func isShutDown(s state) bool    { return s.shutdown }

// record adds a change of a Node to its history.
func (w *world) record(event watch.Event) {
	object, ok := event.Object.(*v1.Node)
	if !ok {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()

	if event.Type == watch.Added {
		w.nodes = append(w.nodes, &node{name: object.Name, life: span{w.now(), never}})
	}
	n := w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == object.Name && n.life.to == never })]
	if event.Type == watch.Deleted {
		n.life.to = w.now()
		return
	}

	hasTaint := func(key string) bool {
		return slices.ContainsFunc(object.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == key })
	}
	_, ready := nodeutil.GetNodeCondition(&object.Status, v1.NodeReady)
	n.life.from = min(n.life.from, object.CreationTimestamp.Sub(w.start))
	n.states = append(n.states, state{
		since:        w.now(),
		machine:      w.byLabel[object.Status.NodeInfo.MachineID],
		source:       w.byLabel[object.Labels[v1.LabelInstanceTypeStable]],
		providerID:   object.Spec.ProviderID,
		heartbeat:    ready.LastHeartbeatTime.Sub(w.start),
		silent:       ready.Status == v1.ConditionUnknown,
		announced:    hasTaint(autoscalerTaint),
		shutdown:     hasTaint(cloudproviderapi.TaintNodeShutdown),
		outOfService: hasTaint(v1.TaintNodeOutOfService),
	})
}

// others returns the other Nodes of a Node's part at some time.
func (w *world) others(n *node, t time.Duration) (others []*node) {
	for _, other := range w.nodes {
		if other != n && other.life.has(t) && other.last().machine.part == n.last().machine.part {
			others = append(others, other)
		}
	}
	return others
}

// canFind reports whether the CCM runs, and the requests that look for a Node's server have a chance.
func (w *world) canFind(s state, t time.Duration) bool {
	m := s.machine
	switch {
	case s.providerID != "":
		return w.canRead(m.part, m.part.idOp(), w.firstWithID(s.providerID), t)
	case m.part.hasByID && !w.canRead(m.part, mapper.OpLookupByID, m, t): // A match may have to be confirmed.
		return false
	case w.givesUUID && m.life.has(t): // A matching system UUID needs no other part's answer.
		return w.canSearch(m.part, m, t)
	default:
		return !slices.ContainsFunc(w.parts, func(p *part) bool { return !w.canSearch(p, m, t) })
	}
}

func (w *world) firstWithID(providerID string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.providerID == providerID })]
}
