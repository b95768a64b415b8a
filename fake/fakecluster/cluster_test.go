package fakecluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
)

func TestMain(m *testing.M) {
	klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true))
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A test uses fakecluster.Test instead, and sleeps on its virtual clock.
func Example() {
	adapter, _ := instances.New(fake.New(fake.Server{ID: "1", Name: "worker-1"}), fake.IDs, instances.Options{})
	cluster := fakecluster.New(fakecluster.Options{})
	_ = cluster.Start(adapter)
	defer cluster.Stop()

	_ = cluster.Add(fake.Node("worker-1", fake.Uninitialized()))
	for cluster.Node("worker-1").Spec.ProviderID == "" {
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Println(cluster.Node("worker-1").Spec.ProviderID)
	// Output: fake://1
}

func TestControllersFollowTheOptionsAndStop(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{MonitorPeriod: time.Minute}, func(t *testing.T, c *fakecluster.Cluster) {
		cloud := fake.New(fake.Server{Name: "a"}, fake.Server{Name: "b"})
		adapter, err := instances.New(cloud, fake.IDs, instances.Options{})
		must(t, err)
		must(t, c.Add(fake.Node("b", fake.Uninitialized()), fake.Node("a", fake.Uninitialized())))
		must(t, c.Start(adapter))
		time.Sleep(time.Second)
		cloud.Stop("a")
		cloud.Terminate("b")
		time.Sleep(50 * time.Second)
		if nodes := c.Nodes(); len(nodes) != 2 || nodes[0].Spec.ProviderID != "fake://a" {
			t.Fatalf("before the next pass: %v", nodes)
		}
		time.Sleep(10 * time.Second)
		if nodes := c.Nodes(); len(nodes) != 1 || len(nodes[0].Spec.Taints) != 1 {
			t.Fatalf("after it: %v", nodes)
		}
		c.Stop()
		cloud.Terminate("a")
		time.Sleep(time.Hour)
		if c.Node("a") == nil {
			t.Error("a stopped CCM deleted a Node")
		}
	})
}

// callLog is an InstancesV2 that logs its calls, each of which takes a moment.
type callLog struct {
	cloudprovider.InstancesV2
	mu    sync.Mutex
	calls []string
}

func (l *callLog) log(method string, node *v1.Node) {
	l.mu.Lock()
	l.calls = append(l.calls, method+" "+node.Name)
	l.mu.Unlock()
	time.Sleep(20 * time.Millisecond)
}

func (l *callLog) InstanceExists(_ context.Context, node *v1.Node) (bool, error) {
	l.log("InstanceExists", node)
	return false, errors.New("unknown")
}

func (l *callLog) InstanceMetadata(_ context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	l.log("InstanceMetadata", node)
	return nil, errors.New("unknown")
}

func TestRunsRepeat(t *testing.T) {
	run := func() []string {
		var log callLog
		fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
			for i := range 30 {
				must(t, c.Add(fake.Node(fmt.Sprint("n", i))))
			}
			must(t, c.Start(&log))
			time.Sleep(time.Minute)
		})
		return log.calls[:min(len(log.calls), 300)]
	}
	first := run()
	if diff := cmp.Diff(first, run()); diff != "" || len(first) < 300 {
		t.Errorf("%d calls, and the second run differs by:\n%s", len(first), diff)
	}
}

func TestStopWaitsForStart(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
		adapter, err := instances.New(fake.New(fake.Server{Name: "n"}), fake.IDs, instances.Options{})
		must(t, err)
		time.AfterFunc(time.Microsecond, c.Stop)
		must(t, c.Start(adapter))
		time.Sleep(time.Second)
		must(t, c.Add(fake.Node("n", fake.Uninitialized())))
		time.Sleep(time.Minute)
		if id := c.Node("n").Spec.ProviderID; id != "" {
			t.Errorf("a stopped CCM set the provider ID %s", id)
		}
	})
}

func TestBadInput(t *testing.T) {
	c := fakecluster.New(fakecluster.Options{Workers: -1})
	adapter, _ := instances.New(fake.New(), fake.IDs, instances.Options{})
	for name, err := range map[string]error{
		"nil adapter": c.Start(nil), "negative option": c.Start(adapter), "nil node": c.Add(nil),
		"no such node": c.UpdateStatus("n", fake.Ready(v1.ConditionTrue)), "nothing to delete": c.Delete("n"),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestNodesAreStampedAndValidated(t *testing.T) {
	c := fakecluster.New(fakecluster.Options{})
	must(t, c.Add(fake.Node("n", fake.ProviderID("fake://1"))))
	stale := c.Node("n")
	if stale.UID == "" || stale.ResourceVersion == "" || stale.CreationTimestamp.IsZero() {
		t.Errorf("not stamped: %v", stale.ObjectMeta)
	}
	must(t, c.UpdateStatus("n", func(n *v1.Node) { n.Spec.Unschedulable, n.Status.Phase = true, v1.NodeRunning }))
	if n := c.Node("n"); n.Spec.Unschedulable || n.Status.Phase != v1.NodeRunning {
		t.Errorf("a status update must change the status only: %v", n)
	}

	nodes := c.Client().CoreV1().Nodes()
	patch := func(kind types.PatchType, body string, subresource ...string) error {
		_, err := nodes.Patch(t.Context(), "n", kind, []byte(body), metav1.PatchOptions{}, subresource...)
		return err
	}
	_, staleErr := nodes.Update(t.Context(), stale, metav1.UpdateOptions{})
	_, missingErr := nodes.Update(t.Context(), fake.Node("other"), metav1.UpdateOptions{})
	_, missingPatchErr := nodes.Patch(t.Context(), "other", types.StrategicMergePatchType, []byte(`{}`), metav1.PatchOptions{})
	_, watchErr := nodes.Watch(t.Context(), metav1.ListOptions{ResourceVersion: stale.ResourceVersion})
	for name, tc := range map[string]struct {
		err  error
		want metav1.StatusReason
	}{
		"stale update":     {staleErr, metav1.StatusReasonConflict},
		"update of none":   {missingErr, metav1.StatusReasonNotFound},
		"patch of none":    {missingPatchErr, metav1.StatusReasonNotFound},
		"broken patch":     {patch(types.StrategicMergePatchType, `{`), metav1.StatusReasonBadRequest},
		"mistyped patch":   {patch(types.StrategicMergePatchType, `{"spec":{"providerID":1}}`), metav1.StatusReasonBadRequest},
		"stale watch":      {watchErr, metav1.StatusReasonExpired},
		"same name":        {c.Add(fake.Node("n")), metav1.StatusReasonAlreadyExists},
		"bad name":         {c.Add(fake.Node("Not A Name")), metav1.StatusReasonInvalid},
		"bad label":        {patch(types.StrategicMergePatchType, `{"metadata":{"labels":{"a":"Big Box"}}}`), metav1.StatusReasonInvalid},
		"new provider ID":  {patch(types.StrategicMergePatchType, `{"spec":{"providerID":"fake://2"}}`), metav1.StatusReasonInvalid},
		"repeated address": {c.UpdateStatus("n", func(n *v1.Node) { n.Status.Addresses = make([]v1.NodeAddress, 2) }), metav1.StatusReasonInvalid},
		"other patch":      {patch(types.JSONPatchType, `[]`), metav1.StatusReasonBadRequest},
	} {
		if got := apierrors.ReasonForError(tc.err); got != tc.want {
			t.Errorf("%s: %v, want %s", name, tc.err, tc.want)
		}
	}
}
