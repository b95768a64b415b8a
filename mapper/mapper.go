package mapper

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// Off turns off an option whose zero value stands for a default.
const Off = -1

// Mapper finds the servers of Nodes for load balancer and route code. An adapter's method Mapper
// returns one that shares the adapter's matchers, cache and request queue. A test can make one around
// a Finder of its own.
type Mapper[S any] struct {
	Finder[S]
}

// Finder has the methods of a [Mapper]. They are safe for concurrent use. None applies the deletion
// rules, so one [ErrNotFound] is too weak to delete anything on. Later releases may add methods.
type Finder[S any] interface {
	// ForNode returns the node's server. A node with a provider ID is looked up by it, and never by
	// its name; the server may then be in any state. Otherwise the matchers must find exactly one.
	//
	// The error wraps [ErrNotFound], [ErrUnmatched], an [*AmbiguousError], one of the errors of
	// [providerid.Codec.Parse], or the cloud's failure.
	ForNode(ctx context.Context, node *v1.Node) (Server[S], error)
	// ForNodes is ForNode for many nodes, with a list where that is cheaper. Both results have one
	// element for each node, in order.
	ForNodes(ctx context.Context, nodes []*v1.Node) ([]Server[S], []error)
	// ForNodesAmong is ForNodes without I/O. It takes servers, from All say, for the whole cloud.
	ForNodesAmong(nodes []*v1.Node, servers []Server[S]) ([]Server[S], []error)
	// IDForNode returns the ID of the node's server. It sends no request if the node has a provider ID.
	IDForNode(ctx context.Context, node *v1.Node) (providerid.ID, error)
	// ForID returns a server in any state, tagged or not, or [ErrNotFound]. An ID that another
	// provider's codec made is an error.
	ForID(ctx context.Context, id providerid.ID) (Server[S], error)
	// All returns every server with the cluster's tags, in any state, in the order of a complete list
	// that is no older than MaxStaleness. Without a [ServerLister] the error is [errors.ErrUnsupported].
	All(ctx context.Context) ([]Server[S], error)
	// Invalidate forgets what is cached about these servers, or about all if none is given. Call it
	// after you change a server.
	Invalidate(ids ...providerid.ID)
	// IDs returns the codec of the provider IDs.
	IDs() *providerid.Codec
}
