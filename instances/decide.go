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

// An answerer is an adapter, or what a Combined has for the nodes that no one part owns.
type answerer interface {
	answer(context.Context, inquiry) answer
}

// An inquiry is one question about one node.
type inquiry struct {
	node     *v1.Node
	question question
	start    time.Time
	// onlyCached asks for the zero answer in place of any wait.
	onlyCached bool
	// readOnly records and reports nothing. direct also bypasses the cache and the back-off.
	readOnly, direct bool

	answerer answerer
	part     string // the answerer's name in a Combined
	tracker  *tracker
	state    *nodeState // in tracker; nil if node is
}

func newInquiry(a answerer, t *tracker, node *v1.Node, q question) inquiry {
	in := inquiry{node: node, question: q, start: time.Now(), answerer: a, tracker: t}
	if node != nil {
		in.state = t.get(node, in.start)
	}
	return in
}

// of returns the same question, to be recorded in another part's tracker.
func (in inquiry) of(t *tracker) inquiry {
	in.tracker = t
	in.state = t.get(in.node, in.start)
	return in
}

func (in inquiry) purpose() mapper.Purpose {
	switch {
	case in.onlyCached:
		return mapper.Cached
	case in.direct:
		return mapper.Proof
	case in.question == askMetadata:
		return mapper.Sweep
	default:
		return mapper.Poll
	}
}

// ask waits for the answer, however long the cloud takes.
func ask(ctx context.Context, in inquiry) answer {
	if in.node == nil {
		const message = "the node is nil; pass the Node to look up"
		return answer{Decision: Decision{Verdict: Unknown, Reason: ReasonLookupFailed, Message: message}}
	}
	return in.answerer.answer(ctx, in)
}

func (i *Instances[S]) answer(ctx context.Context, in inquiry) answer {
	var server mapper.Server[S]
	d := i.decide(ctx, in, &server)
	if d.Verdict == "" {
		return answer{}
	}
	a := i.complete(ctx, in, &server, d)
	a.Part = in.part
	i.reporter.decision(ctx, in, a.Decision)
	return a
}

// decide returns the decision that the look-up supports. It fills in the server if that was found.
func (i *Instances[S]) decide(ctx context.Context, in inquiry, server *mapper.Server[S]) Decision {
	if by := i.exclusion(in.node); by != "" {
		i.tracker.dropHold(in)
		return excluded(in.node, by)
	}

	if i.tracker.cacheOn && !in.direct {
		// The sweep and the lifecycle loop go through the nodes in the same order. Once one catches
		// up with the other they would both pay for each failing node, so the second waits here.
		if !in.onlyCached && i.tracker.acquire(ctx, in.state) {
			defer i.tracker.release(in.state)
		}
		if last, ok := i.tracker.backingOff(in); ok {
			return last
		}
	}

	var err error
	*server, err = i.mapper.Find(ctx, in.node, in.purpose())
	if in.onlyCached && errors.Is(err, mapper.ErrPaused) {
		return Decision{}
	}
	o := i.observe(ctx, in, server, err)
	if i.tracker.staysHealthy(in, &o) {
		return o.result
	}
	r := i.tracker.applyRules(in, &o)
	return i.tracker.record(in, &o, r)
}

// complete makes the further call that a question needs, if the server was found.
func (i *Instances[S]) complete(ctx context.Context, in inquiry, server *mapper.Server[S], d Decision) answer {
	switch {
	case in.question == askMetadata && d.found():
		return i.withMetadata(ctx, in, server, d)
	case in.question == askShutdown && d.Verdict == Present && i.power != nil:
		return answer{Decision: i.withPowerState(ctx, in.node, *server, d)}
	default:
		return answer{Decision: d}
	}
}

// observe adds to the result of a look-up whatever else the deletion rules need.
func (i *Instances[S]) observe(ctx context.Context, in inquiry, server *mapper.Server[S], err error) observation {
	o := observation{node: in.node, start: in.start, state: server.State, finding: findingOf(ctx, server.State, err)}
	o.result = describeLookup(in.node, o.finding, server.ID.String(), server.State, err)
	if o.finding == serverFound || in.readOnly {
		return o
	}
	o.end = time.Now()
	o.nodesSynced = i.nodes.synced()
	o.current = i.nodes.current(in.node)

	// The other reads cost requests, so a trial judgment says which of them matter.
	trial, evidence := i.deletion.judge(i.tracker.evidence(in.state), &o)
	switch {
	case trial.needsWitnesses:
		id, _ := i.mapper.IDs().Parse(in.node.Spec.ProviderID) // It is zero for a node without one.
		o.witnesses = i.witnesses.consult(ctx, hearing{
			name:      in.node.Name,
			domain:    domainOf(in.node, id),
			evidence:  evidence,
			announced: evidence.isAnnounced(in.node),
		})
	case trial.held == ReasonContradicted && in.node.Spec.ProviderID != "":
		namesake, _ := i.mapper.Namesake(ctx, in.node) // It only improves the message.
		o.namesake = namesake.ID.String()
	}
	o.current = i.nodes.current(in.node)
	o.currentIsExcluded = i.Excludes(o.current)
	return o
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
	err := i.mapper.DoForNode(ctx, mapper.OpPowerState, node, server.ID, func(ctx context.Context) (err error) {
		state, err = i.power.PowerState(ctx, server.Raw)
		return err
	})
	if err != nil {
		return failed(node, err)
	}
	if state.Halted() {
		return present(node, server.ID.String(), state)
	}
	return d
}
