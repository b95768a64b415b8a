package mapper

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// A client is the only caller of a Source. It sends each request through the sender, and checks
// that the answer keeps the Source's rules.
type client[S any] struct {
	source  Source[S]
	lister  ServerLister[S]       // or nil
	checker ReplacementChecker[S] // or nil
	sender  *sender
}

func newClient[S any](source Source[S], o Options) *client[S] {
	c := &client[S]{source: source, sender: newSender(o)}
	c.lister, _ = source.(ServerLister[S])
	c.checker, _ = source.(ReplacementChecker[S])
	return c
}

func (c *client[S]) canList() bool { return c.lister != nil }

func (c *client[S]) lookupByID(ctx context.Context, id providerid.ID) (*Server[S], error) {
	var server *Server[S]
	err := c.sender.send(ctx, target{OpLookupByID, id.String()}, func(ctx context.Context) error {
		raw, err := c.source.LookupByID(ctx, id)
		if err != nil {
			return err
		}
		server, err = c.describe(raw)
		if err == nil && !server.ID.Equal(id) {
			return bugError(fmt.Sprintf("returned another server, %q", server.ID))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return server, nil
}

func (c *client[S]) lookupByName(ctx context.Context, q Query) ([]*Server[S], error) {
	var servers []*Server[S]
	err := c.sender.send(ctx, target{OpLookupByName, q.Name}, func(ctx context.Context) error {
		raws, err := c.source.LookupByName(ctx, q)
		if err != nil {
			return err
		}
		servers, err = c.describeAll(raws)
		return err
	})
	if err != nil {
		return nil, err
	}
	return servers, nil
}

func (c *client[S]) listPage(ctx context.Context, token string) ([]*Server[S], string, error) {
	var servers []*Server[S]
	var nextToken string
	err := c.sender.send(ctx, target{op: OpList}, func(ctx context.Context) error {
		raws, next, err := c.lister.List(ctx, ListOptions{Token: token})
		if err != nil {
			return err
		}
		nextToken = next
		servers, err = c.describeAll(raws)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return servers, nextToken, nil
}

// checkReplaced returns ErrNotFound if the server under the node's provider ID is another machine.
func (c *client[S]) checkReplaced(ctx context.Context, node *v1.Node, server *Server[S]) (err error) {
	if c.checker == nil || node == nil {
		return nil
	}
	defer recoverInto(ctx, &err)
	if c.checker.Replaced(node, server.Raw) {
		return absentError(fmt.Sprintf("server %s was replaced by another machine with its ID", server.ID))
	}
	return nil
}

// describe calls the source, so it runs within send, which recovers from a panic.
func (c *client[S]) describe(raw S) (*Server[S], error) {
	if isNil(raw) {
		return nil, bugError("returned a nil server and no error")
	}
	server := &Server[S]{Raw: raw, Identity: c.source.Identify(raw), State: c.source.State(raw)}
	if err := server.ID.Err(); err != nil && !errors.Is(err, providerid.ErrForeign) {
		return nil, bugError(fmt.Sprintf("returned a server named %q without a valid ID (%v)", server.Name, err))
	}
	return server, nil
}

// describeAll leaves out foreign servers, such as those of another region.
func (c *client[S]) describeAll(raws []S) ([]*Server[S], error) {
	servers := make([]*Server[S], 0, len(raws))
	for _, raw := range raws {
		server, err := c.describe(raw)
		if err != nil {
			return nil, err
		}
		if server.ID.Err() == nil {
			servers = append(servers, server)
		}
	}
	return servers, nil
}
