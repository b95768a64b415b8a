package docs_test

// The backend that the docs show, over a made-up SDK.

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/docs/internal/acme"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

var ids = providerid.MustCompile(providerid.Spec{Format: "acme://{id}"})

type backend struct{ api *acme.Client }

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (*acme.VM, error) {
	vm, err := b.api.Get(ctx, id.Value())
	if errors.Is(err, acme.ErrNoSuchVM) {
		return nil, mapper.ErrNotFound // any other error keeps the Node
	}
	return vm, err
}

func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]*acme.VM, error) {
	return b.api.Search(ctx, q.Name) // near matches are filtered out for you
}

func (backend) State(vm *acme.VM) mapper.State {
	return map[string]mapper.State{"on": mapper.StateRunning, "off": mapper.StateStopped}[vm.Power]
}

func (backend) Identify(vm *acme.VM) mapper.Identity {
	return mapper.Identity{ID: ids.ID(vm.ID), Name: vm.Name}
}

func (backend) Metadata(_ context.Context, _ *v1.Node, vm *acme.VM) (instances.Metadata, error) {
	ip := v1.NodeAddress{Type: v1.NodeInternalIP, Address: vm.IP}
	return instances.Metadata{Type: vm.Size, Zone: vm.Zone, Addresses: []v1.NodeAddress{ip}}, nil
}

func NewInstancesV2(api *acme.Client) (cloudprovider.InstancesV2, error) {
	return instances.New(backend{api}, ids, instances.Options{MaxStaleness: 30 * time.Second})
}
