package simulation

// This referee checks that the cluster settles, and on ordinary days that our adapter keeps up with the
// plain one. Where the deletion rules leave room, it takes the reading that keeps a Node longest.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

// These say how much later than the plain adapter ours may be.
const (
	initializeLimit = 40 * second
	taintLimit      = 40 * second
	deleteLimit     = 120 * second
)

const (
	// pollLuck covers the phase of the controller's 5-second poll, and the reads of one pass.
	pollLuck = 10 * second
	// disputeTime is how long a kubelet must report after a miss to contradict the API.
	disputeTime = 6 * time.Minute
	// sweepPeriod is the pause between two sweeps of the node controller, and the time for one.
	sweepPeriod = 5*time.Minute + pollLuck
)

// openDuty says what the CCM still has to do for a Node once the API tells the truth, or is empty.
func (w *world) openDuty(n *node, t time.Duration) string {
	s := n.at(t)
	m := s.machine
	if !n.life.has(t) || !w.canFind(s, t) {
		return ""
	}

	switch {
	case !m.life.has(t):
		if wait, _ := w.longestWait(n, t); w.denies(s, m.part.idOp(), t) && (wait != never || w.isPassing(t)) {
			return "its server is gone"
		}
	case m.stopped.has(t):
		if !s.shutdown && w.mustFollow(n, t) {
			return "its server is stopped, and it has no taint"
		}
	case !isInitialized(s) && !n.wasTakenOver(t):
		return "it is not initialized"
	}
	return ""
}

// isPassing reports whether a Node is still new, or has yet to go silent after its server's end.
func (w *world) isPassing(t time.Duration) bool {
	return slices.ContainsFunc(w.nodes, func(n *node) bool {
		s := n.at(t)
		return n.life.has(t) && !s.machine.life.has(t) && (!s.silent || t < n.life.from+minNodeAge)
	})
}

// mustFollow reports whether a Node's shutdown taint has to follow the machine of its kubelet.
func (w *world) mustFollow(n *node, t time.Duration) bool {
	return !n.wasTakenOver(t) || w.givesUUID && isInitialized(n.at(t))
}

func (w *world) checkSettled() (failures []failure) {
	for _, n := range w.nodes {
		if duty := w.openDuty(n, w.end); duty != "" {
			failures = append(failures, failure{unsettled, n, w.end, duty})
		}
	}
	return failures
}

// overdue returns when a duty had been possible, without a break, for longer than a limit, or never.
// A break is an outage or a restart that the plain adapter was lucky to get ahead of, or a wait.
func overdue(open span, limit time.Duration, isPossible func(time.Duration) bool) time.Duration {
	since := open.from
	for t := open.from; t < open.to; t += second {
		if !isPossible(t) {
			since = t + second
		} else if t-since > limit {
			return t
		}
	}
	return never
}

// checkTimeliness compares each Node with that of the same machine under the plain adapter.
func (w *world) checkTimeliness(plain *world) (failures []failure) {
	for _, n := range w.nodes {
		late := func(class class, plainDid, at time.Duration) {
			if at != never {
				failures = append(failures, failure{class, n, at, "the plain adapter did it at " + clock(plainDid)})
			}
		}

		for i, s := range n.states {
			m := s.machine
			if i > 0 && m == n.states[i-1].machine {
				continue
			}
			// The Node is this machine's until it is deleted or taken over.
			until := min(n.first(s.since, func(s state) bool { return s.machine != m }), n.life.to, w.end)
			theirs := plain.nodeOf(m, s.since)
			if theirs == nil {
				continue
			}
			canFind := func(t time.Duration) bool { return w.canFind(n.at(t), t) }

			if i == 0 && theirs.states[0].machine == m {
				did := theirs.first(0, isInitialized)
				open := span{did, min(n.first(0, isInitialized), m.life.to, until)}
				late(lateInitialization, did, overdue(open, initializeLimit, canFind))
			}

			if m.stopped != (span{}) && w.mustFollow(n, s.since) {
				did := theirs.first(m.stopped.from, isShutDown)
				open := span{did, min(n.first(m.stopped.from, isShutDown), m.stopped.to, m.life.to, until)}
				late(lateTaint, did, overdue(open, taintLimit, func(t time.Duration) bool {
					return canFind(t) && (i == 0 || w.canSearch(m.part, m, t))
				}))
			}

			if did := plain.deletionOf(m); until-did > deleteLimit {
				if at, row := w.overdueDeletion(n, span{m.life.to, until}, did); at != never {
					why := fmt.Sprintf("the plain adapter did it at %s, and %s", clock(did), row)
					failures = append(failures, failure{lateDeletion, n, at, why})
				}
			}
		}
	}
	return failures
}

