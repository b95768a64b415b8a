// Package fake is an in-memory cloud for tests: a backend with faults and a call log,
// its provider IDs, and a Node builder.
package fake

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// IDs is the codec for the fake's provider IDs, "fake://{id}".
var IDs = providerid.MustCompile(providerid.Spec{Format: "fake://{id}"})

// Server is a server of the fake cloud.
type Server struct {
	// ID defaults to Name.
	ID, Name string
	// State defaults to running. Use [Backend.SetState] for [mapper.StateUnknown].
	State              mapper.State
	Type, Region, Zone string            // as in [instances.Metadata]
	Addresses          []v1.NodeAddress  // also the IPs of its identity
	Aliases            []string          // other names that a node may have
	SystemUUID         string            // for [mapper.BySystemUUID]
	Tags, Labels       map[string]string // the cloud's tags, and the labels for its Node
}

func (s Server) clone() Server {
	s.Addresses, s.Aliases = slices.Clone(s.Addresses), slices.Clone(s.Aliases)
	s.Tags, s.Labels = maps.Clone(s.Tags), maps.Clone(s.Labels)
	return s
}

// Backend is an [instances.Backend] and a [mapper.ServerLister]. It is safe for
// concurrent use, and its zero value is an empty cloud. Methods that change a server
// report whether there was one with that ID.
type Backend struct {
	mu       sync.Mutex
	servers  map[string]Server
	sorted   []string // IDs, or nil when out of date
	pageSize int
	faults   []*activeFault
	calls    []Call

	bucket     *rate.Limiter // nil without a quota
	retryAfter time.Duration
}

// New returns a cloud with these servers.
func New(servers ...Server) *Backend {
	b := &Backend{}
	b.Add(servers...)
	return b
}

// Add creates servers, or overwrites those with the same IDs.
func (b *Backend) Add(servers ...Server) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range servers {
		b.add(s)
	}
}

func (b *Backend) add(s Server) {
	s.ID, s.State = cmp.Or(s.ID, s.Name), cmp.Or(s.State, mapper.StateRunning)
	if b.servers == nil {
		b.servers = map[string]Server{}
	}
	b.servers[s.ID], b.sorted = s.clone(), nil
}

// Update changes a server. change must not call the backend.
func (b *Backend) Update(id string, change func(*Server)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, ok := b.servers[id]
	if ok {
		s = s.clone()
		change(&s)
		s.ID = id
		b.servers[id] = s.clone()
	}
	return ok
}

// SetState puts a server in any state.
func (b *Backend) SetState(id string, state mapper.State) bool {
	return b.Update(id, func(s *Server) { s.State = state })
}

// Stop powers a server off.
func (b *Backend) Stop(id string) bool { return b.SetState(id, mapper.StateStopped) }

// Start powers a server on.
func (b *Backend) Start(id string) bool { return b.SetState(id, mapper.StateRunning) }

// Terminate ends a server for good, and leaves it visible.
func (b *Backend) Terminate(id string) bool { return b.SetState(id, mapper.StateTerminated) }

// Remove makes a server vanish.
func (b *Backend) Remove(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.remove(id)
}

func (b *Backend) remove(id string) bool {
	_, ok := b.servers[id]
	delete(b.servers, id)
	b.sorted = nil
	return ok
}

// Replace removes a server and adds another in one step. The new one's name defaults to
// the old one's.
func (b *Backend) Replace(id string, with Server) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	with.Name = cmp.Or(with.Name, b.servers[id].Name)
	ok := b.remove(id)
	if ok {
		b.add(with)
	}
	return ok
}

// SetPageSize sets the servers in a page of the list. The default is 100.
func (b *Backend) SetPageSize(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pageSize = max(n, 0)
}

// WithoutList returns the same cloud as a backend that cannot list.
func (b *Backend) WithoutList() instances.Backend[Server] {
	return struct{ instances.Backend[Server] }{b}
}

// LookupByID implements [mapper.Source].
func (b *Backend) LookupByID(ctx context.Context, id providerid.ID) (server Server, err error) {
	var found bool
	err = b.serve(ctx, Call{Op: mapper.OpLookupByID, Subject: id.Value()}, func(hidden func(Server) bool) {
		s, ok := b.servers[id.Value()]
		server, found = s.clone(), ok && !hidden(s)
	})
	if err == nil && found {
		return server, nil
	}
	return Server{}, cmp.Or(err, mapper.ErrNotFound)
}

// LookupByName implements [mapper.Source]. Like many real filters it matches any part
// of a name or an alias, ignoring case.
func (b *Backend) LookupByName(ctx context.Context, q mapper.Query) (servers []Server, err error) {
	part := strings.ToLower(q.Name)
	contains := func(name string) bool { return strings.Contains(strings.ToLower(name), part) }
	if err = b.serve(ctx, Call{Op: mapper.OpLookupByName, Subject: q.Name}, func(hidden func(Server) bool) {
		for _, id := range b.ids() {
			if s := b.servers[id]; (contains(s.Name) || slices.ContainsFunc(s.Aliases, contains)) && !hidden(s) {
				servers = append(servers, s.clone())
			}
		}
	}); err != nil {
		return nil, err
	}
	return servers, nil
}

// List implements [mapper.ServerLister], in the order of IDs.
func (b *Backend) List(ctx context.Context, o mapper.ListOptions) (page []Server, next string, err error) {
	if err = b.serve(ctx, Call{Op: mapper.OpList, Subject: o.Token}, func(hidden func(Server) bool) {
		ids := b.ids()
		first, _ := slices.BinarySearch(ids, o.Token)
		for _, id := range ids[first:] {
			if s := b.servers[id]; !hidden(s) {
				if len(page) == cmp.Or(b.pageSize, 100) {
					next = id
					return
				}
				page = append(page, s.clone())
			}
		}
	}); err != nil {
		return nil, "", err
	}
	return page, next, nil
}

func (b *Backend) ids() []string {
	if b.sorted == nil {
		b.sorted = slices.Sorted(maps.Keys(b.servers))
	}
	return b.sorted
}

// State implements [mapper.Source].
func (*Backend) State(s Server) mapper.State { return s.State }

// Identify implements [mapper.Source].
func (*Backend) Identify(s Server) mapper.Identity {
	identity := mapper.Identity{ID: IDs.ID(s.ID), Name: s.Name, Aliases: s.Aliases, Tags: s.Tags, SystemUUID: s.SystemUUID}
	for _, address := range s.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil {
			identity.IPs = append(identity.IPs, ip)
		}
	}
	return identity
}

// Metadata implements [instances.Backend]. As in most clouds it needs no request, so it
// is not in [Backend.Calls], and only a fault with its Op affects it.
func (b *Backend) Metadata(ctx context.Context, _ *v1.Node, s Server) (instances.Metadata, error) {
	if err := b.serve(ctx, Call{Op: mapper.OpMetadata, Subject: s.ID}, func(func(Server) bool) {}); err != nil {
		return instances.Metadata{}, err
	}
	return instances.Metadata{Type: s.Type, Region: s.Region, Zone: s.Zone, Addresses: s.Addresses, Labels: s.Labels}, nil
}
