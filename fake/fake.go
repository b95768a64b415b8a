// Package fake is an in-memory cloud for tests: a backend with faults and a call log,
// its provider IDs, and a Node builder.
package fake

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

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
	Created            time.Time         // as in [mapper.Identity]; zero for unknown
}

func (s Server) clone() Server {
	s.Addresses = slices.Clone(s.Addresses)
	s.Aliases = slices.Clone(s.Aliases)
	s.Tags = maps.Clone(s.Tags)
	s.Labels = maps.Clone(s.Labels)
	return s
}

// Backend is an [instances.Backend] and a [mapper.ServerLister]. It is safe for
// concurrent use, and its zero value is an empty cloud. Methods that change a server
// report whether there was one with that ID.
type Backend struct {
	// mu guards every field below.
	mu       sync.Mutex
	servers  map[string]Server // by ID
	sorted   []string          // the IDs, or nil when out of date
	pageSize int               // 0 for the default
	faults   []*activeFault
	calls    []Call
	bucket   *bucket // nil without a quota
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
	s.ID = cmp.Or(s.ID, s.Name)
	s.State = cmp.Or(s.State, mapper.StateRunning)

	if b.servers == nil {
		b.servers = map[string]Server{}
	}
	b.servers[s.ID] = s.clone()
	b.sorted = nil
}

// Update changes a server. change must not call the backend.
func (b *Backend) Update(id string, change func(*Server)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()

	s, ok := b.servers[id]
	if !ok {
		return false
	}

	// The copies keep change from sharing a slice or a map with the stored server.
	s = s.clone()
	change(&s)
	s.ID = id
	b.servers[id] = s.clone()
	return true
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
	if !b.remove(id) {
		return false
	}
	b.add(with)
	return true
}

// SetPageSize sets the servers in a page of the list. The default is 100.
func (b *Backend) SetPageSize(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pageSize = max(n, 0)
}
