package instances

// This file has Kubernetes' three calls. Each finds the Node's entry, waits for a fresh status if it
// must, and hands that out.

import (
	"cmp"
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

// A question is one of the three methods of InstancesV2. Each pays only for what it needs.
type question uint8

const (
	askExists question = iota
	askShutdown
	askMetadata
)

// An answer is a decision, with what it rests on.
type answer struct {
	Decision
	// node is the copy that was asked about, and entry is its entry or nil.
	node  *v1.Node
	entry *entry
	// gone is the entry's status if that is the verdict gone.
	gone *trouble
	// These are set if the node has a server.
	server *cloud.Server
	part   *part
	state  mapper.State
	// readAhead is the backend's metadata, if that has been read already.
	readAhead *readMetadata
	metadata  *cloudprovider.InstanceMetadata
}

var nilNodeAnswer = answer{
	Decision: Decision{Verdict: Unknown, Reason: ReasonLookupFailed, Message: "the node is nil; pass the Node to look up"},
}

// InstanceExists returns false only for [Gone], and an error for [Unknown].
func (e *engine) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	a := e.poll(ctx, node, askExists)
	if a.gone != nil {
		e.mu.Lock()
		a.gone.handedOut = true
		if asked := e.asked[a.entry]; asked != nil {
			asked.saidGone = true
		}
		e.mu.Unlock()
	}
	e.report(ctx, a, askExists)
	return a.exists()
}

// InstanceShutdown returns true only for [Shutdown]. For [Gone] its error wraps
// [cloudprovider.InstanceNotFound].
func (e *engine) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	a := e.poll(ctx, node, askShutdown)
	e.report(ctx, a, askShutdown)
	return a.isShutDown()
}

// InstanceMetadata returns a fresh copy of the node's metadata, or an error, and never
// nil, nil. For [Gone] the error wraps [cloudprovider.InstanceNotFound].
func (e *engine) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	a, isDone := e.begin(ctx, node, askMetadata)
	r := reading{began: store.Now(), class: request.OnDemand, direct: true}
	switch en := a.entry; {
	case isDone:
	case mapper.Uninitialized(node):
		failing := func() { e.report(ctx, e.handOut(en, node, true).withFailedMetadata(), askMetadata) }
		a = e.handOut(en, node, e.awaitJoin(ctx, en, failing))
		r.class, r.direct = request.Join, false
	default:
		r = e.prepareSweep(ctx, en)
		a = e.handOut(en, node, e.readAlone(ctx, en, e.lookups(), r))
	}

	a = e.withMetadata(ctx, a, r)
	e.report(ctx, a, askMetadata)
	e.watchers.notify(a)
	return a.instanceMetadata()
}

// poll answers a call of the lifecycle loop.
func (e *engine) poll(ctx context.Context, node *v1.Node, q question) answer {
	a, isDone := e.begin(ctx, node, q)
	if !isDone {
		a = e.handOut(a.entry, node, e.await(ctx, a.entry, e.lookups()))
	}
	switch {
	case q != askShutdown || !a.needsPower():
		return a
	case a.entry == nil:
		return a.withPower(a.part.reader.PowerState(ctx, a.part.reader.NewQuery(node), a.server))
	default:
		return e.handOutPower(a, e.await(ctx, a.entry, e.powerReads()))
	}
}

// begin finds a Node's entry. isDone says that the answer is complete without one.
func (e *engine) begin(ctx context.Context, node *v1.Node, q question) (a answer, isDone bool) {
	if node == nil {
		return nilNodeAnswer, true
	}

	r := e.routeOf(node)
	a = answer{node: node, entry: e.entryFor(node, r, q)}
	switch {
	case r.refusal != nil:
		a.Decision = *r.refusal
		return a, true
	case a.entry == nil:
		return e.judgeOneRead(ctx, node, r), true
	default:
		return a, false
	}
}

// judgeOneRead answers for a Node that has no entry, and so neither a past nor peers.
func (e *engine) judgeOneRead(ctx context.Context, node *v1.Node, r route) answer {
	l := e.lookUp(ctx, subject{node: node, part: r.part}, reading{began: store.Now(), class: request.OnDemand, direct: true})
	l.log(ctx)
	if !l.finding.isAbsence() {
		return answerFor(l)
	}

	rules := Deletion{Never: e.rulesFor(r.part).Never, Misses: 1, Unclaimed: true}
	f := facts{node: node, now: l.read.Time, lookup: l, nodesSynced: node.UID == "" || e.hasSynced()}
	o, _ := rules.judge(newEvidence(node, l.read).afterMiss(l, 0), f)
	// A Node with a UID has no entry only if it has been deleted, and another may have its name.
	if o.held == "" && node.UID != "" {
		o = hold(ReasonNodeChanged, whyChanged)
	}
	return answer{Decision: inPart(l.part, decisionFor(f, o)), node: node}
}

