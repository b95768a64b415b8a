package mapper

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/instancekit/instancekit/mapper/internal/ttlmap"
)

// pendingNodes remembers the nodes that are joining. Such a node keeps our answer for good, so it
// must not get the cached record of a predecessor with its name. It is answered only from reads
// that began after it was first seen. Forgetting a node is safe: its next answer needs a new read.
type pendingNodes struct {
	mu    sync.Mutex
	nodes *ttlmap.Map[types.UID, pendingNode]
}

type pendingNode struct {
	firstSeen generation
	lastMatch directMatch
}

// A directMatch is the one server that a direct read found for a node.
type directMatch struct {
	matcher Matcher
	key     string
	at      time.Time
}

func newPendingNodes(maxStaleness time.Duration) *pendingNodes {
	return &pendingNodes{nodes: ttlmap.New[types.UID, pendingNode](max(maxStaleness, time.Minute))}
}

// see returns what is known about a joining node. One that is new is first seen at this generation.
func (p *pendingNodes) see(now time.Time, uid types.UID, at generation) pendingNode {
	p.mu.Lock()
	defer p.mu.Unlock()

	node, ok := p.nodes.Get(now, uid)
	if !ok {
		node.firstSeen = at
	}
	p.nodes.Put(now, uid, node)
	return node
}

func (p *pendingNodes) setMatch(uid types.UID, match directMatch) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if node, ok := p.nodes.Get(match.at, uid); ok {
		node.lastMatch = match
		p.nodes.Put(match.at, uid, node)
	}
}

// expire frees the memory of nodes that have stopped joining.
func (p *pendingNodes) expire(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nodes.Expire(now)
}
