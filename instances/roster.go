package instances

// This file lists the Nodes that can be witnesses.

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A domain is a set of nodes that are likely to be hidden together.
type domain struct {
	// scope is the identifying parts of the provider ID other than {id}.
	scope        string
	region, zone string
}

// domainOf takes the zero ID for a node that has none.
func domainOf(node *v1.Node, id providerid.ID) domain {
	return domain{
		scope:  id.Scope(),
		region: node.Labels[v1.LabelTopologyRegion],
		zone:   node.Labels[v1.LabelTopologyZone],
	}
}

// contains lets an empty field stand for any value. Nodes that failed to initialize have no labels,
// and would otherwise be a domain of their own, in which the dead hold each other.
func (d domain) contains(other domain) bool {
	return (d.scope == "" || d.scope == other.scope) &&
		(d.region == "" || d.region == other.region) &&
		(d.zone == "" || d.zone == other.zone)
}

func (d domain) withoutZone() domain { return domain{scope: d.scope, region: d.region} }

// A witness is a Node of ours whose server can be read to show that the backend works.
type witness struct {
	node      *v1.Node
	domain    domain
	hasID     bool
	reporting bool
	// leaving says that the removal of its server has been announced. Its kubelet counts as
	// reporting for a while after that has happened.
	leaving bool
	witnessHealth
}

// witnessHealth is what earlier reads have shown of a witness's server.
type witnessHealth struct {
	lastSeen time.Time
	// failingSince is the first error since its server was last found or missed, or zero.
	failingSince time.Time
	// suspect says that the last read, its own or as a witness, did not find it.
	suspect bool
	// seenAgain says that its server was found after it was last missed as a witness.
	seenAgain bool
}

// rank puts the witnesses that are most likely to be found first.
func (w witness) rank() int {
	switch {
	case !w.hasID:
		return 6
	case !w.suspect && !w.leaving && w.reporting:
		return 0
	case !w.suspect && !w.leaving:
		return 1
	case !w.suspect:
		return 2
	case w.seenAgain:
		return 3
	case w.reporting:
		return 4
	default:
		return 5
	}
}

// A roster is every witness, by rank and then at random. It is shared for a few seconds, so that
// 500 missing servers do not each pay for a scan of the Nodes.
type roster struct {
	// ttl is shorter than the interval between misses, so each miss of a node has reads of its own.
	ttl  time.Duration
	scan func() ([]witness, error)
	last atomic.Pointer[datedRoster]
}

type datedRoster struct {
	witnesses []witness
	expires   time.Time
}

func (r *roster) get() ([]witness, error) {
	if last := r.last.Load(); last != nil && time.Now().Before(last.expires) {
		return last.witnesses, nil
	}

	all, err := r.scan()
	if err != nil {
		return nil, err
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	slices.SortStableFunc(all, func(a, b witness) int { return cmp.Compare(a.rank(), b.rank()) })

	// A roster of one is not shared, because that node would go without a witness on old news.
	if len(all) > 1 {
		dated := &datedRoster{witnesses: all, expires: time.Now().Add(r.ttl)}
		r.last.Store(dated)
		time.AfterFunc(r.ttl, func() { r.last.CompareAndSwap(dated, nil) }) // It keeps Nodes in memory.
	}
	return all, nil
}

// scanWitnesses leaves out the Nodes that are not ours, or may not be.
func (i *Instances[S]) scanWitnesses() ([]witness, error) {
	nodes, err := i.nodes.list()
	var all []witness
	for _, node := range nodes {
		id, err := i.mapper.IDs().Parse(node.Spec.ProviderID)
		mayMatch := node.Spec.ProviderID == "" && (!isUnclaimed(node) || i.deletion.Unclaimed)
		if err != nil && !mayMatch || i.Excludes(node) {
			continue
		}
		all = append(all, witness{
			node:          node,
			domain:        domainOf(node, id),
			hasID:         err == nil,
			reporting:     mapper.Reporting(node),
			leaving:       isMarkedForRemoval(node),
			witnessHealth: i.tracker.witnessHealth(node),
		})
	}
	return all, err
}
