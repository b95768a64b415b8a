package scenario

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// plainTimes has how long a plain adapter took for each goal that a story passed to inTime.
type plainTimes struct {
	recording bool // whether this is the plain adapter's run
	took      []time.Duration
}

// besidePlain runs a story with a plain adapter, and returns the story that is held to its times.
func besidePlain(t *testing.T, s story) story {
	plain := &plainTimes{recording: true}
	run(t, func(w *world) {
		w.plain = plain
		s(w)
	})
	return func(w *world) {
		w.plain = &plainTimes{took: plain.took}
		s(w)
	}
}

// A plainAdapter sends one request for each call, and believes the answer.
type plainAdapter struct{ cloud *fake.Backend }

func (p plainAdapter) find(ctx context.Context, node *v1.Node) (fake.Server, error) {
	if id, err := fake.IDs.Parse(node.Spec.ProviderID); err == nil {
		return p.cloud.LookupByID(ctx, id)
	}
	servers, err := p.cloud.LookupByName(ctx, mapper.Query{Name: node.Name})
	if err != nil {
		return fake.Server{}, err
	}
	i := slices.IndexFunc(servers, func(s fake.Server) bool { return s.Name == node.Name })
	if i < 0 {
		return fake.Server{}, mapper.ErrNotFound
	}
	return servers[i], nil
}

func (p plainAdapter) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	server, err := p.find(ctx, node)
	if errors.Is(err, mapper.ErrNotFound) {
		return false, nil
	}
	return server.State != mapper.StateTerminated, err
}

func (p plainAdapter) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	server, err := p.find(ctx, node)
	return server.State == mapper.StateStopped, err
}

func (p plainAdapter) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	server, err := p.find(ctx, node)
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID:    providerID(server.ID),
		Zone:          server.Zone,
		NodeAddresses: server.Addresses,
	}, nil
}
