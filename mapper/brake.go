package mapper

import (
	"errors"
	"fmt"
	"time"
)

const (
	engageAfter = 3 // failures in a row, on different targets
	minPause    = time.Second
	maxPause    = 30 * time.Second
	// newcomersLead is two passes of the lifecycle loop: long enough for a target that
	// has not failed yet to take the next probe.
	newcomersLead = 10 * time.Second
)

// A brake pauses all requests while the cloud throttles or fails. Its owner locks it
// and tells it the time.
//
// Once engaged, it lets one probe through after each pause, and one success releases
// it. Targets that have failed before neither engage it nor prolong the pause for
// others, so a few servers that always fail cannot starve the rest.
type brake struct {
	throttledUntil time.Time
	throttleCause  error

	enabled      bool // for failures; throttling is always honoured
	known        recent[target, struct{}]
	streak       int
	since        time.Time
	cause        error
	newcomersAt  time.Time // when a target that is not known may go
	knownTargets time.Time // when a known one may
}

func newBrake(enabled bool) brake {
	return brake{enabled: enabled, known: recent[target, struct{}]{life: 11 * time.Minute}}
}

func (b *brake) engaged() bool { return b.streak >= engageAfter }

// counts leaves out the adapter's calls: look-ups must go on while only they fail.
func (b *brake) counts(t target) bool {
	return b.enabled && t.op != OpMetadata && t.op != OpPowerState
}

func (b *brake) throttled(now time.Time) error {
	if now.Before(b.throttledUntil) {
		return paused(b.throttledUntil.Sub(now), b.throttleCause)
	}
	return nil
}

func (b *brake) admit(now time.Time, t target) error {
	if err := b.throttled(now); err != nil || !b.counts(t) {
		return err
	}
	if b.known.age(now); !b.engaged() {
		return nil
	}
	_, known := b.known.get(t)
	at := b.newcomersAt
	if known {
		at = b.knownTargets
	}
	if now.Before(at) {
		return paused(at.Sub(now), b.cause)
	}
	b.pause(now, maxPause, known) // others wait for this probe's result
	return nil
}

func (b *brake) succeeded(t target) {
	if b.counts(t) {
		b.known.remove(t)
		b.streak = 0
	}
}

func (b *brake) failed(now time.Time, t target, err error) {
	var throttle *throttledError
	if errors.As(err, &throttle) && now.Add(throttle.wait).After(b.throttledUntil) {
		b.throttledUntil, b.throttleCause = now.Add(throttle.wait), err
	}
	if !b.counts(t) {
		return
	}
	_, known := b.known.get(t)
	b.known.put(t, struct{}{})
	if !known {
		if b.streak++; b.streak == 1 {
			b.since = now
		}
	}
	if b.engaged() {
		b.cause = err
		b.pause(now, min(max(now.Sub(b.since)/2, minPause), maxPause), known)
	}
}

func (b *brake) pause(now time.Time, d time.Duration, onlyKnown bool) {
	b.knownTargets = now.Add(d + newcomersLead)
	if !onlyKnown {
		b.newcomersAt = now.Add(d)
	}
}

func paused(left time.Duration, cause error) error {
	return fmt.Errorf("%w for %s after this failure: %w", ErrPaused, max(left.Round(time.Second), time.Second), cause)
}
