package instances

// This file runs a candidate beside the adapter that decides. shadow_compare.go compares their answers.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"

	"github.com/instancekit/instancekit/mapper"
)

const (
	// maxShadowCalls is how many of the candidate's calls of one kind may be under way.
	maxShadowCalls = 100
	// shadowTimeout is the deadline of each of them.
	shadowTimeout = 2 * time.Minute
	// maxShadowLogs is how many log lines are remembered, so that they are not repeated.
	maxShadowLogs = 50_000
)

// Shadow returns an InstancesV2 that gives Kubernetes the answers of present, and compares them with
// those of candidate. It never waits for an answer of candidate, and survives a panic in one.
//
// Each difference is logged once for each Node and outcome. The observers get every comparison, as
// observe.CountComparison does for a metric. They are called concurrently, and must not block.
//
// The result has the methods SetInformers, which it passes on to both, and Initialize, which it passes
// on to present alone. So candidate gets no client, and writes nothing.
func Shadow(present, candidate cloudprovider.InstancesV2, observers ...func(Comparison)) cloudprovider.InstancesV2 {
	return &shadow{
		present:   present,
		candidate: candidate,
		observers: observers,
		logged:    lru.New(maxShadowLogs),
		underWay:  map[Call]map[string]bool{CallJoin: {}, CallMetadata: {}, CallExists: {}, CallShutdown: {}},
	}
}

type shadow struct {
	present, candidate cloudprovider.InstancesV2
	observers          []func(Comparison)

	mu     sync.Mutex // protects the following fields
	logged *lru.Cache // its keys are loggedOutcomes
	// underWay has the names of the Nodes that the candidate is being asked about. Each kind of call has
	// its own limit, so that joins which hang do not crowd out the rest.
	underWay map[Call]map[string]bool
}

type loggedOutcome struct {
	name    string
	uid     types.UID
	outcome Outcome
}

// A reply is the result of any of the three methods.
type reply struct {
	yes      bool
	metadata *cloudprovider.InstanceMetadata
	err      error
}

// Initialize passes Kubernetes' call on to the present adapter.
func (s *shadow) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	type initializer interface {
		Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{})
	}
	if present, ok := s.present.(initializer); ok {
		present.Initialize(clients, stop)
	}
}

// SetInformers passes Kubernetes' call on to both adapters.
func (s *shadow) SetInformers(factory informers.SharedInformerFactory) {
	if present, ok := s.present.(cloudprovider.InformerUser); ok {
		present.SetInformers(factory)
	}

	defer func() {
		if value := recover(); value != nil {
			klog.ErrorS(nil, "Shadow: the candidate's SetInformers panicked", "value", value)
		}
	}()
	if candidate, ok := s.candidate.(cloudprovider.InformerUser); ok {
		candidate.SetInformers(factory)
	}
}

func (s *shadow) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	r := s.askBoth(ctx, CallExists, node)
	return r.yes, r.err
}

func (s *shadow) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	r := s.askBoth(ctx, CallShutdown, node)
	return r.yes, r.err
}

func (s *shadow) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	call := CallMetadata
	if node != nil && mapper.Uninitialized(node) {
		call = CallJoin
	}
	r := s.askBoth(ctx, call, node)
	return r.metadata, r.err
}

// askBoth returns the present adapter's reply. The candidate starts at the same time, so that both see
// the same cloud, and the Node before Kubernetes has acted on that reply.
func (s *shadow) askBoth(ctx context.Context, call Call, node *v1.Node) reply {
	if node == nil {
		return ask(ctx, s.present, call, node)
	}
	if !s.begin(call, node.Name) {
		s.record(ctx, call, node, difference{OutcomeSkipped, "the candidate has not answered earlier calls yet"})
		return ask(ctx, s.present, call, node)
	}

	presents := make(chan reply, 1)
	defer close(presents) // The comparison must end even if the present adapter panics.
	go s.compare(context.WithoutCancel(ctx), call, node.DeepCopy(), presents)

	r := ask(ctx, s.present, call, node)
	presents <- r.clone()
	return r
}

func ask(ctx context.Context, adapter cloudprovider.InstancesV2, call Call, node *v1.Node) (r reply) {
	switch call {
	case CallExists:
		r.yes, r.err = adapter.InstanceExists(ctx, node)
	case CallShutdown:
		r.yes, r.err = adapter.InstanceShutdown(ctx, node)
	default:
		r.metadata, r.err = adapter.InstanceMetadata(ctx, node)
	}
	return r
}

func (s *shadow) begin(call Call, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.underWay[call]
	if names[name] || len(names) >= maxShadowCalls {
		return false
	}
	names[name] = true
	return true
}

func (s *shadow) end(call Call, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.underWay[call], name)
}

// compare asks the candidate, waits for the present adapter's reply, and records the outcome.
func (s *shadow) compare(ctx context.Context, call Call, node *v1.Node, presents <-chan reply) {
	defer s.end(call, node.Name)

	// Once the present adapter has given a joining Node its provider ID, the candidate would go by
	// that, and its matchers would never be put to the test.
	candidate := s.askCandidate(ctx, call, node, call == CallJoin)
	present, ok := <-presents
	if !ok {
		return
	}

	// A read that is reused may be from just before the server was stopped, started or deleted.
	mayBeStale := call == CallShutdown || call == CallExists && candidate.yes
	if mayBeStale && present.err == nil && candidate.err == nil && present.yes != candidate.yes && s.isOurs() {
		candidate = s.askCandidate(ctx, call, node, true)
	}

	for _, d := range differences(call, node, present, candidate) {
		s.record(ctx, call, node, d)
	}
}

// A router is one of this package's adapters, or embeds one.
type router interface{ routeOf(*v1.Node) route }

func (s *shadow) isOurs() bool {
	_, ok := s.candidate.(router)
	return ok
}

// askCandidate gives the candidate a copy of the Node. With oneRead, an adapter of this package judges
// that copy by itself, on one fresh read.
func (s *shadow) askCandidate(ctx context.Context, call Call, node *v1.Node, oneRead bool) (r reply) {
	defer func() {
		if value := recover(); value != nil {
			r = reply{err: fmt.Errorf("it panicked: %v", value)}
		}
	}()
	if s.candidate == nil {
		return reply{err: errors.New("it is nil; pass the adapter to try out")}
	}

	node = node.DeepCopy()
	if ours, ok := s.candidate.(router); ok {
		// The answers about a Node that is left alone repeat what it has, and would pass for agreement.
		if refusal := ours.routeOf(node).refusal; refusal != nil {
			return reply{err: decisionError{*refusal}}
		}
		if oneRead {
			node.UID = ""
		}
	}

	ctx, cancel := context.WithTimeout(ctx, shadowTimeout)
	defer cancel()
	return ask(ctx, s.candidate, call, node)
}

func (s *shadow) record(ctx context.Context, call Call, node *v1.Node, d difference) {
	if d.outcome != OutcomeAgreed && s.isFirst(loggedOutcome{node.Name, node.UID, d.outcome}) {
		klog.FromContext(ctx).Info("Shadow comparison",
			"node", klog.KObj(node), "call", call, "outcome", d.outcome, "detail", d.detail)
	}
	for _, observe := range s.observers {
		if observe != nil {
			observe(Comparison{Node: node.Name, Call: call, Outcome: d.outcome, Detail: d.detail})
		}
	}
}

func (s *shadow) isFirst(key loggedOutcome) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isKnown := s.logged.Get(key)
	s.logged.Add(key, nil)
	return !isKnown
}
