package instances_test

// The backend that a world gives to its adapter, and ways to make it misbehave.

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

type (
	serverLister = mapper.ServerLister[fake.Server]
	replacedFunc func(*v1.Node, fake.Server) bool
	powerFunc    func(context.Context, fake.Server) (mapper.State, error)
)

func (f replacedFunc) Replaced(node *v1.Node, s fake.Server) bool { return f(node, s) }

func (f powerFunc) PowerState(ctx context.Context, s fake.Server) (mapper.State, error) {
	return f(ctx, s)
}

// backend returns the cloud with just the optional interfaces that the story asked for.
func (w *world) backend() backend {
	b := tampered{w.cloud, w}
	switch {
	case w.replaced != nil && w.lists:
		return struct {
			backend
			serverLister
			replacedFunc
		}{b, b, w.replaced}
	case w.replaced != nil:
		return struct {
			backend
			replacedFunc
		}{b, w.replaced}
	case w.power != nil && w.lists:
		return struct {
			backend
			serverLister
			powerFunc
		}{b, b, w.power}
	case w.power != nil:
		return struct {
			backend
			powerFunc
		}{b, w.power}
	case w.lists:
		return b
	default:
		return struct{ backend }{b}
	}
}

type tampered struct {
	*fake.Backend
	w *world
}

func (b tampered) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	if b.w.unsupported != nil && b.w.unsupported(mapper.OpLookupByID, id.Value()) {
		return fake.Server{}, errors.ErrUnsupported
	}
	if b.w.byID != nil {
		return b.w.byID(b.Backend.LookupByID(ctx, id))
	}
	return b.Backend.LookupByID(ctx, id)
}

func (b tampered) LookupByName(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
	if b.w.unsupported != nil && b.w.unsupported(mapper.OpLookupByName, q.Name) {
		return nil, errors.ErrUnsupported
	}
	return b.Backend.LookupByName(ctx, q)
}

func (b tampered) List(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
	if b.w.list != nil {
		return b.w.list(o)
	}
	return b.Backend.List(ctx, o)
}

func (b tampered) Identify(s fake.Server) mapper.Identity {
	identity := b.Backend.Identify(s)
	if b.w.identify != nil {
		b.w.identify(s, &identity)
	}
	return identity
}

// onlyList takes both look-ups from the backend.
func (w *world) onlyList() {
	w.unsupported = func(mapper.Op, string) bool { return true }
}

// forbid makes these servers answer 403, and leaves them out of the list.
func (w *world) forbid(ids ...string) {
	for _, id := range ids {
		w.cloud.Inject(fake.Fault{ID: id, Op: mapper.OpLookupByID, Err: errForbidden})
		w.cloud.Inject(fake.Fault{ID: id, Op: mapper.OpList, Blind: true})
	}
}

// listsBegun counts the requests for a first page.
func (w *world) listsBegun() int {
	count := 0
	for _, call := range w.cloud.Calls() {
		if call == (fake.Call{Op: mapper.OpList}) {
			count++
		}
	}
	return count
}
