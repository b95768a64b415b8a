package mapper

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// pendingTTL outlasts the node controller's longest wait between tries, which is 1,000 seconds.
	pendingTTL    = 20 * time.Minute
	pruneInterval = time.Minute
)

// pendingNodes remembers the nodes that are joining. Such a node keeps our answer for good, so it
// must not get the cached record of a predecessor with its name. It is answered only from reads
// that began after it was first seen.
//
// A node is remembered while the lister shows it joining, or while it is asked about.
type pendingNodes struct {
	cluster   *cluster
	nextPrune atomic.Int64 // in Unix seconds

	mu    sync.Mutex
	nodes map[types.UID]pendingNode
}

type pendingNode struct {
	firstSeen generation
	lastSeen  time.Time
	lastMatch directMatch
	// ambiguous says that a direct read has shown several matches. A list may omit one of them, so
	// only a direct read can bind the node from then on.
	ambiguous bool
}

// A directMatch is the one server that a direct read found for a node.
type directMatch struct {
	matcher Matcher
	key     string
	at      time.Time
}

func newPendingNodes(cluster *cluster) *pendingNodes {
	return &pendingNodes{cluster: cluster, nodes: map[types.UID]pendingNode{}}
}

// see returns what is known about a joining node. One that is new is first seen at this generation.
func (p *pendingNodes) see(now time.Time, uid types.UID, at generation) pendingNode {
	p.mu.Lock()
	defer p.mu.Unlock()

	node, ok := p.nodes[uid]
	if !ok {
		node.firstSeen = at
	}
	node.lastSeen = now
	p.nodes[uid] = node
	return node
}

func (p *pendingNodes) setMatch(uid types.UID, match directMatch) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if node, ok := p.nodes[uid]; ok {
		node.lastMatch = match
		p.nodes[uid] = node
	}
}

func (p *pendingNodes) setAmbiguous(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if node, ok := p.nodes[uid]; ok {
		node.lastMatch = directMatch{}
		node.ambiguous = true
		p.nodes[uid] = node
	}
}

// prune forgets the nodes that have been initialized or deleted. It works once a minute at most.
func (p *pendingNodes) prune(now time.Time) {
	if now.Unix() < p.nextPrune.Load() {
		return
	}
	p.nextPrune.Store(now.Add(pruneInterval).Unix())

	stillJoining := map[types.UID]bool{}
	for _, node := range p.cluster.nodes() {
		if isJoining(node) {
			stillJoining[node.UID] = true
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.nodes, func(uid types.UID, node pendingNode) bool {
		return !stillJoining[uid] && now.Sub(node.lastSeen) >= pendingTTL
	})
	// A Go map never shrinks, so it is built again.
	p.nodes = maps.Collect(maps.All(p.nodes))
}
