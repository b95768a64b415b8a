package instances_test

// This file runs a shadow around a plain adapter under Kubernetes' controllers.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A believer is a plain adapter for servers whose ID is their node's name. Each call takes 100 ms.
type believer struct{ cloud *fake.Backend }

func (b believer) find(ctx context.Context, node *v1.Node) (fake.Server, error) {
	time.Sleep(100 * time.Millisecond)
	return b.cloud.LookupByID(ctx, fake.IDs.ID(node.Name))
}

func (b believer) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	_, err := b.find(ctx, node)
	if errors.Is(err, mapper.ErrNotFound) {
		return false, nil
	}
	return true, err
}

func (b believer) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	server, err := b.find(ctx, node)
	return server.State == mapper.StateStopped, err
}

func (b believer) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	server, err := b.find(ctx, node)
	return &cloudprovider.InstanceMetadata{ProviderID: "fake://" + server.ID, NodeAddresses: server.Addresses}, err
}

func shadowedCloud() *fake.Backend {
	cloud := fake.New()
	for i, name := range []string{"a", "b", "c"} {
		address := v1.NodeAddress{Type: v1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", i+1)}
		cloud.Add(fake.Server{Name: name, Addresses: []v1.NodeAddress{address}})
	}
	return cloud
}

// shadowedDay lets three nodes join. Then a's server is deleted, and b's is stopped and later deleted.
// It returns each change to the Nodes, with its time.
func shadowedDay(t *testing.T, cluster *fakecluster.Cluster, cloud *fake.Backend) (changes []string) {
	time.Sleep(7 * time.Millisecond) // No step may coincide with a tick of the controllers.
	start := time.Now()
	var last string
	watch := func(d time.Duration) {
		for range d / (250 * time.Millisecond) {
			time.Sleep(250 * time.Millisecond)
			var state string
			for _, node := range cluster.Nodes() {
				state += fmt.Sprint(node.Name, node.Spec.ProviderID, len(node.Spec.Taints), node.Status.Addresses)
			}
			if state != last {
				last = state
				changes = append(changes, fmt.Sprint(time.Since(start), " ", state))
			}
		}
	}

	for _, name := range []string{"a", "b", "c"} {
		must(t, cluster.Add(fake.Node(name, fake.Uninitialized(), fake.Age(time.Hour), fake.Ready(v1.ConditionTrue))))
	}
	watch(6 * time.Minute)
	cloud.Remove("a")
	cloud.Stop("b")
	must(t, cluster.UpdateStatus("a", fake.Ready(v1.ConditionUnknown)))
	must(t, cluster.UpdateStatus("b", fake.Ready(v1.ConditionUnknown)))
	watch(20 * time.Second)
	cloud.Remove("b")
	watch(3 * time.Minute)
	return changes
}

func TestShadowChangesNoAnswerAndNoTiming(t *testing.T) {
	day := func(wrap func(present believer) cloudprovider.InstancesV2) (changes []string) {
		fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
			cloud := shadowedCloud()
			must(t, cluster.Start(wrap(believer{cloud})))
			changes = shadowedDay(t, cluster, cloud)
			cluster.Stop()
			time.Sleep(2 * time.Minute) // The candidate's last calls end.
		})
		return changes
	}
	want := day(func(present believer) cloudprovider.InstancesV2 { return present })
	if len(want) < 4 || strings.Contains(want[len(want)-1], "fake://b") {
		t.Fatalf("the day lacks a join, a taint or a deletion: %q", want)
	}

	for name, before := range map[string]func(context.Context, *v1.Node){
		"disagrees": nil,
		"hangs":     func(ctx context.Context, _ *v1.Node) { <-ctx.Done() },
		"panics":    func(context.Context, *v1.Node) { panic("oops") },
	} {
		got := day(func(present believer) cloudprovider.InstancesV2 {
			return instances.Shadow(present, &scripted{gone: true, before: before})
		})
		if !slices.Equal(got, want) {
			t.Errorf("with a candidate that %s:\n got %q\nwant %q", name, got, want)
		}
	}
}

func TestShadowCountsSayWhetherOurAdapterIsSafe(t *testing.T) {
	for name, c := range map[string]struct {
		ids     *providerid.Codec
		options instances.Options
		// cloud, if set, is what the candidate sees in place of the true one.
		cloud *fake.Backend
		want  []string
	}{
		"it is set up well": {want: []string{"exists StillConfirming"}},
		"its matchers find nothing": {
			options: instances.Options{ClusterTags: []string{"mistyped"}},
			want:    []string{"exists StillConfirming", "join WouldHaveRefused"},
		},
		"its IDs have another scheme": {
			ids: providerid.MustCompile(providerid.Spec{Format: "other://{id}"}),
			// The backend still writes IDs of its own scheme, so a join fails.
			want: []string{"exists Unmanaged", "join CandidateFailed", "metadata Unmanaged", "shutdown Unmanaged"},
		},
		"it goes on seeing the servers": {
			cloud: shadowedCloud(),
			want:  []string{"exists WouldHaveKept", "shutdown Shutdown"},
		},
		"it sees no server": {
			cloud: fake.New(),
			want: []string{
				"exists WouldHaveKept", "exists WouldHaveRefused", "join WouldHaveRefused",
				"metadata WouldHaveRefused", "shutdown WouldHaveRefused",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
				cloud := shadowedCloud()
				candidate, err := instances.New(cmp.Or(c.cloud, cloud), cmp.Or(c.ids, fake.IDs), c.options)
				must(t, err)
				var tally shadowTally
				must(t, cluster.Start(instances.Shadow(believer{cloud}, candidate, tally.add)))

				shadowedDay(t, cluster, cloud)
				if got := tally.differences(); !slices.Equal(got, c.want) {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}
