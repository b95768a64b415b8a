package request

import (
	"container/list"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxInFlight bounds the calls of each class. The classes do not share their places, so calls that
// hang for failing nodes never keep a joining node waiting.
var maxInFlight = [classes]int{Join: 32, Poll: 32, Confirm: 32, Retry: 16, Sweep: 16, OnDemand: 16}

// fairTurn makes every so many turns begin with another class than the first, so that none starves.
const fairTurn = 3

// A Queue holds the requests for one API until it is their turn. It is safe for concurrent use, and
// has no goroutine of its own.
type Queue struct {
	timeout time.Duration // of a call; there is none if it is not positive
	limiter *rate.Limiter // or nil; it may be shared with other queues

	mu sync.Mutex // protects the following fields
	// lanes holds every waiting request. No lane is empty, and the one that waited longest is first.
	lanes    [classes][]*lane
	waiting  int
	inFlight [classes]int
	turns    int
	timer    *time.Timer // dispatches when the next lane opens
	// lastFailure is the error of the last call, or nil if that worked.
	lastFailure error
	// hung counts the calls that are past their deadline and still running, by subject.
	hung      map[string]int
	throttles throttles
	outages   outages
}

// A lane holds the waiting requests that the same throttles and outages apply to.
type lane struct {
	request Request   // one of them
	turns   list.List // of chan struct{}, oldest first
	// fromBack alternates. A node with news then passes a long backlog, and the backlog still moves.
	fromBack bool
}

// NewQueue returns a queue whose calls have a deadline, and keep to the limiter unless that is nil.
func NewQueue(timeout time.Duration, limiter *rate.Limiter) *Queue {
	return &Queue{timeout: timeout, limiter: limiter, hung: map[string]int{}}
}

// NewLimiter returns the limiter for a rate, with bursts of one second's worth. It is nil for 0.
func NewLimiter(perSecond float64) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(min(math.Ceil(perSecond), math.MaxInt32)))
}

// Backlog returns the number of requests that wait for their turn.
func (q *Queue) Backlog() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting
}

// LastFailure returns the error of the last call, or nil if that worked. It says why others wait.
func (q *Queue) LastFailure() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lastFailure
}

// acquire waits for the request's turn. After nil, the caller must call release.
func (q *Queue) acquire(ctx context.Context, r Request, giveUp time.Time) error {
	q.mu.Lock()
	notBefore, err := q.admitLocked(r, giveUp)
	q.mu.Unlock()
	if err != nil {
		return err
	}
	// A lane does not know its subjects, so the throttle of one is waited out here.
	if err := Sleep(ctx, time.Until(notBefore)); err != nil || r.Unsupported {
		return err
	}

	turn := make(chan struct{})
	leave := q.enqueue(r, turn)
	for {
		select {
		case <-turn:
			return nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(max(time.Until(giveUp), time.Second)):
			q.mu.Lock()
			_, err = q.admitLocked(r, giveUp)
			q.mu.Unlock()
		}
		if err != nil && leave() {
			return err
		}
	}
}

// admitLocked refuses a request that would have to wait for longer than its caller can. Otherwise it
// returns the end of the throttles that apply to it.
func (q *Queue) admitLocked(r Request, giveUp time.Time) (notBefore time.Time, err error) {
	now := time.Now()
	if q.hung[r.Subject] >= maxHung {
		return now, errHung
	}
	stop := q.throttles.stopOf(r)
	if stop.until.After(now) && stop.until.After(giveUp) {
		return now, paused(stop.until.Sub(now), stop.cause)
	}
	if trialAt, cause := q.outages.nextTrial(r, now); r.Class.isSerial() && trialAt.Sub(now) > serialPatience {
		return now, paused(trialAt.Sub(now), cause)
	}
	return stop.until, nil
}

