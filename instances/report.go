package instances

// This file tells operators what was decided. It calls the hooks, and never under a lock.

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/mapper"
)

// A reporter logs decisions, and passes them to the hook.
type reporter struct {
	onDecision func(*v1.Node, Decision, bool) // or nil
}

func (r *reporter) decision(ctx context.Context, in inquiry, d Decision) {
	in.tracker.held.flush()
	if in.readOnly {
		return
	}

	// The cancellation of a question is no news about its node.
	isNews := ctx.Err() == nil && in.tracker.isNews(in, d)
	if isNews {
		klog.FromContext(ctx).Info("Node's verdict changed",
			"node", klog.KObj(in.node), "verdict", d.Verdict, "reason", d.Reason, "message", d.Message)
	}
	if r.onDecision != nil {
		r.onDecision(in.node, d, isNews)
	}
}

// A heldGauge counts the held Nodes by reason, and queues each change for the hook.
type heldGauge struct {
	onHeld func(Reason, int) // or nil

	changed  atomic.Bool // whether changes has any
	flushing atomic.Bool

	mu      sync.Mutex
	counts  map[Reason]int
	changes []heldCount
}

type heldCount struct {
	reason Reason
	nodes  int
}

// move counts a Node under another reason. The empty reason stands for a Node that is not held.
func (g *heldGauge) move(from, to Reason) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.add(from, -1)
	g.add(to, +1)
}

func (g *heldGauge) add(reason Reason, delta int) {
	if reason == "" {
		return
	}
	g.counts[reason] += delta
	g.changes = append(g.changes, heldCount{reason: reason, nodes: g.counts[reason]})
	g.changed.Store(true)
}

// flush passes the changes to the hook. One goroutine at a time does that for all, so that an old
// count never overtakes a new one.
func (g *heldGauge) flush() {
	for g.changed.Load() && g.flushing.CompareAndSwap(false, true) {
		g.callHook()
	}
}

func (g *heldGauge) callHook() {
	defer g.flushing.Store(false)
	for _, change := range g.takeChanges() {
		if g.onHeld != nil {
			g.onHeld(change.reason, change.nodes)
		}
	}
}

func (g *heldGauge) takeChanges() []heldCount {
	g.mu.Lock()
	defer g.mu.Unlock()

	changes := g.changes
	g.changes = nil
	g.changed.Store(false)
	return changes
}

// warningInterval keeps an explanation on a stuck Node, since events expire after an hour.
const warningInterval = 30 * time.Minute

// reported is what operators were last told about one Node. The three questions take turns and see
// different things, and that must not look like change.
type reported struct {
	// reason is empty at first, which stands for ReasonServerFound.
	reason Reason
	at     time.Time
	// metadataFailed is kept apart from reason, as Metadata can fail while look-ups work.
	metadataFailed bool
	// byShutdown says that reason came from the one question that reads the power state.
	byShutdown bool
	// restarted says that the node has been Ready since its server was reported stopped.
	restarted bool
}

// update records a decision, and reports whether it is news, or a warning that is due again.
func (r *reported) update(in inquiry, d Decision, readsPower bool) bool {
	isWarning := d.Verdict == Unknown || d.Verdict == Unmanaged && mapper.Uninitialized(in.node)
	isNews := r.change(d, in.question, readsPower) || isWarning && in.start.Sub(r.at) >= warningInterval
	if isNews {
		r.at = in.start
	}
	return isNews
}

func (r *reported) change(d Decision, q question, readsPower bool) (changed bool) {
	if d.Reason == ReasonMetadataFailed {
		changed = !r.metadataFailed
		r.metadataFailed = true
		return changed
	}
	if q == askMetadata && d.found() {
		changed = r.metadataFailed
		r.metadataFailed = false
	}

	// The other questions call a stopped server present, because they do not read its power state.
	if readsPower && r.byShutdown && q != askShutdown && d.found() {
		return changed
	}

	changed = changed || r.restarted || d.Reason != cmp.Or(r.reason, ReasonServerFound)
	r.reason = d.Reason
	r.byShutdown = q == askShutdown
	r.restarted = false
	return changed
}

// becameReady makes the next stop news. The lifecycle loop does not ask about a Ready node, so no
// question may have seen its server running.
func (r *reported) becameReady() {
	if r.reason == ReasonServerStopped {
		r.restarted = true
		r.byShutdown = false
	}
}
