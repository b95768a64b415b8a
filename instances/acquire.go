package instances

// This file lets only one question at a time look a node up, so that the second can use what the
// first has learned.

import (
	"context"
	"time"
)

const acquireLimit = 2 * time.Second

// acquire waits for a look-up of the node that is under way. It returns false if that takes too
// long: the sweep may be waiting for a slow list, which must not delay a taint.
func (t *tracker) acquire(ctx context.Context, s *nodeState) bool {
	for {
		idle := t.tryAcquire(s)
		if idle == nil {
			return true
		}
		select {
		case <-idle:
		case <-time.After(acquireLimit):
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// tryAcquire returns nil on success, and else the channel to wait for.
func (t *tracker) tryAcquire(s *nodeState) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()

	if !s.busy {
		s.busy = true
		return nil
	}
	if s.idle == nil {
		s.idle = make(chan struct{})
	}
	return s.idle
}

func (t *tracker) release(s *nodeState) {
	t.mu.Lock()
	defer t.mu.Unlock()

	s.busy = false
	if s.idle != nil {
		close(s.idle)
		s.idle = nil
	}
}
