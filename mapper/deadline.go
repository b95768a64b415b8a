package mapper

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

// A call that ignores its deadline leaves a goroutine behind. These limits bound that leak.
const (
	maxStuckPerTarget = 4
	maxStuck          = 1024
)

var errStuck = fmt.Errorf("%w: %w", ErrPaused,
	bugError("ignored its deadline on earlier calls, which still hang until the CCM restarts"))

// A deadlineRunner holds backend calls to their deadline, even if they ignore their context.
type deadlineRunner struct {
	timeout time.Duration // or Off

	mu         sync.Mutex
	stuck      map[target]int // calls that are past their deadline and still running
	stuckTotal int
}

type runningCall struct {
	target target

	// These are guarded by deadlineRunner.mu. err and inTime are set with finished.
	finished  bool
	abandoned bool
	err       error
	inTime    bool
}

func newDeadlineRunner(timeout time.Duration) *deadlineRunner {
	return &deadlineRunner{timeout: cmp.Or(timeout, defaultTimeout), stuck: map[target]int{}}
}

// admit refuses a call while too many earlier ones are stuck.
func (r *deadlineRunner) admit(t target) error {
	r.mu.Lock()
	defer r.mu.Unlock()

	// A target without a stuck call always gets one try, however many others have.
	if r.stuck[t] >= maxStuckPerTarget || r.stuck[t] > 0 && r.stuckTotal >= maxStuck {
		return errStuck
	}
	return nil
}

func (r *deadlineRunner) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.timeout == Off {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, r.timeout)
}

// run returns at the deadline even if call does not. It turns a panic into an error.
func (r *deadlineRunner) run(parent context.Context, t target, call backendCall) error {
	ctx, cancel := r.withDeadline(parent)
	defer cancel()

	running := &runningCall{target: t}
	go func() {
		var err error = bugError("ended its goroutine without an answer")
		defer func() {
			r.finish(running, err, ctx.Err() == nil)
			cancel() // This wakes the caller.
		}()
		defer recoverInto(ctx, &err)
		err = call(ctx)
	}()
	<-ctx.Done()

	// An SDK that was cut short may report anything, not-found included.
	if !r.abandon(running) && (running.err == nil || running.inTime) {
		return running.err
	}
	return cmp.Or(parent.Err(), fmt.Errorf("no answer within %s: %w", r.timeout, context.DeadlineExceeded))
}

// abandon returns false if the call has finished.
func (r *deadlineRunner) abandon(call *runningCall) bool {
	r.mu.Lock()
	defer r.mu.Unlock()

	if call.finished {
		return false
	}
	call.abandoned = true
	r.stuck[call.target]++
	r.stuckTotal++
	return true
}

func (r *deadlineRunner) finish(call *runningCall, err error, inTime bool) {
	r.mu.Lock()
	defer r.mu.Unlock()

	call.finished = true
	call.err = err
	call.inTime = inTime
	if !call.abandoned {
		return
	}
	r.stuckTotal--
	r.stuck[call.target]--
	if r.stuck[call.target] == 0 {
		delete(r.stuck, call.target)
	}
}

// recoverInto, when deferred, turns a backend's panic into an error.
func recoverInto(ctx context.Context, err *error) {
	if value := recover(); value != nil {
		*err = bugError(fmt.Sprintf("panicked: %v", value))
		klog.FromContext(ctx).Error(*err, "Recovered from a panic", "stack", string(debug.Stack()))
	}
}
