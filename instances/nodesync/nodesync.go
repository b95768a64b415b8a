// Package nodesync is a controller that keeps Nodes true to their servers. Kubernetes labels a Node
// once; this follows a resize, a migration or a changed tag, sets a missing provider ID, and can
// mark a stopped server's Node as out of service. Each of these is off by default.
//
// It takes its answers from the node controller's own sweep, so a steady cluster costs it no
// request to the cloud. None of its reads counts as evidence for a deletion. It needs the rights to
// list, watch and patch Nodes, and to create and patch events.
package nodesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
)

// Options says what the controller keeps current. The zero value is nothing.
type Options struct {
	// InstanceType follows the server's type, in the instance type label and its beta twin.
	InstanceType bool `json:"instanceType"`
	// Labels follows the backend's labels and those of the adapter's option TagLabels. A label
	// that someone else has set is never changed or removed.
	Labels bool `json:"labels"`
	// Topology follows the region and zone, with their beta twins. Volumes are bound to these.
	Topology bool `json:"topology"`
	// ProviderID sets a missing one on a reporting Node that does not have the uninitialized taint.
	ProviderID bool `json:"providerID"`
	// OutOfServiceAfter is how long a silent node's server must have been stopped before the Node
	// gets the taint node.kubernetes.io/out-of-service. Zero is never.
	//
	// The taint moves pods and volumes at once, and corrupts data if the machine is in fact running.
	// A backend must therefore call a server that keeps its memory suspended, and not stopped.
	OutOfServiceAfter time.Duration `json:"outOfServiceAfter"`

	// Period is the CCM's --node-status-update-frequency: 5 minutes by default. The controller
	// reads a node itself, this often, once that sweep has stopped covering it.
	Period time.Duration `json:"-"`
}

// Validate reports every bad option. [Start] calls it.
func (o Options) Validate() error {
	var errs []error
	if o.OutOfServiceAfter < 0 {
		errs = append(errs, errors.New("outOfServiceAfter is negative; give a duration such as 2m, or leave it out"))
	}
	if o.Period < 0 {
		errs = append(errs, errors.New("period is negative; give a duration such as 5m, or leave it out"))
	}
	return errors.Join(errs...)
}

// Enabled reports whether the options ask for anything.
func (o Options) Enabled() bool { return o.needsMetadata() || o.OutOfServiceAfter != 0 }

func (o Options) needsMetadata() bool {
	return o.InstanceType || o.Labels || o.Topology || o.ProviderID
}

// Adapter is what the controller asks. An instances.Instances is one, and so is an instances.Combined.
type Adapter interface {
	// Inspect returns a node's metadata, or an error.
	Inspect(context.Context, *v1.Node) (*cloudprovider.InstanceMetadata, error)
	// IsStopped reports whether a direct read, begun now, shows the node's server stopped.
	IsStopped(context.Context, *v1.Node) (bool, error)
	// WatchMetadata passes on each answer that Kubernetes' node controller gets, until stop is called.
	WatchMetadata(func(node *v1.Node, metadata *cloudprovider.InstanceMetadata, incomplete bool)) (stop func())
}

// Start runs the controller in the background until ctx ends. Call it on the leader only, before
// the factory starts: a cloud's SetInformers method is the place. It does nothing if the options
// ask for nothing.
func Start(
	ctx context.Context, adapter Adapter, client kubernetes.Interface, factory informers.SharedInformerFactory,
	o Options,
) error {
	if err := o.Validate(); err != nil {
		return fmt.Errorf("invalid options for nodesync: %w", err)
	}
	if !o.Enabled() {
		return nil
	}
	if adapter == nil || client == nil || factory == nil {
		return errors.New("nodesync needs an adapter, a client and an informer factory; one of them is nil")
	}
	o.Period = cmp.Or(o.Period, 5*time.Minute)

	nodes := factory.Core().V1().Nodes()
	writer := newWriter(ctx, client)

	// This part always runs, so that a taint from before OutOfServiceAfter was turned off is lifted.
	taints := newTainter(adapter, nodes.Lister(), writer, o.OutOfServiceAfter)
	if err := run(ctx, nodes.Informer(), taints); err != nil {
		return err
	}
	if !o.needsMetadata() {
		return nil
	}
	return run(ctx, nodes.Informer(), newLabeler(adapter, nodes.Lister(), writer, o))
}

// A loop is one of the controller's two halves.
type loop interface {
	// start starts the goroutines, which end with ctx.
	start(ctx context.Context)
	// nodeStored gets nil as old for a Node that is new to the informer.
	nodeStored(old, node *v1.Node, isInInitialList bool)
	nodeDeleted(name string)
}

func run(ctx context.Context, informer cache.SharedIndexInformer, l loop) error {
	l.start(ctx)
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, isInInitialList bool) {
			if node, ok := object.(*v1.Node); ok {
				l.nodeStored(nil, node, isInInitialList)
			}
		},
		UpdateFunc: func(before, object any) {
			old, _ := before.(*v1.Node)
			if node, ok := object.(*v1.Node); ok {
				l.nodeStored(old, node, false)
			}
		},
		DeleteFunc: func(object any) {
			if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
				l.nodeDeleted(name.Name)
			}
		},
	})
	if err != nil {
		return fmt.Errorf("nodesync cannot watch Nodes: %w; start it before the informer factory", err)
	}

	// Removal fails only for a handler of another informer.
	context.AfterFunc(ctx, func() { _ = informer.RemoveEventHandler(handler) })
	return nil
}
