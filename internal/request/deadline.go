package request

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"k8s.io/klog/v2"
)

// maxHung bounds the goroutines that calls about one subject leave behind by ignoring their deadline.
const maxHung = 4

var errHung = fmt.Errorf("%w: %w", ErrPaused,
	Bug("ignored its deadline on earlier calls, which still hang until the CCM restarts"))

// callWithDeadline returns at the deadline even if call does not. It turns a panic into an error.
func callWithDeadline[T any](
	parent context.Context, q *Queue, r Request, call func(context.Context) (T, error),
) (T, error) {
	ctx, cancel := withTimeout(parent, q.timeout)
	defer cancel()

	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		o := outcome{err: Bug("ended its goroutine without an answer")}
		defer func() { done <- o }()
		defer Recover(ctx, &o.err)
		o.result, o.err = call(ctx)
	}()

	select {
	case o := <-done:
		// An SDK that was cut short may report anything, not-found included.
		if o.err == nil || ctx.Err() == nil {
			return o.result, o.err
		}
	case <-ctx.Done():
		q.countHung(r.Subject, +1)
		go func() {
			<-done
			q.countHung(r.Subject, -1)
		}()
	}
	var none T
	return none, cmp.Or(parent.Err(), fmt.Errorf("no answer within %s: %w", q.timeout, context.DeadlineExceeded))
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

func (q *Queue) countHung(subject string, change int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.hung[subject] += change
	if q.hung[subject] == 0 {
		delete(q.hung, subject)
	}
}

// Recover turns a backend's panic into an error. It must be deferred.
func Recover(ctx context.Context, err *error) {
	if value := recover(); value != nil {
		*err = Bug(fmt.Sprintf("panicked: %v", value))
		klog.FromContext(ctx).Error(*err, "Recovered from a panic", "stack", string(debug.Stack()))
	}
}
