package mapper

import (
	"iter"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// A cluster is the Nodes of the adapter's lister, if it has one. They only guide choices, so a
// lister that fails is as good as none.
type cluster struct {
	ids    *providerid.Codec
	lister atomic.Pointer[corelisters.NodeLister]
}

func (c *cluster) nodes() []*v1.Node {
	lister := c.lister.Load()
	if lister == nil {
		return nil
	}
	nodes, _ := (*lister).List(labels.Everything())
	return nodes
}

// withOurID yields the Nodes that have a provider ID of ours.
func (c *cluster) withOurID() iter.Seq2[*v1.Node, providerid.ID] {
	return func(yield func(*v1.Node, providerid.ID) bool) {
		for _, node := range c.nodes() {
			id, err := c.ids.Parse(node.Spec.ProviderID)
			if err == nil && !yield(node, id) {
				return
			}
		}
	}
}

// size counts the Nodes that a list of our servers may serve.
func (c *cluster) size() int {
	n := 0
	for _, node := range c.nodes() {
		if _, err := c.ids.Parse(node.Spec.ProviderID); err == nil || node.Spec.ProviderID == "" {
			n++
		}
	}
	return n
}
