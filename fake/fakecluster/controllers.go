package fakecluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"
	controllerapp "k8s.io/controller-manager/app"

	"github.com/instancekit/instancekit/instances/nodesync"
)

// initializer is the method of [cloudprovider.Interface] that a cloud passes on to its InstancesV2.
type initializer interface {
	Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{})
}

// Start runs the controllers around instances. First it calls Initialize and then SetInformers,
// if instances has those methods, as Kubernetes does on a cloud. Starting again, with a new
// adapter, is a restart of the CCM.
func (c *Cluster) Start(instances cloudprovider.InstancesV2) error {
	if instances == nil {
		return errors.New("the InstancesV2 is nil; pass the adapter to run the controllers around")
	}
	defer c.lock()()
	c.halt()

	// A resync period of 0 hangs on a virtual clock.
	factory := informers.NewSharedInformerFactory(c.api.client, 12*time.Hour)
	factory.InformerFor(&v1.Node{}, newSeededInformer)
	completed, err := c.config(factory)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(context.Background())
	c.stop = func() {
		cancel()
		factory.Shutdown()
	}
	if user, ok := instances.(initializer); ok {
		user.Initialize(completed.ClientBuilder, ctx.Done())
	}
	if user, ok := instances.(cloudprovider.InformerUser); ok {
		user.SetInformers(factory)
	}
	if err := c.startSync(ctx, instances, factory); err != nil {
		c.halt()
		return err
	}

	select {
	case <-c.api.watching: // Drop the signal of an earlier watch.
	default:
	}
	factory.Start(ctx.Done())
	<-c.api.watching // Once the watch is open, a Node that is added is seen at once.

	// The controllers' constructors differ between Kubernetes versions, but their initializers do not.
	initializers := app.ConstructControllerInitializers(app.DefaultInitFuncConstructors, completed, cloud{instances})
	shared := controllerapp.ControllerContext{
		ControllerManagerMetrics: controllermetrics.NewControllerManagerMetrics("fakecluster"),
	}
	for _, name := range []string{names.CloudNodeController, names.CloudNodeLifecycleController} {
		// On a virtual clock this lets the informer fill first, and keeps the two controllers'
		// timers from firing together. Either race would make runs differ.
		time.Sleep(time.Millisecond)
		if _, started, err := initializers[name](ctx, shared); err != nil || !started {
			c.halt()
			return fmt.Errorf("starting %s: %w", name, cmp.Or(err, errors.New("it refused; its log says why")))
		}
	}
	return nil
}

func (c *Cluster) startSync(
	ctx context.Context, instances cloudprovider.InstancesV2, factory informers.SharedInformerFactory,
) error {
	o := c.options.Sync
	o.Period = cmp.Or(o.Period, c.options.StatusPeriod)

	adapter, ok := instances.(nodesync.Adapter)
	if o.Enabled() && !ok {
		return fmt.Errorf("the option Sync needs a nodesync.Adapter, and %T is none; "+
			"pass the adapter itself, or embed it in the wrapper", instances)
	}
	return nodesync.Start(ctx, adapter, c.api.client, factory, o)
}

// Stop stops the controllers. The Nodes stay.
func (c *Cluster) Stop() {
	defer c.lock()()
	c.halt()
}

// lock uses a channel, because Start sleeps while it holds the lock, and a goroutine that waits
// for a mutex stops a virtual clock.
func (c *Cluster) lock() (unlock func()) {
	c.busy <- struct{}{}
	return func() { <-c.busy }
}

func (c *Cluster) halt() {
	if c.stop != nil {
		c.stop()
		c.stop = nil
	}
}

func (c *Cluster) config(factory informers.SharedInformerFactory) (*config.CompletedConfig, error) {
	if o := c.options; o.MonitorPeriod < 0 || o.StatusPeriod < 0 || o.Workers < 0 {
		return nil, fmt.Errorf("an option is negative in %+v; use zero for a default", o)
	}
	flags, err := options.NewDefaultComponentConfig()
	if err != nil {
		return nil, err
	}

	statusPeriod := &flags.NodeStatusUpdateFrequency.Duration
	*statusPeriod = cmp.Or(c.options.StatusPeriod, *statusPeriod)
	workers := cmp.Or(c.options.Workers, flags.NodeController.ConcurrentNodeSyncs)
	flags.NodeController.ConcurrentNodeSyncs = workers

	// These fields exist only in some Kubernetes versions. JSON sets those that do, and ignores the rest.
	versioned := fmt.Appendf(nil, `{
		"KubeCloudShared": {"NodeMonitorPeriod": %[1]q},
		"NodeLifecycleController": {"NodeMonitorPeriod": %[1]q},
		"NodeController": {"ConcurrentNodeStatusUpdates": %[2]d}
	}`, cmp.Or(c.options.MonitorPeriod, 5*time.Second), workers)
	if err := json.Unmarshal(versioned, flags); err != nil {
		return nil, err
	}

	whole := config.Config{ComponentConfig: *flags, ClientBuilder: clients{c.api.client}, SharedInformers: factory}
	return whole.Complete(), nil
}

type clients struct{ client kubernetes.Interface }

func (clients) Config(string) (*rest.Config, error)           { return &rest.Config{}, nil }
func (clients) ConfigOrDie(string) *rest.Config               { return &rest.Config{} }
func (c clients) Client(string) (kubernetes.Interface, error) { return c.client, nil }
func (c clients) ClientOrDie(string) kubernetes.Interface     { return c.client }

type cloud struct{ instances cloudprovider.InstancesV2 }

func (c cloud) InstancesV2() (cloudprovider.InstancesV2, bool)                  { return c.instances, true }
func (cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}
func (cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool)                  { return nil, false }
func (cloud) Instances() (cloudprovider.Instances, bool)                        { return nil, false }
func (cloud) Zones() (cloudprovider.Zones, bool)                                { return nil, false }
func (cloud) Clusters() (cloudprovider.Clusters, bool)                          { return nil, false }
func (cloud) Routes() (cloudprovider.Routes, bool)                              { return nil, false }
func (cloud) ProviderName() string                                              { return "fakecluster" }
func (cloud) HasClusterID() bool                                                { return true }
