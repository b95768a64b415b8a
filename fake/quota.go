package fake

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/instancekit/instancekit/mapper"
)

var errOverQuota = errors.New("request quota exceeded")

// Quota rations look-ups and list pages with a token bucket, as most clouds do.
type Quota struct {
	// Burst is how many requests the bucket holds. It is at least 1.
	Burst int
	// PerSecond is how fast the bucket refills. At 0 it never does.
	PerSecond float64
	// RetryAfter is the wait that a refused request is told.
	RetryAfter time.Duration
}

// SetQuota starts a quota with a full bucket. A request over it is logged in
// [Backend.Calls], meets no [Fault], and fails as [mapper.Throttled]. The zero Quota
// turns the quota off.
func (b *Backend) SetQuota(q Quota) {
	b.mu.Lock()
	defer b.mu.Unlock()

	b.retryAfter = q.RetryAfter
	b.bucket = nil
	if q != (Quota{}) {
		b.bucket = rate.NewLimiter(rate.Limit(q.PerSecond), max(q.Burst, 1))
	}
}

// spendQuota takes one request from the bucket. The caller holds the lock.
func (b *Backend) spendQuota() error {
	if b.bucket == nil || b.bucket.Allow() {
		return nil
	}
	return mapper.Throttled(errOverQuota, b.retryAfter)
}
