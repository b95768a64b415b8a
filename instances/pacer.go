package instances

// Kubernetes' controllers ask about one node at a time, so a look-up that hangs holds up every other
// node. This file stops waiting for such a look-up, and lets it finish on its own. The controller gets
// an error for now, and the answer when it asks again.

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/instancekit/instancekit/mapper"
)

const (
	// lateAnswerTTL is the least time that a controller has to come back for an answer.
	lateAnswerTTL = time.Minute
	// lateGoneTTL is shorter, because that answer deletes the Node.
	lateGoneTTL = 30 * time.Second
)

// A pacer keeps the two controllers moving.
type pacer struct {
	lifecycle lifecycleBudget
	joins     joinBudget
}

func newPacer(nodes *clusterNodes) *pacer {
	return &pacer{joins: joinBudget{nodes: nodes, askedNodes: utilcache.NewExpiring()}}
}

// A call is one question that is answered in a goroutine of its own.
type call struct {
	node    *v1.Node
	started time.Time
	done    chan struct{}
	// These are set before done is closed.
	answer answer
	ended  time.Time
}

// A callSlot holds a node's last call, if that outlasted its wait or timed out.
type callSlot = atomic.Pointer[call]

// A patience is how long a call is waited for.
type patience int

const (
	usual patience = iota
	brief          // The node's last look-up timed out.
	unlimited
)

// A budget waits for a call, and reports whether it ended in time.
type budget interface {
	wait(done <-chan struct{}, p patience) bool
}

// poll answers the lifecycle loop.
func (p *pacer) poll(ctx context.Context, in inquiry) Decision {
	if in.node == nil || !in.tracker.cacheOn && !in.tracker.hasInformer.Load() {
		return ask(ctx, in).Decision
	}

	// Most answers are in the cache, and need no goroutine.
	if in.tracker.cacheOn && (in.question == askExists || !in.tracker.readsPower) {
		in.onlyCached = true
		d := ask(ctx, in).Decision
		if slot := &in.state.calls[in.question]; d.found() && slot.Load() != nil {
			slot.Store(nil) // A late answer must not be given after this newer one.
		}
		if d.Verdict != "" {
			return d
		}
		in.onlyCached = false
	}
	return askAside(ctx, in, &p.lifecycle).Decision
}

// metadata answers the node controller. Its sweep delays no node that waits for something.
func (p *pacer) metadata(ctx context.Context, in inquiry) answer {
	if in.node == nil || !in.tracker.cacheOn || !in.tracker.hasInformer.Load() || !mapper.Uninitialized(in.node) {
		return ask(ctx, in)
	}
	p.joins.asked(in.node)
	return askAside(ctx, in, &p.joins)
}

// askAside returns the answer, or says that it is not there yet.
func askAside(ctx context.Context, in inquiry, b budget) answer {
	slot := &in.state.calls[in.question]
	notYet := func() answer { return answer{Decision: stillUnderWay(in.node)} }

	// Without an informer, the caller may be no controller, and may never come back.
	howLong := usual
	if !in.tracker.hasInformer.Load() {
		howLong = unlimited
	}

	if last := slot.Load(); last != nil && sameSituation(last.node, in.node) {
		select {
		case <-last.done:
		default:
			return notYet()
		}
		switch {
		case last.isFresh(in) && slot.CompareAndSwap(last, nil):
			return last.answer
		case last.answer.Verdict == Gone, last.answer.found():
			// The node's reads work, and another late answer might only expire again.
			howLong = unlimited
		case last.timedOut():
			howLong = brief
		}
	}

	next := &call{node: in.node, started: in.start, done: make(chan struct{})}
	go func() {
		defer close(next.done)
		next.answer = ask(ctx, in)
		next.ended = time.Now()
	}()

	if !b.wait(next.done, howLong) {
		slot.Store(next)
		return notYet()
	}
	if next.timedOut() {
		slot.Store(next)
	} else {
		slot.Store(nil)
	}
	return next.answer
}

// isFresh reports whether a finished call has an answer that can still be given. The node controller
// doubles its wait after each error, so it may take as long to come back as the call took.
func (c *call) isFresh(in inquiry) bool {
	if c.answer.Verdict == Gone {
		// The informer and later reads tell the tracker of anything that has happened since.
		return in.tracker.hasInformer.Load() && in.tracker.isGone(in) && time.Since(c.ended) < lateGoneTTL
	}
	return c.answer.found() && time.Since(c.ended) < max(lateAnswerTTL, 2*c.ended.Sub(c.started))
}

func (c *call) timedOut() bool { return errors.Is(c.answer.cause, context.DeadlineExceeded) }

// sameSituation reports whether a decision about one copy of a Node holds for the other.
func sameSituation(a, b *v1.Node) bool {
	return a.UID == b.UID && a.Spec.ProviderID == b.Spec.ProviderID && mapper.Reporting(a) == mapper.Reporting(b)
}
