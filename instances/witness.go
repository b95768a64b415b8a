package instances

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

// sightLife is how long nodes share what their witnesses showed. One answer must never
// vouch for two misses of a node.
func (d Deletion) sightLife() time.Duration { return min(5*time.Second, d.MissInterval/2) }

// A scope is where witnesses come from.
type scope struct {
	zone          string // or "" for any: Nodes that failed to initialize are no zone of their own
	onlyReporting bool
}

// witness finds out whether the backend can see other nodes' servers. Wrong
// credentials make every server look deleted, and so can one failing zone.
func (i *Instances[S]) witness(ctx context.Context, node *v1.Node) sight {
	s, inZone := i.consult(ctx, node, scope{zone: node.Labels[v1.LabelTopologyZone]})
	if !inZone {
		s, _ = i.consult(ctx, node, scope{})
	} else if s == blindOrDead {
		// A silent zone is not dead if we cannot see the live nodes elsewhere either.
		if elsewhere, _ := i.consult(ctx, node, scope{onlyReporting: true}); elsewhere == blind {
			return blind
		}
	}
	return s
}

// consult reads the servers of a few other nodes. It returns false if there are none.
func (i *Instances[S]) consult(ctx context.Context, node *v1.Node, from scope) (sight, bool) {
	witnesses := i.nodes.witnesses(node.Name, from, i.deletion.Witnesses)
	if len(witnesses) == 0 {
		return seeing, false
	}
	if s, ok := i.sights.get(from); ok {
		return s, true
	}
	s := blindOrDead
	for _, w := range witnesses {
		_, err := i.mapper.Find(ctx, w.node, mapper.Proof)
		if err == nil {
			s = seeing
			break
		}
		if w.reporting || !errors.Is(err, mapper.ErrNotFound) {
			s = blind
		}
	}
	if ctx.Err() == nil {
		i.sights.put(from, s)
	}
	return s, true
}

// sights shares recent answers, so that 500 missing servers do not each pay for one.
type sights struct {
	life    time.Duration
	mu      sync.Mutex
	byScope map[scope]datedSight
}

type datedSight struct {
	sight sight
	at    time.Time
}

func (s *sights) get(from scope) (sight, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dated, ok := s.byScope[from]
	return dated.sight, ok && time.Since(dated.at) < s.life
}

func (s *sights) put(from scope, value sight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := map[scope]datedSight{}
	for other, dated := range s.byScope {
		if time.Since(dated.at) < s.life {
			fresh[other] = dated
		}
	}
	fresh[from] = datedSight{sight: value, at: time.Now()}
	s.byScope = fresh
}
