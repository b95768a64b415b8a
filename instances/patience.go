package instances

// This file says how long each controller waits for a slow look-up.

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/instancekit/instancekit/mapper"
)

const (
	// passBudget is how long slow look-ups may hold up one pass of the lifecycle loop, in all.
	passBudget = 5 * time.Second
	// briefPoll is what every look-up of that loop gets, even when the budget is spent.
	briefPoll = 100 * time.Millisecond
)

// A lifecycleBudget is spent while the loop waits, and grows back while it does not.
type lifecycleBudget struct {
	mu       sync.Mutex
	spent    time.Duration
	lastWait time.Time // when it ended
}

func (b *lifecycleBudget) wait(done <-chan struct{}, p patience) bool {
	start := time.Now()
	defer b.charge(start)

	switch p {
	case unlimited:
		<-done
		return true
	case brief:
		return endsWithin(done, briefPoll)
	default:
		return endsWithin(done, max(b.left(start), briefPoll))
	}
}

func (b *lifecycleBudget) left(now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return passBudget - b.spentAt(now)
}

func (b *lifecycleBudget) charge(start time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = min(b.spentAt(start)+time.Since(start), passBudget)
	b.lastWait = time.Now()
}

// spentAt needs the lock.
func (b *lifecycleBudget) spentAt(now time.Time) time.Duration {
	idle := max(now.Sub(b.lastWait), 0)
	return max(b.spent-idle, 0)
}

const (
	// usualJoin allows for joining nodes that gather for a list.
	usualJoin = 10 * time.Second
	// briefJoin applies for waryTime after a look-up has outlasted its wait, as others may hang too.
	briefJoin = 2 * time.Second
	waryTime  = time.Minute
	// askedTTL outlasts the node controller's longest wait between tries, which is 1,000 seconds.
	askedTTL = 20 * time.Minute
)

// A joinBudget stops waiting only for the sake of a new node. Each error doubles the controller's
// wait for the node that got it, so otherwise it is better to wait.
type joinBudget struct {
	nodes       *clusterNodes
	askedNodes  *utilcache.Expiring // by UID
	lastOverrun atomic.Int64        // in Unix seconds
}

func (b *joinBudget) asked(node *v1.Node) { b.askedNodes.Set(node.UID, true, askedTTL) }

func (b *joinBudget) wait(done <-chan struct{}, p patience) bool {
	if p == unlimited {
		<-done
		return true
	}

	limit := usualJoin
	if p == brief || time.Since(time.Unix(b.lastOverrun.Load(), 0)) < waryTime {
		limit = briefJoin
	}
	for !endsWithin(done, limit) {
		if b.aNewNodeWaits() {
			b.lastOverrun.Store(time.Now().Unix())
			return false
		}
		limit = briefJoin
	}
	return true
}

func (b *joinBudget) aNewNodeWaits() bool {
	nodes, _ := b.nodes.list() // Without them there is no reason to stop waiting.
	return slices.ContainsFunc(nodes, func(node *v1.Node) bool {
		if !mapper.Uninitialized(node) {
			return false
		}
		_, asked := b.askedNodes.Get(node.UID)
		return !asked
	})
}

func endsWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