// nodeOf returns the Node that a machine's kubelet got at about this time, or nil.
func (w *world) nodeOf(m *machine, since time.Duration) *node {
	for _, n := range w.nodes {
		if (n.first(0, func(s state) bool { return s.machine == m }) - since).Abs() < second {
			return n
		}
	}
	return nil
}

// deletionOf returns when the Node of a machine that had ended was deleted, or never.
func (w *world) deletionOf(m *machine) time.Duration {
	for _, n := range w.nodes {
		if n.last().machine == m && n.life.to >= m.life.to {
			return n.life.to
		}
	}
	return never
}

// overdueDeletion follows a dead server's Node. Only time in which every read says not-found counts
// toward its wait, and a restart begins the wait again.
func (w *world) overdueDeletion(n *node, dead span, plainDid time.Duration) (at time.Duration, row string) {
	waited := time.Duration(0)
	at = overdue(dead, deleteLimit, func(t time.Duration) bool {
		s := n.at(t)
		if w.started(t) >= t {
			waited = 0
		}
		var wait time.Duration
		if wait, row = w.longestWait(n, t); wait == never || !s.silent || !w.canFind(s, t) {
			return false
		}
		// Only a search shows that the successor which took a Node over is gone.
		mayBeTakenOver := n.wasTakenOver(t) && !w.canSearch(s.machine.part, s.machine, t)
		if !w.mayFail(s.machine, span{t - missInterval, t + missInterval}) && !w.hasGhost(t) && !mayBeTakenOver {
			waited += second
		}
		// The limit has the misses' minute in it.
		return t >= plainDid && (wait <= missesWait || waited >= wait)
	})
	return at, row
}

// hasGhost reports whether an adapter without an informer may still take a deleted Node for one that
// reports. It learns otherwise only when two sweeps have passed that Node over.
func (w *world) hasGhost(t time.Duration) bool {
	return !w.informer && slices.ContainsFunc(w.nodes, func(n *node) bool {
		return n.life.to <= t && t-n.life.to < 3*sweepPeriod && !n.last().silent
	})
}

// longestWait is the table of docs/deletion.md, for a dead server's Node while the API tells the truth.
func (w *world) longestWait(n *node, t time.Duration) (wait time.Duration, row string) {
	s := n.at(t)
	m := s.machine
	own, _ := w.showID(s.providerID, m.part.idOp(), t)
	namesakes := w.namesakes(m, mapper.OpLookupByName, t)
	part := w.peersAtWorst(n, t, func(*machine) bool { return true })

	switch {
	case own.state == mapper.StateTerminating:
		return never, "its server is still terminating"
	case len(namesakes) > 0 && s.providerID == "":
		return never, "it has no provider ID, and gets that of the new server"
	case len(namesakes) > 0 && n.wasTakenOver(t):
		return never, "it has a successor whose kubelet may have taken it over"
	case own.state == mapper.StateTerminated && !n.wasTakenOver(t):
		return 0, "it is terminated"
	case t < n.life.from+minNodeAge:
		return never, "the Node is new"
	case len(namesakes) == 1 && w.canSearch(m.part, m, t) && (part.visible > 0 || w.isKnownNew(n, namesakes[0], t)):
		return 0, "it has a successor"
	case part.visible == 0 && part.reporting > 0:
		return never, "the API shows no Node's server, though a node reports"
	}

	wait, row = w.waitForPeers(n, w.domain(m), t)
	if n.wasTakenOver(t) && wait < blindHold {
		return blindHold, "a kubelet has contradicted the API"
	}
	if !isInitialized(s) {
		// A Node without labels belongs to any domain that is out of sight, and one without a provider
		// ID also to a part that has no Nodes.
		for _, p := range w.parts {
			isIn := func(other *node) bool { return other.life.has(t) && strings.HasPrefix(other.at(t).providerID, p.name) }
			if s.providerID == "" && !slices.ContainsFunc(w.nodes, isIn) && wait < blindHold {
				wait, row = blindHold, "it may be in a part that has no other Node"
			}
		}
		for _, other := range w.nodes {
			if other != n && other.life.has(t) {
				if otherWait, otherRow := w.waitAsPeerOf(other, n, t); otherWait > wait {
					wait, row = otherWait, otherRow
				}
			}
		}
	}
	return wait, row
}

