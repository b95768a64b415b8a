package instances

import "time"

const (
	minBackoff = time.Second
	maxBackoff = 5 * time.Minute
)

// A backoff keeps a failing node from costing a request every 5 seconds. Until retryAt, questions
// get the last decision again.
type backoff struct {
	troubledSince time.Time
	// failingSince is the first of the errors in a row, or zero. One error in a long hold must not
	// cost a long wait, since it also starts the misses again.
	failingSince time.Time
	retryAt      time.Time
	last         Decision
}

// wait is half the time that the trouble has lasted.
func (b *backoff) wait(now time.Time) time.Duration {
	since := latest(b.troubledSince, b.failingSince)
	return min(max(now.Sub(since)/2, minBackoff), maxBackoff)
}

// update takes the outcome of a look-up that did not find a live server.
func (b *backoff) update(now time.Time, o *observation, d Decision, r ruling, missInterval time.Duration) {
	b.last = d
	if o.finding != readFailed && o.witnesses.outcome != witnessFailed {
		b.failingSince = time.Time{}
	} else if b.failingSince.IsZero() {
		b.failingSince = now
	}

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
