package instances

// This file serves the nodes that are not initialized yet. An error sends such a node into Kubernetes'
// back-off, which grows to 17 minutes, so its call stays and tries again for as long as no other node
// needs the controller's worker.

import (
	"context"
	"maps"
	"time"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
)

const (
	// maxJoinWait ends a call that has only failed, so that Kubernetes logs why.
	maxJoinWait = 5 * time.Minute
	// throttledJoinWait ends a call without an informer while joins are throttled. It outlasts the longest
	// pause between two attempts, so that each call makes one.
	throttledJoinWait = 9 * time.Second
	// After unbatchedJoins in quick succession, nodes wait for the next batch if one list can then
	// serve them all.
	unbatchedJoins    = 5
	joinBatchInterval = 5 * time.Second
)

// awaitJoin returns when a joining node has a result worth giving, or has to make way. It calls failing
// after each failure that it does not return for. It reports whether the status is fresh.
func (e *engine) awaitJoin(ctx context.Context, en *entry, failing func()) (isFresh bool) {
	called := time.Now()
	// Without an informer nothing says whether other nodes are waiting.
	mayStay := e.cluster.Load() != nil

	var awaited *task
	for isFirst := true; ; isFirst = false {
		e.mu.Lock()
		now := time.Now()
		hasEnded := awaited != nil && awaited != en.lookup.task
		// The background may have read the server while this call slept.
		hasResult := hasEnded && awaited.stored || (isFirst || en.status.hasMetadata()) && en.hasResultForJoin(now)
		if en.refusal != nil || hasResult && (!en.status.isFailing() || !mayStay) {
			en.lookup.grace = 0
			e.mu.Unlock()
			return hasResult
		}

		e.startJoinsLocked(ctx, en, isFirst && !hasResult)
		awaited = en.lookup.task
		wakeAt := en.lookup.due
		if awaited != nil {
			wakeAt = awaited.deadline
		}
		isOverdue := awaited == nil || !now.Before(awaited.deadline)
		// Once the server is missing, the rest of the read is about deletion, and may take long.
		isInVain := awaited != nil && en.evidence != nil
		waited := now.Sub(called)
		givesUp := waited >= maxJoinWait || !mayStay && waited >= throttledJoinWait && e.isAnyJoinThrottledLocked()
		makesWay := isOverdue && (isInVain || mayStay && e.isAnotherReadyLocked(en)) || givesUp
		news := e.joinNews
		e.mu.Unlock()

		if makesWay {
			return awaited == nil
		}
		if hasResult {
			failing()
		}
		// The others come due at their own times, so this looks again each second at the latest.
		if !wakeAt.After(now) || wakeAt.Sub(now) > time.Second {
			wakeAt = now.Add(time.Second)
		}
		var ended <-chan struct{}
		if awaited != nil {
			ended = awaited.done
		}
		select {
		case <-news:
		case <-ended:
		case <-time.After(wakeAt.Sub(now)):
		case <-ctx.Done():
			return false
		}
	}
}

// hasResultForJoin reports whether a new call can do without a read. Kubernetes asks seldom about a
// node that it has failed to initialize, so an error is never reused, and any other failure only for
// a moment.
func (en *entry) hasResultForJoin(now time.Time) bool {
	s := en.status
	if s.hasMetadata() {
		return en.lookup.isFresh(now, s.part)
	}
	if s.lacksMetadata() {
		return false
	}
	return !s.isFailing() && en.lookup.task == nil && now.Before(en.lookup.due) && now.Sub(en.reads.triedAt) < minBackoff
}

func (s status) hasMetadata() bool { return s.metadata != nil && s.metadata.err == nil }

// lacksMetadata reports whether the server was found as another node's peer, which reads no metadata.
func (s status) lacksMetadata() bool { return s.server != nil && s.trouble == nil && s.metadata == nil }

// startJoinsLocked starts the reads of the joining nodes that are due. isNewCall says that Kubernetes has
// just asked about the caller, which then is read whatever its back-off.
func (e *engine) startJoinsLocked(ctx context.Context, caller *entry, isNewCall bool) {
	began := store.Now()
	start := func(en *entry, class request.Class) {
		en.reads.triedAt = began.Time
		e.startLocked(ctx, en, e.lookups(), reading{began: began, class: class}, began.Time.Add(callWait))
	}

	if caller.lookup.task == nil && (isNewCall || caller.status.lacksMetadata()) {
		start(caller, request.Join)
	} else if caller.lookup.task == nil && !began.Time.Before(caller.lookup.due) {
		start(caller, lookupClass(caller))
	}
	if e.cluster.Load() == nil {
		return
	}
	for en := range e.joining {
		hasServer := en.status.server != nil && !en.status.isFailing()
		isDue := !hasServer && !began.Time.Before(en.lookup.due)
		if en.lookup.task == nil && (isDue || en.status.lacksMetadata()) {
			start(en, lookupClass(en))
		}
	}
}

// isAnotherReadyLocked reports whether a node that could be initialized now is waiting for its call.
func (e *engine) isAnotherReadyLocked(caller *entry) bool {
	for en := range e.joining {
		if en != caller && en.status.hasMetadata() && !en.status.metadata.handedOut {
			return true
		}
	}
	return false
}

// isAnyJoinThrottledLocked reports whether a joining node's read was refused for all its patience. More
// will be, and calls that each waited for that would keep the worker from a node that can be read.
func (e *engine) isAnyJoinThrottledLocked() bool {
	for en := range e.joining {
		if t := en.status.trouble; t != nil && t.Reason == ReasonThrottled {
			return true
		}
	}
	return false
}

func (e *engine) signalJoinNewsLocked() {
	close(e.joinNews)
	e.joinNews = make(chan struct{})
}

// A joinBatch is the joining nodes whose first reads begin together.
type joinBatch struct {
	at     time.Time
	demand demand
}

// batchLocked adds a joining node's first read to a batch, if a list could serve it.
func (e *engine) batchLocked(en *entry, r reading) reading {
	if isFirstRead := en.reads.last == 0 && en.status.trouble == nil; !isFirstRead || e.cluster.Load() == nil {
		return r
	}

	now := r.began.Time
	for _, p := range e.parts {
		mayServe := p == en.part || en.part == nil && p.reader.CanConfirm(en.node)
		if !mayServe || !p.reader.CanList || !p.reuses() {
			continue
		}
		if e.joinBatch == nil || e.joinBatch.at.Before(now) {
			e.joinBatch = &joinBatch{at: now.Add(e.joinPace.ReserveN(now, 1).DelayFrom(now)), demand: demand{}}
		}
		e.joinBatch.demand[listKey{p, en.scope}]++
		r.batch = e.joinBatch
	}
	return r
}

// waitForBatch returns the reading as it is when its batch begins.
func (e *engine) waitForBatch(ctx context.Context, r reading) reading {
	_ = request.Sleep(ctx, time.Until(r.batch.at)) // The read notices if ctx has ended.
	e.mu.Lock()
	defer e.mu.Unlock()
	r.demand = maps.Clone(r.batch.demand)
	return r
}
