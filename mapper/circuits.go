package mapper

// This file decides which requests the circuit breaker may refuse. It saves requests during an
// outage, and must never make a healthy node wait for broken ones.

import (
	"context"
	"errors"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/breaker"
)

// A circuitKey keeps failures within one kind of call in one failure domain.
type circuitKey struct {
	op     Op
	domain domain
}

func circuitOf(r request) circuitKey {
	switch {
	case r.op == OpList:
		return circuitKey{op: OpList}
	case r.op.isLookup():
		return circuitKey{op: OpLookupByID, domain: r.domain()}
	default:
		return circuitKey{op: r.op, domain: r.domain()}
	}
}

type circuits struct {
	enabled bool
	canList bool
	breaker *breaker.Breaker[circuitKey]
	// readCanaries reads servers of a domain that should work. See client.readCanaries.
	readCanaries func(ctx context.Context, d domain, isCheck bool) canaryResult
}

var errNoAnswers = errors.New("the last requests have not been answered")

// admit returns an error if the request is refused.
func (c *circuits) admit(ctx context.Context, r request) error {
	if !c.enabled || c.breaker.AllClosed() {
		return nil
	}
	if r.urgency != canary && !c.isExempt(ctx, r) {
		if status := c.status(ctx, r); status.State != breaker.Closed {
			if status.Cause == nil {
				status.Cause = errNoAnswers
			}
			return pausedError(status.Left, status.Cause)
		}
	}
	return nil
}

// started counts the requests whose failure would come too late, or never. The adapter does not let a
// slow poll hold up the next one, and a canary is given up early.
func (c *circuits) started(r request) {
	if c.enabled && r.op != OpList && (r.urgency.isPoll() || r.urgency == canary) {
		c.breaker.Started(time.Now(), circuitOf(r), r.subject)
	}
}

// isExempt reports whether a request goes whatever the circuit says. That is the first try of a
// joining node. Where no list can show that the cloud works, it is also that of a node which may
// need a taint: nothing but its own request can tell it from the nodes that fail.
func (c *circuits) isExempt(ctx context.Context, r request) bool {
	listCanVouch := c.canList && r.op != OpMetadata && r.op != OpPowerState
	isUrgent := r.urgency == joining || !listCanVouch && (r.urgency.isPoll() || waitsOutThrottles(ctx))
	return isUrgent && !c.breaker.HasFailed(time.Now(), circuitOf(r), r.subject)
}

// status runs the check or the probe that is due. The request may go if the result is Closed.
func (c *circuits) status(ctx context.Context, r request) breaker.Status {
	key := circuitOf(r)
	status := c.breaker.Admit(time.Now(), key)
	switch status.State {
	case breaker.Closed, breaker.Open:
		return status
	case breaker.Checking:
		if r.urgency.isPoll() {
			return status // It comes again in a few seconds.
		}
		return breaker.Status{State: breaker.Closed}
	}

	result := noCanary
	if r.op.isLookup() {
		result = c.readCanaries(ctx, r.domain(), status.State == breaker.Check)
	}
	if result == canaryAnswered {
		c.breaker.Succeeded(time.Now(), key)
		return breaker.Status{State: breaker.Closed}
	}
	c.breaker.Open(time.Now(), key)
	if result == noCanary {
		return breaker.Status{State: breaker.Closed} // The request itself is the probe.
	}
	return status
}

// record takes the result of a request. Not-found is an answer, and so a success.
func (c *circuits) record(r request, err error) {
	switch {
	case !c.enabled, err == nil && c.breaker.AllClosed():
	case err == nil || errors.Is(err, ErrNotFound):
		c.breaker.Succeeded(time.Now(), circuitOf(r))
	default:
		c.breaker.Failed(time.Now(), circuitOf(r), r.subject, err)
	}
}

func (c *circuits) hasFailed(r request) bool {
	return c.breaker.HasFailed(time.Now(), circuitOf(r), r.subject)
}
