package mapper

// This file is what a backend can learn from the context of a call.

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// A callInfo says who a backend call is for.
type callInfo struct {
	node *v1.Node // or nil
	// owner is set for Metadata and PowerState, which may read related resources.
	owner *owner
}

type callKey struct{}

func withCall(ctx context.Context, call callInfo) context.Context {
	return context.WithValue(ctx, callKey{}, &call)
}

func callOf(ctx context.Context) *callInfo {
	call, _ := ctx.Value(callKey{}).(*callInfo)
	return call
}

// NodeFrom returns the Node that a backend's LookupByID is called for, for a cloud that keeps
// the rest of a server's address in an annotation. It is nil if there is none, as under
// [Mapper.ForID]. The Node is read-only.
func NodeFrom(ctx context.Context) *v1.Node {
	if call := callOf(ctx); call != nil {
		return call.node
	}
	return nil
}

// WaitForRate puts a request that a backend sends on its own under the option
// RequestsPerSecond: one in Metadata that is no [Related], say, or a login before a look-up.
// Call it before the request, with the context of the backend's method, and return its error.
func WaitForRate(ctx context.Context) error {
	if turn, ok := ctx.Value(rateKey{}).(rateTurn); ok {
		return turn.limit.wait(ctx, turn.urgency)
	}
	return nil
}

type rateKey struct{}

// A rateTurn is how a call's further requests wait for the rate limit.
type rateTurn struct {
	limit   *rateLimit
	urgency urgency
}