// waitAsPeerOf returns the wait of a Node without labels, if it were in another Node's part and domain.
func (w *world) waitAsPeerOf(other, n *node, t time.Duration) (time.Duration, string) {
	s := n.at(t)
	if s.providerID != "" && s.machine.part != other.last().machine.part {
		return 0, ""
	}
	s.machine = other.last().machine
	return w.waitForPeers(&node{states: []state{s}}, w.domain(s.machine), t)
}

func (w *world) waitForPeers(n *node, domain string, t time.Duration) (time.Duration, string) {
	peers := w.peersAtWorst(n, t, func(m *machine) bool { return w.domain(m) == domain })
	switch {
	case peers.visible > 0:
		return missesWait, "a peer is visible"
	case peers.deniedReporting > 0:
		return never, "the API also denies a peer that reports"
	case w.informer && n.at(t).announced && peers.unannounced == 0:
		return missesWait, "its removal was announced, and that of its peers"
	case w.informer && peers.count == 0:
		return loneWait, "its domain has no other Node"
	default:
		return blindHold, "no peer is visible"
	}
}

// peersAtWorst counts a Node's peers. A Node without labels is in every domain, and vouches for none.
func (w *world) peersAtWorst(n *node, t time.Duration, isIn func(*machine) bool) (v peerView) {
	others := w.others(n, t)
	for _, other := range w.nodes {
		// A Node without a provider ID may be in any part.
		if other != n && other.life.has(t) && other.at(t).providerID == "" && !slices.Contains(others, other) {
			others = append(others, other)
		}
	}
	isVisible := func(other *node) bool {
		s := other.at(t)
		// Without an informer, the adapter learns of a Node's domain only from the next sweep.
		isKnown := w.informer || other.first(0, isInitialized) <= max(t-sweepPeriod, w.started(t))
		return isKnown && isInitialized(s) && !other.wasTakenOver(t) && s.machine.life.has(t) && w.canFind(s, t)
	}
	// A Node that was taken over counts neither way, if its successor can be told from a stranger.
	knowsSuccessors := w.givesUUID || w.givesCreated || slices.ContainsFunc(others, isVisible)

	for _, other := range others {
		s := other.at(t)
		if isInitialized(s) && !isIn(s.machine) {
			continue
		}
		// Without a system UUID, that shows only when a sweep has missed its server and its kubelet goes on.
		isKnown := w.givesUUID || other.wasTakenOver(t-sweepPeriod-disputeTime)
		// An error is no evidence that its own server is gone, and a server older than the Node is no successor.
		isOlder := w.givesCreated && !w.givesUUID && s.machine.life.from < other.life.from
		isNeutral := isKnown && other.wasTakenOver(t) && s.machine.life.has(t) && knowsSuccessors && !isOlder &&
			w.canFind(s, t) && w.canSearch(s.machine.part, s.machine, t)
		reports := !s.silent && !isNeutral
		v.count++
		v.unannounced += count(!s.announced)
		v.visible += count(isVisible(other))
		v.reporting += count(reports)
		v.deniedReporting += count(reports && !isVisible(other) && w.canFind(s, t))
	}
	return v
}

// isKnownNew reports whether a namesake has a creation time, or an earlier search must have found none.
func (w *world) isKnownNew(n *node, successor server, t time.Duration) bool {
	m := n.at(t).machine
	before := span{successor.life.from - lookBack, successor.life.from}
	return w.givesCreated || before.from >= max(n.first(m.life.to, isSilent), w.started(t), m.life.to+m.lingers) &&
		!slices.ContainsFunc(w.faults, func(f *fault) bool { return f.part == m.part && f.overlaps(before) })
}
