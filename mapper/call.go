package mapper

// This file is what a backend can learn from the context of a call.

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/store"
)

// NodeFrom returns the Node that a backend's LookupByID is called for, for a cloud that keeps
// the rest of a server's address in an annotation. It is nil if there is none, as under
// [Finder.ForID]. The Node is read-only.
func NodeFrom(ctx context.Context) *v1.Node {
	if call := store.CallOf(ctx); call != nil {
		return call.Node
	}
	return nil
}

// WaitForRate puts a request that a backend sends on its own under the option
// RequestsPerSecond: one in Metadata that is no [Related], say, or a login before a look-up.
// Call it before the request, with the context of the backend's method, and return its error.
func WaitForRate(ctx context.Context) error {
	if call := store.CallOf(ctx); call != nil && call.Owner.Limiter != nil {
		return call.Owner.Limiter.Wait(ctx)
	}
	return nil
}
