package mapper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// Mapper finds the servers of nodes. Build it once and keep it: it holds the cache.
// It is safe for concurrent use, and runs nothing in the background, so there is
// nothing to close.
type Mapper[S any] struct {
	source  Source[S]
	lister  ServerLister[S]       // or nil
	checker ReplacementChecker[S] // or nil
	ids     *providerid.Codec
	options Options

	order  order
	gate   *gate
	flight flight[S]
	cache  *cache[S] // nil at MaxStaleness zero
}

// New returns a mapper over source. The error lists every bad option.
func New[S any](source Source[S], ids *providerid.Codec, o Options) (*Mapper[S], error) {
	errs := []error{o.Validate()}
	if isNil(source) {
		errs = append(errs, errors.New("the backend is nil; pass your Backend"))
	} else {
		errs = append(errs, checkOptional[ServerLister[S]](source), checkOptional[ReplacementChecker[S]](source), checkOptional[PowerStateReader[S]](source))
	}
	if ids == nil {
		errs = append(errs, errors.New("the provider ID codec is nil; make one with providerid.Compile"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	o.Matchers, o.ClusterTags = slices.Clone(o.Matchers), slices.Clone(o.ClusterTags)
	if len(o.Matchers) == 0 {
		o.Matchers = []Matcher{ByName}
	}
	m := &Mapper[S]{source: source, ids: ids, options: o, gate: newGate(o)}
	m.lister, _ = source.(ServerLister[S])
	m.checker, _ = source.(ReplacementChecker[S])
	if o.MaxStaleness > 0 {
		m.cache = newCache[S](o.MaxStaleness)
	}
	return m, nil
}

// IDs returns the codec that the mapper was made with.
func (m *Mapper[S]) IDs() *providerid.Codec { return m.ids }

// ForNode returns the node's server. A node with a provider ID is looked up by it,
// and never by its name; the server may then be in any state. Otherwise the
// matchers must find exactly one.
//
// The error wraps [ErrNotFound], [ErrUnmatched], an [*AmbiguousError], one of the
// errors of [providerid.Codec.Parse], or the cloud's failure. One ErrNotFound is
// too weak to delete anything on.
func (m *Mapper[S]) ForNode(ctx context.Context, node *v1.Node) (Server[S], error) {
	server, err := m.Find(ctx, node, Sweep)
	if err != nil && node != nil {
		err = fmt.Errorf("node %q: %w", node.Name, err)
	}
	return server, err
}

// ForNodes is [Mapper.ForNode] for many nodes. Both results have one element for
// each node, in order.
func (m *Mapper[S]) ForNodes(ctx context.Context, nodes []*v1.Node) ([]Server[S], []error) {
	servers, errs := make([]Server[S], len(nodes)), make([]error, len(nodes))
	for _, node := range nodes {
		m.Notice(node)
	}
	var group errgroup.Group
	group.SetLimit(4)
	for i, node := range nodes {
		group.Go(func() error {
			servers[i], errs[i] = m.ForNode(ctx, node)
			return nil
		})
	}
	_ = group.Wait() // each node has its own error
	return servers, errs
}

// IDForNode returns the ID of the node's server. It sends no request if the node
// has a provider ID.
func (m *Mapper[S]) IDForNode(ctx context.Context, node *v1.Node) (providerid.ID, error) {
	if node == nil || node.Spec.ProviderID == "" {
		server, err := m.ForNode(ctx, node)
		return server.ID, err
	}
	id, err := m.parse(node)
	if err != nil {
		return id, fmt.Errorf("node %q: %w", node.Name, err)
	}
	return id, nil
}

// ForID returns a server in any state, tagged or not, or [ErrNotFound].
func (m *Mapper[S]) ForID(ctx context.Context, id providerid.ID) (Server[S], error) {
	if err := id.Err(); err != nil {
		return Server[S]{}, err
	}
	return unwrap(m.ask(ctx, nil, Sweep).byID(id))
}

// All returns every server with the cluster's tags, in any state, in the order of a
// complete list that is no older than MaxStaleness. Without a [ServerLister] the
// error is [errors.ErrUnsupported].
func (m *Mapper[S]) All(ctx context.Context) ([]Server[S], error) {
	list, err := m.listAfter(ctx, m.cache.lastInvalidated(m.order.next()))
	if err != nil {
		return nil, err
	}
	servers := make([]Server[S], 0, len(list.servers))
	for _, server := range list.servers {
		if m.options.inCluster(server.Tags) {
			servers = append(servers, *server)
		}
	}
	return servers, nil
}

// Invalidate forgets what is cached about these servers, or about all if none is
// given. Call it after you change a server.
func (m *Mapper[S]) Invalidate(ids ...providerid.ID) {
	m.cache.invalidate(ids, m.order.next())
}

func (m *Mapper[S]) parse(node *v1.Node) (providerid.ID, error) {
	id, err := m.ids.Parse(node.Spec.ProviderID)
	switch {
	case errors.Is(err, providerid.ErrForeign):
		err = fmt.Errorf("%w; if the node is ours, correct the kubelet's --provider-id, delete the Node and restart the kubelet", err)
	case err != nil:
		err = fmt.Errorf("%w; a provider ID cannot change, so correct the kubelet's --provider-id, delete the Node and restart the kubelet", err)
	}
	return id, err
}

func unwrap[S any](server *Server[S], err error) (Server[S], error) {
	if err != nil {
		return Server[S]{}, err
	}
	return *server, nil
}
