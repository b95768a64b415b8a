package instances

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// A nodeSource is the cluster's current Nodes.
type nodeSource struct {
	lister corelisters.NodeLister
	synced func() bool
}

// SetInformers implements [cloudprovider.InformerUser]. Call it once, before the
// factory starts. With it, a Node is read again just before it is called gone, witnesses
// come from the whole cluster, and one list serves many joining nodes.
func (i *Instances[S]) SetInformers(factory informers.SharedInformerFactory) {
	nodes := factory.Core().V1().Nodes()
	stored := func(object any) {
		if node, ok := object.(*v1.Node); ok {
			i.mapper.Notice(node)
			i.nodes.stored(node)
		}
	}
	i.nodes.follow()
	handler, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    stored,
		UpdateFunc: func(_, object any) { stored(object) },
		DeleteFunc: func(object any) {
			if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
				i.nodes.deleted(name.Name)
			}
		},
	})
	source := &nodeSource{lister: nodes.Lister(), synced: func() bool { return err == nil && handler.HasSynced() }}
	if err != nil {
		klog.ErrorS(err, "Cannot watch Nodes, so none will be deleted; call SetInformers before the informer factory starts")
	}
	i.source.Store(source)
}

// unsynced holds every Node until the others are known. Without an informer, s is nil.
func (s *nodeSource) unsynced() hold {
	if s == nil || s.synced() {
		return hold{}
	}
	return hold{reason: ReasonNodesNotSynced, why: "the CCM has not read the cluster's Nodes yet; if that lasts, check that it may list and watch them"}
}

func (s *nodeSource) recheck(node *v1.Node) hold {
	if s == nil {
		return hold{}
	}
	current, _ := s.lister.Get(node.Name) // nil if it is not there
	return recheck(node, current)
}

// superseded reports whether another Node has taken this one's name.
func (s *nodeSource) superseded(node *v1.Node) bool {
	if s == nil || node.UID == "" {
		return false
	}
	current, err := s.lister.Get(node.Name)
	return err == nil && current.UID != node.UID
}
