package mapper

import (
	"context"
	"errors"
	"sync"
	"time"
)

// throttlePatience is longer than the longest single throttle.
const throttlePatience = maxThrottle + time.Minute

type waitOutKey struct{}

// WaitOutThrottles returns a context for a command that asks about each node only once. Under it a
// throttled request is sent again when the wait is over, and does not fail. That ends once the
// cloud has done nothing but throttle for 6 minutes.
func WaitOutThrottles(ctx context.Context) context.Context {
	return context.WithValue(ctx, waitOutKey{}, true)
}

func waitsOutThrottles(ctx context.Context) bool { return ctx.Value(waitOutKey{}) != nil }

// A throttle stops every request for as long as the cloud asks.
type throttle struct {
	mu    sync.Mutex
	until time.Time
	cause error
	since time.Time // of the first throttled reply in a row, or zero
}

// record takes the result of any request.
func (t *throttle) record(err error) {
	throttled := asThrottle(err)

	t.mu.Lock()
	defer t.mu.Unlock()
	if throttled == nil {
		t.since = time.Time{}
		return
	}

	now := time.Now()
	if t.since.IsZero() {
		t.since = now
	}
	if until := now.Add(throttled.wait); until.After(t.until) {
		t.until = until
		t.cause = err
	}
}

// asThrottle returns nil for any other error, and for a related resource's throttle.
func asThrottle(err error) *throttledError {
	if err == nil {
		return nil
	}
	var throttled *throttledError
	errors.As(err, &throttled)
	return throttled
}

// admit returns an error while the cloud's wait lasts, or else waits if ctx says so.
func (t *throttle) admit(ctx context.Context) error {
	for {
		until, cause := t.state()
		if cause == nil || !time.Now().Before(until) {
			return nil
		}
		if !t.isWorthWaiting(ctx) {
			return pausedError(time.Until(until), cause)
		}
		if err := sleep(ctx, time.Until(until)); err != nil {
			return err
		}
	}
}

func (t *throttle) isWorthWaiting(ctx context.Context) bool {
	if !waitsOutThrottles(ctx) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.since.IsZero() || time.Since(t.since) < throttlePatience
}

func (t *throttle) state() (until time.Time, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.until, t.cause
}
