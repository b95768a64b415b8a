package instances

// This file is for a backend whose records do not say whether a server is on.

import (
	"context"
	"time"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/mapper"
)

// A powerStatus is the last answer of the backend's PowerState. It is reused like the server's record.
type powerStatus struct {
	job
	state mapper.State
	// failingSince is the first of the errors in a row, if err is set.
	err          error
	failingSince time.Time
}

func (e *engine) powerReads() kind {
	return kind{round: &e.powerPolls, jobOf: powerJob, classOf: powerClass, run: e.refreshPower}
}

func powerJob(en *entry) *job {
	if s := en.status; s.server == nil || !s.part.reader.ReadsPower || s.server.State.Halted() {
		return nil
	}
	if en.power == nil {
		en.power = &powerStatus{}
	}
	return &en.power.job
}

// forgetPower drops the power state, and ends a read of it that is under way.
func (en *entry) forgetPower() {
	if en.power != nil && en.power.task != nil {
		en.power.task.cancel()
	}
	en.power = nil
}

func powerClass(en *entry) request.Class {
	if en.power.err != nil {
		return request.Retry
	}
	return request.Poll
}

func (e *engine) refreshPower(ctx context.Context, en *entry, r reading) (stored bool) {
	e.mu.Lock()
	s, p, power := en.subject(), en.status.part, en.power
	e.mu.Unlock()
	if s.server == nil || power == nil {
		return false
	}

	state, err := p.reader.PowerState(ctx, r.query(p, s), s.server)
	if ctx.Err() != nil {
		return false
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if power.err == nil {
		power.failingSince = now
	}
	power.state, power.err = state, err
	power.due = r.began.Time.Add(p.options.MaxStaleness)
	if err != nil {
		power.due = backOff(now, power.failingSince, maxErrorBackoff)
	}
	return true
}

// withPower completes the answer for a server that was found with its power state.
func (a answer) withPower(state mapper.State, err error) answer {
	switch {
	case err != nil:
		a.Decision = inPart(a.part, failed(a.node, err))
	case !state.Halted():
	case a.Reason == ReasonTakenOver:
		a.Verdict, a.state = Shutdown, state
	default:
		a.Decision, a.state = present(a.part, a.node, a.server, state), state
	}
	return a
}
