package instances

// With the cache on, a failing node is not asked about again at once, and two loops do not
// both ask about one node at the same time.

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

const (
	minBackoff = time.Second
	maxBackoff = 5 * time.Minute
)

// backoff waits for half the time that the node has been failing.
func (t *trouble) backoff(now time.Time) time.Time {
	return now.Add(min(max(now.Sub(t.since)/2, minBackoff), maxBackoff))
}

// A turn marks a node that is being looked up. The sweep and the lifecycle loop go through
// nodes in one order, so once one catches up with the other they would pay twice for each.
type turn struct {
	taken bool
	over  chan struct{} // made by the first to wait
}

// takeTurn waits for a look-up that is under way. It then returns the node's last decision if
// it is too soon to ask the cloud again, and else a turn to end, which may be nil.
func (t *table) takeTurn(ctx context.Context, node *v1.Node, now time.Time) (Decision, *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[node.Name]
	if r == nil || !r.isAbout(node) {
		return Decision{}, nil
	}
	if r.taken {
		if r.over == nil {
			r.over = make(chan struct{})
		}
		over := r.over
		t.mu.Unlock()
		select {
		case <-over:
		case <-ctx.Done():
		}
		t.mu.Lock()
		now = time.Now()
	}
	if r.trouble != nil && now.Before(r.trouble.retryAt) && r.isAbout(node) && r.reporting == mapper.Reporting(node) {
		return r.trouble.last, nil
	}
	if r.taken { // nobody waits twice
		return Decision{}, nil
	}
	r.taken = true
	return Decision{}, &r.turn
}

func (t *table) endTurn(turn *turn) {
	if turn == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if turn.over != nil {
		close(turn.over)
	}
	turn.taken, turn.over = false, nil
}
