package ccmtest

import (
	"errors"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances/nodesync"
)

// Taints says which of the two taints for a halted server a Node has.
type Taints struct{ Shutdown, OutOfService bool }

// ExpectTaints runs the controllers for 10 minutes, with outOfServiceAfter: 2m, and a silent Node
// with this provider ID. open must return an adapter that works on a virtual clock.
func ExpectTaints(t *testing.T, open func(*testing.T) cloudprovider.InstancesV2, providerID string, want Taints) {
	t.Helper()
	options := fakecluster.Options{Sync: nodesync.Options{OutOfServiceAfter: 2 * time.Minute}}
	fakecluster.Test(t, options, func(t *testing.T, cluster *fakecluster.Cluster) {
		node := fake.Node("n", fake.ProviderID(providerID), fake.Age(time.Hour), fake.Ready(v1.ConditionUnknown))
		if err := errors.Join(cluster.Add(node), cluster.Start(open(t))); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Minute)

		node = cluster.Node(node.Name)
		if node == nil {
			t.Fatal("the Node was deleted")
		}
		has := func(key string) bool {
			return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == key })
		}
		got := Taints{Shutdown: has(cloudproviderapi.TaintNodeShutdown), OutOfService: has(v1.TaintNodeOutOfService)}
		if got != want {
			t.Errorf("got the taints %+v, want %+v", got, want)
		}
	})
}
