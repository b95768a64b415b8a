package instances

// The lifecycle loop asks about one node at a time, so a look-up that hangs holds up every other
// node's taint and deletion. This file stops waiting for such a look-up, and lets it finish on its own.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

const (
	// passBudget is how long slow look-ups may hold up one pass of the loop, in all.
	passBudget = 5 * time.Second
	// briefWait is what every look-up gets, even when the budget is spent.
	briefWait = 100 * time.Millisecond
	// lateAnswerTTL is how long the loop has to come back for an answer that it did not wait for.
	lateAnswerTTL = time.Minute
	// noLimit is longer than any look-up.
	noLimit = 24 * time.Hour
)

// A pacer holds the loop's budget for waiting. That grows back while the loop is not waiting.
type pacer struct {
	mu       sync.Mutex
	spent    time.Duration
	lastWait time.Time // when it ended
}

// A poll is one look-up for the lifecycle loop.
type poll struct {
	node *v1.Node
	done chan struct{}
	// These are set before done is closed.
	decision Decision
	ended    time.Time
}

// A pollSlot holds a node's last poll, if that outlasted its wait or timed out.
type pollSlot = atomic.Pointer[poll]

// poll answers the lifecycle loop.
func (p *pacer) poll(ctx context.Context, in inquiry) Decision {
	if in.node == nil || !in.tracker.backsOff && !in.tracker.hasInformer.Load() {
		return ask(ctx, in).Decision
	}

	// Most answers are in the cache, and need no goroutine.
	if in.tracker.backsOff && (in.question == askExists || !in.tracker.readsPower) {
		in.onlyCached = true
		d := ask(ctx, in).Decision
		if slot := &in.state.polls[in.question]; d.found() && slot.Load() != nil {
			slot.Store(nil) // A late answer must not be given after this newer one.
		}
		if d.Verdict != "" {
			return d
		}
		in.onlyCached = false
	}
	return p.pollAside(ctx, in)
}

// pollAside asks in a goroutine, and returns the decision or says that it is not there yet.
func (p *pacer) pollAside(ctx context.Context, in inquiry) Decision {
	node, slot := in.node, &in.state.polls[in.question]

	// Without an informer, the caller may be no loop, and may not come back for a late answer.
	limit := noLimit
	if in.tracker.hasInformer.Load() {
		limit = p.allowance()
	}

	if last := slot.Load(); last != nil && sameSituation(last.node, node) {
		select {
		case <-last.done:
		default:
			return stillUnderWay(node)
		}
		switch {
		case last.decision.found() && time.Since(last.ended) < lateAnswerTTL:
			slot.Store(nil)
			return last.decision
		case last.decision.Verdict == Gone:
			// A deletion needs a read that began after the question, so this one is worth the wait.
			limit = noLimit
		case last.decision.Reason == ReasonTimeout:
			limit = briefWait
		}
	}

	next := &poll{node: node, done: make(chan struct{})}
	go func() {
		defer close(next.done)
		next.decision = ask(ctx, in).Decision
		next.ended = time.Now()
	}()
	switch finished := p.wait(next.done, limit); {
	case !finished:
		slot.Store(next)
		return stillUnderWay(node)
	case next.decision.Reason == ReasonTimeout:
		slot.Store(next)
	default:
		slot.Store(nil)
	}
	return next.decision
}

func (p *pacer) allowance() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(passBudget-p.spentAt(time.Now()), briefWait)
}

// spentAt needs the lock.
func (p *pacer) spentAt(now time.Time) time.Duration {
	idle := max(now.Sub(p.lastWait), 0)
	return max(p.spent-idle, 0)
}

// wait reports whether done was closed within the limit, and charges the time to the budget.
func (p *pacer) wait(done <-chan struct{}, limit time.Duration) (finished bool) {
	start := time.Now()
	select {
	case <-done:
		finished = true
	case <-time.After(limit):
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.spent = min(p.spentAt(start)+time.Since(start), passBudget)
	p.lastWait = time.Now()
	return finished
}

// sameSituation reports whether a decision about one copy of a Node holds for the other.
func sameSituation(a, b *v1.Node) bool {
	return a.UID == b.UID && a.Spec.ProviderID == b.Spec.ProviderID && mapper.Reporting(a) == mapper.Reporting(b)
}
