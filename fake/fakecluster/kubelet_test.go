package fakecluster_test

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
)

func startKubelet(t *testing.T, c *fakecluster.Cluster, options ...fake.NodeOption) *fakecluster.Kubelet {
	t.Helper()
	kubelet, err := c.StartKubelet("n", options...)
	must(t, err)
	return kubelet
}

func wantReady(t *testing.T, c *fakecluster.Cluster, status v1.ConditionStatus, heartbeatAge time.Duration) {
	t.Helper()
	conditions := c.Node("n").Status.Conditions
	ready := conditions[slices.IndexFunc(conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady })]
	age := time.Since(ready.LastHeartbeatTime.Time).Truncate(time.Second)
	if ready.Status != status || age != heartbeatAge {
		t.Errorf("Ready is %s with a heartbeat %v old, want %s and %v", ready.Status, age, status, heartbeatAge)
	}
}

func TestKubeletReportsAndGoesSilent(t *testing.T) {
	for option, grace := range map[time.Duration]time.Duration{0: 50 * time.Second, 5 * time.Minute: 5 * time.Minute} {
		fakecluster.Test(t, fakecluster.Options{GracePeriod: option}, func(t *testing.T, c *fakecluster.Cluster) {
			kubelet := startKubelet(t, c)
			time.Sleep(6 * time.Minute)
			wantReady(t, c, v1.ConditionTrue, time.Minute)

			kubelet.Stop()
			time.Sleep(grace - time.Second)
			wantReady(t, c, v1.ConditionTrue, time.Minute+grace-time.Second)
			time.Sleep(2 * time.Second)
			kubelet.Reconnect()
			wantReady(t, c, v1.ConditionUnknown, time.Minute+grace+time.Second)

			must(t, kubelet.Start())
			wantReady(t, c, v1.ConditionTrue, 0)
		})
	}
}

func TestKubeletReconnects(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
		kubelet := startKubelet(t, c)
		kubelet.Disconnect()
		time.Sleep(30 * time.Second)
		kubelet.Reconnect()
		time.Sleep(30 * time.Second)
		wantReady(t, c, v1.ConditionTrue, time.Minute)

		kubelet.Disconnect()
		time.Sleep(time.Minute)
		wantReady(t, c, v1.ConditionUnknown, 2*time.Minute)
		kubelet.Reconnect()
		wantReady(t, c, v1.ConditionTrue, 0)
	})
}

func TestKubeletRegistersOnlyWhenItStarts(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
		kubelet := startKubelet(t, c, fake.ProviderID("fake://1"))
		must(t, c.Delete("n"))
		kubelet.Disconnect()
		kubelet.Reconnect()
		time.Sleep(time.Hour)
		if c.Node("n") != nil {
			t.Fatal("the kubelet registered again without a restart")
		}

		must(t, kubelet.Start())
		spec := c.Node("n").Spec
		if spec.ProviderID != "fake://1" || spec.Taints[0].Key != cloudproviderapi.TaintExternalCloudProvider {
			t.Errorf("it registered %v", spec)
		}
	})
}

func TestKubeletTakesOverANode(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
		adapter, err := instances.New(fake.New(fake.Server{ID: "1", Name: "n"}), fake.IDs, instances.Options{})
		must(t, err)
		must(t, c.Start(adapter))
		first := startKubelet(t, c, fake.SystemUUID("old"))
		time.Sleep(time.Minute)
		uid := c.Node("n").UID

		first.Stop()
		time.Sleep(30 * time.Second)
		startKubelet(t, c, fake.ProviderID("fake://2"), fake.SystemUUID("new"), fake.NodeIP("10.0.0.2"))
		time.Sleep(time.Minute)

		wantReady(t, c, v1.ConditionTrue, time.Minute)
		node := c.Node("n")
		if node.UID != uid || node.Spec.ProviderID != "fake://1" || len(node.Spec.Taints) != 0 {
			t.Errorf("the Node did not stay: %v", node)
		}
		nodeIP := node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]
		if uuid := node.Status.NodeInfo.SystemUUID; uuid != "new" || nodeIP != "10.0.0.2" {
			t.Errorf("the system UUID is %q and the node IP %q", uuid, nodeIP)
		}
	})
}

func TestKubeletRefusesBadInput(t *testing.T) {
	if _, err := fakecluster.New(fakecluster.Options{}).StartKubelet("Not A Name"); err == nil {
		t.Error("a bad name: no error")
	}
	if _, err := fakecluster.New(fakecluster.Options{GracePeriod: -1}).StartKubelet("n"); err == nil {
		t.Error("a negative grace period: no error")
	}
}

func TestAFinalizerHoldsANode(t *testing.T) {
	c := fakecluster.New(fakecluster.Options{})
	must(t, c.Add(fake.Node("n", func(n *v1.Node) { n.Finalizers = []string{"example.com/drain"} })))
	must(t, c.Delete("n"))
	node := c.Node("n")
	if node == nil || node.DeletionTimestamp == nil {
		t.Fatalf("after the deletion: %v", node)
	}

	node.Finalizers = nil
	_, err := c.Client().CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
	must(t, err)
	if c.Node("n") != nil {
		t.Error("the Node outlasted its finalizer")
	}
}

type startRecorder struct {
	cloudprovider.InstancesV2
	calls []string
	stop  <-chan struct{}
}

func (r *startRecorder) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	if clients.ClientOrDie("test") != nil {
		r.calls, r.stop = append(r.calls, "Initialize"), stop
	}
}

func (r *startRecorder) SetInformers(informers.SharedInformerFactory) {
	r.calls = append(r.calls, "SetInformers")
}

func TestStartInitializesTheAdapter(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
		recorder := &startRecorder{}
		must(t, c.Start(recorder))
		if !slices.Equal(recorder.calls, []string{"Initialize", "SetInformers"}) {
			t.Fatalf("the calls were %v", recorder.calls)
		}
		time.AfterFunc(time.Minute, c.Stop)
		start := time.Now()
		<-recorder.stop
		if waited := time.Since(start); waited != time.Minute {
			t.Errorf("the stop channel closed after %v, and the CCM stopped after a minute", waited)
		}
	})
}
