package main

import (
	"context"
	"net/url"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
	"github.com/instancekit/instancekit/providerid"
)

// These have the fields that we need of the API's JSON.
type (
	server struct{ ID, Name, Status, Size, Zone string }
	port   struct{ IP string }
)

// A backend reads one region.
type backend struct {
	api    restapi.Client
	region string
	ids    *providerid.Codec
	ports  *mapper.Related[port]
}

func newBackend(api restapi.Client, region string) (backend, error) {
	ids, err := providerid.Compile(providerid.Spec{
		Format: "acme://{region}/{id}",
		Pinned: map[string]string{"region": region},
	})
	portsOf := func(ctx context.Context, serverID string) ([]port, error) {
		return restapi.Get[[]port](ctx, api, nil, region, "servers", serverID, "ports")
	}
	return backend{api, region, ids, mapper.NewRelated("ports", portsOf, nil)}, err
}

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (server, error) {
	return restapi.Get[server](ctx, b.api, nil, b.region, "servers", id.Value())
}

func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]server, error) {
	return restapi.Get[[]server](ctx, b.api, url.Values{"name": {q.Name}}, b.region, "servers")
}

func (b backend) List(ctx context.Context, _ mapper.ListOptions) (page []server, next string, err error) {
	page, err = restapi.Get[[]server](ctx, b.api, nil, b.region, "servers")
	return page, "", err
}

func (backend) State(s server) mapper.State {
	return map[string]mapper.State{"on": mapper.StateRunning, "off": mapper.StateStopped}[s.Status]
}

func (b backend) Identify(s server) mapper.Identity {
	return mapper.Identity{ID: b.ids.ID(b.region, s.ID), Name: s.Name}
}

func (b backend) Metadata(ctx context.Context, _ *v1.Node, s server) (instances.Metadata, error) {
	ports, err := b.ports.Get(ctx, s.ID)
	metadata := instances.Metadata{Type: s.Size, Region: b.region, Zone: s.Zone}
	for _, p := range ports {
		metadata.Addresses = append(metadata.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: p.IP})
	}
	return metadata, err
}
