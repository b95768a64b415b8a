package scenario

// This file has the ways to run a story, and the CCM in it.

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

const (
	latency = 20 * time.Millisecond // of every request
	never   = 1000 * time.Hour      // as a controller's period
)

var (
	errAPI       = errors.New("500 Internal Server Error")
	errForbidden = errors.New("403 Forbidden")
)

// A world is a cloud and a cluster on a virtual clock.
type world struct {
	*testing.T
	*fakecluster.Cluster
	cloud    *fake.Backend
	kubelets map[string]*fakecluster.Kubelet // the newest of each name
	servers  int                             // how many were created

	// A story may change these before it calls start.
	backend    instances.Backend[fake.Server]
	options    instances.Options
	noInformer bool
	writes     bool // whether Initialize is passed on

	plain *plainTimes // nil unless the story is compared with a plain adapter
	ccm   *observed

	mu        sync.Mutex // protects the following fields
	decisions map[string]instances.Decision
	decided   int // calls of OnDecision
}

// A story runs in a world that has no servers or Nodes yet.
type story func(*world)

// runIn runs a story once, with the default options.
func runIn(t *testing.T, cluster fakecluster.Options, s story) {
	fakecluster.Test(t, cluster, func(t *testing.T, c *fakecluster.Cluster) {
		cloud := fake.New()
		cloud.Inject(fake.Fault{Latency: latency})
		s(&world{
			T:         t,
			Cluster:   c,
			cloud:     cloud,
			backend:   cloud,
			writes:    true,
			kubelets:  map[string]*fakecluster.Kubelet{},
			decisions: map[string]instances.Decision{},
		})
	})
}

// bothWaysIn runs a story as a CCM runs by default, and with neither reuse nor work in the background.
func bothWaysIn(t *testing.T, cluster fakecluster.Options, s story) {
	t.Run("default", func(t *testing.T) { runIn(t, cluster, s) })
	t.Run("no reuse", func(t *testing.T) {
		runIn(t, cluster, func(w *world) {
			w.options.MaxStaleness = mapper.Off
			w.writes = false
			s(w)
		})
	})
}

func run(t *testing.T, s story)      { runIn(t, fakecluster.Options{}, s) }
func bothWays(t *testing.T, s story) { bothWaysIn(t, fakecluster.Options{}, s) }

// withAndWithoutList runs a story both ways, on a backend that can list and on one that cannot.
func withAndWithoutList(t *testing.T, s story) {
	t.Run("list", func(t *testing.T) { bothWays(t, s) })
	t.Run("no list", func(t *testing.T) {
		bothWays(t, func(w *world) {
			w.backend = w.cloud.WithoutList()
			s(w)
		})
	})
}

// start starts the CCM, and lets it settle for a time that ties with no controller's period.
func (w *world) start() {
	w.Helper()
	if w.plain != nil && w.plain.recording {
		w.serve(plainAdapter{w.cloud})
	} else {
		w.serve(w.adapter())
	}
}

func (w *world) adapter() *instances.Instances[fake.Server] {
	w.Helper()
	w.options.Hooks.OnDecision = func(node *v1.Node, d instances.Decision, _ bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.decisions[node.Name] = d
		w.decided++
	}
	adapter, err := instances.New(w.backend, fake.IDs, w.options)
	w.must(err)
	return adapter
}

func (w *world) serve(adapter cloudprovider.InstancesV2) {
	w.Helper()
	w.launch(adapter)
	w.after(67 * time.Second)
}

func (w *world) launch(adapter cloudprovider.InstancesV2) {
	w.Helper()
	w.ccm = &observed{InstancesV2: adapter, noInformer: w.noInformer, writes: w.writes}
	w.must(w.Start(w.ccm))
}

// decision returns the last one that the hook got for a node. Decide would send requests.
func (w *world) decision(name string) instances.Decision {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.decisions[name]
}

func (w *world) after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// observed counts what Kubernetes gets from an adapter.
type observed struct {
	cloudprovider.InstancesV2
	noInformer, writes bool

	mu      sync.Mutex // protects the following fields
	answers int
	errs    []error
}

func (o *observed) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	type initializer interface {
		Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{})
	}
	if user, ok := o.InstancesV2.(initializer); ok && o.writes {
		user.Initialize(clients, stop)
	}
}

func (o *observed) SetInformers(factory informers.SharedInformerFactory) {
	if user, ok := o.InstancesV2.(cloudprovider.InformerUser); ok && !o.noInformer {
		user.SetInformers(factory)
	}
}

func (o *observed) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	exists, err := o.InstancesV2.InstanceExists(ctx, node)
	return exists, o.count(err)
}

func (o *observed) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	shutdown, err := o.InstancesV2.InstanceShutdown(ctx, node)
	return shutdown, o.count(err)
}

func (o *observed) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	metadata, err := o.InstancesV2.InstanceMetadata(ctx, node)
	return metadata, o.count(err)
}

func (o *observed) count(err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answers++
	if err != nil {
		o.errs = append(o.errs, err)
	}
	return err
}

// gaveNoError checks that no call failed, and that the hook has seen every answer.
func (w *world) gaveNoError() {
	w.Helper()
	w.ccm.mu.Lock()
	defer w.ccm.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()

	if errs := w.ccm.errs; len(errs) > 0 {
		w.Errorf("%d of %d calls failed, the first with: %v", len(errs), w.ccm.answers, errs[0])
	}
	if w.decided < w.ccm.answers {
		w.Errorf("OnDecision saw %d of %d answers", w.decided, w.ccm.answers)
	}
}
