package instances

// This file finds out whether the backend can see other nodes' servers. Wrong credentials make
// every server look deleted, and so can one failing zone or region.

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"github.com/instancekit/instancekit/mapper"
)

const (
	// brokenAfter is how long a witness's reads must have been failing, while the node's own server
	// was still seen, for the fault to be the witness's.
	brokenAfter = 10 * time.Minute
	// hedgeDelay is how long a witness may hang before the next one is read as well.
	hedgeDelay = 2 * time.Second
	// spareWitnesses stand in for those whose reads turn out to fail.
	spareWitnesses = 30
	// listedWithin covers one sweep, which is all that reads the server of a Ready node.
	listedWithin = 6 * time.Minute
)

// A testimony is what the reads of other nodes' servers showed.
type testimony struct {
	outcome outcome
	// names are the witnesses that were not found.
	names []string
	// lastSeen is the last time that any read showed the server of a witness in the node's domain.
	lastSeen time.Time
}

type outcome int

const (
	notConsulted outcome = iota
	// canSee says that a witness's server was found, or that there is no other node.
	canSee
	// blind says that none was found, although a witness's kubelet reports.
	blind
	// blindOrAllGone says that none was found and none reports, so they may all be gone.
	blindOrAllGone
	// witnessFailed says that none was found, and that a read failed.
	witnessFailed
)

// witnesses reads the servers of other nodes.
type witnesses struct {
	count        int
	maxStaleness time.Duration
	roster       *roster
	tracker      *tracker
	find         func(context.Context, *v1.Node) error
	// reads shares each read for the roster's TTL, so that 500 missing servers do not each pay for one.
	reads *utilcache.Expiring // of *witnessRead, by Node name
}

// A hearing is the node that needs witnesses.
type hearing struct {
	name     string
	domain   domain
	evidence evidence
	// announced says that the node does not wait for silent witnesses.
	announced bool
}

// consult takes witnesses from the node's domain, and from a wider one only if that has none.
func (ws *witnesses) consult(ctx context.Context, h hearing) testimony {
	if ws.count == 0 {
		return testimony{outcome: canSee}
	}
	all, err := ws.roster.get()
	if err != nil {
		return testimony{outcome: witnessFailed}
	}

	// An uninitialized node's match can fail for many reasons, so it is the last resort.
	var isNear func(witness) bool
	for _, isNear = range []func(witness) bool{
		func(w witness) bool { return w.hasID && h.domain.contains(w.domain) },
		func(w witness) bool { return w.hasID && h.domain.withoutZone().contains(w.domain) },
		func(w witness) bool { return w.hasID },
		func(w witness) bool { return !w.hasID },
	} {
		if !isEmpty(h.among(all, isNear)) {
			break
		}
	}
	nearest := h.among(all, isNear)

	t := ws.hear(ctx, h, nearest)
	if t.outcome == canSee {
		return t
	}

	// A reporting node's server is read only every few minutes, so those that were tried may have
	// been removed since. A silent node's is read far more often, so one that was found last time
	// can still show that the backend sees this domain.
	polled := h.among(all, func(w witness) bool { return isNear(w) && !w.reporting && !w.suspect })
	if t.outcome == blind && !isEmpty(polled) && ws.hear(ctx, h, polled).outcome == canSee {
		return testimony{outcome: canSee}
	}

	anyReports := false
	for w := range nearest {
		t.lastSeen = latest(t.lastSeen, w.lastSeen)
		anyReports = anyReports || w.reporting
	}

	switch {
	case anyReports && t.outcome == blindOrAllGone:
		t.outcome = blind // Only silent ones were read, because they were the likelier to be found.
	case anyReports:
	case t.outcome == blindOrAllGone || h.announced:
		// A silent domain is not gone if the reporting nodes elsewhere cannot be seen either.
		elsewhere := ws.hear(ctx, h, h.among(all, func(w witness) bool { return w.reporting }))
		if elsewhere.outcome != canSee {
			return elsewhere
		}
		t.outcome = blindOrAllGone
	}
	return t
}

