package mapper

// This file reads lists. Concurrent callers share one.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/planner"
)

// A listRequest says what a caller needs of a list.
type listRequest struct {
	freshness
	// maxPages is set for a list that only saves direct reads. It is given up at that length.
	maxPages int
	// resumes is set for a list that stands in for a direct read. It waits out a throttle after its
	// first page, or one that is longer than the quota's burst would never end.
	resumes bool
	// joiningNode names the node that the list is for, if that is joining.
	joiningNode string
}

// sharedList is the one list that may be under way. It is not a singleflight.Group, because a
// caller must know when the list began, and the last caller to leave must stop it.
type sharedList[S any] struct {
	mu      sync.Mutex
	current *listCall[S] // nil if no list is under way
	// last outlives the cache, once keepLast has asked for that.
	last      *listing[S]
	keepsLast bool
}

type listCall[S any] struct {
	began  generation
	cancel context.CancelFunc

	// These are guarded by sharedList.mu, and do not change once done is closed.
	waiters  int
	maxPages int // 0 once a caller has no other way to read
	givenUp  bool

	// The result is set before done is closed.
	done chan struct{}
	list *listing[S]
	err  error
}

var (
	errNoLister = fmt.Errorf("%w: the backend cannot list servers; it needs a List method for this",
		errors.ErrUnsupported)
	errListTooLong = errors.New("it costs more than the direct reads that it would save")
)

// list returns a complete list.
func (m *Mapper[S]) list(ctx context.Context, r listRequest) (*listing[S], error) {
	if !m.client.canList() {
		return nil, errNoLister
	}
	for ctx.Err() == nil {
		cached, call := m.joinList(ctx, r)
		if cached != nil {
			return cached, nil
		}

		select {
		case <-ctx.Done():
			m.lists.leave(call)
		case <-call.done:
			// A list that is too old is read again, but its failure is shared: a second try would
			// only double the wait.
			tooOld := call.err == nil && call.began <= r.after
			stillNeeded := call.givenUp && r.maxPages == 0
			if !tooOld && !stillNeeded {
				return call.list, call.err
			}
		}
	}
	return nil, fmt.Errorf("listing servers: %w", ctx.Err())
}

// joinList returns a cached list that will do, or else the list to wait for.
func (m *Mapper[S]) joinList(ctx context.Context, r listRequest) (*listing[S], *listCall[S]) {
	m.lists.mu.Lock()
	defer m.lists.mu.Unlock()

	if list := m.cache.getList(time.Now(), r.freshness); list != nil {
		return list, nil
	}
	if m.lists.current == nil {
		m.lists.current = m.startList(ctx, r)
	}
	call := m.lists.current
	call.waiters++
	if r.maxPages == 0 {
		call.maxPages = 0
	}
	return nil, call
}

// leave stops the list if nobody else waits for it.
func (s *sharedList[S]) leave(call *listCall[S]) {
	s.mu.Lock()
	defer s.mu.Unlock()

	call.waiters--
	if call.waiters == 0 && s.current == call {
		call.givenUp = true
		call.cancel()
	}
}

// giveUpAt reports whether the list has reached its limit.
func (s *sharedList[S]) giveUpAt(call *listCall[S], pages int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()

	if call.maxPages == 0 || pages < call.maxPages {
		return false
	}
	call.givenUp = true
	return true
}

// underWay reports whether a list that began after the generation is being read.
func (s *sharedList[S]) underWay(after generation) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current != nil && s.current.began > after
}

// keepLast returns the last complete list since it was first called, or nil.
func (s *sharedList[S]) keepLast() *listing[S] {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepsLast = true
	return s.last
}

// startList outlives ctx, so that one caller's cancellation does not fail the others.
func (m *Mapper[S]) startList(ctx context.Context, r listRequest) *listCall[S] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	m.cache.listStarted()
	call := &listCall[S]{
		began:    m.generations.next(),
		cancel:   cancel,
		maxPages: r.maxPages,
		done:     make(chan struct{}),
	}

	go func() {
		defer cancel()
		call.list, call.err = m.readPages(ctx, call, r)

		m.lists.mu.Lock()
		defer m.lists.mu.Unlock()
		m.cache.listEnded(time.Now(), call.list)
		if m.lists.keepsLast && call.list != nil {
			m.lists.last = call.list
		}
		m.lists.current = nil
		close(call.done)
	}()
	return call
}

// readPages tells the breaker and the planner how the list went.
func (m *Mapper[S]) readPages(ctx context.Context, call *listCall[S], lr listRequest) (*listing[S], error) {
	r := request{target: target{op: OpList, subject: lr.joiningNode, resource: m.client.sender.resource}}
	if lr.joiningNode != "" {
		r.urgency = joining
	}
	sender := m.client.sender
	err := sender.throttle.admit(ctx)
	if err == nil {
		err = sender.circuits.admit(ctx, r)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.target, err)
	}

	started := time.Now()
	m.planner.ListStarted(started)
	var pages int
	var skipped []unreadable
	servers, err := AllPages(func(token string) ([]*Server[S], string, error) {
		if m.lists.giveUpAt(call, pages) {
			return nil, "", errListTooLong
		}
		if pages == 1 && lr.resumes {
			ctx = WaitOutThrottles(ctx)
		}
		page, next, err := m.client.listPage(ctx, r.origin, token)
		if err == nil {
			pages++
			skipped = append(skipped, page.skipped...)
		}
		return page.servers, next, err
	})

	result := planner.ListResult{Pages: pages, Records: len(servers), Outcome: listOutcome(ctx, err)}
	result.ThrottledUntil, _ = sender.throttle.state()
	m.planner.ListEnded(time.Now(), result)
	if result.Outcome != planner.TooLong && result.Outcome != planner.Canceled {
		sender.circuits.record(r, err)
	}
	if err != nil {
		return nil, err
	}

	if m.mergePages != nil {
		servers = m.mergePages(servers)
	}
	list := newListing(servers, m.options.Matchers)
	list.skipped = skipped
	list.began = call.began
	list.started = started
	list.ended = time.Now()
	return list, nil
}

func listOutcome(ctx context.Context, err error) planner.Outcome {
	switch {
	case err == nil:
		return planner.Complete
	case errors.Is(err, errListTooLong):
		return planner.TooLong
	case ctx.Err() != nil:
		return planner.Canceled
	case errors.Is(err, ErrThrottled):
		return planner.Throttled
	default:
		return planner.Failed
	}
}
