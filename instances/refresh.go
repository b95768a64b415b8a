package instances

// This file brings one entry up to date: read, check the peers, judge, store.

import (
	"cmp"
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

const (
	// waitingInterval is how often a silent node is read while it waits. Each read looks for a successor,
	// and has to find it before its kubelet starts.
	waitingInterval = 20 * time.Second
	// A node in trouble is left alone for half as long as the trouble has lasted, within these limits.
	// The one for errors is low, because the end of an outage has to be noticed in time.
	// The short one is for a joining node, and for a silent one that was taken over.
	minBackoff      = time.Second
	maxErrorBackoff = 20 * time.Second
	maxShortBackoff = time.Minute
	maxBackoff      = 4 * time.Minute
	// terminatingTime is the most that a server takes to terminate, unless it is stuck.
	terminatingTime = 5 * time.Minute
	// goneLife is how long the verdict gone may be handed out after the reads that led to it.
	goneLife = 30 * time.Second
)

// refresh is the job that produces an entry's status. It reports whether it has stored one.
func (e *engine) refresh(ctx context.Context, en *entry, r reading) bool {
	stored, isOutdated := e.readAndJudge(ctx, en, r)
	if isOutdated {
		// Most often the Node has just gone silent, and the next poll could be too late for its successor.
		r.began = store.Now()
		stored, _ = e.readAndJudge(ctx, en, r)
	}
	return stored
}

// readAndJudge stores a status if it can. isOutdated says that the Node has changed during the read.
func (e *engine) readAndJudge(ctx context.Context, en *entry, r reading) (stored, isOutdated bool) {
	e.mu.Lock()
	s := en.subject()
	e.mu.Unlock()

	l := e.withSearch(ctx, en, e.lookUp(ctx, s, r), s, r)
	l.log(ctx)
	var metadata *readMetadata
	if l.finding == serverFound && mapper.Uninitialized(s.node) {
		metadata = l.part.readMetadata(ctx, r.query(l.part, s), l.server)
	}

	// A look-up that was cut short says nothing about the cloud.
	var peers peers
	for ctx.Err() == nil {
		need, stored := e.record(en, l, peers, metadata)
		switch need {
		case needOwnServer:
			peers = e.checkOwnServer(ctx, en, l)
		case needPeers:
			peers = e.checkPeers(ctx, en, l)
		case needDirectRead, needLaterRead:
			r.direct = true
			if need == needLaterRead {
				r.began = store.Now()
			}
			again := e.lookUp(ctx, s, r)
			again.namesakes, again.searched, again.searchedOneScope = l.namesakes, l.searched, l.searchedOneScope
			if again.finding == serverFound && !l.direct {
				again.listing = omitted
			}
			l, peers.sight = again, peersUnchecked
		default:
			return stored, need == needNewRead
		}
	}
	return false, false
}

// record adds a look-up to an entry. It stores the status that follows, unless the rules need more facts
// first.
func (e *engine) record(en *entry, l lookup, peers peers, metadata *readMetadata) (_ need, stored bool) {
	synced := e.hasSynced()
	defer e.gauge.flush()
	e.mu.Lock()
	defer e.mu.Unlock()

	// What was read for another provider ID, or before a read that disagrees, no longer counts.
	isOutdated := l.read.Seq < en.reads.last && l.finding.isAbsence() == (en.evidence == nil)
	if en.refusal != nil || en.node.Spec.ProviderID != l.node.Spec.ProviderID || isOutdated && l.finding != readFailed {
		return needNothing, false
	}

	now := time.Now()
	switch l.finding {
	case readFailed:
		en.noteFailure(l, now)
	case serverFound:
		en.noteHit(l)
		en.status = status{server: l.server, part: l.part, metadata: metadata.after(en.status.metadata, now)}
		e.setHeldLocked(en, "")
	default:
		f := facts{node: en.node, now: now, lookup: l, nodesSynced: synced, peers: peers}
		if need := e.judgeLocked(en, f); need != needNothing {
			return need, false
		}
	}

	if !l.finding.isAbsence() {
		en.lookup.due = en.nextDue(l, outcome{}, now)
		// An error about a node that works is no trouble of the node's.
		works := isReady(en.node) && !mapper.Uninitialized(en.node)
		if s := en.status; s.isFailing() && !works || !s.isFailing() && s.trouble != nil {
			e.watchLocked(en)
		}
	}
	if en.status.isOutdatedBy(l.node, en.node) {
		en.withdrawStatus()
		return needNewRead, true
	}
	return needNothing, true
}

func (en *entry) noteFailure(l lookup, now time.Time) {
	t := &trouble{Decision: inPart(l.part, failed(en.node, l.err)), failingSince: now}
	t.liftsTaint = t.Reason == ReasonExcluded && l.part.options.InitializeExcluded
	if old := en.status.trouble; old != nil && !old.failingSince.IsZero() {
		t.failingSince = old.failingSince
	}
	en.status = status{trouble: t}
	en.reads.found = false
	if en.evidence != nil {
		en.evidence.failedSince = true
	}
}

func (en *entry) noteHit(l lookup) {
	if en.evidence != nil && en.domain != nil && en.evidence.cameBack(l) {
		en.domain.cameBack = store.Now().Seq
	}
	en.evidence = nil
	if en.problem != nil {
		en.problem.inherited = nil
	}
	en.noteRead(l)
	if l.server.State != mapper.StateTerminating {
		en.reads.terminatingSince = nil
	} else if en.reads.terminatingSince == nil {
		since := l.read.Time
		en.reads.terminatingSince = &since
	}
	en.noteSighting(l)
}

// isAboutToEnd reports whether a silent node's server has lately begun to terminate. It is read at every
// poll then, since its successor may be booting already.
func (r pastReads) isAboutToEnd(node *v1.Node, now time.Time) bool {
	return r.terminatingSince != nil && now.Sub(*r.terminatingSince) < terminatingTime && !mapper.Reporting(node)
}

func (en *entry) noteRead(l lookup) {
	en.reads.last = max(en.reads.last, l.read.Seq)
	en.reads.found = l.finding == serverFound
	en.reads.beatWhileUnlisted = false
	en.reads.listing = l.listing
	if l.direct {
		en.reads.lastDirect = l.read.Time
	}
}

// judgeLocked applies the deletion rules to a look-up that found the server absent.
func (e *engine) judgeLocked(en *entry, f facts) need {
	l, rules := f.lookup, e.rulesFor(en.part)
	if en.evidence == nil {
		first := e.firstEvidenceLocked(en, l)
		en.evidence = &first
	}
	evidence := en.evidence.afterNodeUpdate(en.node, f.now)
	if l.read.Seq > en.reads.last || en.evidence.lastMiss.IsZero() {
		evidence = evidence.afterMiss(l, rules.MissInterval)
		en.noteRead(l)
	}
	if p := en.part; p != nil {
		inUse := func(server *cloud.Server) bool { return p.byServer[server.ID.Key()] != nil }
		f.successor = chooseSuccessor(en.node, l.namesakes, inUse)
		f.apiShowedOwn = p.whole.byID.Seq > evidence.firstMiss.Seq
	}

	o, evidence := rules.judge(evidence, f)
	*en.evidence = evidence
	if l.server != nil && evidence.takenOverBy == nil {
		en.noteSighting(l)
	}
	if o.need != needNothing {
		return o.need
	}

	t := &trouble{Decision: inPart(cmp.Or(f.peers.part, l.part), decisionFor(f, o)), goesAt: o.goesAt}
	t.hasSuccessor = f.successor != nil && !evidence.contradicted && evidence.takenOverBy == nil
	if t.hasSuccessor && o.waiting && o.held != ReasonNodeTooNew {
		t.awaitsOwnAfter = store.Now().Seq
	}
	en.status = status{trouble: t}
	e.watchLocked(en)
	// The addresses and the shutdown taint follow a successor that the kubelet is known to run on.
	successor := evidence.takenOverBy
	if successor != nil && successor.IsConfirmedBy(en.node) && !mapper.Uninitialized(en.node) {
		t.Verdict = verdictOf(successor.State)
		en.status.server, en.status.part = successor, en.part
	}
	if t.Verdict == Gone {
		t.goneUntil = f.now.Add(goneLife)
	}
	e.setHeldLocked(en, o.held)
	en.lookup.due = en.nextDue(l, o, f.now)
	return needNothing
}

// firstEvidenceLocked returns what was known just before the look-up that has first missed a server.
func (e *engine) firstEvidenceLocked(en *entry, l lookup) evidence {
	first := newEvidence(cmp.Or(l.nodeAtMiss, en.node), l.read)
	if e.cluster.Load() == nil {
		first.hasOldCopies = true
		first.heartbeat = latest(first.heartbeat, l.read.Time)
	}
	if p := en.problem; p != nil && p.inherited != nil {
		first, p.inherited = first.withStored(*p.inherited, e.rulesFor(en.part)), nil
	}
	first.contradicted = first.contradicted || en.reads.beatWhileUnlisted
	if list, ok := en.droppedAt(); ok {
		first.denials = missCount{n: 1, last: list.Time, seq: list.Seq}
	}
	return first
}

// nextDue returns when the status that was just stored has to be read again.
func (en *entry) nextDue(l lookup, o outcome, now time.Time) time.Time {
	limit := maxBackoff
	// The successor of a silent Node may end at any time, and only then does the Node's wait begin.
	if mapper.Uninitialized(en.node) || o.held == ReasonTakenOver && !mapper.Reporting(en.node) {
		limit = maxShortBackoff
	}

	s := en.status
	switch {
	case s.metadata != nil && s.metadata.err != nil:
		return backOff(now, s.metadata.failingSince, maxErrorBackoff)
	case s.server != nil && s.trouble == nil && en.reads.isAboutToEnd(en.node, now):
		return s.server.Read.Time.Add(min(roundOpen, s.part.options.MaxStaleness))
	case s.server != nil:
		return s.server.Read.Time.Add(s.part.options.MaxStaleness)
	case s.trouble.mayPass():
		// A read that has hung for the whole back-off is not put off once more.
		return backOff(now, s.trouble.failingSince, maxErrorBackoff).Add(-min(now.Sub(l.began), maxErrorBackoff))
	case l.finding == readFailed:
		return backOff(now, s.trouble.failingSince, limit)
	case o.held == ReasonNodeChanged, o.held == ReasonNodesNotSynced:
		return now
	case o.waiting:
		due := l.read.Time.Add(waitingInterval)
		if l.staysDirect {
			// No successor is searched for now, so a read that does not count as a miss would be wasted.
			due = latest(due, l.read.Time.Add(min(l.part.options.Deletion.MissInterval, shortGap)))
		}
		if !o.nextAt.IsZero() && o.nextAt.Before(due) {
			return o.nextAt
		}
		return due
	default:
		return backOff(now, en.evidence.firstMiss.Time, limit)
	}
}

func backOff(now, troubleSince time.Time, limit time.Duration) time.Time {
	return now.Add(min(max(now.Sub(troubleSince)/2, minBackoff), limit))
}
