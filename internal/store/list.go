package store

// This file reads lists. Each scope has at most one under way, which concurrent callers share.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/instancekit/instancekit/internal/request"
)

const (
	// assumedCost is the cost of the list of all items, in requests, until one has been read. That of a
	// single scope is taken to have one page.
	assumedCost = 7
	// itemsPerRequest is how many listed items are taken to cost the cloud as much as a request does.
	itemsPerRequest = 250
	// maxListWait is how long a list may hold up a node that a direct read could serve.
	maxListWait     = 15 * time.Second
	hurriedListWait = 3 * time.Second
	// After a list has failed, reads are direct for minListPause. That doubles with each failure.
	minListPause = 30 * time.Second
	maxListPause = 4 * time.Minute
)

var (
	errNoList = fmt.Errorf("%w: the backend cannot list servers; it needs a List method for this",
		errors.ErrUnsupported)
	errTooLong = errors.New("the list costs more than the direct reads that it would save")
)

// A PageRequest says which page of which list to read.
type PageRequest struct {
	Scope, Token string
	Class        request.Class
	// Optional says that direct reads can take the place of the list.
	Optional bool
	// Began is when the list did.
	Began Stamp
}

// A PageReader returns the items of a page, and the token of the next or "" after the last.
type PageReader[V any] func(context.Context, PageRequest) (items []V, next string, err error)

// A List is one complete list. It never changes.
type List[V any] struct {
	Began Stamp
	// Items are in the cloud's order.
	Items []V

	ended time.Time
	byKey map[string]V
	// byTerm is built on first use, as most lists are never searched.
	byTerm func() map[string][]V
}

// Get returns the item with a key.
func (l *List[V]) Get(key string) (V, bool) {
	value, ok := l.byKey[key]
	return value, ok
}

// Search returns the items that have a term.
func (l *List[V]) Search(term string) []V { return l.byTerm()[term] }

// A scope is what is known about one of the API's lists.
type scope[V any] struct {
	last    *List[V]
	current *listCall[V] // nil if no list is under way

	history history

	usedAt time.Time

	// cost and took are those of the last list.
	cost int
	took time.Duration
	// After a failure, no optional list begins until pausedUntil.
	pause       time.Duration
	pausedUntil time.Time
	// passedOver holds the times of the recent direct reads that a list could have saved.
	passedOver []time.Time
}

type listCall[V any] struct {
	began Stamp
	// list, err and abandoned are set before done is closed.
	done chan struct{}
	list *List[V]
	err  error
	// abandoned says that the list ended for a reason of the caller who began it.
	abandoned bool
}

// A Need is what a caller wants of a list.
type Need struct {
	Scope string
	Fresh Fresh
	Class request.Class
	// Demand is how many of the scope's items are about to be read. At 0 no optional list is begun.
	Demand int
	// Ahead says that the caller reads nothing itself if no list pays.
	Ahead bool
	// Hurried says that the caller would rather read directly than wait for more than a moment.
	Hurried bool
}

func (n Need) maxWait() time.Duration {
	if n.Hurried {
		return hurriedListWait
	}
	return maxListWait
}

// CanList reports whether the resource has a list.
func (s *Store[V]) CanList() bool { return s.options.ReadPage != nil }

// List returns a complete list that is fresh enough.
func (s *Store[V]) List(ctx context.Context, need Need) (*List[V], error) {
	if !s.CanList() {
		return nil, errNoList
	}
	for {
		s.mu.Lock()
		list := s.freshListLocked(need.Scope, need.Fresh)
		scope := s.scopeLocked(need.Scope)
		if list == nil && scope.current == nil {
			s.beginLocked(ctx, scope, need, 0)
		}
		call := scope.current
		s.mu.Unlock()
		if list != nil {
			return list, nil
		}

		select {
		case <-ctx.Done():
		case <-call.done:
		}
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("waiting for a list: %w", err)
		}
		// A list that is too old is read again, but a failure is shared: a second try would only
		// double the wait. That is worth it for a joining node, which an error would put off for minutes.
		triesItself := need.Class == request.Join && call.began.Seq <= need.Fresh.After
		if call.err != nil && !call.abandoned && !triesItself {
			return nil, call.err
		}
	}
}

// ListIfCheaper returns a fresh list if there is one, or if reading one costs less than the direct
// reads that it saves. After nil the caller reads directly.
func (s *Store[V]) ListIfCheaper(ctx context.Context, need Need) *List[V] {
	for s.CanList() && ctx.Err() == nil {
		list, call := s.planList(ctx, need)
		if call == nil {
			return list
		}

		var tooSlow <-chan time.Time
		if !need.Fresh.FromEnd {
			tooSlow = time.After(time.Until(call.began.Time.Add(need.maxWait())))
		}
		select {
		case <-ctx.Done():
		case <-tooSlow:
			return nil
		case <-call.done:
		}
	}
	return nil
}

