// Package request sends the calls of one API through one queue.
//
// The queue decides which call goes next, how many are in flight, and what a 429 or a run of errors
// holds back. It holds each call to its deadline. It knows nothing about servers or Nodes.
package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// A Class says who waits for a request. Earlier classes go first, and none starves.
type Class int

// The classes.
const (
	Join     Class = iota // a node that is not initialized yet
	Poll                  // a node that is not Ready
	Confirm               // a node whose server was missing last time, or a peer of one
	Retry                 // a node whose last read failed
	Sweep                 // the periodic refresh of addresses
	OnDemand              // load balancer code, a command or a unit test
	classes
)

// attempts is how often a request of each class is sent before its error is returned. A deletion
// takes a dozen requests in a row, which have to get through an API that fails half of all calls.
var attempts = [classes]int{Join: 4, Poll: 4, Confirm: 4, Retry: 4, Sweep: 2, OnDemand: 1}

// isSerial reports whether the caller handles one node after another, so that a wait for one node
// delays all the rest.
func (c Class) isSerial() bool { return c == Sweep || c == OnDemand }

const (
	// throttlePatience is how long a request waits for the cloud to stop throttling.
	throttlePatience = 30 * time.Second
	// commandPatience is the same under [WaitOutThrottles].
	commandPatience = 6 * time.Minute
	// minRetryDelay is the least time between two attempts.
	minRetryDelay = 10 * time.Millisecond
)

// A Request describes one backend call.
type Request struct {
	Class Class
	// Op is the kind of call, and Subject is the server, name or key that it is about.
	Op, Subject string
	// Scope is the part of the API that serves it, and Domain names the servers that fail together.
	Scope, Domain string
	// What starts the message of an error, as in "listing servers".
	What string
	// Optional says that the caller has another way to read, and so does not wait out a throttle.
	Optional bool
	// Continues says that it is a later page of a list, whose earlier pages would be wasted.
	Continues bool
	// Unsupported says that the backend lacked this operation last time. It probably sends nothing,
	// so it does not wait for a turn.
	Unsupported bool
	// MayBeAbsent says that ErrNotFound is an answer. From any other call it is a failure.
	MayBeAbsent bool
	// Report, if set, is called after each attempt.
	Report func(time.Duration, error)
}

// Do makes a call when its turn comes, and repeats it after a 429 or a passing error. It returns
// at the call's deadline even if the call does not.
func Do[T any](ctx context.Context, q *Queue, r Request, call func(context.Context) (T, error)) (T, error) {
	var none T
	start := time.Now()
	giveUp := start.Add(r.patience(ctx))

	for failures := 0; ; {
		if err := q.acquire(ctx, r, giveUp); err != nil {
			return none, fmt.Errorf("%s: %w", r.What, err)
		}
		sent := time.Now()
		result, err := callWithDeadline(ctx, q, r, call)
		if errors.Is(err, ErrNotFound) && (!r.MayBeAbsent || errors.Is(err, ErrThrottled)) {
			err = notAbsence(err)
		}
		inOutage := q.release(r, sent, err, ctx.Err() != nil)
		if errors.Is(err, errors.ErrUnsupported) {
			return none, fmt.Errorf("%s: %w", r.What, err)
		}
		if r.Report != nil {
			r.Report(time.Since(sent), err)
		}
		if err == nil || errors.Is(err, ErrNotFound) {
			return result, err
		}

		// A refused request is repeated for as long as its patience lasts.
		delay := max(time.Since(start)/3, minRetryDelay)
		again := time.Now().Add(delay).Before(giveUp)
		if throttle := asThrottle(err); throttle == nil {
			failures++
			again = failures < attempts[r.Class] && mayPass(err) && (!inOutage || r.Class == Join)
			delay = minRetryDelay
		} else if throttle.wait > 0 {
			again = time.Now().Add(throttle.wait).Before(giveUp)
			delay = 0 // The queue obeys Retry-After.
		} else if r.Class == Sweep && !r.Continues {
			// Nothing says when this ends, and all other nodes of the sweep are waiting.
			again = again && time.Since(start) < blipTime
		}
		if !again || Sleep(ctx, delay) != nil {
			return none, fmt.Errorf("%s: %w%s", r.What, cmp.Or(ctx.Err(), err), advice(err))
		}
	}
}

func (r Request) patience(ctx context.Context) time.Duration {
	switch {
	case ctx.Value(commandKey{}) != nil:
		return commandPatience
	case r.Optional, r.Class == OnDemand:
		return 0
	default:
		return throttlePatience
	}
}

type commandKey struct{}

// WaitOutThrottles returns a context whose requests wait for minutes while the cloud throttles. It
// is for a command, which has no next pass in which to ask again.
func WaitOutThrottles(ctx context.Context) context.Context {
	return context.WithValue(ctx, commandKey{}, struct{}{})
}

// Sleep returns an error if ctx ends before the time has passed.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
