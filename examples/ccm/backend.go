package main

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

var ids = providerid.MustCompile(providerid.Spec{
	Format: "example://{id}",
	Syntax: map[string]string{"id": `[A-Za-z0-9._-]+`},
})

type backend struct{ file *inventoryFile }

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (*server, error) {
	inv, err := b.file.read(ctx)
	if err != nil {
		return nil, err // A broken file must not be taken for a missing server.
	}
	if s, ok := inv.byID[id.Value()]; ok {
		return s, nil
	}
	if inv.doubt != nil {
		return nil, inv.doubt
	}
	return nil, mapper.ErrNotFound
}

// LookupByName is not supported, so the mapper searches the list, which is one read of the file.
func (backend) LookupByName(context.Context, mapper.Query) ([]*server, error) {
	return nil, errors.ErrUnsupported
}

func (b backend) List(ctx context.Context, _ mapper.ListOptions) ([]*server, string, error) {
	inv, err := b.file.read(ctx)
	if err != nil {
		return nil, "", err
	}
	return inv.Servers, "", nil
}

func (backend) State(s *server) mapper.State {
	if s.Err != nil {
		return mapper.StateUnknown
	}
	return states[s.State]
}

func (backend) Identify(s *server) mapper.Identity {
	identity := mapper.Identity{
		ID:         ids.ID(s.ID),
		Name:       s.Name,
		Aliases:    s.Aliases,
		Tags:       s.Tags,
		SystemUUID: s.SystemUUID,
	}
	for _, a := range s.Addresses {
		identity.IPs = append(identity.IPs, mapper.ParseIPs(a.Address)...)
	}
	return identity
}

func (backend) Metadata(_ context.Context, _ *v1.Node, s *server) (instances.Metadata, error) {
	metadata := instances.Metadata{Type: s.Type, Region: s.Region, Zone: s.Zone, Labels: s.Labels}
	for _, a := range s.Addresses {
		metadata.Addresses = append(metadata.Addresses, v1.NodeAddress(a))
	}
	return metadata, s.Err
}
