package instances

import (
	"container/list"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/instancekit/instancekit/mapper"
)

// rowLife covers two metadata sweeps, each of which asks about every node.
const rowLife = 11 * time.Minute

// A table holds the known nodes and their histories. Rows come from the Node informer
// and go with it; without one they come from questions, and expire. Nothing scans it.
type table struct {
	ours   func(*v1.Node) bool // whether a node can be a witness
	onHeld func(Reason, int)

	mu       sync.Mutex
	informed bool
	rows     map[string]*row // by name
	peak     int
	expiring list.List // of *row, least recently asked about first
	shelves  map[shelf]map[*row]struct{}
	held     map[Reason]int
}

type row struct {
	name       string
	node       *v1.Node
	uid        types.UID
	providerID string
	zone       string
	ours       bool
	reporting  bool
	history
	turn

	shelf    shelf
	counted  Reason // as held
	asked    time.Time
	expiring *list.Element // nil if the informer owns the row
}

// A shelf holds the witnesses of one zone and rank.
type shelf struct {
	zone string
	rank rank
}

// Witnesses are tried in the order of their rank.
type rank int

const (
	noWitness rank = iota
	reportingWitness
	silentWitness
	missingWitness // its own server is missing, so it is the least likely to be found
)

func newTable(ours func(*v1.Node) bool, onHeld func(Reason, int)) *table {
	return &table{ours: ours, onHeld: onHeld, rows: map[string]*row{}, shelves: map[shelf]map[*row]struct{}{}, held: map[Reason]int{}}
}

// update runs change on the node's history, under the lock.
func (t *table) update(node *v1.Node, now time.Time, change func(*history)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire(now)
	r := t.rows[node.Name]
	if r == nil || r.expiring != nil {
		r = t.set(node)
		if r.asked = now; r.expiring == nil {
			r.expiring = t.expiring.PushBack(r)
		}
		t.expiring.MoveToBack(r.expiring)
	} else if !r.isAbout(node) {
		change(&history{}) // the question is about another Node than the informer's
		return
	}
	change(&r.history)
	t.file(r)
}

func (r *row) isAbout(node *v1.Node) bool {
	return r.uid == node.UID && r.providerID == node.Spec.ProviderID
}

func (t *table) expire(now time.Time) {
	for e := t.expiring.Front(); e != nil && now.Sub(rowOf(e).asked) >= rowLife; e = t.expiring.Front() {
		t.drop(rowOf(e))
	}
}

func rowOf(e *list.Element) *row {
	r, _ := e.Value.(*row)
	return r
}

// set brings the node's row up to date.
func (t *table) set(node *v1.Node) *row {
	r, ok := t.rows[node.Name]
	if !ok {
		r = &row{name: node.Name}
		t.rows[node.Name] = r
		t.peak = max(t.peak, len(t.rows))
	}
	reporting := mapper.Reporting(node)
	if r.uid != node.UID {
		r.history = history{}
	} else if r.reporting != reporting || r.providerID != node.Spec.ProviderID {
		r.trouble = nil // it was about another situation
	}
	r.node, r.uid, r.providerID, r.reporting = node, node.UID, node.Spec.ProviderID, reporting
	r.zone, r.ours = node.Labels[v1.LabelTopologyZone], t.ours(node)
	return r
}

// file puts the row on the right shelf, and in the right count of held nodes.
func (t *table) file(r *row) {
	var held Reason
	var gone bool
	if r.trouble != nil {
		held, gone = r.trouble.held, r.trouble.gone
	}
	to := shelf{zone: r.zone, rank: silentWitness}
	switch {
	case !r.ours, r.expiring != nil && (t.informed || gone):
		to = shelf{}
	case r.reporting:
		to.rank = reportingWitness
	case held != "" || gone:
		to.rank = missingWitness
	}
	t.move(r, to, held)
}

func (t *table) move(r *row, to shelf, held Reason) {
	if from := r.shelf; from != to {
		if delete(t.shelves[from], r); len(t.shelves[from]) == 0 {
			delete(t.shelves, from)
		}
		if r.shelf = to; to.rank != noWitness {
			if t.shelves[to] == nil {
				t.shelves[to] = map[*row]struct{}{}
			}
			t.shelves[to][r] = struct{}{}
		}
	}
	if r.counted != held {
		t.count(r.counted, -1)
		t.count(held, +1)
		r.counted = held
	}
}

func (t *table) count(reason Reason, delta int) {
	if reason != "" && t.onHeld != nil {
		t.held[reason] += delta
		t.onHeld(reason, t.held[reason])
	}
}

func (t *table) drop(r *row) {
	t.move(r, shelf{}, "")
	t.own(r)
	delete(t.rows, r.name)
	if len(t.rows) < t.peak/4 { // a Go map never shrinks
		t.rows, t.peak = maps.Collect(maps.All(t.rows)), len(t.rows)
		for s, rows := range t.shelves {
			t.shelves[s] = maps.Collect(maps.All(rows))
		}
	}
}

// own stops the row from expiring.
func (t *table) own(r *row) {
	if r.expiring != nil {
		t.expiring.Remove(r.expiring)
		r.expiring = nil
	}
}

// follow says that an informer feeds the table from now on.
func (t *table) follow() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.informed = true
}

// stored and deleted are the informer's events.
func (t *table) stored(node *v1.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.set(node)
	t.own(r)
	t.file(r)
}

func (t *table) deleted(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r, ok := t.rows[name]; ok {
		t.drop(r)
	}
}

// witnesses returns up to n rows other than the named one, by rank. Within a rank the
// order is that of a map, which starts at random.
func (t *table) witnesses(except string, from scope, n int) (picked []row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire(time.Now())
	last := missingWitness
	if from.onlyReporting {
		last = reportingWitness
	}
	for rank := reportingWitness; rank <= last; rank++ {
		for s, rows := range t.shelves {
			if s.rank != rank || from.zone != "" && s.zone != from.zone {
				continue
			}
			for r := range rows {
				if len(picked) == n {
					return picked
				}
				if r.name != except {
					picked = append(picked, *r)
				}
			}
		}
	}
	return picked
}
