package instances

// This file is the path of a question: observe, judge, record, report.

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/mapper"
)

// A question is one of the three methods of InstancesV2. Each pays only for what it needs.
type question int

const (
	askExists question = iota
	askShutdown
	askMetadata
)

// An answer is a decision, with the metadata if that was asked for and the server was found.
type answer struct {
	Decision
	metadata *cloudprovider.InstanceMetadata
}

var nilNodeDecision = Decision{
	Verdict: Unknown,
	Reason:  ReasonLookupFailed,
	Message: "the node is nil; pass the Node to look up",
}

func (i *Instances[S]) ask(ctx context.Context, node *v1.Node, q question) answer {
	if node == nil {
		return answer{Decision: nilNodeDecision}
	}
	start := time.Now()
	state := i.tracker.get(node, start)

	d, server := i.decide(ctx, state, node, q, start)
	a := answer{Decision: d}
	switch {
	case q == askMetadata && d.found():
		a = i.withMetadata(ctx, node, server, d)
	case q == askShutdown && d.Verdict == Present && i.power != nil:
		a.Decision = i.withPowerState(ctx, node, server, d)
	}

	// The cancellation of a question is no news about its node.
	isNews := ctx.Err() == nil && i.tracker.isNews(state, a.Decision, q)
	i.reporter.decision(ctx, node, a.Decision, isNews)
	return a
}

// decide returns the decision that the look-up supports, and the server if it was found.
func (i *Instances[S]) decide(
	ctx context.Context, state *nodeState, node *v1.Node, q question, start time.Time,
) (Decision, mapper.Server[S]) {
	if by := i.exclusion(node); by != "" {
		return excluded(node, by), mapper.Server[S]{}
	}

	if i.options.MaxStaleness > 0 {
		// The sweep and the lifecycle loop go through the nodes in the same order. Once one catches
		// up with the other they would both pay for each failing node, so the second waits here.
		if state.acquire(ctx) {
			defer state.release()
		}
		if last, ok := i.tracker.backingOff(state, node); ok {
			return last, mapper.Server[S]{}
		}
	}

	o, server := i.observe(ctx, state, node, q, start)
	return i.tracker.judgeAndRecord(state, o), server
}

// observe does every read that the deletion rules need.
func (i *Instances[S]) observe(
	ctx context.Context, state *nodeState, node *v1.Node, q question, start time.Time,
) (observation, mapper.Server[S]) {
	purpose := mapper.Poll
	if q == askMetadata {
		purpose = mapper.Sweep
	}
	server, err := i.mapper.Find(ctx, node, purpose)

	o := observation{node: node, start: start, finding: findingOf(ctx, server.State, err)}
	o.result = describeLookup(node, o.finding, server.ID.String(), server.State, err)
	if o.finding == serverFound {
		return o, server
	}
	o.end = time.Now()

	// Witnesses cost requests, so they are read only if every earlier rule lets the Node go.
	o.nodesSynced = i.nodes.synced()
	if r, _ := i.deletion.judge(i.tracker.evidence(state), o); r.needsWitnesses {
		o.witnesses = i.witnesses.consult(ctx, node)
	}
	o.current = i.nodes.current(node)
	return o, server
}

func findingOf(ctx context.Context, state mapper.State, err error) finding {
	switch {
	case err == nil && state == mapper.StateTerminated:
		return serverTerminated
	case err == nil:
		return serverFound
	case errors.Is(err, mapper.ErrNotFound):
		return serverMissing
	case errors.Is(err, mapper.ErrPaused), isForeign(err), ctx.Err() != nil:
		return nothingRead
	default:
		return readFailed
	}
}

// withPowerState asks a backend whose servers do not say whether they are on.
func (i *Instances[S]) withPowerState(
	ctx context.Context, node *v1.Node, server mapper.Server[S], d Decision,
) Decision {
	var state mapper.State
	err := i.mapper.Do(ctx, mapper.OpPowerState, server.ID, func(ctx context.Context) (err error) {
		state, err = i.power.PowerState(ctx, server.Raw)
		return err
	})
	if err != nil {
		return failed(node, err)
	}
	if state == mapper.StateStopped {
		return present(node, server.ID.String(), state)
	}
	return d
}
