package instances

// This file gathers the evidence about a server that is absent. It does no I/O and reads no clock.

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

const (
	// disputeTime is how long a node must count as reporting after a miss to contradict the cloud
	// without a heartbeat. Some clusters take 5 minutes to call a dead node silent.
	disputeTime = 6 * time.Minute
	// shortGap is the most that the time between two misses adds to a wait.
	shortGap = time.Minute
)

// evidence is what has been learned since a Node's server was last found. A read that finds it drops
// all of this. An error is no evidence: it neither counts nor resets anything.
type evidence struct {
	firstMiss store.Stamp
	// lastMiss is the latest read that missed, and finding is what it showed.
	lastMiss time.Time
	finding  finding
	// failedSince says that a read has failed since then.
	failedSince bool
	// denials counts the reads that showed nothing under the ID, whatever the kubelet did.
	denials        missCount
	deniedDirectly bool

	// These three start again when the kubelet reports. witnessed counts the misses at which a peer
	// was visible, and waited is the time for which the cloud has said not-found.
	misses, witnessed missCount
	waited            time.Duration
	// blind says that the API is known to miss live servers now, so that no wait goes on.
	blind bool
	// sightSince is the Seq of the first of the checks in a row that have seen a peer, or zero.
	sightSince uint64

	// These are the kubelet's last heartbeat and system UUID. reportingSince is zero while it is silent.
	heartbeat      time.Time
	systemUUID     string
	reportingSince time.Time
	// hasOldCopies says that the Node is known only from Kubernetes' calls, so a change can be minutes old.
	hasOldCopies bool
	// contradicted says that the kubelet has run while the cloud denied its server.
	contradicted bool
	// peerCameBack says that the API has denied a peer's live server while this one was missing too.
	peerCameBack bool

	// noSuccessorAtFirst says that a search has found none, so that one which shows later is new.
	noSuccessorAtFirst bool
	// takenOverBy is the successor whose kubelet has taken the Node over, or nil.
	takenOverBy *cloud.Server
}

// A missCount counts the misses that are far enough apart.
type missCount struct {
	n int
	// These are of the last one that counted.
	last time.Time
	seq  uint64
}

// plus counts a miss if the interval has passed. One that comes a little late counts as on time, so
// that the reads which look for a successor are the only ones needed. The misses span as long as ever.
func (c missCount) plus(miss lookup, interval time.Duration) missCount {
	due := c.last.Add(interval)
	if c.n > 0 && (miss.read.Seq <= c.seq || miss.read.Time.Before(due)) {
		return c
	}
	next := missCount{n: c.n + 1, last: miss.missedAt(), seq: miss.read.Seq}
	if c.n > 0 && next.last.Sub(due) <= min(interval/2, waitingInterval) {
		next.last = due
	}
	return next
}

// newEvidence is the state just before the first miss.
func newEvidence(node *v1.Node, firstMiss store.Stamp) evidence {
	e := evidence{firstMiss: firstMiss, heartbeat: heartbeatOf(node), systemUUID: node.Status.NodeInfo.SystemUUID}
	if mapper.Reporting(node) {
		e.reportingSince = firstMiss.Time
	}
	return e
}

// afterMiss takes a look-up that has found the server absent.
func (e evidence) afterMiss(l lookup, interval time.Duration) evidence {
	at := l.missedAt()
	if l.wasSeen {
		e = e.withoutCounts() // The reads disagree, so the API may be denying a live server.
	}
	if l.finding == serverMissing {
		e.denials = e.denials.plus(l, interval)
		e.deniedDirectly = e.deniedDirectly || l.direct
	}
	if l.searched && !l.searchedOneScope && len(l.namesakes) == 0 {
		e.noSuccessorAtFirst = true
	}

	if !mapper.Reporting(l.node) && e.reportingSince.IsZero() {
		gap := at.Sub(e.lastMiss)
		if e.misses.n > 0 && !e.blind && (gap <= shortGap || !e.failedSince) {
			e.waited += min(max(gap, 0), shortGap)
		}
		e.misses = e.misses.plus(l, interval)
	}
	e.lastMiss = at
	e.finding = l.finding
	e.failedSince = false
	return e
}

// afterNodeUpdate takes the present state of the Node.
func (e evidence) afterNodeUpdate(node *v1.Node, now time.Time) evidence {
	reports := mapper.Reporting(node)
	wasReporting := !e.reportingSince.IsZero()
	hasBeaten := heartbeatOf(node).After(e.heartbeat)

	// A dead machine counts as reporting for a while, but it writes no new heartbeat.
	endsSilence := reports && !wasReporting && !e.hasOldCopies
	if hasBeaten || endsSilence || wasReporting && now.Sub(e.reportingSince) >= disputeTime {
		e.contradicted = true
	}
	if reports || hasBeaten {
		e = e.withoutCounts()
	}
	if node.Status.NodeInfo.SystemUUID != e.systemUUID {
		e.denials = missCount{} // Whatever shows under the ID now is not the machine that was denied.
	}

	e.heartbeat = latest(e.heartbeat, heartbeatOf(node))
	e.systemUUID = node.Status.NodeInfo.SystemUUID
	switch {
	case !reports:
		e.reportingSince = time.Time{}
	case !wasReporting:
		e.reportingSince = now
	}
	return e
}

func (e evidence) withoutCounts() evidence {
	e.misses = missCount{}
	e.witnessed = missCount{}
	e.waited = 0
	return e
}

// cameBack reports whether a look-up that found the server shows that the API denies live servers. One
// that is new to the API, was created again under its ID, or has only dropped out of the list does not.
func (e evidence) cameBack(l lookup) bool {
	isNew := mapper.Uninitialized(l.node) || l.server.Created.After(e.firstMiss.Time)
	return e.denials.n >= 2 && !isNew && (e.deniedDirectly || l.listing != omitted)
}
