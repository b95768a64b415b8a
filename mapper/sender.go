package mapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/breaker"
)

// A sender decides whether a backend call may go now, makes it, and learns from its result.
type sender struct {
	resource  string // as in target
	throttle  throttle
	circuits  circuits
	rateLimit *rateLimit // or nil
	runner    *deadlineRunner
	onRequest func(Request) // or nil

	// These say that the backend lacked the look-up when it was last tried.
	lacksByID, lacksByName atomic.Bool
}

func newSender(o Options) *sender {
	s := &sender{
		circuits:  circuits{enabled: o.MaxStaleness > 0, breaker: breaker.New[circuitKey]()},
		runner:    newDeadlineRunner(o.Timeout),
		onRequest: o.OnRequest,
	}
	if o.RequestsPerSecond > 0 {
		s.rateLimit = newRateLimit(o.RequestsPerSecond)
	}
	return s
}

type backendCall = func(context.Context) error

// send makes one backend call. Its error wraps ErrNotFound only for OpLookupByID. After an error,
// call may still be running, so what it writes must not be read.
func (s *sender) send(ctx context.Context, r request, call backendCall) error {
	r.resource = s.resource
	if s.rateLimit != nil {
		ctx = context.WithValue(ctx, rateKey{}, rateTurn{limit: s.rateLimit, urgency: r.urgency})
	}

	// A list is one request to the breaker, however many pages it has. A look-up that the backend
	// lacks sends nothing.
	hasCircuit := r.op != OpList && s.supports(r.op)
	err := cmp.Or(ctx.Err(), s.runner.admit(r.target), s.throttle.admit(ctx))
	if err == nil && hasCircuit {
		err = s.circuits.admit(ctx, r)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.target, err)
	}

	err = s.sendOnce(ctx, r, call)
	for asThrottle(err) != nil && s.throttle.isWorthWaiting(ctx) && s.throttle.admit(ctx) == nil {
		err = s.sendOnce(ctx, r, call)
	}

	// A caller that gave up says nothing about the cloud, and nor does a request that was not sent.
	wasSent := err == nil || ctx.Err() == nil && !errors.Is(err, ErrPaused) && s.supports(r.op)
	if r.op != OpList && wasSent {
		s.circuits.record(r, err)
	}
	return err
}

func (s *sender) sendOnce(ctx context.Context, r request, call backendCall) error {
	wasSupported := s.supports(r.op)
	if wasSupported {
		if err := s.waitForRate(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", r.target, err)
		}
		s.circuits.started(r)
	}

	start := time.Now()
	err := s.runner.run(ctx, r.target, call)
	if errors.Is(err, ErrNotFound) && (r.op != OpLookupByID || errors.Is(err, ErrThrottled)) {
		err = notAbsence(err)
	}

	if r.op.isLookup() {
		unsupported := errors.Is(err, errors.ErrUnsupported)
		s.lacks(r.op).Store(unsupported)
		if unsupported {
			return err
		}
	}
	if !wasSupported && s.rateLimit != nil {
		s.rateLimit.charge()
	}
	s.report(r, start, err)

	if err != nil && !errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("%s: %w%s", r.target, err, advice(err))
	}
	s.throttle.record(err)
	return err
}

func (s *sender) waitForRate(ctx context.Context, r request) error {
	// Most backends' Metadata sends nothing. One that does uses Related or WaitForRate.
	if s.rateLimit == nil || r.op == OpMetadata {
		return nil
	}
	limited, cancel := s.runner.withDeadline(ctx)
	defer cancel()
	if err := s.rateLimit.wait(limited, r.urgency); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return s.throttle.admit(ctx) // It may have begun during the wait.
}

func (s *sender) report(r request, start time.Time, err error) {
	if s.onRequest == nil {
		return
	}
	reported := Request{Op: r.reportedOp(), Duration: time.Since(start), Err: err}
	if err == nil && r.skipped != nil && len(*r.skipped) > 0 {
		reported.Skipped = len(*r.skipped)
		reported.SkipErr = (*r.skipped)[0].err
	}
	s.onRequest(reported)
}

func (s *sender) supports(op Op) bool { return !op.isLookup() || !s.lacks(op).Load() }

func (s *sender) lacks(op Op) *atomic.Bool {
	if op == OpLookupByID {
		return &s.lacksByID
	}
	return &s.lacksByName
}
