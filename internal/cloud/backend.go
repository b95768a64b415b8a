// Package cloud reads the servers of one backend, and matches them to Nodes.
//
// It is the only caller of a backend. Each call goes through the request queue, and each answer is
// checked against the contract of package mapper. It remembers reads, and nothing about Nodes.
package cloud

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A Server is one record of the cloud. It never changes.
type Server struct {
	mapper.Identity
	State mapper.State
	*origin
	// broken says why the record has no valid ID, if that is so.
	broken error
	raw    raw
}

// An origin is the request that returned some records.
type origin struct {
	// Read is when it began.
	Read store.Stamp
	via  mapper.Op
}

// FromList reports whether a list returned the record. A list can be older than it seems.
func (s *Server) FromList() bool { return s.via == mapper.OpList }

// raw is a server of the backend's own type, which the rest of this package need not know.
type raw interface {
	replaced(*v1.Node) bool
	powerState(context.Context) (mapper.State, error)
}

type typedRaw[S any] struct {
	source *typedSource[S]
	value  S
}

func (r *typedRaw[S]) replaced(node *v1.Node) bool { return r.source.checker.Replaced(node, r.value) }

func (r *typedRaw[S]) powerState(ctx context.Context) (mapper.State, error) {
	return r.source.power.PowerState(ctx, r.value)
}

// Raw returns the backend's own value. S must be the server type of the reader that returned s.
func Raw[S any](s *Server) S { return s.raw.(*typedRaw[S]).value }

// source is a backend of any server type.
type source interface {
	byID(context.Context, providerid.ID, store.Stamp) (*Server, error)
	byName(context.Context, mapper.Query, store.Stamp) (page, error)
	list(context.Context, mapper.ListOptions, store.Stamp) (page, error)
}

// A page is the records of one answer, broken ones too.
type page struct {
	servers []*Server
	next    string
}

type typedSource[S any] struct {
	mapper.Source[S]
	// Each of these may be nil.
	lister  mapper.ServerLister[S]
	checker mapper.ReplacementChecker[S]
	power   mapper.PowerStateReader[S]
}

func (s *typedSource[S]) byID(ctx context.Context, id providerid.ID, read store.Stamp) (*Server, error) {
	value, err := s.LookupByID(ctx, id)
	if err != nil {
		return nil, err
	}
	server := s.describe(ctx, value, &origin{Read: read, via: mapper.OpLookupByID})
	if server.broken != nil {
		return nil, server.broken
	}
	if !server.ID.Equal(id) {
		return nil, request.Bug(fmt.Sprintf("returned another server, %q", server.ID))
	}
	return server, nil
}

func (s *typedSource[S]) byName(ctx context.Context, q mapper.Query, read store.Stamp) (page, error) {
	values, err := s.LookupByName(ctx, q)
	return page{servers: s.describeAll(ctx, values, &origin{Read: read, via: mapper.OpLookupByName})}, err
}

func (s *typedSource[S]) list(ctx context.Context, o mapper.ListOptions, read store.Stamp) (page, error) {
	values, next, err := s.lister.List(ctx, o)
	return page{servers: s.describeAll(ctx, values, &origin{Read: read, via: mapper.OpList}), next: next}, err
}

// describeAll leaves out foreign servers, such as those of another region.
func (s *typedSource[S]) describeAll(ctx context.Context, values []S, from *origin) []*Server {
	servers := make([]*Server, 0, len(values))
	for _, value := range values {
		if server := s.describe(ctx, value, from); server.broken != nil || server.ID.Err() == nil {
			servers = append(servers, server)
		}
	}
	return servers
}

// describe keeps what could be read of a broken record, since that tells which Nodes it may belong to.
func (s *typedSource[S]) describe(ctx context.Context, value S, from *origin) (server *Server) {
	server = &Server{origin: from, raw: &typedRaw[S]{source: s, value: value}}
	if isNil(value) {
		server.broken = request.Bug("returned a nil server and no error")
		return server
	}

	defer request.Recover(ctx, &server.broken)
	server.Identity = s.Identify(value)
	server.State = s.State(value)
	if err := server.ID.Err(); err != nil && !errors.Is(err, providerid.ErrForeign) {
		server.broken = request.Bug(fmt.Sprintf("returned a server named %q without a valid ID (%v)", server.Name, err))
	}
	return server
}
