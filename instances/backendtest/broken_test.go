package backendtest_test

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// broken is the fake, with some methods replaced.
type broken struct {
	*fake.Backend
	byID     func(context.Context, providerid.ID) (fake.Server, error)
	byName   func(context.Context, mapper.Query) ([]fake.Server, error)
	list     func(context.Context, mapper.ListOptions) ([]fake.Server, string, error)
	state    func(fake.Server) mapper.State
	identity func(*mapper.Identity)
	metadata func(*v1.Node, *instances.Metadata)
}

func (b broken) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	if b.byID != nil {
		return b.byID(ctx, id)
	}
	return b.Backend.LookupByID(ctx, id)
}

func (b broken) LookupByName(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
	if b.byName != nil {
		return b.byName(ctx, q)
	}
	return b.Backend.LookupByName(ctx, q)
}

func (b broken) List(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
	if b.list != nil {
		return b.list(ctx, o)
	}
	return b.Backend.List(ctx, o)
}

func (b broken) State(s fake.Server) mapper.State {
	if b.state != nil {
		return b.state(s)
	}
	return s.State
}

func (b broken) Identify(s fake.Server) mapper.Identity {
	identity := b.Backend.Identify(s)
	if b.identity != nil {
		b.identity(&identity)
	}
	return identity
}

func (b broken) Metadata(ctx context.Context, node *v1.Node, s fake.Server) (instances.Metadata, error) {
	metadata, err := b.Backend.Metadata(ctx, node, s)
	if b.metadata != nil {
		b.metadata(node, &metadata)
	}
	return metadata, err
}
