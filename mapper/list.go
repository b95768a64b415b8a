package mapper

// This file reads lists. Concurrent callers share one.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// sharedList is the one list that may be under way. It is not a singleflight.Group, because a
// caller must know when the list began, and the last caller to leave must stop it.
type sharedList[S any] struct {
	mu      sync.Mutex
	current *listCall[S] // nil if no list is under way
}

type listCall[S any] struct {
	began  generation
	cancel context.CancelFunc

	// These are guarded by sharedList.mu.
	waiters  int
	canceled bool

	// The result is set before done is closed.
	done chan struct{}
	list *listing[S]
	err  error
}

var errNoLister = fmt.Errorf("%w: the backend cannot list servers; it needs a List method for this",
	errors.ErrUnsupported)

// listAfter returns a complete list that began after the generation.
func (m *Mapper[S]) listAfter(ctx context.Context, after generation) (*listing[S], error) {
	if !m.client.canList() {
		return nil, errNoLister
	}
	for ctx.Err() == nil {
		cached, call := m.joinList(ctx, after)
		if cached != nil {
			return cached, nil
		}

		select {
		case <-ctx.Done():
			m.lists.leave(call)
		case <-call.done:
			// A list that is too old is read again, but its failure is shared: a second try would
			// only double the wait.
			if !call.canceled && (call.began > after || call.err != nil) {
				return call.list, call.err
			}
		}
	}
	return nil, fmt.Errorf("listing servers: %w", ctx.Err())
}

// joinList returns a cached list that will do, or else the list to wait for.
func (m *Mapper[S]) joinList(ctx context.Context, after generation) (*listing[S], *listCall[S]) {
	m.lists.mu.Lock()
	defer m.lists.mu.Unlock()

	if list := m.cache.getList(time.Now(), after); list != nil {
		return list, nil
	}
	if m.lists.current == nil {
		m.lists.current = m.startList(ctx)
	}
	m.lists.current.waiters++
	return nil, m.lists.current
}

// leave stops the list if nobody else waits for it.
func (s *sharedList[S]) leave(call *listCall[S]) {
	s.mu.Lock()
	defer s.mu.Unlock()

	call.waiters--
	if call.waiters == 0 && s.current == call {
		call.canceled = true
		call.cancel()
	}
}

// underWay reports whether a list that began after the generation is being read.
func (s *sharedList[S]) underWay(after generation) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current != nil && s.current.began > after
}

// startList outlives ctx, so that one caller's cancellation does not fail the others.
func (m *Mapper[S]) startList(ctx context.Context) *listCall[S] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	m.cache.listStarted()
	m.planner.ListStarted(time.Now())
	call := &listCall[S]{began: m.generations.next(), cancel: cancel, done: make(chan struct{})}

	go func() {
		defer cancel()
		call.list, call.err = m.readPages(ctx, call.began)

		m.lists.mu.Lock()
		defer m.lists.mu.Unlock()
		m.cache.listEnded(time.Now(), call.list)
		m.lists.current = nil
		close(call.done)
	}()
	return call
}

func (m *Mapper[S]) readPages(ctx context.Context, began generation) (*listing[S], error) {
	pages := 0
	servers, err := AllPages(func(token string) ([]*Server[S], string, error) {
		pages++
		return m.client.listPage(ctx, token)
	})
	if err != nil {
		if ctx.Err() == nil {
			m.planner.ListFailed(time.Now())
		}
		return nil, err
	}
	m.planner.ListCompleted(pages)

	list := newListing(servers, m.options.Matchers)
	list.began = began
	list.ended = time.Now()
	return list, nil
}
