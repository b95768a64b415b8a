package instances

// This file decides when entries are read. A call that finds its entry due starts a round, which takes
// every other due entry of that kind along.

import (
	"cmp"
	"context"
	"time"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

const (
	// roundOpen is how long entries that come due join the last round. It is shorter than the pause
	// between two passes of the lifecycle loop.
	roundOpen = 4 * time.Second
	// callWait is how long after a round's start its callers wait. troubleWait is the same for a node
	// that has an explanation already, unless it is urgent. The read goes on, and a later call gets its result.
	callWait    = 5 * time.Second
	troubleWait = time.Second
	// slowRead is the time from which a read is worth making ahead of its call even with reuse off.
	slowRead = 50 * time.Millisecond
	// lateLife is how long the result of such a read waits for its call.
	lateLife = 30 * time.Second
)

// A job is the schedule of one kind of read for one entry.
type job struct {
	// task is the read that is under way, or nil.
	task *task
	// due is when the last result stops being fresh, and began is the Seq of that read's round.
	due   time.Time
	began uint64
	// grace is how long past due the result of a slow read waits for a call that has not had it.
	grace time.Duration
}

type task struct {
	cancel context.CancelFunc
	// deadline is when callers stop waiting.
	deadline time.Time
	// stored is set before done is closed. It says that the entry has a new result.
	done   chan struct{}
	stored bool
}

func (j *job) makeDue() { j.due, j.grace = time.Time{}, 0 }

func (j *job) isFresh(now time.Time, p *part) bool {
	isInvalid := p != nil && j.began < p.reader.Invalidated()
	return !isInvalid && now.Before(j.due.Add(j.grace))
}

// A kind is one of the two reads that the lifecycle loop needs.
type kind struct {
	round *round
	// jobOf returns nil for an entry that has no such read to make.
	jobOf func(*entry) *job
	// classOf says how urgent the read is.
	classOf func(*entry) request.Class
	run     func(context.Context, *entry, reading) (stored bool)
}

func (e *engine) lookups() kind {
	return kind{round: &e.polls, jobOf: func(en *entry) *job { return &en.lookup }, classOf: lookupClass, run: e.refresh}
}

func lookupClass(en *entry) request.Class {
	switch s := en.status; {
	case s.isFailing():
		return request.Retry
	case en.evidence != nil:
		return request.Confirm
	case mapper.Uninitialized(en.node):
		return request.Join
	default:
		return request.Poll
	}
}

// A round is the last scan of the entries for one kind of read.
type round struct {
	began  time.Time
	demand demand
	absent int
	// tookAll says that it has taken the healthy entries too, which without reuse is not a given.
	tookAll bool
}

// await makes sure that an entry's result of one kind is fresh, if that can be done in time. It reports
// whether it is.
func (e *engine) await(ctx context.Context, en *entry, k kind) (isFresh bool) {
	e.mu.Lock()
	now := time.Now()
	j := k.jobOf(en)
	p := en.status.part
	if j == nil || j.isFresh(now, p) && !en.hasLapsed(now) {
		if j != nil {
			// The call that asks whether it is shut down comes next, and needs the same result.
			j.grace = min(j.grace, max(now.Add(troubleWait).Sub(j.due), 0))
		}
		e.mu.Unlock()
		if p != nil {
			p.reader.CountCacheLookup(true)
		}
		return j != nil
	}
	if j.task == nil {
		e.startRoundLocked(ctx, k, en, false)
	}
	t := j.task
	e.mu.Unlock()

	// Without reuse a round leaves the healthy entries to their own calls, until a read proves slow.
	if !t.wait(ctx, earliest(now.Add(slowRead), t.deadline)) {
		e.mu.Lock()
		if !k.round.tookAll && time.Since(k.round.began) < roundOpen {
			e.startRoundLocked(ctx, k, en, true)
		}
		e.mu.Unlock()
		if !t.wait(ctx, t.deadline) {
			return false
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	j.grace = 0
	return t.stored
}

// wait reports whether the task has ended by the deadline. It yields once, for a read that takes no time.
func (t *task) wait(ctx context.Context, deadline time.Time) bool {
	timer := time.NewTimer(max(time.Until(deadline), time.Microsecond))
	defer timer.Stop()
	select {
	case <-t.done:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// startRoundLocked starts the caller's read and, unless a round is open, that of every other due entry.
func (e *engine) startRoundLocked(ctx context.Context, k kind, caller *entry, takeAll bool) {
	began := store.Now()
	now := began.Time
	entries := []*entry{caller}
	if takeAll || now.Sub(k.round.began) >= roundOpen {
		if !takeAll {
			k.round.began = now
		}
		entries = append(entries, e.scanLocked(k, now, takeAll)...)
	}

	for _, en := range entries {
		if j := k.jobOf(en); j != nil && j.task == nil && (en != caller || !takeAll) {
			r := reading{began: began, class: k.classOf(en), demand: k.round.demand, absent: k.round.absent}
			deadline := now.Add(callWait)
			if !en.isUrgent() && (r.class == request.Retry || r.class == request.Confirm) {
				deadline = k.round.began.Add(troubleWait)
			}
			e.startLocked(ctx, en, k, r, deadline)
		}
	}
}

// scanLocked returns the due entries among those that the lifecycle loop polls, and counts the demand.
func (e *engine) scanLocked(k kind, now time.Time, takeAll bool) (due []*entry) {
	demand := demand{}
	k.round.tookAll = true
	k.round.absent = 0
	for en := range e.notReady {
		// Without an informer, a Node that is no longer polled is Ready or deleted.
		j := k.jobOf(en)
		if asked := e.asked[en]; j == nil || asked != nil && now.Sub(asked.poll) > time.Minute {
			continue
		}

		p := e.partOrFirst(en.part)
		isDue := j.task == nil && !j.isFresh(now, en.status.part)
		if isDue && !p.reuses() && en.status.trouble == nil && !takeAll {
			k.round.tookAll = false
			continue
		}
		if isDue {
			due = append(due, en)
		}
		if server := en.status.server; server == nil || !server.State.Halted() {
			k.round.absent++
		}
		// A list serves the entries that come due while it is fresh, too.
		isDueSoon := j.due.Sub(now) < p.options.MaxStaleness || en.evidence != nil && j.due.Sub(now) < waitingInterval
		if (isDue || isDueSoon) && en.reads.listing != omitted {
			demand[listKey{e.partOrFirst(cmp.Or(en.part, en.status.part)), en.scope}]++
		}
	}
	k.round.demand = demand
	return due
}

// startLocked runs one read in the background. It ends with the context of the call that started it.
func (e *engine) startLocked(ctx context.Context, en *entry, k kind, r reading, deadline time.Time) {
	if r.class == request.Join {
		r = e.batchLocked(en, r)
	}
	if r.batch != nil {
		deadline = r.batch.at.Add(callWait)
	}
	ctx, cancel := withEntry(ctx)
	j := k.jobOf(en)
	t := &task{cancel: cancel, deadline: deadline, done: make(chan struct{})}
	j.task = t

	go func() {
		defer cancel()
		if r.batch != nil {
			r = e.waitForBatch(ctx, r)
		}
		stored := k.run(ctx, en, r)

		e.mu.Lock()
		defer e.mu.Unlock()
		defer close(t.done)
		j.task, t.stored = nil, stored
		if stored {
			j.began, j.grace = r.began.Seq, 0
		}
		if now := time.Now(); stored && !j.due.IsZero() && now.Sub(r.began.Time) >= slowRead && r.class != request.Sweep {
			j.grace = max(now.Add(lateLife).Sub(j.due), 0)
		}
		if _, isJoining := e.joining[en]; isJoining {
			e.signalJoinNewsLocked()
		}
	}()
}

// readAlone reads one entry and no other, and waits for that. It is for callers that have no loop of
// Kubernetes' to hold up, or that visit each node only once. It reports whether the result is fresh.
func (e *engine) readAlone(ctx context.Context, en *entry, k kind, r reading) (isFresh bool) {
	e.mu.Lock()
	now := time.Now()
	j := k.jobOf(en)
	p := en.status.part
	if j == nil || now.Before(j.due) && j.isFresh(now, p) && !en.hasLapsed(now) {
		e.mu.Unlock()
		if p != nil {
			p.reader.CountCacheLookup(true)
		}
		return j != nil
	}
	// Another call's read may be waiting for the end of an outage, and the sweep must not.
	mayWait := j.task == nil || r.class != request.Sweep
	if j.task == nil {
		e.startLocked(ctx, en, k, r, now.Add(callWait))
	}
	t := j.task
	e.mu.Unlock()

	if !mayWait {
		return t.wait(ctx, t.deadline) && t.stored
	}
	select {
	case <-t.done:
		e.mu.Lock()
		defer e.mu.Unlock()
		j.grace = 0
		return t.stored
	case <-ctx.Done():
		return false
	}
}

// hasLapsed reports whether a status is out of date before it is due: the verdict gone has expired before
// any call got it, or a server has been found that can vouch for a successor.
func (en *entry) hasLapsed(now time.Time) bool {
	switch t := en.status.trouble; {
	case t == nil:
		return false
	case t.awaitsOwnAfter != 0:
		return en.part != nil && en.part.whole.own.Seq > t.awaitsOwnAfter
	default:
		return t.Verdict == Gone && !t.handedOut && !now.Before(t.goneUntil)
	}
}

// isUrgent reports whether the next read may well end in a deletion that a new kubelet could forestall.
func (en *entry) isUrgent() bool {
	t := en.status.trouble
	return t != nil && (t.hasSuccessor || t.Reason == ReasonKubeletReporting) && !mapper.Reporting(en.node)
}

// isFailing reports whether the last read ended in an error that may pass.
func (s status) isFailing() bool {
	return s.trouble != nil && s.trouble.mayPass() || s.metadata != nil && s.metadata.err != nil
}

type callerKey struct{}

// withEntry returns the context of one entry's read, which is canceled when its Node is deleted.
func withEntry(caller context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(context.WithValue(caller, callerKey{}, caller))
}

// withoutEntry returns the context that withEntry was given.
func withoutEntry(ctx context.Context) context.Context {
	return ctx.Value(callerKey{}).(context.Context)
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
