package cloud

// This file has the look-ups of load balancer and route code.

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

var errNilNode = errors.New("the node is nil; pass the Node to look up")

// ParseID parses the node's provider ID. The error says how to correct it.
func (r *Reader) ParseID(node *v1.Node) (providerid.ID, error) {
	const fix = "correct the kubelet's --provider-id, delete the Node and restart the kubelet"
	id, err := r.IDs.Parse(node.Spec.ProviderID)
	switch {
	case err == nil:
		return id, nil
	case errors.Is(err, providerid.ErrForeign):
		return id, fmt.Errorf("%w; if the node is ours, %s", err, fix)
	default:
		return id, fmt.Errorf("%w; a provider ID cannot change, so %s", err, fix)
	}
}

// finder implements [mapper.Finder] over a reader whose server type is S.
type finder[S any] struct{ reader *Reader }

// NewMapper returns the mapper of a reader whose server type is S.
func NewMapper[S any](r *Reader) *mapper.Mapper[S] { return &mapper.Mapper[S]{Finder: finder[S]{r}} }

func (f finder[S]) IDs() *providerid.Codec { return f.reader.IDs }

func (f finder[S]) ForNode(ctx context.Context, node *v1.Node) (mapper.Server[S], error) {
	return f.forNode(ctx, f.reader.NewQuery(node))
}

func (f finder[S]) ForNodes(ctx context.Context, nodes []*v1.Node) ([]mapper.Server[S], []error) {
	round := f.reader.NewQuery(nil)
	scopes := make([]string, len(nodes))
	demand := map[string]int{}
	for i, node := range nodes {
		if node == nil {
			continue
		}
		if id, err := f.reader.IDs.Parse(node.Spec.ProviderID); err == nil {
			scopes[i] = f.reader.ScopeOf(id)
		}
		demand[scopes[i]]++
	}

	servers := make([]mapper.Server[S], len(nodes))
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(16)
	for i, node := range nodes {
		q := round
		q.Node = node
		q.Demand = demand[scopes[i]]
		group.Go(func() error {
			servers[i], errs[i] = f.forNode(ctx, q)
			return nil
		})
	}
	_ = group.Wait() // Each node has its own error.
	return servers, errs
}

func (f finder[S]) forNode(ctx context.Context, q Query) (mapper.Server[S], error) {
	if q.Node == nil {
		return mapper.Server[S]{}, errNilNode
	}
	server, err := f.reader.find(ctx, q)
	if err != nil {
		return mapper.Server[S]{}, fmt.Errorf("node %q: %w", q.Node.Name, err)
	}
	return typed[S](server), nil
}

func (r *Reader) find(ctx context.Context, q Query) (*Server, error) {
	if q.Node.Spec.ProviderID != "" {
		id, err := r.ParseID(q.Node)
		if err != nil {
			return nil, err
		}
		return r.findByID(ctx, q, id)
	}

	// An earlier read may show the server that a joining node's own has replaced.
	if !mapper.Uninitialized(q.Node) {
		if server := r.MatchReused(ctx, q); server != nil {
			return server, nil
		}
	}
	return r.Bind(ctx, q)
}

func (r *Reader) findByID(ctx context.Context, q Query, id providerid.ID) (*Server, error) {
	server, _ := r.Reused(ctx, q, id)
	if server != nil && server.State != mapper.StateTerminated && r.CheckMachine(ctx, q.Node, server) == nil {
		return server, nil
	}
	server, _, err := r.Read(ctx, q, id)
	if err != nil {
		return nil, err
	}
	return server, r.CheckMachine(ctx, q.Node, server)
}

func (f finder[S]) ForNodesAmong(nodes []*v1.Node, servers []mapper.Server[S]) ([]mapper.Server[S], []error) {
	source := f.reader.source.(*typedSource[S])
	from := &origin{via: mapper.OpList}
	records := make([]*Server, len(servers))
	for i, s := range servers {
		raw := &typedRaw[S]{source: source, value: s.Raw}
		records[i] = &Server{Identity: s.Identity, State: s.State, origin: from, raw: raw}
	}
	list := f.reader.store.NewList(store.Stamp{}, records)

	found := make([]mapper.Server[S], len(nodes))
	errs := make([]error, len(nodes))
	for i, node := range nodes {
		var server *Server
		if server, errs[i] = f.reader.findIn(list, node); errs[i] == nil {
			found[i] = typed[S](server)
		}
	}
	return found, errs
}

func (r *Reader) findIn(list *store.List[*Server], node *v1.Node) (*Server, error) {
	ctx := context.Background() // Nothing is read.
	if node == nil {
		return nil, errNilNode
	}
	if node.Spec.ProviderID == "" {
		server, err := r.newSearch(Query{Node: node}, list).bind(ctx)
		if server == nil && err == nil {
			err = Absent(fmt.Sprintf("no server in the list matches by %v", r.options.Matchers))
		}
		return server, err
	}

	id, err := r.ParseID(node)
	if err != nil {
		return nil, err
	}
	server, ok := list.Get(id.Key())
	if !ok {
		return nil, Absent(fmt.Sprintf("server %s is not in the list", id))
	}
	return server, r.CheckMachine(ctx, node, server)
}

func (f finder[S]) IDForNode(ctx context.Context, node *v1.Node) (providerid.ID, error) {
	if node == nil || node.Spec.ProviderID == "" {
		server, err := f.ForNode(ctx, node)
		return server.ID, err
	}
	id, err := f.reader.ParseID(node)
	if err != nil {
		return id, fmt.Errorf("node %q: %w", node.Name, err)
	}
	return id, nil
}

func (f finder[S]) ForID(ctx context.Context, id providerid.ID) (mapper.Server[S], error) {
	if err := id.Err(); err != nil {
		return mapper.Server[S]{}, err
	}
	ours, err := f.reader.IDs.Parse(id.String())
	if err != nil || !ours.Equal(id) {
		return mapper.Server[S]{}, fmt.Errorf("%w %q: another codec made it; use the mapper that belongs to that codec",
			providerid.ErrForeign, id)
	}
	server, err := f.reader.findByID(ctx, f.reader.NewQuery(nil), ours)
	if err != nil {
		return mapper.Server[S]{}, err
	}
	return typed[S](server), nil
}

func (f finder[S]) All(ctx context.Context) ([]mapper.Server[S], error) {
	q := f.reader.NewQuery(nil)
	q.Fresh.After = max(q.Fresh.After, f.reader.Invalidated())
	list, err := f.reader.store.List(ctx, q.Need)
	if err != nil {
		return nil, err
	}

	servers := make([]mapper.Server[S], 0, len(list.Items))
	for _, server := range list.Items {
		if server.broken == nil && f.reader.inCluster(server) {
			servers = append(servers, typed[S](server))
		}
	}
	return servers, nil
}

func (f finder[S]) Invalidate(ids ...providerid.ID) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = id.Key()
	}
	f.reader.store.Invalidate(keys...)
}

func typed[S any](server *Server) mapper.Server[S] {
	return mapper.Server[S]{Raw: Raw[S](server), Identity: server.Identity, State: server.State}
}
