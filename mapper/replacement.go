package mapper

// This file is for a backend with a ReplacementChecker. A list's record can be thinner than that of
// a direct read, and so lack what Replaced compares. Where it matters, a direct read confirms it.

import (
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/instancekit/instancekit/mapper/internal/ttlmap"
	"github.com/instancekit/instancekit/providerid"
)

// confirmationTTL is how long a direct read vouches that a node's server was not replaced.
const confirmationTTL = 3 * time.Minute

// confirmations holds when a direct read last showed that a server is the node's own machine.
type confirmations struct {
	mu sync.Mutex
	at *ttlmap.Map[nodeAndServer, time.Time]
}

type nodeAndServer struct {
	name      string
	uid       types.UID
	serverKey string
}

func newConfirmations() *confirmations {
	return &confirmations{at: ttlmap.New[nodeAndServer, time.Time](confirmationTTL)}
}

func (c *confirmations) has(now time.Time, node *v1.Node, id providerid.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	at, _ := c.at.Get(now, nodeAndServer{node.Name, node.UID, id.Key()})
	return now.Sub(at) < confirmationTTL
}

func (c *confirmations) set(now time.Time, node *v1.Node, id providerid.ID, confirmed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()

	key := nodeAndServer{node.Name, node.UID, id.Key()}
	if confirmed {
		c.at.Put(now, key, now)
	} else {
		c.at.Delete(key)
	}
}

// needsConfirmation reports whether only a direct read will do. A reporting kubelet shows that an
// initialized node's machine is there, so that node needs none.
func (l *lookup[S]) needsConfirmation(id providerid.ID) bool {
	if l.client.checker == nil || l.node == nil || !l.client.sender.supports(OpLookupByID) {
		return false
	}
	if Reporting(l.node) && !l.isJoining() {
		return false
	}
	return !l.mayUseCache() || !l.confirmations.has(time.Now(), l.node, id)
}

// readOwnServer reads a server directly, and checks that it is the node's own machine.
func (l *lookup[S]) readOwnServer(node *v1.Node, id providerid.ID) (*Server[S], error) {
	server, err := l.readByID(id)
	if err == nil {
		err = l.client.checkReplaced(l.ctx, node, server)
	}
	if l.client.checker != nil && node != nil && (err == nil || errors.Is(err, ErrNotFound)) {
		l.confirmations.set(time.Now(), node, id, err == nil)
	}
	return server, err
}

// confirmMatch refuses a server for which the Node would be deleted, once it had the provider ID.
// The error is ErrReplaced only if the node named the server by its ID, as a provider ID does.
func (l *lookup[S]) confirmMatch(s search, server *Server[S]) error {
	if l.client.checker == nil {
		return nil
	}
	bound := *l.node
	bound.Spec.ProviderID = server.ID.String()

	err := l.client.checkReplaced(l.ctx, &bound, server)
	if err == nil && l.needsConfirmation(server.ID) {
		if l.purpose == Cached {
			return errNotCached
		}
		_, err = l.readOwnServer(&bound, server.ID)
	}

	switch {
	case errors.Is(err, ErrReplaced) && !s.matcher.searches():
		return err
	case errors.Is(err, ErrReplaced):
		return fmt.Errorf("%w: its only match is %s, which the backend takes for another machine; "+
			"check that the server's name and UUID are exactly the node's", ErrUnmatched, server.ID)
	case errors.Is(err, ErrNotFound):
		return fmt.Errorf("%w: its only match is %s, which is not found by its ID; wait", ErrUnmatched, server.ID)
	default:
		return err
	}
}
