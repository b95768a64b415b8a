package mapper

// A related resource is read by a Mapper of its own, over a Source whose "servers" are the items of
// one key. So it has the same cache, planner and client as servers do.

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/planner"
	"github.com/instancekit/instancekit/providerid"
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
// one returns the items of a key, which is usually a server's ID. An empty result is cached,
// and an error is not. page may be nil. It returns one page of all items by key, and the
// token of the next page or "" after the last. The items of a key may be spread over pages,
// and a key that no page has is read with one. Both may return [Throttled].
func NewRelated[T any](
	name string,
	one func(ctx context.Context, key string) ([]T, error),
	page func(ctx context.Context, o ListOptions) (byKey map[string][]T, next string, err error),
) *Related[T] {
	return &Related[T]{name: name, one: one, page: page}
}

// Shared returns the resource as one that no server owns and that hardly changes, such as a
// flavor. With the cache on, a read of it is reused for maxAge, even for a joining node.
func (r *Related[T]) Shared(maxAge time.Duration) *Related[T] {
	shared := *r
	shared.sharedFor = max(maxAge, 0)
	return &shared
}

// Get returns the items of a key. They are shared, so nobody may change one.
//
// ctx must be that of Metadata or PowerState, or be derived from it. A joining node then gets
// only a read that began after it was first seen. With any other ctx, Get just calls one.
func (r *Related[T]) Get(ctx context.Context, key string) ([]T, error) {
	if r == nil || r.one == nil {
		return nil, bugError("has a related resource without a function that reads one")
	}
	call := callOf(ctx)
	if call == nil || call.owner == nil {
		return r.one(ctx, key)
	}

	id := relatedID(key)
	if id.Err() != nil {
		return nil, bugError(fmt.Sprintf("asked for the %s of %.80q, which is too long for a key", r.name, key))
	}
	node := call.node
	if r.sharedFor > 0 {
		node = nil
	}

	l := r.mapperIn(call.owner).newLookup(ctx, node, Sweep)
	found, err := l.byID(id)
	if err != nil {
		return nil, relatedError{err}
	}
	return slices.Clip(found.Raw.items), nil
}

// relatedError hides a throttle from errors.As, or it would stop the requests for servers too.
type relatedError struct{ err error }

func (e relatedError) Error() string        { return e.err.Error() }
func (e relatedError) Is(target error) bool { return errors.Is(e.err, target) }

// An owner is what the mapper of the servers shares with those of its related resources.
type owner struct {
	options     Options
	generations *counter
	cluster     *cluster
	pending     *pendingNodes
	rateLimit   *rateLimit // or nil

	mappers sync.Map // from each *Related[T] to its *Mapper[relatedItems[T]]
}

func (r *Related[T]) mapperIn(o *owner) *Mapper[relatedItems[T]] {
	m, ok := o.mappers.Load(r)
	if !ok {
		m, _ = o.mappers.LoadOrStore(r, r.newMapper(o))
	}
	return m.(*Mapper[relatedItems[T]])
}

func (r *Related[T]) newMapper(o *owner) *Mapper[relatedItems[T]] {
	options := Options{Timeout: o.options.Timeout, MaxStaleness: o.options.MaxStaleness, OnRequest: o.options.OnRequest}
	if r.sharedFor > 0 && options.MaxStaleness > 0 {
		options.MaxStaleness = r.sharedFor
	}

	var source Source[relatedItems[T]] = relatedSource[T]{r}
	if r.page != nil {
		source = relatedLister[T]{relatedSource[T]{r}}
	}
	client := newClient(source, &cluster{ids: relatedIDs}, options)
	client.sender.resource = r.name
	client.sender.rateLimit = o.rateLimit

	// A list runs within the deadline of Metadata, and must leave time for a direct read.
	limits := planner.Limits{
		RequestsPerSecond: o.options.RequestsPerSecond,
		Wait:              max(client.sender.runner.timeout/2, 0),
	}
	return &Mapper[relatedItems[T]]{
		ids:         relatedIDs,
		options:     options,
		generations: o.generations,
		cluster:     o.cluster,
		pending:     o.pending,
		cache:       newCache[relatedItems[T]](options.MaxStaleness),
		planner:     planner.New(limits),
		client:      client,
		mergePages:  mergeItems[T],
	}
}

// relatedItems stands in for a server.
type relatedItems[T any] struct {
	key   string
	items []T
}

// mergeItems joins the items of each key that several pages have.
func mergeItems[T any](records []*Server[relatedItems[T]]) []*Server[relatedItems[T]] {
	first := make(map[string]*Server[relatedItems[T]], len(records))
	return slices.DeleteFunc(records, func(record *Server[relatedItems[T]]) bool {
		earlier, ok := first[record.Raw.key]
		if ok {
			earlier.Raw.items = slices.Concat(earlier.Raw.items, record.Raw.items)
		} else {
			first[record.Raw.key] = record
		}
		return ok
	})
}

// relatedIDs holds any text as an ID, once it is escaped and quoted.
var relatedIDs = providerid.MustCompile(providerid.Spec{Format: "{id}"})

func relatedID(key string) providerid.ID { return relatedIDs.ID(`"` + url.PathEscape(key) + `"`) }

type relatedSource[T any] struct{ *Related[T] }

func (s relatedSource[T]) LookupByID(ctx context.Context, id providerid.ID) (relatedItems[T], error) {
	key, err := url.PathUnescape(strings.Trim(id.Value(), `"`))
	if err != nil {
		return relatedItems[T]{}, err
	}
	items, err := s.one(ctx, key)
	return relatedItems[T]{key: key, items: items}, err
}

func (relatedSource[T]) LookupByName(context.Context, Query) ([]relatedItems[T], error) {
	return nil, errors.ErrUnsupported
}

func (relatedSource[T]) State(relatedItems[T]) State { return StateUnknown }

func (relatedSource[T]) Identify(r relatedItems[T]) Identity { return Identity{ID: relatedID(r.key)} }

type relatedLister[T any] struct{ relatedSource[T] }

func (l relatedLister[T]) List(ctx context.Context, o ListOptions) ([]relatedItems[T], string, error) {
	byKey, next, err := l.page(ctx, o)
	records := make([]relatedItems[T], 0, len(byKey))
	for key, items := range byKey {
		records = append(records, relatedItems[T]{key: key, items: items})
	}
	return records, next, err
}
