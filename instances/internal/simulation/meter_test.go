package simulation

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// A clock gives the time since the start of a run, and prints the run's timeline if that is wanted.
type clock struct {
	start   time.Time
	tracing bool
}

func (c clock) now() time.Duration { return time.Since(c.start) }

func (c clock) trace(kind, text string) {
	if c.tracing {
		fmt.Printf("%12s  %-8s  %s\n", c.now().Round(time.Millisecond), kind, text)
	}
}

type request struct {
	op      mapper.Op
	subject string
	start   time.Duration
	err     error
}

// A meter counts the requests to one cloud, and decides who is to blame when its quota runs out.
type meter struct {
	clock
	part *part
	// baseline is the plain adapter's run, or nil during that run.
	baseline *outcome
	referee  *referee

	mu       sync.Mutex
	requests int
	pages    []time.Duration // when each page of a list was served, if there is a quota
	// throttles are the times at which the quota refused a request.
	throttles []time.Duration
	// selfInflicted are those that the adapter's needless lists caused.
	selfInflicted []time.Duration
	// excusedUntil is when the wait after the last of the others is over.
	excusedUntil time.Duration
}

func (m *meter) record(r request, answer ...fake.Server) {
	if m.tracing {
		m.trace("request", fmt.Sprintf("%s %q took %s: %s", r.op, r.subject, m.now()-r.start, describe(answer, r.err)))
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests++

	switch {
	case m.part.quota == fake.Quota{}:
	case errors.Is(r.err, mapper.ErrThrottled) && !errors.Is(r.err, errBusy):
		m.throttles = append(m.throttles, r.start)
		if m.listsAreToBlame(r.start) {
			m.selfInflicted = append(m.selfInflicted, r.start)
		} else {
			m.excusedUntil = m.now() + m.part.quota.RetryAfter + aftermath
		}
	case r.op == mapper.OpList:
		m.pages = append(m.pages, m.now())
	}
}

// listsAreToBlame reports whether lists that no direct read needed have just used half of the burst,
// at a time when the plain adapter was not throttled.
func (m *meter) listsAreToBlame(at time.Duration) bool {
	if m.baseline == nil || m.part.needsList() {
		return false
	}

	// The two runs are not in step, so a throttle within one sweep counts as the same.
	isNear := func(t time.Duration) bool { return (t - at).Abs() < sweepPeriod+time.Minute }
	if slices.ContainsFunc(m.baseline.throttles, isNear) {
		return false
	}

	// A plain adapter would have sent a request for each question. Fewer pages than that are a saving,
	// even if the quota is so tight that they use it up.
	const window = 20 * time.Second
	costMore := m.pagesSince(at-window) > m.referee.callsSince(at-window)
	return costMore && m.pagesSince(at-2*time.Minute) > m.part.quota.Burst/2
}

func (m *meter) pagesSince(at time.Duration) int {
	older, _ := slices.BinarySearch(m.pages, at)
	return len(m.pages) - older
}

// throttling reports whether the quota stops the adapter through no fault of its own.
func (m *meter) throttling(at time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return at < m.excusedUntil
}

func (m *meter) addTo(o *outcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	o.requests += m.requests
	o.throttles = append(o.throttles, m.throttles...)
	o.selfInflicted = append(o.selfInflicted, m.selfInflicted...)
}

func describe(answer []fake.Server, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case len(answer) == 1:
		return fmt.Sprintf("%s is %s", answer[0].ID, answer[0].State)
	default:
		return fmt.Sprintf("%d servers", len(answer))
	}
}
