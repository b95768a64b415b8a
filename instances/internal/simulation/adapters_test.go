package simulation

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// ours has the default options, and the optional interfaces that the schedule asks for.
func ours(s *schedule, cloud *fake.Backend) (cloudprovider.InstancesV2, error) {
	var o instances.Options
	if s.cache {
		o.MaxStaleness = 30 * time.Second
	}
	type unlisted = instances.Backend[fake.Server]
	var backend unlisted
	switch {
	case s.lister && s.checker:
		backend = struct {
			*fake.Backend
			byName
		}{Backend: cloud}
	case s.checker:
		backend = struct {
			unlisted
			byName
		}{unlisted: cloud}
	case s.lister:
		backend = cloud
	default:
		backend = cloud.WithoutList()
	}
	return instances.New(backend, fake.IDs, o)
}

type byName struct{}

func (byName) Replaced(node *v1.Node, server fake.Server) bool { return server.Name != node.Name }

// plainAdapter is what most CCMs have: a request for each call, and one not-found is believed.
// It does compare names, and skips servers that are ending.
type plainAdapter struct{ cloud *fake.Backend }

func plain(_ *schedule, cloud *fake.Backend) (cloudprovider.InstancesV2, error) {
	return plainAdapter{cloud}, nil
}

func (p plainAdapter) find(ctx context.Context, node *v1.Node) (fake.Server, error) {
	if id, err := fake.IDs.Parse(node.Spec.ProviderID); err == nil {
		return p.cloud.LookupByID(ctx, id)
	}
	servers, err := p.cloud.LookupByName(ctx, mapper.Query{Name: node.Name})
	if err != nil {
		return fake.Server{}, err
	}
	for _, s := range servers {
		if s.Name == node.Name && !s.State.Ending() {
			return s, nil
		}
	}
	return fake.Server{}, cloudprovider.InstanceNotFound
}

func (p plainAdapter) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	s, err := p.find(ctx, node)
	if errors.Is(err, cloudprovider.InstanceNotFound) {
		return false, nil
	}
	return s.State != mapper.StateTerminated, err
}

func (p plainAdapter) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	s, err := p.find(ctx, node)
	return s.State == mapper.StateStopped, err
}

func (p plainAdapter) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	s, err := p.find(ctx, node)
	if err == nil {
		_, err = p.cloud.Metadata(ctx, node, s)
	}
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{ProviderID: "fake://" + s.ID, InstanceType: s.Type, Zone: s.Zone}, nil
}
