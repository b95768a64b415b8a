package nodesync_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientfake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodesync"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

const (
	// sweep is long enough for one sweep of the node controller.
	sweep = 5*time.Minute + time.Second

	pool             = "example.com/pool"
	rack             = "example.com/rack"
	labelsAnnotation = "nodesync.instancekit/labels"
)

var (
	ready    = fake.Ready(v1.ConditionTrue)
	notReady = fake.Ready(v1.ConditionFalse)
	silent   = fake.Ready(v1.ConditionUnknown)

	everything = nodesync.Options{
		InstanceType: true, Labels: true, Topology: true, ProviderID: true, OutOfServiceAfter: 2 * time.Minute,
	}
)

type adapter = instances.Instances[fake.Server]

// A world is a cloud and a cluster on a virtual clock.
type world struct {
	*testing.T
	*fakecluster.Cluster
	cloud   *fake.Backend
	options instances.Options
	// wrap, if set, stands between the controllers and the adapter.
	wrap func(*adapter) cloudprovider.InstancesV2
}

func inWorld(t *testing.T, o nodesync.Options, story func(*world)) {
	fakecluster.Test(t, fakecluster.Options{Sync: o}, func(t *testing.T, c *fakecluster.Cluster) {
		options := instances.Options{MaxStaleness: 30 * time.Second, TagLabels: map[string]string{"pool": pool}}
		story(&world{T: t, Cluster: c, cloud: fake.New(), options: options})
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) newAdapter() *adapter {
	w.Helper()
	a, err := instances.New(w.cloud, fake.IDs, w.options)
	w.must(err)
	return a
}

// start starts the CCM, or restarts it with nothing in memory.
func (w *world) start() {
	w.Helper()
	if w.wrap != nil {
		w.must(w.Start(w.wrap(w.newAdapter())))
	} else {
		w.must(w.Start(w.newAdapter()))
	}
	w.after(time.Second)
}

func (w *world) after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func server(name string) fake.Server {
	return fake.Server{
		Name: name, Type: "small", Region: "north", Zone: "north-a",
		Tags: map[string]string{"pool": "web"}, Labels: map[string]string{rack: "r1"},
	}
}

// join adds a server, and registers its Node with the uninitialized taint.
func (w *world) join(name string, options ...fake.NodeOption) {
	w.Helper()
	w.cloud.Add(server(name))
	w.must(w.Add(fake.Node(name, append([]fake.NodeOption{ready, fake.Uninitialized()}, options...)...)))
	w.after(time.Second)
}

// edit changes a Node as a person would.
func (w *world) edit(name string, change func(*v1.Node)) {
	w.Helper()
	node := w.Node(name)
	change(node)
	_, err := w.Client().CoreV1().Nodes().Update(w.Context(), node, metav1.UpdateOptions{})
	w.must(err)
	synctest.Wait()
}

// hasLabels takes an empty value for a label that must be absent.
func (w *world) hasLabels(name string, want map[string]string) {
	w.Helper()
	labels := w.Node(name).Labels
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, exists := labels[key]; value != want[key] || exists != (want[key] != "") {
			w.Errorf("node %s has %s=%q, want %q", name, key, value, want[key])
		}
	}
}

// events counts the controller's events by reason, since the last Add. It counts the requests:
// an event is named after the time, so on a virtual clock those of one patch share a name.
func (w *world) events() map[string]int {
	client, _ := w.Client().(*clientfake.Clientset)
	counts := map[string]int{}
	for _, action := range client.Actions() {
		if create, ok := action.(clienttesting.CreateActionImpl); ok {
			if event, ok := create.Object.(*v1.Event); ok && event.Source.Component == "node-sync-controller" {
				counts[event.Reason]++
			}
		}
	}
	return counts
}

// onPatch has f called before each patch of a Node, which fails if f does. Call it before start.
func (w *world) onPatch(f func(patch string) error) {
	client, _ := w.Client().(*clientfake.Clientset)
	client.PrependReactor("patch", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
		patch, _ := action.(clienttesting.PatchAction)
		err := f(string(patch.GetPatch()))
		return err != nil, nil, err
	})
}

// A spy counts the controller's questions, and can act after the adapter has answered one.
type spy struct {
	*adapter
	// These may be nil.
	afterInspect, afterIsStopped func(context.Context, *v1.Node)
	// skips says which Nodes' answers the sweep does not get from the adapter.
	skips func(*v1.Node) bool

	mu                  sync.Mutex
	inspections, checks int
}

func (w *world) spyWith(s *spy) *spy {
	w.wrap = func(a *adapter) cloudprovider.InstancesV2 {
		s.adapter = a
		return s
	}
	return s
}

func (s *spy) count(counter *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter++
}

func (s *spy) questions() (inspections, checks int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inspections, s.checks
}

func (s *spy) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	if s.skips != nil && s.skips(node) {
		return &cloudprovider.InstanceMetadata{}, nil
	}
	return s.adapter.InstanceMetadata(ctx, node)
}

func (s *spy) Inspect(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	s.count(&s.inspections)
	metadata, err := s.adapter.Inspect(ctx, node)
	if s.afterInspect != nil {
		s.afterInspect(ctx, node)
	}
	return metadata, err
}

func (s *spy) IsStopped(ctx context.Context, node *v1.Node) (bool, error) {
	s.count(&s.checks)
	stopped, err := s.adapter.IsStopped(ctx, node)
	if s.afterIsStopped != nil {
		s.afterIsStopped(ctx, node)
	}
	return stopped, err
}
