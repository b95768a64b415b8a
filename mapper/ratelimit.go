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
	// queue lets one request at a time wait at the limiter. A joining node's request skips it, and so
	// never waits behind the polls of many other nodes.
	queue chan struct{}
}

func newRateLimit(perSecond float64) *rateLimit {
	burst := min(math.Ceil(perSecond), math.MaxInt32)
	return &rateLimit{limiter: rate.NewLimiter(rate.Limit(perSecond), int(burst)), queue: make(chan struct{}, 1)}
}

// wait fails if the request's turn does not come before the deadline of ctx.
func (l *rateLimit) wait(ctx context.Context, u urgency) error {
	if u != joining {
		select {
		case l.queue <- struct{}{}:
			defer func() { <-l.queue }()
		case <-ctx.Done():
			return errRateUsedUp
		}
	}
	if l.limiter.Wait(ctx) != nil {
		return errRateUsedUp
	}
	return nil
}

// charge counts a request that was sent without waiting.
func (l *rateLimit) charge() { l.limiter.Reserve() }
