package store

// This file is what a backend's method can learn from its context.

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/request"
)

// A Call says who a backend call is for, so that its related resources are read in the same way.
type Call struct {
	Node   *v1.Node // or nil
	Domain string
	Need   Need
	Owner  *Owner
}

// An Owner is what an adapter shares with the related resources of its backend.
type Owner struct {
	Timeout, Reuse time.Duration
	Limiter        *rate.Limiter // or nil
	// Report is called after each request for a related resource.
	Report func(op string, took time.Duration, err error)

	resources sync.Map // from each declaration to its *Resource
}

// A Resource is the store and the queue of a related resource.
type Resource[V any] struct {
	*Store[V]
	Queue *request.Queue
}

// ResourceOf returns the owner's resource for a declaration, and makes it on first use.
func ResourceOf[V, D any](o *Owner, declaration *D, options func(*request.Queue) Options[V]) *Resource[V] {
	resource, ok := o.resources.Load(declaration)
	if !ok {
		queue := request.NewQueue(o.Timeout, o.Limiter)
		resource, _ = o.resources.LoadOrStore(declaration, &Resource[V]{Store: New(options(queue)), Queue: queue})
	}
	return resource.(*Resource[V])
}

type callKey struct{}

// WithCall returns the context for a backend's method.
func WithCall(ctx context.Context, call *Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

// CallOf returns nil if ctx is not that of a backend's method.
func CallOf(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}
