package docs_test

// The related resource that the backend guide shows.

import (
	"context"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/docs/internal/acme"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

type portsBackend struct {
	backend
	ports *mapper.Related[acme.Port]
}

func newPortsBackend(api *acme.Client) portsBackend {
	page := func(ctx context.Context, o mapper.ListOptions) (map[string][]acme.Port, string, error) {
		return api.PortsByVM(ctx, o.Token)
	}
	return portsBackend{backend{api}, mapper.NewRelated("ports", api.PortsOf, page)}
}

func (b portsBackend) Metadata(ctx context.Context, _ *v1.Node, vm *acme.VM) (instances.Metadata, error) {
	ports, err := b.ports.Get(ctx, vm.ID)
	metadata := instances.Metadata{Type: vm.Size, Zone: vm.Zone}
	for _, port := range ports {
		metadata.Addresses = append(metadata.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: port.IP})
	}
	return metadata, err
}

func TestTheGuidesPortsBecomeAddresses(t *testing.T) {
	api := acme.NewClient("token")
	api.Create("worker-1")
	adapter, err := instances.New(newPortsBackend(api), ids, instances.Options{})
	if err != nil {
		t.Fatal(err)
	}
	metadata, err := adapter.InstanceMetadata(t.Context(), fake.Node("worker-1"))
	if err != nil || fmt.Sprint(metadata.NodeAddresses) != "[{InternalIP 192.0.2.1}]" {
		t.Errorf("got %+v, %v", metadata, err)
	}
}