// answerFor puts a look-up into an answer, without the deletion rules. Absence is then a plain error.
func answerFor(l lookup) answer {
	switch l.finding {
	case serverFound:
		d := present(l.part, l.node, l.server, l.server.State)
		return answer{Decision: d, node: l.node, server: l.server, part: l.part, state: l.server.State}
	case readFailed:
		return answer{Decision: inPart(l.part, failed(l.node, l.err)), node: l.node}
	default:
		return answer{Decision: inPart(l.part, absent(l)), node: l.node}
	}
}

// prepareSweep returns how the sweep reads an entry. It waits for a list here and not in the entry's
// job, since a slow one must not hold up a poll of the same node.
func (e *engine) prepareSweep(ctx context.Context, en *entry) reading {
	e.mu.Lock()
	r := reading{began: store.Now(), class: request.Sweep}
	s := en.subject()
	p := cmp.Or(en.part, en.status.part)
	if p == nil || !p.reuses() {
		e.mu.Unlock()
		return r
	}

	// A sweep visits every node, so the lists of all scopes are read side by side when it begins.
	r.demand = demand{{p, s.scope}: p.scopes[s.scope]}
	if s.scope == "" {
		r.demand[listKey{part: p}] += len(e.unbound)
	}
	isDue := !r.began.Time.Before(en.lookup.due)
	if isDue && len(p.scopes) > 1 && r.began.Time.Sub(p.sweptAt) >= p.options.MaxStaleness {
		p.sweptAt = r.began.Time
		for scope, size := range p.scopes {
			q := cloud.Query{Need: store.Need{Class: r.class, Fresh: p.reader.Reuse(r.began), Demand: size}}
			go p.reader.Prefetch(ctx, q, scope)
		}
	}
	e.mu.Unlock()

	if q := r.query(p, s); isDue && q.Demand > 1 {
		p.reader.Prefetch(ctx, q, s.scope)
	}
	return r
}

// handOut turns an entry's status into the answer about a copy of its Node. No other function tells
// Kubernetes that a Node with an entry is gone.
func (e *engine) handOut(en *entry, node *v1.Node, isFresh bool) answer {
	// The reads took time, and Kubernetes acts on whichever Node has the name by now.
	if e.cluster.Load() != nil {
		e.syncEntry(node.Name)
	}
	e.mu.Lock()
	defer e.mu.Unlock()

	now := time.Now()
	s := en.status
	a := answer{node: node, entry: en}
	switch {
	case en.refusal != nil:
		a.Decision = newDecision(node, Unknown, ReasonNodeChanged, whyChanged)
		return a
	case s.trouble != nil && s.trouble.Verdict == Gone:
		isSame := node.Spec.ProviderID == en.node.Spec.ProviderID && !mapper.Reporting(node)
		a.Decision = s.trouble.Decision
		if isSame && now.Before(s.trouble.goneUntil) {
			a.gone = s.trouble
		} else {
			a.Decision = stillThere(node, a.Decision, s.trouble.handedOut && isSame)
		}
		return a
	case s.trouble != nil:
		a.Decision = s.trouble.Decision
	case s.server != nil && (isFresh || s.mayStandIn(en, now)):
		a.Decision = present(s.part, node, s.server, s.server.State)
	default:
		a.Decision = e.stillUnderWay(en.part, node)
		return a
	}

	if s.server != nil {
		a.server, a.part, a.state, a.readAhead = s.server, s.part, s.server.State, s.metadata
	}
	return a
}

// mayStandIn reports whether a server that was found lately can answer while its next read is under way.
// A slow API then causes no errors. A joining node keeps its answer for good, so it waits.
func (s status) mayStandIn(en *entry, now time.Time) bool {
	return s.part.reuses() && !mapper.Uninitialized(en.node) && now.Sub(en.lookup.due) < lateLife
}

func (a answer) needsPower() bool { return a.Verdict == Present && a.part.reader.ReadsPower }

func (e *engine) handOutPower(a answer, isFresh bool) answer {
	e.mu.Lock()
	defer e.mu.Unlock()
	power := a.entry.power
	if power == nil || !isFresh && power.err == nil && (!a.part.reuses() || time.Since(power.due) >= lateLife) {
		a.Decision = e.stillUnderWay(a.part, a.node)
		return a
	}
	return a.withPower(power.state, power.err)
}
