package instances

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

const (
	// stateTTL covers two metadata sweeps, each of which asks about every node.
	stateTTL      = 11 * time.Minute
	pruneInterval = time.Minute
)

// A tracker holds what we remember of each Node between questions. A state lasts until the informer
// shows the Node's deletion. One that no informer has shown lasts while it is asked about.
type tracker struct {
	rules       Deletion
	readsPower  bool
	cacheOn     bool // It also turns on back-off.
	held        *heldGauge
	hasInformer atomic.Bool

	mu        sync.Mutex
	states    map[string]*nodeState // by name
	nextPrune time.Time
}

// get returns the state to record a question in.
func (t *tracker) get(node *v1.Node, now time.Time) *nodeState {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.prune(now)

	s := t.states[node.Name]
	switch {
	case s == nil || !s.fromInformer:
		s = t.store(node, now)
	case !s.isAbout(node):
		// The question is about an old copy, and must not disturb the state of the current Node.
		s = newNodeState(node)
		s.removed = true
	}
	s.askedAt = now
	return s
}

// store takes the latest copy of a Node.
func (t *tracker) store(node *v1.Node, now time.Time) *nodeState {
	s := t.states[node.Name]
	if s == nil {
		s = newNodeState(node)
		t.states[node.Name] = s
	}

	reporting := mapper.Reporting(node)
	if s.node.UID != node.UID {
		s.reported = reported{}
	}
	if !s.isAbout(node) || s.reporting != reporting {
		// The last decision was about another situation.
		s.backoff = nil
		t.setRuling(s, ruling{})
	}
	ready := isReady(node)
	if ready && !s.ready {
		s.reported.becameReady()
	}
	s.node = node
	s.reporting = reporting
	s.ready = ready

	_, next := t.rules.judge(s.evidence(), &observation{node: node, current: node, end: now})
	s.setEvidence(&next)
	return s
}

// backingOff returns the last decision, if it is too soon to ask the cloud again.
func (t *tracker) backingOff(in inquiry) (Decision, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()

	s := in.state
	if s.backoff == nil || !sameSituation(s.node, in.node) {
		return Decision{}, false
	}
	return s.backoff.last, time.Now().Before(s.backoff.retryAt)
}

// isGone reports whether the last ruling let the Node go, and nothing has changed since.
func (t *tracker) isGone(in inquiry) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return in.state.gone && sameSituation(in.state.node, in.node)
}

// heldFor returns how long a held node has been in trouble, and 0 for any other.
func (t *tracker) heldFor(in inquiry) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if in.state.held == "" || in.state.backoff == nil {
		return 0
	}
	return in.start.Sub(in.state.backoff.troubledSince)
}

func (t *tracker) evidence(s *nodeState) evidence {
	t.mu.Lock()
	defer t.mu.Unlock()
	return s.evidence()
}

// staysHealthy records a hit for a node that has nothing to reset, and reports whether this was one.
// Nearly every observation is, and applyRules and record would come to the same more slowly.
func (t *tracker) staysHealthy(in inquiry, o *observation) bool {
	if o.finding != serverFound || in.readOnly {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()

	s := in.state
	if s.sinceHit != nil || s.backoff != nil || !s.isAbout(in.node) {
		return false
	}
	s.keptByHit.noteHit(o)
	return true
}

// applyRules judges an observation, and keeps the evidence that the rules return.
func (t *tracker) applyRules(in inquiry, o *observation) ruling {
	if in.readOnly {
		return ruling{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()

	r, next := t.rules.judge(in.state.evidence(), o)
	if in.state.isAbout(in.node) { // The Node may have changed during the look-up.
		in.state.setEvidence(&next)
	}
	return r
}

// record updates the node's back-off and the held gauge, and returns the decision.
func (t *tracker) record(in inquiry, o *observation, r ruling) Decision {
	d := decisionFor(o, r)

	t.mu.Lock()
	defer t.mu.Unlock()
	s := in.state
	switch {
	case in.readOnly || o.finding == nothingRead || !s.isAbout(in.node):
		return d
	case o.finding == serverFound:
		s.backoff = nil
	default:
		now := time.Now()
		if s.backoff == nil {
			s.backoff = &backoff{troubledSince: now}
		}
		s.backoff.update(now, o, d, r, t.rules.MissInterval)
	}
	t.setRuling(s, r)
	return d
}

// dropHold is for a node that has been excluded since it was last judged.
func (t *tracker) dropHold(in inquiry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if in.state.isAbout(in.node) {
		t.setRuling(in.state, ruling{})
	}
}

// setRuling keeps the held gauge in step. A Node that the informer does not have is not counted:
// the lifecycle loop may still ask about its copy of one that was deleted.
func (t *tracker) setRuling(s *nodeState, r ruling) {
	s.gone = r.gone
	s.held = r.held
	reason := r.held
	if s.removed || t.hasInformer.Load() && !s.fromInformer {
		reason = ""
	}
	if reason != s.counted {
		t.held.move(s.counted, reason)
		s.counted = reason
	}
}

// isNews records a decision, and reports whether it should be logged.
func (t *tracker) isNews(in inquiry, d Decision) bool {
	t.mu.Lock()
	defer t.mu.Unlock()

	// A node without a provider ID may have been found by another part, which reads power states.
	return in.state.reported.update(in, d, t.readsPower || d.Part != in.part)
}

// prune drops the states that neither an informer nor a question keeps alive.
func (t *tracker) prune(now time.Time) {
	if now.Before(t.nextPrune) {
		return
	}
	t.nextPrune = now.Add(pruneInterval)

	for _, s := range t.states {
		if !s.fromInformer && now.Sub(s.askedAt) >= stateTTL {
			t.remove(s)
		}
	}
	// A Go map never shrinks, so it is built again.
	t.states = maps.Collect(maps.All(t.states))
}

func (t *tracker) remove(s *nodeState) {
	s.removed = true
	t.setRuling(s, ruling{})
	delete(t.states, s.node.Name)
}

func (t *tracker) nodeStored(node *v1.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()

	s := t.store(node, time.Now())
	s.fromInformer = true
	t.setRuling(s, ruling{gone: s.gone, held: s.held})
}

func (t *tracker) nodeDeleted(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.states[name]; s != nil {
		t.remove(s)
	}
}

// askedLately returns the Nodes of recent questions, except those that were found gone.
func (t *tracker) askedLately() []*v1.Node {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()

	var nodes []*v1.Node
	for _, s := range t.states {
		if now.Sub(s.askedAt) < stateTTL && !s.gone {
			nodes = append(nodes, s.node)
		}
	}
	return nodes
}

// witnessHealth sums up what is known of a node's server.
func (t *tracker) witnessHealth(node *v1.Node) witnessHealth {
	t.mu.Lock()
	defer t.mu.Unlock()

	s := t.states[node.Name]
	if s == nil || !s.isAbout(node) {
		return witnessHealth{}
	}
	e := s.evidence()
	missedAsWitness := !s.missedAsWitnessAt.IsZero()
	return witnessHealth{
		lastSeen:     e.lastSeen,
		failingSince: e.failingSince,
		suspect:      s.backoff != nil || missedAsWitness,
		seenAgain:    s.backoff == nil && missedAsWitness && e.lastSeen.After(s.missedAsWitnessAt),
	}
}

// witnessRead notes how a read for another node went, so that the next is of a likelier witness.
func (t *tracker) witnessRead(node *v1.Node, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.states[node.Name]
	if s == nil || !s.isAbout(node) {
		return
	}
	s.missedAsWitnessAt = time.Now()
	if found {
		s.missedAsWitnessAt = time.Time{}
	}
}
