package instances

import "time"

const (
	minBackoff = time.Second
	maxBackoff = 5 * time.Minute
)

// A backoff keeps a failing node from costing a request every 5 seconds. Until retryAt, questions
// get the last decision again.
type backoff struct {
	failingSince time.Time
	retryAt      time.Time
	last         Decision
}

// wait is half the time that the node has been failing.
func (b *backoff) wait(now time.Time) time.Duration {
	return min(max(now.Sub(b.failingSince)/2, minBackoff), maxBackoff)
}

// update takes the outcome of a look-up that did not find a live server.
func (b *backoff) update(now time.Time, d Decision, r ruling, missInterval time.Duration) {
	b.last = d
	switch {
	case r.gone, r.held == ReasonNodeChanged, r.held == ReasonNodesNotSynced:
		// Nothing is wrong with the cloud.
		b.retryAt = time.Time{}
	case r.held == ReasonConfirmingAbsence:
		b.retryAt = r.until
	case r.held == ReasonNoWitness:
		// Each try also pays for witnesses.
		b.retryAt = now.Add(max(b.wait(now), min(missInterval, maxBackoff)))
	default:
		b.retryAt = now.Add(b.wait(now))
	}

	if !r.until.IsZero() && r.until.Before(b.retryAt) {
		b.retryAt = r.until
	}
}