// among yields the witnesses that fit, and that can say something about the node.
func (h hearing) among(all []witness, fits func(witness) bool) iter.Seq[witness] {
	return func(yield func(witness) bool) {
		for _, w := range all {
			isBroken := !w.failingSince.IsZero() && h.evidence.lastSeen.Sub(w.failingSince) >= brokenAfter
			if w.node.Name != h.name && !isBroken && fits(w) && !yield(w) {
				return
			}
		}
	}
}

func isEmpty(witnesses iter.Seq[witness]) bool {
	for range witnesses {
		return false
	}
	return true
}

// hear reads witnesses in turn until one is found, or enough have been tried.
func (ws *witnesses) hear(ctx context.Context, h hearing, candidates iter.Seq[witness]) testimony {
	var queue []witness
	for w := range candidates {
		queue = append(queue, w)
		if len(queue) == ws.count+spareWitnesses {
			break
		}
	}
	if len(queue) == 0 {
		return testimony{outcome: canSee}
	}

	type result struct {
		witness
		err error
	}
	results := make(chan result, len(queue))
	t := testimony{outcome: blindOrAllGone}
	var tried, running int
	for running > 0 || len(queue) > 0 && tried < ws.count {
		var hedge <-chan time.Time
		if len(queue) > 0 && tried < ws.count {
			w := queue[0]
			queue = queue[1:]
			running++
			go func() { results <- result{w, ws.read(ctx, w.node)} }()
			hedge = time.After(hedgeDelay)
		}

		select {
		case <-hedge:
		case r := <-results:
			running--
			if ws.showsWeCanSee(h, r.witness, r.err) {
				return testimony{outcome: canSee}
			}
			t.add(r.witness, r.err)
			// An unexpected failure says nothing about the backend, so a spare takes its place.
			if errors.Is(r.err, mapper.ErrNotFound) || errors.Is(r.err, mapper.ErrPaused) || r.suspect {
				tried++
			}
		}
	}
	slices.Sort(t.names)
	return t
}

// showsWeCanSee reports whether the backend has returned the witness's server, or one in its place.
func (ws *witnesses) showsWeCanSee(h hearing, w witness, err error) bool {
	var ambiguous *mapper.AmbiguousError
	if err == nil || errors.Is(err, mapper.ErrReplaced) || errors.As(err, &ambiguous) {
		return true
	}

	// Some APIs list a server and refuse to read it. A list that showed the witness after the node's
	// own server had gone is as good as a direct read. It vouches for one miss, as the backend may
	// have gone blind since. A cached record can be maxStaleness old.
	since := latest(h.evidence.absentSince, h.evidence.lastMiss)
	listedSince := w.hasID && !since.IsZero() && w.lastSeen.Sub(since) > ws.maxStaleness+time.Minute
	return !errors.Is(err, mapper.ErrNotFound) && listedSince && time.Since(w.lastSeen) < listedWithin
}

// add takes a witness that was not found.
func (t *testimony) add(w witness, err error) {
	t.names = append(t.names, w.node.Name)
	isMissing := errors.Is(err, mapper.ErrNotFound)
	switch {
	case isMissing && w.reporting:
		t.outcome = blind
	case !isMissing && t.outcome != blind:
		t.outcome = witnessFailed
	}
}

type witnessRead struct {
	done chan struct{}
	err  error // set before done is closed
}

// read reads a witness's server directly, unless another node has just had that done.
func (ws *witnesses) read(ctx context.Context, node *v1.Node) error {
	shared, _ := ws.reads.Get(node.Name)
	if read, ok := shared.(*witnessRead); ok {
		select {
		case <-read.done:
			return read.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	read := &witnessRead{done: make(chan struct{})}
	defer close(read.done)
	ws.reads.Set(node.Name, read, ws.roster.ttl)
	read.err = ws.find(ctx, node)
	if ctx.Err() != nil {
		ws.reads.Delete(node.Name)
	} else if !errors.Is(read.err, mapper.ErrPaused) {
		ws.tracker.witnessRead(node, read.err == nil)
	}
	return read.err
}
