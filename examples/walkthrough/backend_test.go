package main

import (
	"context"
	"testing"

	"github.com/instancekit/instancekit/examples/walkthrough/acme"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper/restapi"
	"github.com/instancekit/instancekit/providerid"
)

func backendOf(cloud *acme.Mock) backend {
	return backend{restapi.Client{Endpoint: "http://127.0.0.1", Token: acme.Token, Transport: cloud}}
}

func TestConformance(t *testing.T) {
	cloud := &acme.Mock{}
	backendtest.Run(t, backendOf(cloud), ids, backendtest.Harness{
		Create: func(_ context.Context, name string) (providerid.ID, error) { return ids.ID(cloud.Create(name)), nil },
		Delete: func(_ context.Context, id providerid.ID) error { return cloud.Delete(id.Value()) },
		Stop:   func(_ context.Context, id providerid.ID) error { return cloud.SetStatus(id.Value(), "off") },
		Start:  func(_ context.Context, id providerid.ID) error { return cloud.SetStatus(id.Value(), "on") },

		Break:        cloud.Break,
		Throttles:    true,
		MissingID:    ids.ID("0"),
		Capabilities: instances.Capabilities{ServerLister: true},
	})
}
