package mapper

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/providerid"
)

// A client is the only caller of a Source. It sends each request through the sender, and checks
// that the answer keeps the Source's rules.
type client[S any] struct {
	source  Source[S]
	lister  ServerLister[S]       // or nil
	checker ReplacementChecker[S] // or nil
	sender  *sender

	// Canaries come from these two.
	cluster  *cluster
	lastGood *lastGood

	// These say that some server has had a value for the matcher.
	gaveIP, gaveSystemUUID atomic.Bool
}

func newClient[S any](source Source[S], cluster *cluster, o Options) *client[S] {
	c := &client[S]{source: source, sender: newSender(o), cluster: cluster, lastGood: newLastGood()}
	c.lister, _ = source.(ServerLister[S])
	c.checker, _ = source.(ReplacementChecker[S])
	c.sender.circuits.canList = c.canList()
	c.sender.circuits.readCanaries = c.readCanaries
	return c
}

func (c *client[S]) canList() bool { return c.lister != nil }

func (c *client[S]) lookupByID(ctx context.Context, from origin, id providerid.ID) (*Server[S], error) {
	var server *Server[S]
	r := request{target: target{op: OpLookupByID, subject: id.String()}, origin: from}
	ctx = withCall(ctx, callInfo{node: from.node})
	err := c.sender.send(ctx, r, func(ctx context.Context) error {
		raw, err := c.source.LookupByID(ctx, id)
		if err != nil {
			return err
		}
		server = &Server[S]{Raw: raw}
		if err := c.describe(ctx, server); err != nil {
			return err
		}
		if !server.ID.Equal(id) {
			return bugError(fmt.Sprintf("returned another server, %q", server.ID))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.lastGood.set(from.domain(), canaryServer{node: from.node, id: id})
	return server, nil
}

func (c *client[S]) lookupByName(ctx context.Context, from origin, q Query) (page[S], error) {
	var result page[S]
	r := request{target: target{op: OpLookupByName, subject: q.Name}, origin: from, skipped: &result.skipped}
	err := c.sender.send(ctx, r, func(ctx context.Context) error {
		raws, err := c.source.LookupByName(ctx, q)
		if err != nil {
			return err
		}
		result = c.describeAll(ctx, raws)
		return nil
	})
	if err != nil {
		return page[S]{}, err
	}
	return result, nil
}

func (c *client[S]) listPage(ctx context.Context, from origin, token string) (page[S], string, error) {
	var result page[S]
	var nextToken string
	r := request{target: target{op: OpList}, origin: from, skipped: &result.skipped}
	err := c.sender.send(ctx, r, func(ctx context.Context) error {
		raws, next, err := c.lister.List(ctx, ListOptions{Token: token})
		if err != nil {
			return err
		}
		result = c.describeAll(ctx, raws)
		nextToken = next
		return nil
	})
	if err != nil {
		return page[S]{}, "", err
	}
	return result, nextToken, nil
}

// checkReplaced returns ErrReplaced if the server under the node's provider ID is another machine.
func (c *client[S]) checkReplaced(ctx context.Context, node *v1.Node, server *Server[S]) (err error) {
	if c.checker == nil || node == nil {
		return nil
	}
	defer recoverInto(ctx, &err)
	if c.checker.Replaced(node, server.Raw) {
		return fmt.Errorf("server %s %w", server.ID, ErrReplaced)
	}
	return nil
}

// describe fills in a server from its Raw. After an error, the server has what could be read.
func (c *client[S]) describe(ctx context.Context, server *Server[S]) (err error) {
	defer recoverInto(ctx, &err)
	if isNil(server.Raw) {
		return bugError("returned a nil server and no error")
	}
	server.Identity = c.source.Identify(server.Raw)
	server.State = c.source.State(server.Raw)

	if len(server.IPs) > 0 {
		c.gaveIP.Store(true)
	}
	if server.SystemUUID != "" {
		c.gaveSystemUUID.Store(true)
	}
	if err := server.ID.Err(); err != nil && !errors.Is(err, providerid.ErrForeign) {
		return bugError(fmt.Sprintf("returned a server named %q without a valid ID (%v)", server.Name, err))
	}
	return nil
}

// describeAll leaves out foreign servers, such as those of another region.
func (c *client[S]) describeAll(ctx context.Context, raws []S) page[S] {
	result := page[S]{servers: make([]*Server[S], 0, len(raws))}
	for _, raw := range raws {
		server := &Server[S]{Raw: raw}
		if err := c.describe(ctx, server); err != nil {
			result.skipped = append(result.skipped, unreadable{Identity: server.Identity, err: err})
		} else if server.ID.Err() == nil {
			result.servers = append(result.servers, server)
		}
	}
	if len(result.skipped) > 0 {
		klog.FromContext(ctx).Error(result.skipped[0].err, "Skipped records that cannot be read",
			"records", len(result.skipped))
	}
	return result
}

// hasGiven reports whether any server has had a value for ByIP or BySystemUUID.
func (c *client[S]) hasGiven(matcher Matcher) bool {
	if matcher == ByIP {
		return c.gaveIP.Load()
	}
	return c.gaveSystemUUID.Load()
}
