package mapper

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// A listing is one complete list. It is immutable.
type listing[S any] struct {
	began   tick
	pages   int
	servers []*Server[S]
	byKey   map[string]*Server[S]
	buckets map[Matcher]map[string][]*Server[S]
}

func (l *listing[S]) candidates(matcher Matcher, offered []string) (servers []*Server[S]) {
	for _, value := range offered {
		servers = append(servers, l.buckets[matcher][matcher.bucket(value)]...)
	}
	return servers
}

// flight merges concurrent lists. It is not a singleflight.Group, because a caller
// must know when the list began, and the last caller to leave must stop it.
type flight[S any] struct {
	mu      sync.Mutex
	current *attempt[S]
}

type attempt[S any] struct {
	began   tick
	waiters int // under flight.mu
	cancel  context.CancelFunc
	done    chan struct{}
	list    *listing[S]
	err     error
}

var errNoLister = fmt.Errorf("%w: the backend cannot list servers; it needs a List method for this", errors.ErrUnsupported)

// listAfter returns a complete list that began after the given tick.
func (m *Mapper[S]) listAfter(ctx context.Context, after tick) (*listing[S], error) {
	if m.lister == nil {
		return nil, errNoLister
	}
	for ctx.Err() == nil {
		m.flight.mu.Lock()
		if list := m.cache.listAfter(after); list != nil {
			m.flight.mu.Unlock()
			return list, nil
		}
		if m.flight.current == nil {
			m.flight.current = m.startList(ctx)
		}
		a := m.flight.current
		abandoned := a.waiters < 0
		if !abandoned {
			a.waiters++
		}
		m.flight.mu.Unlock()

		select {
		case <-a.done:
			// A failure is shared even if it is too old: a second try would only double the wait.
			if !abandoned && (a.began > after || a.err != nil) {
				return a.list, a.err
			}
		case <-ctx.Done():
			m.flight.mu.Lock()
			if a.waiters--; a.waiters == 0 {
				a.waiters = -1
				a.cancel()
			}
			m.flight.mu.Unlock()
		}
	}
	return nil, fmt.Errorf("listing servers: %w", ctx.Err())
}

// startList outlives ctx, so that one caller's cancellation does not fail the others.
func (m *Mapper[S]) startList(ctx context.Context) *attempt[S] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	a := &attempt[S]{began: m.order.next(), cancel: cancel, done: make(chan struct{})}
	m.cache.listBegan(a.began)
	go func() {
		defer cancel()
		a.list, a.err = m.readPages(ctx, a.began)
		m.flight.mu.Lock()
		defer m.flight.mu.Unlock()
		m.cache.listEnded(a.list, a.err != nil && ctx.Err() == nil)
		m.flight.current = nil
		close(a.done)
	}()
	return a
}

func (m *Mapper[S]) readPages(ctx context.Context, began tick) (*listing[S], error) {
	list := &listing[S]{began: began}
	servers, err := AllPages(func(token string) ([]*Server[S], string, error) {
		var page []*Server[S]
		var next string
		if err := m.gate.send(ctx, OpList, "", func(ctx context.Context) (err error) {
			var raws []S
			if raws, next, err = m.lister.List(ctx, ListOptions{Token: token}); err == nil {
				page, err = m.describeAll(raws)
			}
			return err
		}); err != nil {
			return nil, "", err
		}
		list.pages++
		return page, next, nil
	})
	if err != nil {
		return nil, err
	}
	for _, server := range servers {
		list.add(server)
	}
	list.index(m.options.Matchers)
	return list, nil
}

// add drops repeats: pages shift when servers come and go, so one can show twice.
func (l *listing[S]) add(server *Server[S]) {
	if l.byKey == nil {
		l.byKey = map[string]*Server[S]{}
	}
	if key := server.ID.Key(); l.byKey[key] == nil {
		l.byKey[key], l.servers = server, append(l.servers, server)
	}
}

func (l *listing[S]) index(matchers []Matcher) {
	l.buckets = map[Matcher]map[string][]*Server[S]{}
	for _, matcher := range matchers {
		if !matcher.searches() {
			continue
		}
		buckets := make(map[string][]*Server[S], len(l.servers))
		for _, server := range l.servers {
			for _, value := range matcher.held(server.Identity) {
				if bucket := matcher.bucket(value); bucket != "" {
					buckets[bucket] = append(buckets[bucket], server)
				}
			}
		}
		l.buckets[matcher] = buckets
	}
}
