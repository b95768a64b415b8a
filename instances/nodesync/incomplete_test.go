package nodesync_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

var twoAddresses = []v1.NodeAddress{
	{Type: v1.NodeInternalIP, Address: "10.0.0.1"},
	{Type: v1.NodeExternalIP, Address: "192.0.2.1"},
}

// withAgent is a backend whose labels, and some of whose addresses, come from a guest agent.
type withAgent struct {
	*fake.Backend
	// known are the addresses that need no agent.
	known []v1.NodeAddress
	down  atomic.Bool
}

func (b *withAgent) Metadata(ctx context.Context, node *v1.Node, s fake.Server) (instances.Metadata, error) {
	if b.down.Load() {
		return instances.Metadata{Addresses: b.known, Incomplete: true}, nil
	}
	return b.Backend.Metadata(ctx, node, s)
}

func (w *world) useAgent(known []v1.NodeAddress) *withAgent {
	backend := &withAgent{Backend: w.cloud, known: known}
	w.wrap = func(*adapter) cloudprovider.InstancesV2 {
		a, err := instances.New(backend, fake.IDs, w.options)
		w.must(err)
		return a
	}
	return backend
}

func (w *world) hasAddresses(name string, want []v1.NodeAddress) {
	w.Helper()
	if got := w.Node(name).Status.Addresses; !slices.Equal(got, want) {
		w.Errorf("node %s has the addresses %v, want %v", name, got, want)
	}
}

func TestANodeJoinsWithIncompleteMetadata(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		agent := w.useAgent(twoAddresses[:1])
		agent.down.Store(true)
		w.start()
		w.join("a")
		if mapper.Uninitialized(w.Node("a")) {
			w.Fatal("the node was not initialized")
		}
		w.hasAddresses("a", twoAddresses[:1])

		w.cloud.Update("a", func(s *fake.Server) { s.Addresses = twoAddresses })
		agent.down.Store(false)
		w.after(sweep)
		w.hasLabels("a", map[string]string{rack: "r1", v1.LabelInstanceTypeStable: "small"})
		w.hasAddresses("a", twoAddresses)
	})
}

func TestIncompleteMetadataRemovesNothing(t *testing.T) {
	for name, known := range map[string][]v1.NodeAddress{
		"no address":         nil,
		"the first address":  twoAddresses[:1],
		"the second address": twoAddresses[1:],
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, everything, func(w *world) {
				agent := w.useAgent(known)
				w.start()
				w.join("a")
				w.cloud.Update("a", func(s *fake.Server) { s.Addresses = twoAddresses })
				w.after(sweep)
				labels := w.Node("a").Labels

				agent.down.Store(true)
				w.after(2 * sweep)
				w.start()
				w.after(sweep)
				w.hasLabels("a", labels)
				w.hasAddresses("a", twoAddresses)

				// The label is still ours to remove, once a whole answer lacks it.
				w.cloud.Update("a", func(s *fake.Server) { s.Labels, s.Addresses = nil, twoAddresses[:1] })
				agent.down.Store(false)
				w.after(sweep)
				w.hasLabels("a", map[string]string{rack: ""})
				w.hasAddresses("a", twoAddresses[:1])
			})
		})
	}
}
