package mapper

import (
	"context"
	"fmt"
	"math"

	"golang.org/x/time/rate"
)

var errRateUsedUp = fmt.Errorf("%w: the request rate is used up; raise the option requestsPerSecond", ErrPaused)

// A rateLimit holds requests to the option RequestsPerSecond.
type rateLimit struct {
	limiter *rate.Limiter
	// Each urgency has a queue, which lets one request at a time wait at the limiter. So they take
	// turns, and a scale-down of hundreds of nodes does not delay a join, a taint or a witness.
	queues [urgencies]chan struct{}
}

func newRateLimit(perSecond float64) *rateLimit {
	burst := min(math.Ceil(perSecond), math.MaxInt32)
	l := &rateLimit{limiter: rate.NewLimiter(rate.Limit(perSecond), int(burst))}
	for u := range l.queues {
		l.queues[u] = make(chan struct{}, 1)
	}
	return l
}

// wait fails if the request's turn does not come before the deadline of ctx.
func (l *rateLimit) wait(ctx context.Context, u urgency) error {
	select {
	case l.queues[u] <- struct{}{}:
		defer func() { <-l.queues[u] }()
	case <-ctx.Done():
		return errRateUsedUp
	}
	if l.limiter.Wait(ctx) != nil {
		return errRateUsedUp
	}
	return nil
}

// charge counts a request that was sent without waiting.
func (l *rateLimit) charge() { l.limiter.Reserve() }
