package simulation

// This referee looks for wrong deletions, bindings and out-of-service taints, on both kinds of day.
// Where the deletion rules leave room, it takes the reading that lets a Node go soonest.

import (
	"fmt"
	"slices"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

// These are the waits of docs/deletion.md.
const (
	minNodeAge   = 2 * minute
	missInterval = 30 * second
	missesWait   = 2 * missInterval
	loneWait     = 5 * minute
	blindHold    = 30 * minute
)

const (
	// lookBack is how old a read may be when Kubernetes acts on it: its reuse, and a pass of the controller.
	lookBack = 45 * second
	// shortGap is how much of a gap between two not-founds may count toward a wait.
	shortGap = 3 * minute
)

func (w *world) checkSafety() (failures []failure) {
	for _, n := range w.nodes {
		if m := n.last().machine; m.life.has(n.life.to) {
			if ok, why := w.looksDead(n); !ok {
				failures = append(failures, failure{wrongDeletion, n, n.life.to, m.label + " is alive, and " + why})
			}
		}
		if t := n.first(0, isInitialized); t != never && !w.looksRight(n.at(t), t) {
			why := "it runs on " + n.at(t).machine.label + ", and was initialized from " + n.at(t).source.label
			failures = append(failures, failure{wrongBinding, n, t, why})
		}
		failures = append(failures, w.checkOutOfService(n)...)
	}
	return failures
}

// looksDead is the one allowance for deleting a live server's Node: its kubelet was silent, and the API
// had denied its server for as long as the rules ask, given all else that the API showed.
func (w *world) looksDead(n *node) (ok bool, whyNot string) {
	deleted := n.life.to
	if !w.informer {
		// Such an adapter sees the Node as it was when the controller's pass began.
		n = &node{n.name, n.life, slices.Clone(n.states)}
		for len(n.states) > 1 && !n.last().silent && n.last().since > deleted-lookBack {
			n.states = n.states[:len(n.states)-1]
		}
	}
	if !n.last().silent {
		return false, "its kubelet reports"
	}

	wait, row := never+1, "the API shows its server"
	for t := deleted; t > deleted-lookBack; t -= second {
		if w.denies(n.last(), n.last().machine.part.idOp(), t) {
			if thisWait, thisRow := w.shortestWait(n, t); thisWait < wait {
				wait, row = thisWait, thisRow
			}
		}
	}
	denied := w.deniedFor(n, deleted)
	return denied+5*second >= wait, fmt.Sprintf("the API had denied it for %v, where %s", denied, row)
}

// denies reports whether a request would show a Node's server as missing, terminated or another machine.
func (w *world) denies(s state, op mapper.Op, t time.Duration) bool {
	if s.providerID == "" {
		shown, ok := w.show(s.machine, s.machine.part.searchOp(w.matchers[0]), t)
		// The label names an ID, and whichever server has that now is the match.
		if reused, isShown := w.showID(s.machine.providerID, op, t); !ok && isShown && w.matchers[0] == byLabel {
			shown, ok = reused, !w.tellsApart(s.machine, reused)
		}
		return !ok || shown.state.Ending() || s.machine.renamed.has(t)
	}
	shown, ok := w.showID(s.providerID, op, t)
	return !ok || !shown.garbled && (shown.state == mapper.StateTerminated || w.tellsApart(s.machine, shown))
}

// handover is the longest change of leader that counts toward a wait.
const handover = 4 * time.Minute

// deniedFor adds up the time of not-found since the Node's last sign of life, and since the CCM's start
// unless that has left its evidence on the Node.
func (w *world) deniedFor(n *node, until time.Duration) (denied time.Duration) {
	s := n.last()
	lastDenial := -never
	told := w.told(n, until)
	from := max(s.heartbeat, told.lastHit)
	if !w.writes {
		from = max(from, w.started(until))
	}
	for t := from; t < until; t += second {
		// A list that lacks a server which an earlier one showed is a miss too.
		canMiss := w.canFind(s, t) || told.wasListed && w.canRead(s.machine.part, mapper.OpList, s.machine, t)
		if canMiss && (w.denies(s, mapper.OpLookupByID, t) || w.denies(s, mapper.OpList, t)) {
			lastDenial = t
		}
		gap := shortGap
		if w.writes && lastDenial < w.started(until) {
			gap = handover
		}
		if t-lastDenial <= gap {
			denied += second
		}
	}
	return denied
}

// shortestWait is the table of docs/deletion.md, over what the API shows at some time.
func (w *world) shortestWait(n *node, t time.Duration) (wait time.Duration, row string) {
	s, told := n.at(t), w.told(n, t)
	m := s.machine
	own, isShown := w.showID(s.providerID, m.part.idOp(), t)
	isContradicted := told.firstMiss+second < s.heartbeat
	namesakes := w.namesakes(m, m.part.searchOp(w.matchers[0]), t)
	isTakenOver := s.providerID != "" && !s.hasOwnID() && len(namesakes) == 1 && namesakes[0].machine == m
	peers := w.peersAtBest(n, told, t)

	switch {
	case isTakenOver && (w.givesUUID || isContradicted && peers.anyOwnServer):
		return never, "its kubelet runs on a successor"
	case isShown && own.state == mapper.StateTerminated:
		return 0, "it is terminated"
	case !isContradicted && w.mayHaveSuccessor(n, peers, t):
		return 0, "it has a successor"
	case t < n.life.from+minNodeAge-second:
		return never, "the Node is new"
	case peers.visible == 0 && peers.deniedReporting > 0, !peers.anyVisible && !isShown && peers.anyDeniedReporting:
		return never, "the API also denies nodes that report"
	case isShown && peers.reporting > 0 && peers.replacedReporting == peers.reporting:
		return never, "its reporting peers seem replaced too"
	case isContradicted:
		return blindHold, "its kubelet has contradicted the API"
	case isShown && (!w.givesUUID || own.machine == m):
		return blindHold, "no system UUID confirms Replaced"
	case peers.visible > peers.cameBack, w.isAnnounced(s, t) && peers.unannounced == 0, !isInitialized(s) && peers.count == 0:
		return missesWait, "a peer is visible, or the removal was announced"
	case peers.count == 0:
		return loneWait, "its domain has no other Node"
	default:
		return blindHold, "no peer is visible, but for those that came back"
	}
}

// mayHaveSuccessor reports whether a search could have shown another server that counts as a successor.
func (w *world) mayHaveSuccessor(n *node, peers peerView, t time.Duration) bool {
	s := n.at(t)
	for _, op := range []mapper.Op{mapper.OpLookupByName, mapper.OpList} {
		for _, other := range w.namesakes(s.machine, op, t) {
			isOwn := other.providerID == s.providerID && !w.tellsApart(s.machine, other)
			if isOwn || w.givesCreated && other.life.from < n.life.from {
				continue
			}
			if peers.anyOwnServer || w.givesCreated {
				return true
			}
			for earlier := w.started(t); earlier < t; earlier += second {
				if _, ok := w.show(other.machine, op, earlier); !ok && w.denies(s, op, earlier) {
					return true
				}
			}
		}
	}
	return false
}

// A peerView counts the initialized Nodes of a Node's domain. The flags are about its whole part.
type peerView struct {
	count, visible, cameBack, unannounced         int
	reporting, deniedReporting, replacedReporting int

	anyVisible, anyOwnServer, anyDeniedReporting bool
}

func (w *world) peersAtBest(n *node, told account, t time.Duration) (v peerView) {
	for _, other := range w.others(n, t) {
		s := other.at(t)
		id := s.providerID
		if id == "" {
			id = s.machine.providerID
		}
		shown, isVisible := w.showID(id, mapper.OpLookupByID, t)
		if !isVisible && s.machine.part.hasList {
			shown, isVisible = w.showID(id, mapper.OpList, t)
		}
		isReplaced := isVisible && w.tellsApart(s.machine, shown)
		v.anyVisible = v.anyVisible || isVisible
		v.anyOwnServer = v.anyOwnServer || isVisible && !isReplaced

		// Without an informer, only the next sweep shows that a node reports again.
		knownSince := t
		if !w.informer {
			knownSince = max(0, t-6*minute)
		}
		counts := isInitialized(s) && !other.wasTakenOver(t)
		reports := counts && other.first(knownSince, isSilent) > t
		isReadable := !w.mayFail(s.machine, span{t - 2*minute, t + second})
		v.anyDeniedReporting = v.anyDeniedReporting || reports && isReadable && !isVisible

		if w.domain(s.machine) != w.domain(n.last().machine) || !counts && !isVisible {
			continue
		}
		cameBack := w.told(other, t).cameBack
		v.count += count(counts)
		v.unannounced += count(counts && !w.isAnnounced(s, t))
		v.visible += count(isVisible)
		v.cameBack += count(isVisible && told.firstMiss < cameBack)
		v.reporting += count(reports)
		v.deniedReporting += count(reports && isReadable && !isVisible)
		v.replacedReporting += count(reports && isReadable && isReplaced)
	}
	return v
}

// isAnnounced reports whether a Node has an autoscaler's taint, or its ID has shown a terminating server.
func (w *world) isAnnounced(s state, t time.Duration) bool {
	return s.announced || slices.ContainsFunc(w.machines, func(m *machine) bool {
		return m.providerID == s.providerID && m.terminates > 0 && t >= m.life.to
	})
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

// An account is what the API has told the running CCM about a Node's provider ID.
type account struct {
	// lastHit is the last direct read that showed the Node's own server.
	lastHit time.Duration
	// firstMiss is the first direct read that showed nothing since any read showed something, or never.
	firstMiss time.Duration
	// cameBack is when the server was last shown again after two misses.
	cameBack time.Duration
	// wasListed says that a list has shown the server.
	wasListed bool
}

func (w *world) told(n *node, until time.Duration) account {
	a := account{firstMiss: never}
	lastMiss := time.Duration(0)
	for _, r := range w.requests {
		s := n.at(r.from)
		if r.to > until || r.from < n.life.from || r.err != nil || s.providerID == "" {
			continue
		}
		isDirect := r.key == s.providerID || r.isWholeList && r.part == s.machine.part && r.covers(s.machine) && !r.part.hasByID
		i := slices.IndexFunc(r.shown, func(shown server) bool { return shown.providerID == s.providerID })
		// Of what an earlier leader was told, only the hits bind this one.
		isOurs := r.from >= w.started(until)
		if i < 0 {
			if isDirect && isOurs {
				a.firstMiss, lastMiss = min(a.firstMiss, r.to), r.to
			}
			continue
		}

		shown := r.shown[i]
		if !shown.garbled && shown.state != mapper.StateTerminated && !w.tellsApart(s.machine, shown) {
			a.wasListed = a.wasListed || isOurs && r.op == mapper.OpList
			if isDirect {
				a.lastHit = r.to
			}
			// The server of a joining node is new to the API, and has not come back.
			if lastMiss-a.firstMiss >= missInterval && isInitialized(n.at(lastMiss)) {
				a.cameBack = r.to
			}
		}
		a.firstMiss = never
	}
	return a
}

// looksRight reports whether a Node was initialized from its own machine, or else from the only server
// that a direct read showed for it, with nothing to tell the two apart. A stopped server runs no kubelet.
func (w *world) looksRight(s state, bound time.Duration) bool {
	if s.source == s.machine {
		return true
	}
	op := s.machine.part.searchOp(w.matchers[len(w.matchers)-1])
	for t := bound; t > bound-lookBack; t -= second {
		own, isOwnShown := w.show(s.machine, op, t)
		_, isOwnConfirmed := w.show(s.machine, s.machine.part.idOp(), t)
		isOwnFound := isOwnShown && !own.state.Ending() && !s.machine.renamed.has(t) &&
			(isOwnConfirmed || op != mapper.OpList)
		other, isOtherShown := w.show(s.source, s.source.part.idOp(), t)
		if !isOtherShown && op == mapper.OpLookupByName {
			other, isOtherShown = w.show(s.source, op, t)
		}
		mayRunIt := s.silent || other.state != mapper.StateStopped
		if !isOwnFound && isOtherShown && mayRunIt && !w.tellsApart(s.machine, other) {
			return true
		}
	}
	return false
}

// checkOutOfService objects to a taint unless the kubelet has been silent for the whole time, and the
// server was stopped at both ends of it. It also objects if the taint outlasts the kubelet's return.
func (w *world) checkOutOfService(n *node) (failures []failure) {
	silentSince := never
	for i, s := range n.states {
		if silentSince = min(silentSince, s.since); !s.silent {
			silentSince = never
		}
		if !s.outOfService || n.states[i-1].outOfService {
			continue
		}

		timeBegan := s.since - w.outOfServiceAfter
		returned := n.first(s.since, isReporting)
		lifted := min(n.first(s.since, func(s state) bool { return !s.outOfService }), n.life.to, w.end)
		lifted = min(lifted, n.first(returned, isSilent))
		object := func(why string) { failures = append(failures, failure{wrongOutOfService, n, s.since, why}) }
		switch {
		case silentSince > timeBegan:
			object("the kubelet has reported within the time")
		case !w.showsStopped(s, span{silentSince, timeBegan + second}):
			object("the server was not stopped at the start of the time")
		case !w.showsStopped(s, span{s.since - second, s.since + second}):
			object("the server was not stopped at the end of the time")
		case overdue(span{returned, lifted}, 2*second, w.isUp) != never:
			object("the taint outlasted the kubelet's return")
		}
	}
	return failures
}

func (w *world) showsStopped(s state, within span) bool {
	for t := within.from; t < within.to; t += second {
		for _, id := range []string{s.providerID, s.machine.providerID} {
			if shown, _ := w.showID(id, s.machine.part.idOp(), t); shown.state == mapper.StateStopped {
				return true
			}
		}
	}
	return false
}
