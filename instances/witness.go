package instances

// This file finds out whether the backend can see other nodes' servers. Wrong credentials make
// every server look deleted, and so can one failing zone.

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/instancekit/instancekit/mapper"
)

// A witness is a Node of ours whose server can be read to show that the backend works.
type witness struct {
	node      *v1.Node
	zone      string
	reporting bool
	absent    bool
}

// rank puts the witnesses that are most likely to be found first.
func (w witness) rank() int {
	switch {
	case w.reporting:
		return 0
	case !w.absent:
		return 1
	default:
		return 2
	}
}

// witnesses shares the candidates and their reads for a few seconds, so that 500 missing servers
// do not each pay for a scan of the Nodes and for a request.
type witnesses struct {
	count int
	// ttl is shorter than the interval between misses, so each miss of a node has reads of its own.
	ttl  time.Duration
	scan func() ([]witness, error)
	read func(context.Context, *v1.Node) error

	roster  atomic.Pointer[roster]
	results *utilcache.Expiring // of testimony, by scope
}

// A roster is every witness, in the order to try them.
type roster struct {
	witnesses []witness
	expires   time.Time
}

func newWitnesses(d Deletion, scan func() ([]witness, error), read func(context.Context, *v1.Node) error) *witnesses {
	return &witnesses{
		count:   d.Witnesses,
		ttl:     min(5*time.Second, d.MissInterval/2),
		scan:    scan,
		read:    read,
		results: utilcache.NewExpiring(),
	}
}

func (ws *witnesses) consult(ctx context.Context, node *v1.Node) testimony {
	all, err := ws.candidates()
	if err != nil {
		return testimony{outcome: blind}
	}

	// A Node that failed to initialize has no zone label, and any zone will do for it.
	zone := node.Labels[v1.LabelTopologyZone]
	inZone := ws.choose(all, node, func(w witness) bool { return zone == "" || w.zone == zone })
	if len(inZone) == 0 {
		return ws.readAll(ctx, "zone ", ws.choose(all, node, func(witness) bool { return true }))
	}

	// A silent zone is not gone if the reporting nodes elsewhere cannot be seen either.
	t := ws.readAll(ctx, "zone "+zone, inZone)
	if t.outcome == blindOrAllGone {
		elsewhere := ws.readAll(ctx, "reporting", ws.choose(all, node, func(w witness) bool { return w.reporting }))
		if elsewhere.outcome == blind {
			return elsewhere
		}
	}
	return t
}

func (ws *witnesses) candidates() ([]witness, error) {
	if r := ws.roster.Load(); r != nil && time.Now().Before(r.expires) {
		return r.witnesses, nil
	}

	all, err := ws.scan()
	if err != nil {
		return nil, err
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	slices.SortStableFunc(all, func(a, b witness) int { return cmp.Compare(a.rank(), b.rank()) })

	// A roster of one is not shared, because that node would go without a witness on old news.
	if len(all) > 1 {
		r := &roster{witnesses: all, expires: time.Now().Add(ws.ttl)}
		ws.roster.Store(r)
		time.AfterFunc(ws.ttl, func() { ws.roster.CompareAndSwap(r, nil) }) // It keeps Nodes in memory.
	}
	return all, nil
}

func (ws *witnesses) choose(all []witness, node *v1.Node, fits func(witness) bool) []witness {
	var chosen []witness
	for _, w := range all {
		if len(chosen) == ws.count {
			break
		}
		if w.node.Name != node.Name && fits(w) {
			chosen = append(chosen, w)
		}
	}
	return chosen
}

// readAll shares its result with the other nodes that have this scope.
func (ws *witnesses) readAll(ctx context.Context, scope string, chosen []witness) testimony {
	if len(chosen) == 0 {
		return testimony{outcome: canSee}
	}
	shared, _ := ws.results.Get(scope)
	if t, ok := shared.(testimony); ok {
		return t
	}

	t := testimony{outcome: blindOrAllGone}
	for _, w := range chosen {
		err := ws.read(ctx, w.node)
		if err == nil {
			t.outcome = canSee
			break
		}
		if w.reporting || !errors.Is(err, mapper.ErrNotFound) {
			t.outcome = blind
		}
	}
	if ctx.Err() == nil {
		ws.results.Set(scope, t, ws.ttl)
	}
	return t
}

// witnessCandidates scans the cluster's Nodes for those with a provider ID of ours.
func (i *Instances[S]) witnessCandidates() ([]witness, error) {
	nodes, err := i.nodes.list()
	var all []witness
	for _, node := range nodes {
		if _, err := i.mapper.IDs().Parse(node.Spec.ProviderID); err != nil || i.Excludes(node) {
			continue
		}
		all = append(all, witness{
			node:      node,
			zone:      node.Labels[v1.LabelTopologyZone],
			reporting: mapper.Reporting(node),
			absent:    i.tracker.isAbsent(node),
		})
	}
	return all, err
}

func (i *Instances[S]) readWitness(ctx context.Context, node *v1.Node) error {
	_, err := i.mapper.Find(ctx, node, mapper.Proof)
	return err
}