// planList returns a fresh list, or the list to wait for, or neither.
func (s *Store[V]) planList(ctx context.Context, need Need) (*List[V], *listCall[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if list := s.freshListLocked(need.Scope, need.Fresh); list != nil || need.Demand == 0 {
		return list, nil
	}

	now := time.Now()
	scope := s.scopeLocked(need.Scope)
	isSlow := scope.took >= need.maxWait() && !need.Fresh.FromEnd
	if isSlow || now.Before(scope.pausedUntil) {
		return nil, nil
	}

	// A caller that cannot see its demand, such as an adapter without an informer, shows it by reading.
	recent, _ := slices.BinarySearchFunc(scope.passedOver, now.Add(1-s.options.Reuse), time.Time.Compare)
	scope.passedOver = scope.passedOver[recent:]
	demand := need.Demand
	// That says nothing if each caller needs a list that began after it came, as joining nodes do.
	if s.freshListLocked(need.Scope, Fresh{Since: now.Add(-s.options.Reuse)}) == nil {
		demand = max(demand, len(scope.passedOver)+1)
	}
	if demand <= scope.cost {
		if !need.Ahead {
			scope.passedOver = append(scope.passedOver, now)
		}
		return nil, nil
	}

	if scope.current == nil {
		s.beginLocked(ctx, scope, need, 2*demand)
	}
	return nil, scope.current
}

func (s *Store[V]) scopeLocked(name string) *scope[V] {
	if s.scopes[name] == nil {
		s.scopes[name] = &scope[V]{cost: 1}
		if name == "" {
			s.scopes[name].cost = assumedCost
		}
	}
	s.scopes[name].usedAt = time.Now()
	return s.scopes[name]
}

func (s *Store[V]) freshListLocked(name string, fresh Fresh) *List[V] {
	fresh.After = max(fresh.After, s.clearedAt)
	if scope := s.scopes[name]; scope != nil && scope.last != nil && fresh.takes(scope.last.Began, scope.last.ended) {
		return scope.last
	}
	return nil
}

// beginLocked starts a list. If maxPages is not 0 the list is optional, and is given up at that length.
func (s *Store[V]) beginLocked(ctx context.Context, scope *scope[V], need Need, maxPages int) {
	call := &listCall[V]{began: Now(), done: make(chan struct{})}
	scope.current = call

	go func() {
		pages := 0
		items, err := AllPages(func(token string) ([]V, string, error) {
			if pages == maxPages && maxPages > 0 {
				return nil, "", errTooLong
			}
			pages++
			// Once pages have been paid for, the rest is worth a wait.
			optional := maxPages > 0 && pages == 1
			page := PageRequest{Scope: need.Scope, Token: token, Class: need.Class, Optional: optional, Began: call.began}
			return s.options.ReadPage(ctx, page)
		})
		if err == nil {
			call.list = s.NewList(call.began, items)
		}
		call.err = err
		call.abandoned = ctx.Err() != nil || errors.Is(err, errTooLong)
		s.endList(scope, call, pages)
	}()
}

func (s *Store[V]) endList(scope *scope[V], call *listCall[V], pages int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(call.done)

	scope.current = nil
	switch {
	case call.err == nil:
		scope.last = call.list
		scope.history.add(maps.Keys(call.list.byKey), call.began)
		s.noteFoundLocked(call.list)
		scope.cost = pages + len(call.list.Items)/itemsPerRequest
		scope.took = call.list.ended.Sub(call.began.Time)
		scope.pause = 0
		scope.pausedUntil = time.Time{}
		s.pruneLaterLocked()
	case errors.Is(call.err, errTooLong):
		scope.cost = 2 * pages
	case !call.abandoned:
		scope.pause = min(max(2*scope.pause, minListPause), maxListPause)
		scope.pausedUntil = time.Now().Add(scope.pause)
	default:
		// Its caller may have left because it hangs, and the next must not wait for another.
		scope.took = max(scope.took, time.Since(call.began.Time))
	}
}

// NewList makes a list of items, and takes the slice over. The store does not keep it.
func (s *Store[V]) NewList(began Stamp, items []V) *List[V] {
	list := &List[V]{Began: began, ended: time.Now(), byKey: make(map[string]V, len(items))}
	list.Items = slices.DeleteFunc(items, func(item V) bool {
		key := s.options.Key(item)
		first, isRepeat := list.byKey[key]
		switch {
		case key == "":
			// An item without a key cannot be looked up, but its caller may have to know of it.
		case !isRepeat:
			list.byKey[key] = item
		case s.options.Merge != nil:
			list.byKey[key] = s.options.Merge(first, item)
		}
		return isRepeat
	})
	list.byTerm = sync.OnceValue(func() map[string][]V {
		byTerm := make(map[string][]V, len(list.Items))
		for _, item := range list.Items {
			for _, term := range s.options.Terms(item) {
				byTerm[term] = append(byTerm[term], item)
			}
		}
		return byTerm
	})
	return list
}
