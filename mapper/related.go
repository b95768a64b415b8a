package mapper

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
)

// Related is a resource that a backend's Metadata needs beyond the server itself, such as
// its ports or its flavor. It gets what servers get: the cache, the choice between reading
// one and all, the request rate, deadlines and metrics. Its throttle and its failures stop
// only itself.
//
// Make it once, with the backend. It is safe for concurrent use.
type Related[T any] struct {
	name string
	one  func(ctx context.Context, key string) ([]T, error)
	page func(ctx context.Context, o ListOptions) (map[string][]T, string, error)
	// sharedFor is the option of Shared, or 0.
	sharedFor time.Duration
}

// NewRelated declares a resource. Its name, such as "ports", appears in errors, and is the
// operation in metrics; that of a page has "_list" after it.
//
// one returns the items of a key, which is usually a server's ID. A key must be unique
// across all scopes, and spelled as the pages spell it. An empty result is cached,
// and an error is not. page may be nil. It returns one page of all items by key, and the
// token of the next page or "" after the last. The items of a key may be spread over pages,
// and a key that no page has is read with one. With a [ListScoper], page gets the scope of the
// server that the items are wanted for. Both may return [Throttled].
func NewRelated[T any](
	name string,
	one func(ctx context.Context, key string) ([]T, error),
	page func(ctx context.Context, o ListOptions) (byKey map[string][]T, next string, err error),
) *Related[T] {
	return &Related[T]{name: name, one: one, page: page}
}

// Shared returns the resource as one that no server owns and that hardly changes, such as a
// flavor. Unless MaxStaleness is off, a read of it is reused for maxAge, even for a joining node.
func (r *Related[T]) Shared(maxAge time.Duration) *Related[T] {
	shared := *r
	shared.sharedFor = max(maxAge, 0)
	return &shared
}

// Get returns the items of a key. They are shared, so nobody may change one.
//
// ctx must be that of one of the backend's methods, or be derived from it. A joining node then gets
// only a read that began after it was first seen. With any other ctx, Get just calls one.
func (r *Related[T]) Get(ctx context.Context, key string) ([]T, error) {
	if r == nil || r.one == nil {
		return nil, request.Bug("has a related resource without a function that reads one")
	}
	call := store.CallOf(ctx)
	if call == nil {
		return r.one(ctx, key)
	}

	resource := store.ResourceOf(call.Owner, r, func(q *request.Queue) store.Options[keyedItems[T]] {
		return r.storeOptions(call.Owner, q)
	})
	need := call.Need
	// A list runs within the deadline of the backend's method, and must leave time for a direct read.
	need.Fresh.FromEnd = false
	if r.sharedFor > 0 && call.Owner.Reuse > 0 {
		need.Fresh = store.Fresh{Since: time.Now().Add(-r.sharedFor)}
		need.Scope = ""
	}

	cached, ok := resource.Get(need.Scope, key, need.Fresh)
	if !ok && resource.ListIfCheaper(context.WithoutCancel(ctx), need) != nil {
		cached, ok = resource.Get(need.Scope, key, need.Fresh)
	}
	if ok {
		return slices.Clip(cached.items), nil
	}

	began := store.Now()
	one := r.request(call.Owner, r.name, need)
	one.Subject = key
	one.Domain = call.Domain
	one.What = fmt.Sprintf("reading the %s of %.80q", r.name, key)
	items, err := request.Do(ctx, resource.Queue, one, func(ctx context.Context) ([]T, error) {
		return r.one(ctx, key)
	})
	if err != nil {
		return nil, request.Nested(err)
	}
	resource.Put(key, keyedItems[T]{key: key, items: items}, true, began)
	return slices.Clip(items), nil
}

// keyedItems are the items of one key.
type keyedItems[T any] struct {
	key   string
	items []T
}

func (r *Related[T]) request(owner *store.Owner, op string, need store.Need) request.Request {
	report := func(took time.Duration, err error) { owner.Report(op, took, err) }
	return request.Request{Class: need.Class, Op: op, Scope: need.Scope, Report: report}
}

func (r *Related[T]) storeOptions(owner *store.Owner, queue *request.Queue) store.Options[keyedItems[T]] {
	options := store.Options[keyedItems[T]]{
		Reuse:     owner.Reuse,
		Retention: r.sharedFor,
		Key:       func(k keyedItems[T]) string { return k.key },
		Merge: func(a, b keyedItems[T]) keyedItems[T] {
			return keyedItems[T]{key: a.key, items: slices.Concat(a.items, b.items)}
		},
	}
	if r.page == nil {
		return options
	}

	type page struct {
		items []keyedItems[T]
		next  string
	}
	options.ReadPage = func(ctx context.Context, p store.PageRequest) ([]keyedItems[T], string, error) {
		list := r.request(owner, r.name+"_list", store.Need{Class: p.Class, Scope: p.Scope})
		list.Subject = "list " + p.Scope
		list.Domain = p.Scope
		list.Optional = p.Optional
		list.Continues = p.Token != ""
		list.What = "listing " + r.name
		result, err := request.Do(ctx, queue, list, func(ctx context.Context) (page, error) {
			byKey, next, err := r.page(ctx, ListOptions{Scope: p.Scope, Token: p.Token})
			result := page{next: next}
			for key, items := range byKey {
				result.items = append(result.items, keyedItems[T]{key: key, items: items})
			}
			return result, err
		})
		return result.items, result.next, err
	}
	return options
}
