package mapper

// A canary is a read that should work. It tells an outage from a few servers that always fail.

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/ttlmap"
	"github.com/instancekit/instancekit/providerid"
)

const (
	// canariesPerCheck allows for one that has just broken too.
	canariesPerCheck = 2
	// checkTimeout is short, because polls are refused during a check. If the cloud is merely slow,
	// the requests that are under way close the circuit.
	checkTimeout = 2 * time.Second
	// lastGoodTTL covers two sweeps.
	lastGoodTTL = 11 * time.Minute
)

type canaryResult int

const (
	noCanary canaryResult = iota
	canaryFailed
	canaryAnswered
)

// readCanaries reads a server of the domain that should work. The check that opens a circuit tries
// harder than the probes after it: a second server, and the first page of the list.
func (c *client[S]) readCanaries(ctx context.Context, d domain, isCheck bool) canaryResult {
	var reads []func(context.Context) error
	for _, id := range c.chooseCanaries(d) {
		reads = append(reads, func(ctx context.Context) error {
			_, err := c.lookupByID(ctx, origin{domain: d, urgency: canary}, id)
			return err
		})
	}
	if !isCheck {
		reads = reads[:min(len(reads), 1)]
	} else if c.canList() {
		reads = append(reads, func(ctx context.Context) error {
			_, _, err := c.listPage(ctx, origin{urgency: canary}, "")
			return err
		})
	}

	result := noCanary
	for _, read := range reads {
		if err := readWithin(ctx, isCheck, read); err == nil || errors.Is(err, ErrNotFound) {
			return canaryAnswered
		}
		result = canaryFailed
	}
	return result
}

func readWithin(ctx context.Context, isCheck bool, read func(context.Context) error) error {
	if !isCheck {
		return read(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return read(ctx)
}

// chooseCanaries returns servers of the domain that have not failed: those of reporting nodes at
// random, and then the one that was last read well.
func (c *client[S]) chooseCanaries(d domain) []providerid.ID {
	if !c.sender.supports(OpLookupByID) {
		return nil
	}

	var candidates []providerid.ID
	for node, id := range c.cluster.withOurID() {
		if Reporting(node) && domainOf(node, id) == d {
			candidates = append(candidates, id)
		}
	}
	rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	if id, ok := c.lastGood.get(d); ok {
		candidates = append(candidates, id)
	}

	var chosen []providerid.ID
	for _, id := range candidates {
		r := request{target{OpLookupByID, id.String()}, origin{domain: d}}
		if len(chosen) < canariesPerCheck && !c.sender.circuits.hasFailed(r) {
			chosen = append(chosen, id)
		}
	}
	return chosen
}

// lastGood holds the server of each domain that was last read well.
type lastGood struct {
	mu  sync.Mutex
	ids *ttlmap.Map[domain, providerid.ID]
}

func newLastGood() *lastGood {
	return &lastGood{ids: ttlmap.New[domain, providerid.ID](lastGoodTTL)}
}

func (g *lastGood) get(d domain) (providerid.ID, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ids.Get(time.Now(), d)
}

func (g *lastGood) set(d domain, id providerid.ID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ids.Put(time.Now(), d, id)
}