// enqueue closes turn when the request may be sent. leave returns false if that has happened.
func (q *Queue) enqueue(r Request, turn chan struct{}) (leave func() bool) {
	q.mu.Lock()
	defer q.mu.Unlock()

	at := slices.IndexFunc(q.lanes[r.Class], func(l *lane) bool {
		return l.request.Op == r.Op && l.request.Scope == r.Scope && l.request.Domain == r.Domain
	})
	if at < 0 {
		at = len(q.lanes[r.Class])
		shared := Request{Class: r.Class, Op: r.Op, Scope: r.Scope, Domain: r.Domain}
		q.lanes[r.Class] = append(q.lanes[r.Class], &lane{request: shared})
	}
	l := q.lanes[r.Class][at]
	place := l.turns.PushBack(turn)
	q.waiting++
	q.dispatchLocked()

	return func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		select {
		case <-turn:
			return false
		default:
			q.removeLocked(l, place)
			return true
		}
	}
}

// removeLocked takes a request from its lane, and moves the lane behind the others.
func (q *Queue) removeLocked(l *lane, place *list.Element) {
	l.turns.Remove(place)
	q.waiting--

	lanes := &q.lanes[l.request.Class]
	*lanes = slices.DeleteFunc(*lanes, func(other *lane) bool { return other == l })
	if l.turns.Len() > 0 {
		*lanes = append(*lanes, l)
	}
}

// dispatchLocked gives turns until no request may be sent, and sets the timer for the next.
func (q *Queue) dispatchLocked() {
	if q.timer != nil {
		q.timer.Stop()
	}
	for {
		now := time.Now()
		l, opensAt := q.nextLaneLocked(now)
		if l == nil {
			return
		}
		if !opensAt.After(now) && q.limiter != nil && !q.limiter.AllowN(now, 1) {
			seconds := (1 - q.limiter.TokensAt(now)) / float64(q.limiter.Limit())
			opensAt = now.Add(time.Duration(min(seconds, time.Minute.Seconds())*float64(time.Second)) + 1)
		}
		if opensAt.After(now) {
			q.timer = time.AfterFunc(opensAt.Sub(now), q.dispatch)
			return
		}

		place := l.turns.Front()
		if l.fromBack {
			place = l.turns.Back()
		}
		l.fromBack = !l.fromBack
		q.removeLocked(l, place)
		q.inFlight[l.request.Class]++
		q.turns++
		q.throttles.sent(now)
		q.outages.sent(l.request, now)
		close(place.Value.(chan struct{}))
	}
}

func (q *Queue) dispatch() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dispatchLocked()
}

// nextLaneLocked returns the lane whose turn it is, or else the one that opens first. It returns nil
// if nothing can be sent until a call ends.
func (q *Queue) nextLaneLocked(now time.Time) (next *lane, opensAt time.Time) {
	first := 0
	if q.turns%fairTurn == fairTurn-1 {
		first = q.turns / fairTurn
	}
	for i := range int(classes) {
		class := (first + i) % int(classes)
		if q.inFlight[class] >= maxInFlight[class] {
			continue
		}
		for _, l := range q.lanes[class] {
			trialAt, _ := q.outages.nextTrial(l.request, now)
			at := latest(trialAt, latest(q.throttles.stopOf(l.request).until, q.throttles.nextSlot()))
			if !at.After(now) {
				return l, at
			}
			if next == nil || at.Before(opensAt) {
				next, opensAt = l, at
			}
		}
	}
	return next, opensAt
}

// release ends a call, and learns from its result. It reports whether calls like it only fail.
func (q *Queue) release(r Request, sent time.Time, err error, abandoned bool) (inOutage bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.dispatchLocked()
	if !r.Unsupported {
		q.inFlight[r.Class]--
	}

	throttle := asThrottle(err)
	switch {
	case abandoned, errors.Is(err, errors.ErrUnsupported):
		// Neither says anything about the cloud.
	case err == nil, errors.Is(err, ErrNotFound):
		q.lastFailure = nil
		q.throttles.speedUp()
		q.outages.succeeded(r)
	default:
		q.lastFailure = err
		if throttle != nil {
			q.throttles.refused(r, throttle)
		}
		if throttle == nil || throttle.wait == 0 {
			return q.outages.failed(r, sent, err)
		}
	}
	return false
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
