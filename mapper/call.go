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

// WaitForRate is for a Metadata that sends requests of its own, and not through a [Related].
// Call it before each, with the context of Metadata, to put them under the option
// RequestsPerSecond. Return its error.
func WaitForRate(ctx context.Context) error {
	call := callOf(ctx)
	if call == nil || call.owner == nil || call.owner.rateLimit == nil {
		return nil
	}
	if call.node != nil && isJoining(call.node) {
		return call.owner.rateLimit.wait(ctx, joining)
	}
	return call.owner.rateLimit.wait(ctx, routine)
}
