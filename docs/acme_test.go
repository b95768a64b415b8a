package docs_test

// The backend that the docs show, over a made-up SDK.

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/docs/internal/acme"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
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

func (b backend) List(ctx context.Context, o mapper.ListOptions) (page []*acme.VM, next string, err error) {
	return b.api.Page(ctx, o.Token)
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

type config struct {
	Token string `json:"token" env:"ACME_TOKEN" required:"true"`
}

var provider = ccm.Provider[config, *acme.VM]{
	Name: "acme",
	New: func(_ context.Context, s ccm.Setup[config]) (*instances.Instances[*acme.VM], error) {
		return instances.New(backend{acme.NewClient(s.Config.Token)}, ids, s.Options)
	},
}
