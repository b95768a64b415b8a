package mapper

// A canary is a read that should work. It tells an outage from a few servers that always fail.

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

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

type canaryServer struct {
	node *v1.Node // or nil
	id   providerid.ID
}

func (s canaryServer) origin() origin {
	return origin{node: s.node, scope: s.id.Scope(), urgency: canary}
}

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
	for _, server := range c.chooseCanaries(d) {
		reads = append(reads, func(ctx context.Context) error {
			_, err := c.lookupByID(ctx, server.origin(), server.id)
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
func (c *client[S]) chooseCanaries(d domain) []canaryServer {
	if !c.sender.supports(OpLookupByID) {
		return nil
	}

	var candidates []canaryServer
	for node, id := range c.cluster.withOurID() {
		server := canaryServer{node: node, id: id}
		if Reporting(node) && server.origin().domain() == d {
			candidates = append(candidates, server)
		}
	}
	rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	if server, ok := c.lastGood.get(d); ok {
		candidates = append(candidates, server)
	}

	var chosen []canaryServer
	for _, server := range candidates {
		r := request{target: target{op: OpLookupByID, subject: server.id.String()}, origin: server.origin()}
		if len(chosen) < canariesPerCheck && !c.sender.circuits.hasFailed(r) {
			chosen = append(chosen, server)
		}
	}
	return chosen
}

// lastGood holds the server of each domain that was last read well.
type lastGood struct {
	mu      sync.Mutex
	servers *ttlmap.Map[domain, canaryServer]
}

func newLastGood() *lastGood {
	return &lastGood{servers: ttlmap.New[domain, canaryServer](lastGoodTTL)}
}

func (g *lastGood) get(d domain) (canaryServer, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.servers.Get(time.Now(), d)
}

func (g *lastGood) set(d domain, server canaryServer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.servers.Put(time.Now(), d, server)
}
