package instances

// This file has the read-only questions, for explain and for package nodesync. What they read is
// never evidence for or against a deletion, and they cause no event.

import (
	"context"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// Inspect returns what InstanceMetadata would, and is no evidence for a deletion. It shares the
// cache and the history of the node's addresses. A missing server is a plain error, and so is a node
// that is left alone.
func (i *Instances[S]) Inspect(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return inspect(ctx, i.inquire(node, askMetadata))
}

// Inspect is [Instances.Inspect].
func (c *Combined) Inspect(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return inspect(ctx, c.route(node, askMetadata))
}

// Explain returns the decision about a node together with its metadata, for a command that shows
// them. The error says why a server that was found has no metadata.
func (i *Instances[S]) Explain(ctx context.Context, node *v1.Node) (Decision, *cloudprovider.InstanceMetadata, error) {
	return explain(ctx, i.Decide(ctx, node), i.inquire(node, askMetadata))
}

// Explain is [Instances.Explain].
func (c *Combined) Explain(ctx context.Context, node *v1.Node) (Decision, *cloudprovider.InstanceMetadata, error) {
	return explain(ctx, c.Decide(ctx, node), c.route(node, askMetadata))
}

func explain(ctx context.Context, d Decision, in inquiry) (Decision, *cloudprovider.InstanceMetadata, error) {
	if !d.found() {
		return d, nil, nil
	}
	a := ask(ctx, in)
	d.Warnings = a.Warnings
	metadata, err := a.instanceMetadata(in.node)
	return d, metadata, err
}

func inspect(ctx context.Context, in inquiry) (*cloudprovider.InstanceMetadata, error) {
	in.readOnly = true
	a := ask(ctx, in)
	if a.metadata == nil {
		return nil, decisionError{a.Decision}
	}
	return a.metadata, nil
}

// IsStopped reports whether a direct read, begun now, shows the node's server stopped. It
// changes nothing. A suspended server is not stopped, and a missing one is an error.
func (i *Instances[S]) IsStopped(ctx context.Context, node *v1.Node) (bool, error) {
	return isStopped(ctx, i.inquire(node, askShutdown))
}

// IsStopped is [Instances.IsStopped].
func (c *Combined) IsStopped(ctx context.Context, node *v1.Node) (bool, error) {
	return isStopped(ctx, c.route(node, askShutdown))
}

func isStopped(ctx context.Context, in inquiry) (bool, error) {
	in.readOnly = true
	in.direct = true
	a := ask(ctx, in)
	shutDown, err := a.isShutDown()
	return shutDown && !a.suspended, err
}

// A metadataWatcher is called with each answer of InstanceMetadata.
type metadataWatcher = func(*v1.Node, *cloudprovider.InstanceMetadata)

// WatchMetadata has f called with each node and its metadata, just before InstanceMetadata
// returns that, until stop is called. A controller can so follow Kubernetes' own sweep at no
// cost to the cloud. f must not block, and must copy what it keeps.
func (i *Instances[S]) WatchMetadata(f func(*v1.Node, *cloudprovider.InstanceMetadata)) (stop func()) {
	return i.watchers.add(f)
}

// WatchMetadata is [Instances.WatchMetadata].
func (c *Combined) WatchMetadata(f func(*v1.Node, *cloudprovider.InstanceMetadata)) (stop func()) {
	return c.watchers.add(f)
}

// metadataWatchers is a list that is replaced and never changed, so it is read without a lock.
type metadataWatchers struct {
	list atomic.Pointer[[]*metadataWatcher]
}

func (w *metadataWatchers) add(f metadataWatcher) (stop func()) {
	if f == nil {
		return func() {}
	}
	w.update(func(list []*metadataWatcher) []*metadataWatcher { return append(list, &f) })
	return func() {
		w.update(func(list []*metadataWatcher) []*metadataWatcher {
			return slices.DeleteFunc(list, func(other *metadataWatcher) bool { return other == &f })
		})
	}
}

func (w *metadataWatchers) update(change func([]*metadataWatcher) []*metadataWatcher) {
	for {
		var list []*metadataWatcher
		old := w.list.Load()
		if old != nil {
			list = slices.Clone(*old)
		}
		list = change(list)
		if w.list.CompareAndSwap(old, &list) {
			return
		}
	}
}

func (w *metadataWatchers) notify(node *v1.Node, a answer) {
	if list := w.list.Load(); list != nil && a.metadata != nil {
		for _, f := range *list {
			(*f)(node, a.metadata)
		}
	}
}
