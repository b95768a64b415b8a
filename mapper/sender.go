package mapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/instancekit/instancekit/mapper/internal/breaker"
)

var errRateUsedUp = fmt.Errorf("%w: the request rate is used up; raise the option requestsPerSecond", ErrPaused)

// A sender decides whether a backend call may go now, makes it, and learns from its result.
type sender struct {
	useBreaker bool
	breaker    *breaker.Breaker
	limiter    *rate.Limiter // or nil
	runner     *deadlineRunner
	onRequest  func(Request) // or nil

	mu sync.Mutex
	// Nothing is sent before throttledUntil, because of throttleCause.
	throttledUntil time.Time
	throttleCause  error
	// unsupported holds the look-ups that the backend lacked when they were last tried. They send
	// no request, so they need not wait.
	unsupported map[Op]bool
}

func newSender(o Options) *sender {
	s := &sender{
		useBreaker:  o.MaxStaleness > 0,
		breaker:     breaker.New(),
		runner:      newDeadlineRunner(o.Timeout),
		onRequest:   o.OnRequest,
		unsupported: map[Op]bool{},
	}
	if o.RequestsPerSecond > 0 {
		burst := min(math.Ceil(o.RequestsPerSecond), math.MaxInt32)
		s.limiter = rate.NewLimiter(rate.Limit(o.RequestsPerSecond), int(burst))
	}
	return s
}

// send makes one backend call. Its error wraps ErrNotFound only for OpLookupByID. After an error,
// call may still be running, so what it writes must not be read.
func (s *sender) send(ctx context.Context, t target, call func(context.Context) error) error {
	if err := s.admit(ctx, t); err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}

	start := time.Now()
	err := s.runner.run(ctx, t, call)
	if errors.Is(err, ErrNotFound) && (t.op != OpLookupByID || errors.Is(err, ErrThrottled)) {
		err = notAbsence(err)
	}

	if t.op.isLookup() {
		unsupported := errors.Is(err, errors.ErrUnsupported)
		s.setUnsupported(t.op, unsupported)
		if unsupported {
			return err
		}
	}

	result := err
	if err != nil && !errors.Is(err, ErrNotFound) {
		result = fmt.Errorf("%s: %w%s", t, err, advice(err))
	}
	if err == nil || ctx.Err() == nil { // A caller that gave up says nothing about the cloud.
		s.learn(t, result)
	}
	if s.onRequest != nil {
		s.onRequest(Request{Op: t.op, Duration: time.Since(start), Err: err})
	}
	return result
}

func (s *sender) admit(ctx context.Context, t target) error {
	if err := cmp.Or(ctx.Err(), s.runner.admit(t)); err != nil {
		return err
	}
	if t.op.isLookup() && !s.supports(t.op) {
		return nil
	}
	if err := s.checkThrottle(); err != nil {
		return err
	}
	if s.hasBreaker(t.op) {
		if left, cause := s.breaker.Admit(time.Now(), t.String()); cause != nil {
			return pausedError(left, cause)
		}
	}

	// Most backends' Metadata sends nothing, and the sweep calls it for every node.
	if s.limiter == nil || t.op == OpMetadata {
		return nil
	}
	limited, cancel := s.runner.withDeadline(ctx)
	defer cancel()
	if s.limiter.Wait(limited) != nil {
		return cmp.Or(ctx.Err(), errRateUsedUp)
	}
	return s.checkThrottle() // It may have begun during the wait.
}

// hasBreaker leaves out the adapter's calls, because look-ups must go on while only those fail.
func (s *sender) hasBreaker(op Op) bool {
	return s.useBreaker && op != OpMetadata && op != OpPowerState
}

func (s *sender) learn(t target, err error) {
	if err == nil || errors.Is(err, ErrNotFound) {
		if s.hasBreaker(t.op) {
			s.breaker.Succeeded(t.String())
		}
		return
	}

	var throttle *throttledError
	if errors.As(err, &throttle) {
		s.throttle(throttle.wait, err)
	}
	if s.hasBreaker(t.op) {
		s.breaker.Failed(time.Now(), t.String(), err)
	}
}

func (s *sender) throttle(wait time.Duration, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if until := time.Now().Add(wait); until.After(s.throttledUntil) {
		s.throttledUntil = until
		s.throttleCause = cause
	}
}

func (s *sender) checkThrottle() error {
	s.mu.Lock()
	until, cause := s.throttledUntil, s.throttleCause
	s.mu.Unlock()

	if cause != nil && time.Now().Before(until) {
		return pausedError(time.Until(until), cause)
	}
	return nil
}

func (s *sender) supports(op Op) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.unsupported[op]
}

func (s *sender) setUnsupported(op Op, unsupported bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsupported[op] = unsupported
}
