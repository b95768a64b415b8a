package request

import (
	"maps"
	"time"
)

// After a 429 the requests of a queue are spaced out. The spacing grows with each refusal and shrinks
// with each success, which settles where two in three get through. It has a limit, because other
// clients may use the same quota, and they would take all that we gave up.
const (
	minSpacing = 10 * time.Millisecond
	maxSpacing = 100 * time.Millisecond
)

// throttles is what the cloud's 429s hold back.
type throttles struct {
	spacing  time.Duration
	lastSent time.Time

	// stops holds each Retry-After. It is pruned when it has grown to pruneAt.
	stops   map[reach]stop
	pruneAt int
	// lastRefused is the last request of each operation that got a Retry-After.
	lastRefused map[string]refusal
}

// A reach is the requests that a stop applies to. An empty field stands for any value.
type reach struct{ op, scope, subject string }

type stop struct {
	until time.Time
	cause error
}

type refusal struct {
	scope, subject string
	until          time.Time
}

func (t *throttles) sent(now time.Time)  { t.lastSent = now }
func (t *throttles) nextSlot() time.Time { return t.lastSent.Add(t.spacing) }

func (t *throttles) speedUp() {
	t.spacing = t.spacing * 4 / 5
	if t.spacing < minSpacing/2 {
		t.spacing = 0
	}
}

// refused slows the queue down, and obeys a Retry-After for as few requests as explains it.
func (t *throttles) refused(r Request, err *throttledError) {
	t.spacing = min(max(t.spacing*3/2, minSpacing), maxSpacing)
	if err.wait == 0 {
		return
	}
	if t.stops == nil {
		t.stops = map[reach]stop{}
		t.lastRefused = map[string]refusal{}
	}

	now := time.Now()
	until := now.Add(err.wait)
	t.add(reach{op: r.Op, subject: r.Subject}, until, err)

	// A second subject stops their scope if they share one, and else the operation.
	if last := t.lastRefused[r.Op]; last.subject != r.Subject && last.until.After(now) {
		shared := reach{op: r.Op}
		if last.scope == r.Scope {
			shared.scope = r.Scope
		}
		t.add(shared, earliest(until, last.until), err)
	}
	t.lastRefused[r.Op] = refusal{scope: r.Scope, subject: r.Subject, until: until}

	// A stopped operation and a refusal of a second one stop everything.
	isStopped := func(op string) bool { return t.stops[reach{op: op}].until.After(now) }
	for op, last := range t.lastRefused {
		if op != r.Op && last.until.After(now) && (isStopped(op) || isStopped(r.Op)) {
			t.add(reach{}, earliest(until, last.until), err)
		}
	}

	if len(t.stops) >= t.pruneAt {
		maps.DeleteFunc(t.stops, func(_ reach, s stop) bool { return !s.until.After(now) })
		t.pruneAt = 2 * len(t.stops)
	}
}

func (t *throttles) add(r reach, until time.Time, cause error) {
	if until.After(t.stops[r].until) {
		t.stops[r] = stop{until: until, cause: cause}
	}
}

// stopOf returns the stop that holds the request back for longest, or the zero stop.
func (t *throttles) stopOf(r Request) (longest stop) {
	for _, each := range []reach{{}, {op: r.Op}, {op: r.Op, scope: r.Scope}, {op: r.Op, subject: r.Subject}} {
		if s := t.stops[each]; s.until.After(longest.until) {
			longest = s
		}
	}
	return longest
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
