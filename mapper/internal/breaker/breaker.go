// Package breaker is a circuit breaker for requests to a cloud.
package breaker

import (
	"sync"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/ttlmap"
)

const (
	threshold = 3 // failures in a row, on different subjects
	minPause  = time.Second
	maxPause  = 30 * time.Second
	// retryLag is two passes of the lifecycle loop, so that a subject that has not failed yet
	// gets the next probe.
	retryLag = 10 * time.Second
)

// Breaker opens after several subjects have failed in a row. It then lets one probe through after
// each pause, and one success closes it. It is safe for concurrent use.
type Breaker struct {
	mu        sync.Mutex
	failed    *ttlmap.Map[string, struct{}]
	failures  int
	since     time.Time
	cause     error
	nextProbe time.Time // for a subject that has not failed
	nextRetry time.Time // for one that has
}

// New returns a closed breaker.
func New() *Breaker {
	return &Breaker{failed: ttlmap.New[string, struct{}](11 * time.Minute)}
}

// IsOpen reports whether requests are being refused.
func (b *Breaker) IsOpen() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failures >= threshold
}

// Admit returns the failure that opened the breaker and the time left, if the request is refused.
func (b *Breaker) Admit(now time.Time, subject string) (left time.Duration, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, retry := b.failed.Get(now, subject)
	if b.failures < threshold {
		return 0, nil
	}
	next := b.nextProbe
	if retry {
		next = b.nextRetry
	}
	if now.Before(next) {
		return next.Sub(now), b.cause
	}
	b.pause(now, maxPause, retry)
	return 0, nil
}

// Succeeded closes the breaker.
func (b *Breaker) Succeeded(subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failed.Delete(subject)
	b.failures = 0
}

// Failed counts a failure.
func (b *Breaker) Failed(now time.Time, subject string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, retry := b.failed.Get(now, subject)
	b.failed.Put(now, subject, struct{}{})
	if !retry {
		b.failures++
		if b.failures == 1 {
			b.since = now
		}
	}
	if b.failures >= threshold {
		b.cause = err
		b.pause(now, min(max(now.Sub(b.since)/2, minPause), maxPause), retry)
	}
}

func (b *Breaker) pause(now time.Time, length time.Duration, onlyRetries bool) {
	b.nextRetry = now.Add(length + retryLag)
	if !onlyRetries {
		b.nextProbe = now.Add(length)
	}
}
