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

var ids = providerid.MustCompile(providerid.Spec{Format: "acme://{id}"})

type server struct{ ID, Name, Status, Size, Zone, IP string }

type backend struct{ api restapi.Client }

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (server, error) {
	return restapi.Get[server](ctx, b.api, nil, "servers", id.Value())
}

func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]server, error) {
	return restapi.Get[[]server](ctx, b.api, url.Values{"name": {q.Name}}, "servers")
}

func (b backend) List(ctx context.Context, _ mapper.ListOptions) (page []server, next string, err error) {
	page, err = restapi.Get[[]server](ctx, b.api, nil, "servers")
	return page, "", err
}

func (backend) State(s server) mapper.State {
	return map[string]mapper.State{"on": mapper.StateRunning, "off": mapper.StateStopped}[s.Status]
}

func (backend) Identify(s server) mapper.Identity {
	return mapper.Identity{ID: ids.ID(s.ID), Name: s.Name}
}

func (backend) Metadata(_ context.Context, _ *v1.Node, s server) (instances.Metadata, error) {
	ip := v1.NodeAddress{Type: v1.NodeInternalIP, Address: s.IP}
	return instances.Metadata{Type: s.Size, Zone: s.Zone, Addresses: []v1.NodeAddress{ip}}, nil
}
