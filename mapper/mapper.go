package mapper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/instancekit/instancekit/mapper/internal/planner"
	"github.com/instancekit/instancekit/providerid"
)

// Mapper finds the servers of nodes. Build it once and keep it: it holds the cache.
// It is safe for concurrent use, and runs nothing in the background, so there is
// nothing to close.
type Mapper[S any] struct {
	ids     *providerid.Codec
	options Options

	generations   *counter
	cluster       *cluster
	cache         *cache[S]
	pending       *pendingNodes
	confirmations *confirmations
	planner       *planner.Planner
	lists         sharedList[S]
	client        *client[S]

	// owner is what related resources share. It is nil in the mapper of such a resource.
	owner *owner
	// mergePages is set only there. Of servers, a repeat on a later page is dropped.
	mergePages func([]*Server[S]) []*Server[S]
}

// New returns a mapper over source. The error lists every bad option.
func New[S any](source Source[S], ids *providerid.Codec, o Options) (*Mapper[S], error) {
	errs := []error{o.Validate(), checkSource(source)}
	if ids == nil {
		errs = append(errs, errors.New("the provider ID codec is nil; make one with providerid.Compile"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	o.ClusterTags = slices.Clone(o.ClusterTags)
	o.Matchers = slices.Clone(o.Matchers)
	if len(o.Matchers) == 0 {
		o.Matchers = []Matcher{ByName}
	}
	cluster := &cluster{ids: ids}
	m := &Mapper[S]{
		generations:   &counter{},
		cluster:       cluster,
		confirmations: newConfirmations(),
		ids:           ids,
		options:       o,
		cache:         newCache[S](o.MaxStaleness),
		pending:       newPendingNodes(cluster),
		planner:       planner.New(planner.Limits{RequestsPerSecond: o.RequestsPerSecond}),
		client:        newClient(source, cluster, o),
	}
	m.owner = &owner{
		options:     o,
		generations: m.generations,
		cluster:     cluster,
		pending:     m.pending,
		rateLimit:   m.client.sender.rateLimit,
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
	server, err := m.Find(ctx, node, onDemand)
	if err != nil && node != nil {
		err = fmt.Errorf("node %q: %w", node.Name, err)
	}
	return server, err
}

// ForNodes is [Mapper.ForNode] for many nodes. Both results have one element for
// each node, in order.
func (m *Mapper[S]) ForNodes(ctx context.Context, nodes []*v1.Node) ([]Server[S], []error) {
	for _, node := range nodes {
		m.Notice(node)
	}

	servers := make([]Server[S], len(nodes))
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(4)
	for i, node := range nodes {
		group.Go(func() error {
			servers[i], errs[i] = m.ForNode(ctx, node)
			return nil
		})
	}
	_ = group.Wait() // Each node has its own error.
	return servers, errs
}

// IDForNode returns the ID of the node's server. It sends no request if the node
// has a provider ID.
func (m *Mapper[S]) IDForNode(ctx context.Context, node *v1.Node) (providerid.ID, error) {
	if node != nil && node.Spec.ProviderID != "" {
		id, err := m.parseProviderID(node)
		if err != nil {
			return id, fmt.Errorf("node %q: %w", node.Name, err)
		}
		return id, nil
	}
	server, err := m.ForNode(ctx, node)
	return server.ID, err
}

// ForID returns a server in any state, tagged or not, or [ErrNotFound]. An ID that
// another provider's codec made is an error.
func (m *Mapper[S]) ForID(ctx context.Context, id providerid.ID) (Server[S], error) {
	if err := id.Err(); err != nil {
		return Server[S]{}, err
	}
	ours, err := m.ids.Parse(id.String())
	if err != nil || !ours.Equal(id) {
		return Server[S]{}, fmt.Errorf("%w %q: another codec made it; use the mapper that belongs to that codec",
			providerid.ErrForeign, id)
	}
	l := m.newLookup(ctx, nil, onDemand)
	return byValue(l.byID(ours))
}

// All returns every server with the cluster's tags, in any state, in the order of a
// complete list that is no older than MaxStaleness. Without a [ServerLister] the
// error is [errors.ErrUnsupported].
func (m *Mapper[S]) All(ctx context.Context) ([]Server[S], error) {
	after := m.cache.invalidatedAt()
	if !m.cache.enabled() {
		after = m.generations.next()
	}
	list, err := m.list(ctx, listRequest{freshness: freshness{after: after}})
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
	m.cache.invalidate(time.Now(), m.generations.next(), ids)
}

// Purpose tells [Mapper.Find] how look-ups of this kind come, so that it can judge
// whether a list will pay for itself.
type Purpose int

// The purposes.
const (
	Sweep  Purpose = iota // one of many, repeated within minutes
	Poll                  // repeated every few seconds
	Proof                 // needs a direct read, whatever is cached
	Cached                // a Poll that must not wait: unless the cache has the answer, the error is [ErrPaused]

	// onDemand is for load balancer and route code, whose calls say nothing about the next sweep.
	onDemand Purpose = -1
)

var (
	errNilNode   = errors.New("the node is nil; pass the Node to look up")
	errNotCached = fmt.Errorf("%w: the answer is not in the cache", ErrPaused)
)

// Find is [Mapper.ForNode] for an adapter such as package instances. Its errors
// leave it to the caller to name the node.
func (m *Mapper[S]) Find(ctx context.Context, node *v1.Node, purpose Purpose) (Server[S], error) {
	if node == nil {
		return Server[S]{}, errNilNode
	}
	l := m.newLookup(ctx, node, purpose)
	if node.Spec.ProviderID == "" {
		return byValue(l.match())
	}

	id, err := m.parseProviderID(node)
	if err != nil {
		return Server[S]{}, err
	}
	return byValue(l.byID(id))
}

// Notice is for an adapter's Node informer. An uninitialized node is answered only
// from a read that began after the mapper first saw its UID, so showing it nodes
// early lets one list serve many.
func (m *Mapper[S]) Notice(node *v1.Node) {
	if node != nil && isJoining(node) && m.cache.enabled() {
		m.pending.see(time.Now(), node.UID, m.generations.next())
	}
}

// SetNodeLister is for an adapter that has the cluster's Nodes. The mapper learns from
// them how much a list can save, and which servers should work when others fail.
func (m *Mapper[S]) SetNodeLister(lister corelisters.NodeLister) {
	if lister != nil {
		m.cluster.lister.Store(&lister)
	}
}

// DoForNode runs an adapter's own backend call about a node's server, with the deadline, panic
// recovery and throttling of the mapper's. If it returns an error, call may still be running.
func (m *Mapper[S]) DoForNode(
	ctx context.Context, op Op, node *v1.Node, id providerid.ID, call func(context.Context) error,
) error {
	r := request{target: target{op: op, subject: id.String()}, origin: origin{node: node, scope: id.Scope()}}
	switch {
	case node != nil && isJoining(node):
		r.urgency = joining
	case op == OpPowerState:
		r.urgency = polling
	}
	ctx = withCall(ctx, callInfo{node: node, owner: m.owner})
	return m.client.sender.send(ctx, r, call)
}

func (m *Mapper[S]) parseProviderID(node *v1.Node) (providerid.ID, error) {
	const fix = "correct the kubelet's --provider-id, delete the Node and restart the kubelet"
	id, err := m.ids.Parse(node.Spec.ProviderID)
	switch {
	case errors.Is(err, providerid.ErrForeign):
		return id, fmt.Errorf("%w; if the node is ours, %s", err, fix)
	case err != nil:
		return id, fmt.Errorf("%w; a provider ID cannot change, so %s", err, fix)
	default:
		return id, nil
	}
}

// byValue gives the caller a copy of a server, since the cache shares the original.
func byValue[S any](server *Server[S], err error) (Server[S], error) {
	if err != nil {
		return Server[S]{}, err
	}
	return *server, nil
}
