package docs_test

// This file runs package nodesync in an existing CCM.

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodesync"
)

type syncedCloud struct {
	cloudprovider.InstancesV2
	instances *instances.Instances[fake.Server]
	client    kubernetes.Interface
	stop      <-chan struct{}
}

func (c *syncedCloud) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	c.client = clients.ClientOrDie("node-sync-controller")
	c.stop = stop
	c.instances.Initialize(clients, stop)
}

func (c *syncedCloud) SetInformers(factory informers.SharedInformerFactory) {
	c.instances.SetInformers(factory)

	options := nodesync.Options{InstanceType: true, Labels: true}
	if err := nodesync.Start(wait.ContextForChannel(c.stop), c.instances, c.client, factory, options); err != nil {
		klog.ErrorS(err, "Nodes will not be synced")
	}
}

type oneClient struct {
	cloudprovider.ControllerClientBuilder
	client kubernetes.Interface
}

func (c oneClient) ClientOrDie(string) kubernetes.Interface { return c.client }

func (c oneClient) Client(string) (kubernetes.Interface, error) { return c.client, nil }

func TestAnExistingCCMSyncsItsNodes(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
		adapter, err := instances.New(fake.New(fake.Server{Name: "a", Type: "large"}), fake.IDs, instances.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if err := cluster.Add(fake.Node("a", fake.ProviderID("fake://a"), fake.Ready(v1.ConditionTrue))); err != nil {
			t.Fatal(err)
		}

		cloud := &syncedCloud{InstancesV2: adapter, instances: adapter}
		cloud.Initialize(oneClient{client: cluster.Client()}, t.Context().Done())
		if err := cluster.Start(cloud); err != nil {
			t.Fatal(err)
		}

		time.Sleep(time.Second)
		if got := cluster.Node("a").Labels[v1.LabelInstanceTypeStable]; got != "large" {
			t.Errorf("the Node's type is %q", got)
		}
	})
}
