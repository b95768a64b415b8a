package instances

import (
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// SetInformers implements [cloudprovider.InformerUser]. Call it once, before the
// factory starts. With it, a Node is read again just before it is called gone, witnesses
// come from the whole cluster, and one list serves many joining nodes.
func (i *Instances[S]) SetInformers(factory informers.SharedInformerFactory) {
	nodes := factory.Core().V1().Nodes()
	stored := func(object any) {
		if node, ok := object.(*v1.Node); ok {
			i.mapper.Notice(node)
			i.tracker.nodeStored(node)
			i.tracker.held.flush()
		}
	}
	deleted := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			i.tracker.nodeDeleted(name.Name)
			i.tracker.held.flush()
		}
	}

	i.tracker.hasInformer.Store(true)
	handler, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    stored,
		UpdateFunc: func(_, object any) { stored(object) },
		DeleteFunc: deleted,
	})
	if err != nil {
		klog.ErrorS(err, "Cannot watch Nodes, so none will be deleted; "+
			"call SetInformers before the informer factory starts")
	}
	i.setLister(nodes.Lister(), func() bool { return err == nil && handler.HasSynced() })
}

// SetNodeLister is [Instances.SetInformers] for a program that has read the Nodes once, such as
// a command. The lister must already hold all of them.
func (i *Instances[S]) SetNodeLister(lister corelisters.NodeLister) {
	if lister == nil {
		return
	}
	nodes, err := lister.List(labels.Everything())
	i.setLister(lister, func() bool { return err == nil })
	for _, node := range nodes {
		i.mapper.Notice(node)
	}
}

func (i *Instances[S]) setLister(lister corelisters.NodeLister, hasSynced func() bool) {
	i.nodes.lister.Store(&syncedLister{NodeLister: lister, hasSynced: hasSynced})
	i.mapper.SetNodeLister(lister)
}

// clusterNodes are the Nodes of a lister or, without one, those that were asked about lately.
type clusterNodes struct {
	lister  atomic.Pointer[syncedLister]
	tracker *tracker
}

type syncedLister struct {
	corelisters.NodeLister
	hasSynced func() bool
}

func (c *clusterNodes) synced() bool {
	lister := c.lister.Load()
	return lister == nil || lister.hasSynced()
}

// current returns the Node that now has this one's name, or nil if there is none. Without a
// lister, that is taken to be the node itself.
func (c *clusterNodes) current(node *v1.Node) *v1.Node {
	lister := c.lister.Load()
	if lister == nil {
		return node
	}
	current, err := lister.Get(node.Name)
	if err != nil {
		return nil
	}
	return current
}

func (c *clusterNodes) list() ([]*v1.Node, error) {
	if lister := c.lister.Load(); lister != nil {
		return lister.List(labels.Everything())
	}
	return c.tracker.askedLately(), nil
}
