// Package twoforms is the manual's recipe for a cloud whose VMs have two forms of provider ID,
// x://{region}/{number} and x://{uuid}, with a small model of its API.
package twoforms

import (
	"context"
	"errors"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/docs/internal/resources"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Region is a model of one region's endpoint.
type Region struct {
	Name string
	VMs  resources.Table[VM] // by number
}

// VM is a machine on a host. Its number is unique only in its region.
type VM struct {
	Region, Number, UUID string
	Name, Host           string
	Off                  bool
}

// New returns a part for each region, and one for the Nodes that have a UUID for an ID.
func New(regions ...*Region) (*instances.Combined, error) {
	var parts []instances.Part
	for _, region := range regions {
		ids, err := providerid.Compile(providerid.Spec{
			Format: "x://{region}/{id:int}",
			Pinned: map[string]string{"region": region.Name},
		})
		if err != nil {
			return nil, err
		}
		adapter, err := instances.New(byNumber{region: region, ids: ids}, ids, instances.Options{})
		if err != nil {
			return nil, err
		}
		parts = append(parts, adapter.Part(region.Name))
	}

	adapter, err := instances.New(byUUID{regions: regions}, uuidIDs, instances.Options{})
	if err != nil {
		return nil, err
	}
	return instances.Combine(append(parts, adapter.Part("uuid"))...)
}

// common has the methods that do not depend on the form.
type common struct{}

func (common) State(vm VM) mapper.State {
	if vm.Off {
		return mapper.StateStopped
	}
	return mapper.StateRunning
}

func (common) Metadata(_ context.Context, _ *v1.Node, vm VM) (instances.Metadata, error) {
	return instances.Metadata{Region: vm.Region, Zone: vm.Host}, nil
}

func (common) FailureDomain(node *v1.Node) string { return node.Labels[v1.LabelTopologyRegion] }

type byNumber struct {
	common
	region *Region
	ids    *providerid.Codec
}

func (b byNumber) LookupByID(ctx context.Context, id providerid.ID) (VM, error) {
	vm, err := b.region.VMs.Get(ctx, id.Value())
	if errors.Is(err, resources.ErrNotFound) {
		return vm, mapper.ErrNotFound
	}
	return vm, err
}

func (byNumber) LookupByName(context.Context, mapper.Query) ([]VM, error) {
	return nil, errors.ErrUnsupported
}

func (b byNumber) List(ctx context.Context, _ mapper.ListOptions) ([]VM, string, error) {
	vms, err := b.region.VMs.List(ctx, "")
	return vms, "", err
}

func (b byNumber) Identify(vm VM) mapper.Identity {
	return mapper.Identity{ID: b.ids.ID(vm.Number), Name: vm.Name, SystemUUID: vm.UUID}
}

var uuidIDs = providerid.MustCompile(providerid.Spec{Format: "x://{id:uuid}"})

type byUUID struct {
	common
	regions []*Region
}

// LookupByID leaves the search to the list, which fails if any region does.
func (byUUID) LookupByID(context.Context, providerid.ID) (VM, error) {
	return VM{}, errors.ErrUnsupported
}

func (byUUID) LookupByName(context.Context, mapper.Query) ([]VM, error) { return nil, nil }

func (byUUID) Identify(vm VM) mapper.Identity { return mapper.Identity{ID: uuidIDs.ID(vm.UUID)} }

// List has a page for each region. The token is the region's index.
func (b byUUID) List(ctx context.Context, o mapper.ListOptions) (vms []VM, next string, err error) {
	at, _ := strconv.Atoi(o.Token) // The first token is empty, which gives 0.
	if at+1 < len(b.regions) {
		next = strconv.Itoa(at + 1)
	}
	vms, err = b.regions[at].VMs.List(ctx, "")
	return vms, next, err
}
