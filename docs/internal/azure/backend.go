package azure

import (
	"cmp"
	"context"
	"errors"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/docs/internal/resources"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Backend serves the scale sets of several resource groups.
type Backend struct {
	IDs    *providerid.Codec
	api    *API
	groups []string
	nics   *mapper.Related[NIC]
}

// New returns the backend. It searches the groups for a node that has no provider ID.
func New(api *API, groups ...string) (*Backend, error) {
	ids, err := providerid.Compile(providerid.Spec{
		Format: "azure:///subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute" +
			"/virtualMachineScaleSets/{set}/virtualMachines/{id}",
		Syntax:   map[string]string{"id": "0|[1-9][0-9]*"}, // {id:int} starts at 1
		Pinned:   map[string]string{"subscription": api.Subscription},
		FoldCase: []string{"subscription", "group", "set"},
	})
	b := &Backend{IDs: ids, api: api, groups: groups}
	b.nics = mapper.NewRelated("nics", b.nicsOfVM, b.nicsOfScaleSet)
	return b, err
}

// ListScope implements [mapper.ListScoper].
func (*Backend) ListScope(id providerid.ID) string {
	return strings.ToLower(id.Part("group") + "/" + id.Part("set"))
}

// FailureDomain implements [mapper.FailureDomainer].
func (b *Backend) FailureDomain(node *v1.Node) string {
	id, _ := b.IDs.Parse(node.Spec.ProviderID) // An invalid ID has no parts.
	return strings.ToLower(id.Part("group"))
}

// LookupByID implements [mapper.Source].
func (b *Backend) LookupByID(ctx context.Context, id providerid.ID) (VM, error) {
	vm, err := b.api.VMs.Get(ctx, b.ListScope(id)+"/"+id.Value())
	if errors.Is(err, resources.ErrNotFound) {
		return vm, mapper.ErrNotFound
	}
	return vm, err
}

// LookupByName returns the VMs of the scale sets that could have the name.
func (b *Backend) LookupByName(ctx context.Context, q mapper.Query) (found []VM, _ error) {
	scopes, err := b.scopes(ctx, func(set ScaleSet) bool {
		return strings.HasPrefix(strings.ToLower(q.Name), strings.ToLower(set.ComputerNamePrefix))
	})
	if err != nil {
		return nil, err
	}
	for _, scope := range scopes {
		vms, err := b.api.VMs.List(ctx, scope+"/")
		if err != nil {
			return nil, err
		}
		found = append(found, vms...)
	}
	return found, nil
}

// List has a page for each scale set. In the list of all VMs, the token names the sets that are left.
func (b *Backend) List(ctx context.Context, o mapper.ListOptions) (vms []VM, next string, err error) {
	left := strings.Fields(cmp.Or(o.Token, o.Scope))
	if len(left) == 0 {
		left, err = b.scopes(ctx, func(ScaleSet) bool { return true })
	}
	if err != nil || len(left) == 0 {
		return nil, "", err
	}
	vms, err = b.api.VMs.List(ctx, left[0]+"/")
	return vms, strings.Join(left[1:], " "), err
}

func (b *Backend) scopes(ctx context.Context, wanted func(ScaleSet) bool) (scopes []string, _ error) {
	for _, group := range b.groups {
		sets, err := b.api.ScaleSets.List(ctx, group+"/")
		if err != nil {
			return nil, err
		}
		for _, set := range sets {
			if wanted(set) {
				scopes = append(scopes, set.Group+"/"+set.Name)
			}
		}
	}
	return scopes, nil
}

// State implements [mapper.Source].
func (*Backend) State(vm VM) mapper.State {
	switch vm.PowerState {
	case "running":
		return mapper.StateRunning
	case "stopped", "deallocated":
		return mapper.StateStopped
	default:
		return mapper.StateUnknown
	}
}

// Identify gives the system UUID, which tells apart the machines that have had one instance ID.
func (b *Backend) Identify(vm VM) mapper.Identity {
	id := b.IDs.ID(b.api.Subscription, vm.Group, vm.Set, vm.InstanceID)
	return mapper.Identity{ID: id, Name: vm.ComputerName, SystemUUID: vm.VMID}
}

// Metadata implements [instances.Backend].
func (b *Backend) Metadata(ctx context.Context, _ *v1.Node, vm VM) (instances.Metadata, error) {
	nics, err := b.nics.Get(ctx, strings.ToLower(vm.Path()))
	metadata := instances.Metadata{Type: vm.Size, Region: vm.Location}
	for _, nic := range nics {
		metadata.Addresses = append(metadata.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: nic.PrivateIP})
	}
	return metadata, err
}

func (b *Backend) nicsOfVM(ctx context.Context, path string) ([]NIC, error) {
	nic, err := b.api.NICs.Get(ctx, path)
	return []NIC{nic}, err
}

func (b *Backend) nicsOfScaleSet(ctx context.Context, o mapper.ListOptions) (map[string][]NIC, string, error) {
	nics, err := b.api.NICs.List(ctx, o.Scope+"/")
	byVM := map[string][]NIC{}
	for _, nic := range nics {
		path := strings.ToLower(nic.VM)
		byVM[path] = append(byVM[path], nic)
	}
	return byVM, "", err
}
