// Package breaker is a circuit breaker for requests to a cloud, with one circuit for each key.
//
// A circuit is closed until several subjects in a row have failed. Its owner is then asked to check
// whether the cloud works at all. If that check fails too, the circuit is open: it lets one probe
// through after each pause. Any success closes it.
package breaker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/ttlmap"
)

const (
	// threshold is high because a few failing nodes cost little: each has its own back-off.
	threshold = 8
	minPause  = time.Second
	maxPause  = 30 * time.Second
	// A circuit that has seen no request for idleAfter is closed. Otherwise a sweep, which takes a
	// moment every 5 minutes, would stake all its nodes on one probe.
	idleAfter = 2 * time.Minute
	// forgiveAfter is how long a subject's failure is held against it.
	forgiveAfter = 5 * time.Minute
)

// State is what a circuit says about the next request.
type State int

// The states.
const (
	Closed   State = iota // Send the request.
	Check                 // Find out whether the cloud works, and call Succeeded or Open.
	Checking              // Another caller is finding that out.
	Open                  // Refuse the request.
	Probe                 // Send one request, whose result decides.
)

// Status is a circuit's answer.
type Status struct {
	State State
	// Left is the time until the next probe, and Cause is the last failure. Cause is nil if the
	// requests have not ended yet.
	Left  time.Duration
	Cause error
}

// Breaker is safe for concurrent use.
type Breaker[K comparable] struct {
	// hasFailures is false if circuits is empty.
	hasFailures atomic.Bool

	mu       sync.Mutex
	circuits *ttlmap.Map[K, *circuit] // only those with a failure since their last success
}

type circuit struct {
	failedAt    map[string]time.Time // by subject
	failures    int
	since       time.Time
	lastRequest time.Time
	cause       error

	checking  bool
	open      bool
	nextProbe time.Time
}

// New returns a breaker whose circuits are all closed.
func New[K comparable]() *Breaker[K] {
	return &Breaker[K]{circuits: ttlmap.New[K, *circuit](idleAfter)}
}

// AllClosed is true only if no circuit has a failure. It takes no lock, and saves building a key.
func (b *Breaker[K]) AllClosed() bool { return !b.hasFailures.Load() }

// get needs the lock. It returns nil for a circuit without failures.
func (b *Breaker[K]) get(now time.Time, key K) *circuit {
	c, _ := b.circuits.Get(now, key)
	if c != nil && now.Sub(c.lastRequest) >= idleAfter {
		b.circuits.Delete(key)
		return nil
	}
	return c
}

// Admit says what to do with a request. Only one caller at a time gets Check or Probe.
func (b *Breaker[K]) Admit(now time.Time, key K) Status {
	b.mu.Lock()
	defer b.mu.Unlock()

	c := b.get(now, key)
	switch {
	case c == nil || c.failures < threshold:
		return Status{State: Closed}
	case !c.open && !c.checking:
		c.checking = true
		return Status{State: Check, Cause: c.cause}
	case !c.open:
		return Status{State: Checking, Cause: c.cause}
	case now.Before(c.nextProbe):
		return Status{State: Open, Left: c.nextProbe.Sub(now), Cause: c.cause}
	default:
		// The probe's result ends this pause, or starts the next.
		c.nextProbe = now.Add(maxPause)
		return Status{State: Probe, Cause: c.cause}
	}
}

// Open ends a check that failed.
func (b *Breaker[K]) Open(now time.Time, key K) {
	b.mu.Lock()
	defer b.mu.Unlock()

	// A success during the check has closed the circuit, and that stands.
	if c := b.get(now, key); c != nil && c.checking {
		c.open = true
		c.pause(now)
	}
}

// Succeeded closes a circuit, and forgets its failures.
func (b *Breaker[K]) Succeeded(now time.Time, key K) {
	b.mu.Lock()
	defer b.mu.Unlock()

	b.circuits.Delete(key)
	b.hasFailures.Store(max(b.circuits.Counts(now)) > 0)
}

// Started counts a request as failed until there is a success. It is for callers that do not wait
// for one request before they send the next: if the cloud hangs, none would fail in time.
func (b *Breaker[K]) Started(now time.Time, key K, subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count(now, key, subject)
}

// Failed counts a failure. A subject counts once however often it fails, unless it is empty.
func (b *Breaker[K]) Failed(now time.Time, key K, subject string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	c := b.count(now, key, subject)
	c.cause = err
	c.pause(now)
}

func (b *Breaker[K]) count(now time.Time, key K, subject string) *circuit {
	c := b.get(now, key)
	if c == nil {
		c = &circuit{failedAt: map[string]time.Time{}, since: now}
	}
	b.circuits.Put(now, key, c)
	b.hasFailures.Store(true)

	if _, again := c.failedAt[subject]; !again || subject == "" {
		c.failures++
	}
	c.failedAt[subject] = now
	c.lastRequest = now
	return c
}

// pause lasts half as long as the circuit has been failing.
func (c *circuit) pause(now time.Time) {
	c.nextProbe = now.Add(min(max(now.Sub(c.since)/2, minPause), maxPause))
}

// HasFailed reports whether a subject has failed lately, and nothing has succeeded since.
func (b *Breaker[K]) HasFailed(now time.Time, key K, subject string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()

	c := b.get(now, key)
	return c != nil && now.Sub(c.failedAt[subject]) < forgiveAfter
}
