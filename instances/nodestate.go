package instances

import (
	"time"

	v1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
)

// A nodeState is what we remember of one Node. Most of a cached answer's time goes into fetching
// this from memory, so what a healthy node does not need is behind a pointer, or at the end.
type nodeState struct {
	// All but calls and addresses is guarded by tracker.mu.

	calls [askMetadata + 1]callSlot // by question

	// node is the informer's copy if fromInformer is set, and else the last one asked about.
	node             *v1.Node
	askedAt          time.Time
	fromInformer     bool
	reporting, ready bool
	// removed says that the state is not in the tracker, so nothing that is recorded in it counts.
	removed bool

	// busy is set while the node is being looked up. The first question to wait for that makes idle.
	busy bool
	idle chan struct{}

	// These two are the evidence. sinceHit is nil while it is empty.
	keptByHit keptByHit
	sinceHit  *sinceHit

	backoff  *backoff // nil while the server is found
	reported reported
	// gone and held are the last ruling. counted is the reason under which the node is in the gauge.
	gone          bool
	held, counted Reason

	addresses nodeaddr.History
	// missedAsWitnessAt is its last read as another node's witness, or zero if that found it.
	missedAsWitnessAt time.Time
}

func newNodeState(node *v1.Node) *nodeState {
	return &nodeState{node: node, reporting: mapper.Reporting(node), keptByHit: noEvidence(node).keptByHit}
}

func (s *nodeState) isAbout(node *v1.Node) bool {
	return s.keptByHit.uid == node.UID && s.keptByHit.providerID == node.Spec.ProviderID
}

func (s *nodeState) evidence() evidence {
	e := evidence{keptByHit: s.keptByHit}
	if s.sinceHit != nil {
		e.sinceHit = *s.sinceHit
	}
	return e
}

func (s *nodeState) setEvidence(e *evidence) {
	s.keptByHit = e.keptByHit
	s.sinceHit = nil
	if e.sinceHit != (sinceHit{}) {
		stored := e.sinceHit
		s.sinceHit = &stored
	}
}

func isReady(node *v1.Node) bool {
	_, ready := nodeutil.GetNodeCondition(&node.Status, v1.NodeReady)
	return ready != nil && ready.Status == v1.ConditionTrue
}
