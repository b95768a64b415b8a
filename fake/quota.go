package fake

import (
	"errors"
	"math/rand/v2"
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
	// RetryAfter is the wait that a refused request is told. At 0 it is told none.
	RetryAfter time.Duration
	// OthersPerSecond is how often other clients draw on the bucket. They come at random, in the
	// same way in every run, and are not in [Backend.Calls].
	OthersPerSecond float64
}

type bucket struct {
	Quota
	tokens    *rate.Limiter
	random    *rand.Rand
	nextOther time.Time // when another client asks next
	arrival   time.Time // when our last request came
}

// SetQuota starts a quota with a full bucket. A request over it is logged in
// [Backend.Calls], meets no [Fault], and fails as [mapper.Throttled]. The zero Quota
// turns the quota off.
func (b *Backend) SetQuota(q Quota) {
	b.mu.Lock()
	defer b.mu.Unlock()

	b.bucket = nil
	if q != (Quota{}) {
		b.bucket = &bucket{
			Quota:     q,
			tokens:    rate.NewLimiter(rate.Limit(q.PerSecond), max(q.Burst, 1)),
			random:    rand.New(rand.NewPCG(0, 0)),
			nextOther: time.Now(),
		}
	}
}

// spendQuota takes one request from the bucket. The caller holds the lock.
func (b *Backend) spendQuota() error {
	if b.bucket == nil || b.bucket.take(time.Now()) {
		return nil
	}
	return mapper.Throttled(errOverQuota, b.bucket.RetryAfter)
}

// take first serves the other clients that have asked since the last call.
func (b *bucket) take(now time.Time) bool {
	if b.OthersPerSecond <= 0 {
		return b.tokens.AllowN(now, 1)
	}

	// Without jitter, a caller on a virtual clock could always come just as a token does.
	if jittered := now.Add(seconds(b.random.Float64() / max(b.PerSecond, 1))); jittered.After(b.arrival) {
		b.arrival = jittered
	}
	for b.nextOther.Before(b.arrival) {
		b.tokens.AllowN(b.nextOther, 1)
		b.nextOther = b.nextOther.Add(seconds(b.random.ExpFloat64() / b.OthersPerSecond))
	}
	return b.tokens.AllowN(b.arrival, 1)
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
