package fakecluster

// The controllers go through Nodes in the order of a Go map: an arbitrary ring, entered at
// random. This file gives them such an order that is the same in every run.

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

type seededInformer struct {
	cache.SharedIndexInformer
	listers atomic.Uint64
}

func newSeededInformer(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
	return &seededInformer{SharedIndexInformer: coreinformers.NewNodeInformer(client, resync, cache.Indexers{})}
}

// GetIndexer is called once for each lister, so no controller's order depends on another's.
func (s *seededInformer) GetIndexer() cache.Indexer {
	return &seededIndexer{
		Indexer: s.SharedIndexInformer.GetIndexer(),
		random:  rand.New(rand.NewPCG(s.listers.Add(1), 0)),
	}
}

type seededIndexer struct {
	cache.Indexer
	mu     sync.Mutex
	random *rand.Rand
}

func (s *seededIndexer) List() []any {
	names := s.ListKeys()
	slices.Sort(names)
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })

	s.mu.Lock()
	first := s.random.IntN(len(names) + 1)
	s.mu.Unlock()

	nodes := make([]any, 0, len(names))
	for _, name := range slices.Concat(names[first:], names[:first]) {
		if node, ok, _ := s.GetByKey(name); ok { // It may have been deleted since ListKeys.
			nodes = append(nodes, node)
		}
	}
	return nodes
}
