// Package gce is the manual's recipe for Google Compute Engine, with a small model of its API.
package gce

import (
	"context"
	"errors"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/docs/internal/resources"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// API is a model of one project. A real backend has the SDK's client in its place.
type API struct {
	Project   string
	Instances resources.Table[Instance] // by zone/name
}

// Instance is a VM.
type Instance struct{ Zone, Name, Status, MachineType, NetworkIP string }

// Backend serves one project.
type Backend struct {
	IDs *providerid.Codec
	api *API
}

// New returns the backend.
func New(api *API) (*Backend, error) {
	ids, err := providerid.Compile(providerid.Spec{
		Format: "gce://{project}/{zone}/{id}",
		Pinned: map[string]string{"project": api.Project},
	})
	return &Backend{IDs: ids, api: api}, err
}

// ListScope implements [mapper.ListScoper].
func (*Backend) ListScope(id providerid.ID) string { return id.Part("zone") }

// LookupByID implements [mapper.Source].
func (b *Backend) LookupByID(ctx context.Context, id providerid.ID) (Instance, error) {
	instance, err := b.api.Instances.Get(ctx, id.Part("zone")+"/"+id.Value())
	if errors.Is(err, resources.ErrNotFound) {
		return instance, mapper.ErrNotFound
	}
	return instance, err
}

// LookupByName leaves the search to the list of all zones.
func (*Backend) LookupByName(context.Context, mapper.Query) ([]Instance, error) {
	return nil, errors.ErrUnsupported
}

// List stands for instances.list, or for instances.aggregatedList if there is no scope.
func (b *Backend) List(ctx context.Context, o mapper.ListOptions) ([]Instance, string, error) {
	prefix := ""
	if o.Scope != "" {
		prefix = o.Scope + "/"
	}
	page, err := b.api.Instances.List(ctx, prefix)
	return page, "", err
}

// State implements [mapper.Source].
func (*Backend) State(instance Instance) mapper.State {
	switch instance.Status {
	case "RUNNING":
		return mapper.StateRunning
	case "TERMINATED": // It can be started again.
		return mapper.StateStopped
	case "SUSPENDED":
		return mapper.StateSuspended
	default:
		return mapper.StateUnknown
	}
}

// Identify implements [mapper.Source].
func (b *Backend) Identify(instance Instance) mapper.Identity {
	return mapper.Identity{ID: b.IDs.ID(b.api.Project, instance.Zone, instance.Name), Name: instance.Name}
}

// Metadata implements [instances.Backend].
func (*Backend) Metadata(_ context.Context, _ *v1.Node, instance Instance) (instances.Metadata, error) {
	return instances.Metadata{
		Type:      instance.MachineType,
		Region:    instance.Zone[:max(strings.LastIndex(instance.Zone, "-"), 0)],
		Zone:      instance.Zone,
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: instance.NetworkIP}},
	}, nil
}
