package instances

// This file tells operators what was decided. It calls the hooks, and never under the engine's lock.

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"
)

// report logs an answer if it is news, and passes it to the hook.
func (e *engine) report(ctx context.Context, a answer, q question) {
	if a.node == nil {
		return
	}
	p := e.parts[0]
	for _, other := range e.parts {
		if other.name == a.Part {
			p = other
		}
	}

	// The cancellation of a call is no news about its node, and nor is anything about a deleted one.
	var isNews bool
	switch {
	case ctx.Err() != nil:
	case a.entry == nil:
		isNews = a.node.UID == "" && a.Reason != ReasonServerFound
	default:
		e.mu.Lock()
		isNews = !a.entry.isDeleted() && a.entry.reported.update(a, q, p.reader.ReadsPower)
		e.mu.Unlock()
	}

	if isNews {
		klog.FromContext(ctx).Info("Node's verdict changed",
			"node", klog.KObj(a.node), "verdict", a.Verdict, "reason", a.Reason, "message", a.Message)
	}
	if hook := p.options.Hooks.OnDecision; hook != nil {
		hook(a.node, a.Decision, isNews)
	}
}

// setHeldLocked counts a Node under another reason. The empty one stands for a Node that is not held.
func (e *engine) setHeldLocked(en *entry, reason Reason) {
	if en.reported.held != reason {
		e.gauge.add(e.partOrFirst(en.part), en.reported.held, -1)
		e.gauge.add(e.partOrFirst(en.part), reason, +1)
		en.reported.held = reason
	}
}

// A heldGauge counts the held Nodes by part and reason, and queues each change for the hook.
type heldGauge struct {
	changed  atomic.Bool // whether changes has any
	flushing atomic.Bool

	mu      sync.Mutex // protects the following fields
	counts  map[heldKey]int
	changes []heldCount
}

type heldKey struct {
	part   *part
	reason Reason
}

type heldCount struct {
	heldKey
	nodes int
}

func (g *heldGauge) add(p *part, reason Reason, delta int) {
	if reason == "" || p.options.Hooks.OnHeld == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()

	if g.counts == nil {
		g.counts = map[heldKey]int{}
	}
	key := heldKey{part: p, reason: reason}
	g.counts[key] += delta
	g.changes = append(g.changes, heldCount{heldKey: key, nodes: g.counts[key]})
	g.changed.Store(true)
}

// flush passes the changes to the hooks. One goroutine at a time does that for all, so that an old
// count never overtakes a new one.
func (g *heldGauge) flush() {
	for g.changed.Load() && g.flushing.CompareAndSwap(false, true) {
		g.mu.Lock()
		changes := g.changes
		g.changes = nil
		g.changed.Store(false)
		g.mu.Unlock()

		for _, change := range changes {
			change.part.options.Hooks.OnHeld(change.reason, change.nodes)
		}
		g.flushing.Store(false)
	}
}

// warningInterval keeps an explanation on a stuck Node, since events expire after an hour.
const warningInterval = 30 * time.Minute

// reported is what operators were last told about one Node. The three questions take turns and see
// different things, and that must not look like change.
type reported struct {
	// reason is empty at first, which stands for ReasonServerFound.
	reason Reason
	at     int64 // in Unix seconds
	// metadataFailed is kept apart from reason, as Metadata can fail while look-ups work.
	metadataFailed bool
	// byShutdown says that reason came from the one question that reads the power state.
	byShutdown bool
	// restarted says that the node has been Ready since its server was reported stopped.
	restarted bool
	// held is the reason under which the Node is counted as held, or empty.
	held Reason
}

// update records a decision, and reports whether it is news, or a warning that is due again.
func (r *reported) update(a answer, q question, readsPower bool) bool {
	isNews := r.change(a.Decision, q, readsPower) || a.IsStuck(a.node) && time.Since(time.Unix(r.at, 0)) >= warningInterval
	if isNews {
		r.at = time.Now().Unix()
	}
	return isNews
}

func (r *reported) change(d Decision, q question, readsPower bool) (changed bool) {
	if d.Reason == ReasonMetadataFailed || d.Reason == ReasonServerInUse {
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
