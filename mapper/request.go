package mapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"
)

// Op names a backend call. Later releases may add some.
type Op string

// The backend calls.
const (
	OpLookupByID   Op = "lookup_by_id"
	OpLookupByName Op = "lookup_by_name"
	OpList         Op = "list" // one page
	OpMetadata     Op = "metadata"
	OpPowerState   Op = "power_state"
)

// Request describes a finished backend call, for [Options.OnRequest].
type Request struct {
	Op       Op            // the kind of call
	Duration time.Duration // until its answer or its deadline
	// Err is nil, or wraps [ErrNotFound], [ErrThrottled], [context.DeadlineExceeded]
	// or another failure.
	Err error
}

// Calls that ignore their deadline are abandoned, up to these limits.
const (
	maxStuckPerTarget = 4
	maxStuck          = 1024
)

// A target is what a call is about: a provider ID, a name, or "" for a list.
type target struct {
	op      Op
	subject string
}

func (t target) String() string {
	switch t.op {
	case OpLookupByID:
		return "looking up server " + t.subject
	case OpLookupByName:
		return fmt.Sprintf("looking up servers named %q", t.subject)
	case OpList:
		return "listing servers"
	case OpPowerState:
		return "reading the power state of server " + t.subject
	default:
		return fmt.Sprintf("reading the %s of server %s", t.op, t.subject)
	}
}

// A gate stands between us and every backend call.
type gate struct {
	timeout   time.Duration
	limiter   *rate.Limiter // or nil
	onRequest func(Request)

	mu         sync.Mutex
	brake      brake
	stuck      map[target]int
	stuckTotal int
	// unsupported remembers ops that the backend lacked when last tried. They send
	// no request, so they wait for neither the brake nor the limiter.
	unsupported map[Op]bool
}

func newGate(o Options) *gate {
	g := &gate{
		timeout: cmp.Or(o.Timeout, defaultTimeout), onRequest: o.OnRequest,
		brake: newBrake(o.MaxStaleness > 0), stuck: map[target]int{}, unsupported: map[Op]bool{},
	}
	if o.RequestsPerSecond > 0 {
		g.limiter = rate.NewLimiter(rate.Limit(o.RequestsPerSecond), int(min(math.Ceil(o.RequestsPerSecond), math.MaxInt32)))
	}
	return g
}

// send makes one backend call. The error wraps ErrNotFound only for OpLookupByID.
func (g *gate) send(ctx context.Context, op Op, subject string, call func(context.Context) error) error {
	t := target{op: op, subject: subject}
	if err := g.admit(ctx, t); err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	start := time.Now()
	err := g.run(ctx, t, call)
	if errors.Is(err, ErrNotFound) && (op != OpLookupByID || errors.Is(err, ErrThrottled)) {
		err = notAbsence(err)
	}
	unsupported := errors.Is(err, errors.ErrUnsupported) && (op == OpLookupByID || op == OpLookupByName)
	failure := err
	if err != nil && !unsupported && !errors.Is(err, ErrNotFound) {
		failure = fmt.Errorf("%s: %w%s", t, err, advice(err))
	}

	g.mu.Lock()
	g.unsupported[op] = unsupported
	switch {
	case unsupported, err != nil && ctx.Err() != nil: // says nothing about the cloud
	case err == nil, errors.Is(err, ErrNotFound):
		g.brake.succeeded(t)
	default:
		g.brake.failed(time.Now(), t, failure)
	}
	g.mu.Unlock()

	if g.onRequest != nil && !unsupported {
		g.onRequest(Request{Op: op, Duration: time.Since(start), Err: err})
	}
	return failure
}

func advice(err error) string {
	var bug bugError
	switch {
	case errors.As(err, &bug), errors.Is(err, context.Canceled):
		return ""
	case errors.Is(err, ErrThrottled):
		return "; if this lasts, raise the option maxStaleness or set requestsPerSecond"
	case errors.Is(err, context.DeadlineExceeded):
		return "; check the cloud API and the network to it, or raise the option timeout"
	default:
		return "; if that names no fix, check the cloud API and the CCM's credentials"
	}
}

func (g *gate) admit(ctx context.Context, t target) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	g.mu.Lock()
	free := g.unsupported[t.op]
	var err error
	if g.stuck[t] >= maxStuckPerTarget || g.stuckTotal >= maxStuck {
		err = fmt.Errorf("%w: %w", ErrPaused, bugError("ignored its deadline on earlier calls, which still hang until the CCM restarts"))
	} else if !free {
		err = g.brake.admit(time.Now(), t)
	}
	g.mu.Unlock()
	// Most backends' Metadata sends nothing, and the sweep calls it for every node.
	if err != nil || free || g.limiter == nil || t.op == OpMetadata {
		return err
	}
	limited, cancel := g.withDeadline(ctx)
	defer cancel()
	if g.limiter.Wait(limited) != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("%w: the request rate is used up; raise the option requestsPerSecond", ErrPaused))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.brake.throttled(time.Now()) // it may have begun while we waited
}

func (g *gate) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if g.timeout == Off {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, g.timeout)
}

// run returns at the deadline even if call does not.
func (g *gate) run(parent context.Context, t target, call func(context.Context) error) error {
	ctx, cancel := g.withDeadline(parent)
	defer cancel()
	done := make(chan error, 1)
	var finished, abandoned bool // under g.mu
	go func() {
		var err error = bugError("ended its goroutine without an answer")
		defer func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if finished = true; abandoned {
				g.countStuck(t, -1)
			}
			done <- err
		}()
		defer recoverInto(ctx, &err)
		err = call(ctx)
	}()
	select {
	case err := <-done:
		// An SDK that was cut short may report anything, not-found included.
		if err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
		g.mu.Lock()
		if abandoned = !finished; abandoned {
			g.countStuck(t, +1)
		}
		g.mu.Unlock()
	}
	return cmp.Or(parent.Err(), fmt.Errorf("no answer within %s: %w", g.timeout, context.DeadlineExceeded))
}

func (g *gate) countStuck(t target, delta int) {
	g.stuckTotal += delta
	if g.stuck[t] += delta; g.stuck[t] == 0 {
		delete(g.stuck, t)
	}
}

// failing reports whether requests are being rationed because the cloud is failing.
func (g *gate) failing() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.brake.engaged()
}

// recoverInto, when deferred, turns a backend's panic into an error.
func recoverInto(ctx context.Context, err *error) {
	if value := recover(); value != nil {
		*err = bugError(fmt.Sprintf("panicked: %v", value))
		klog.FromContext(ctx).Error(*err, "Recovered from a panic", "stack", string(debug.Stack()))
	}
}
