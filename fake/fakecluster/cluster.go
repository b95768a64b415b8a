// Package fakecluster runs Kubernetes' own cloud node and node lifecycle controllers in
// process, around any InstancesV2, and on request that of package nodesync.
//
// Nodes live in a fake clientset, and are stamped and validated as an API server would.
// A test either adds Nodes and sets Ready itself, or leaves both to a [Kubelet]. The
// controllers visit Nodes in an arbitrary order that is the same in every run. They log
// through klog, which klog.SetLogger(logr.Discard()) silences.
//
// The first cluster changes two process-wide settings. It raises
// watch.DefaultChanSize, and drops the rate limiter from utilruntime.ErrorHandlers,
// which remembers real time and would sleep for years on a virtual clock.
package fakecluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/instancekit/instancekit/instances/nodesync"
)

// Options sets the controllers' flags. Zero stands for Kubernetes' default.
type Options struct {
	// MonitorPeriod is how often nodes that are not Ready are checked: 5 seconds.
	MonitorPeriod time.Duration
	// StatusPeriod is how often every node's addresses are refreshed: 5 minutes.
	StatusPeriod time.Duration
	// GracePeriod is how long a Node stays Ready after its [Kubelet] has stopped: 50 seconds.
	GracePeriod time.Duration
	// Workers is how many nodes the node controller handles at once: 1.
	Workers int32
	// Sync, if it asks for anything, runs the controller of package nodesync too. The InstancesV2
	// must then be a [nodesync.Adapter]. Its Period is StatusPeriod by default.
	Sync nodesync.Options
}

// Cluster is the Nodes of a cluster, and a CCM that can be started and stopped. It is
// safe for concurrent use.
type Cluster struct {
	options Options
	api     *apiServer

	busy chan struct{} // the lock of stop
	stop func()        // stops the controllers; nil if they are not running

	kubeletMu sync.Mutex        // protects leases, and the state of every Kubelet
	leases    map[string]*lease // by Node name
}

var adaptProcess = sync.OnceFunc(func() {
	watch.DefaultChanSize = max(watch.DefaultChanSize, 1<<14)
	utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:min(len(utilruntime.ErrorHandlers), 1)]
})

// New returns a cluster without Nodes, whose controllers are not running. It is for real
// time; most tests use [Test] instead.
func New(o Options) *Cluster {
	adaptProcess()
	return &Cluster{options: o, api: newAPIServer(), busy: make(chan struct{}, 1), leases: map[string]*lease{}}
}

// Test runs f with a new cluster on a virtual clock, where time.Sleep(time.Hour) takes a
// moment. It stops the controllers afterwards.
//
// The clock stands still while a goroutine waits on a socket, so an httptest.Server hangs
// the test. Give the backend's HTTP client a transport that calls the handler directly.
func Test(t *testing.T, o Options, f func(*testing.T, *Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := New(o)
		defer func() {
			c.Stop()
			time.Sleep(time.Minute) // the controllers' goroutines end on their next tick
		}()
		f(t, c)
	})
}

// Client returns a client of the cluster.
func (c *Cluster) Client() kubernetes.Interface { return c.api.client }

// Add registers Nodes. One that has a creation time keeps it, so that a test can start
// with old Nodes.
func (c *Cluster) Add(nodes ...*v1.Node) error {
	defer c.api.client.ClearActions() // The fake client records every action, and nothing reads them.
	for _, node := range nodes {
		if node == nil {
			return errors.New("a Node is nil; build one with fake.Node")
		}
		_, err := c.Client().CoreV1().Nodes().Create(context.Background(), node, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}

// UpdateStatus changes a Node's status, as its kubelet or kube-controller-manager would.
// change may be a [fake.NodeOption], such as fake.Ready(v1.ConditionUnknown).
func (c *Cluster) UpdateStatus(name string, change func(*v1.Node)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := c.api.get(name)
		if err != nil {
			return fmt.Errorf("updating a status: %w", err)
		}
		change(node)
		_, err = c.Client().CoreV1().Nodes().UpdateStatus(context.Background(), node, metav1.UpdateOptions{})
		return err
	})
}

// Delete removes a Node, as an operator would. One with finalizers gets a deletion timestamp instead.
func (c *Cluster) Delete(name string) error {
	return c.Client().CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{})
}

// Node returns a copy of a Node, or nil if there is none.
func (c *Cluster) Node(name string) *v1.Node {
	node, _ := c.api.get(name) // nil if it is not there
	return node
}

// Nodes returns copies of all Nodes, by name.
func (c *Cluster) Nodes() []v1.Node {
	nodes := c.api.list()
	slices.SortFunc(nodes, func(a, b v1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}
