package nodesync

// This file has every rule of the out-of-service taint.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/mapper"
)

const (
	// taintAnnotation has the timeAdded of the taint that we set. It tells that taint, also after a
	// restart, from one that someone else has put in its place.
	taintAnnotation = "nodesync.instancekit/out-of-service"
	taintValue      = "nodeshutdown"

	// writeTimeout is how long after the second read the taint may still be sent.
	writeTimeout = 10 * time.Second

	checkWorkers = 16
	liftWorkers  = 2
)

var errNotStopped = errors.New("the server is not known to be stopped")

// A silence is one unbroken time in which a Node's kubelet does not report. Any report changes one
// of the times, so it shows even if the informer has missed it.
type silence struct {
	uid                   types.UID
	heartbeat, transition int64 // of the Ready condition, in Unix seconds
}

func silenceOf(node *v1.Node) silence {
	s := silence{uid: node.UID}
	if _, ready := nodeutil.GetNodeCondition(&node.Status, v1.NodeReady); ready != nil {
		s.heartbeat = ready.LastHeartbeatTime.Unix()
		s.transition = ready.LastTransitionTime.Unix()
	}
	return s
}

// A firstRead is a direct read that showed a silent node's server stopped.
type firstRead struct {
	silence silence
	ended   time.Time
}

type tainter struct {
	adapter Adapter
	nodes   corelisters.NodeLister
	writer  writer
	after   time.Duration // zero if it only lifts

	// Lifting has its own queue, so that it never waits for the cloud.
	checks, lifts queue

	mu         sync.Mutex
	firstReads map[string]firstRead // by Node name
}

func newTainter(adapter Adapter, nodes corelisters.NodeLister, w writer, after time.Duration) *tainter {
	return &tainter{
		adapter:    adapter,
		nodes:      nodes,
		writer:     w,
		after:      after,
		checks:     newQueue(nodes, time.Second, 2*time.Minute),
		lifts:      newWriteQueue(nodes),
		firstReads: map[string]firstRead{},
	}
}

func (t *tainter) start(ctx context.Context) {
	t.checks.start(ctx, checkWorkers, t.check)
	t.lifts.start(ctx, liftWorkers, t.lift)
}

func (t *tainter) nodeStored(old, node *v1.Node, _ bool) {
	if needsLifting(node) {
		t.lifts.Add(node.Name)
	}

	switch {
	case !t.isCandidate(node):
		t.forget(node.Name)
		t.checks.Forget(node.Name)
	case old == nil || !t.isCandidate(old) || silenceOf(old) != silenceOf(node):
		t.checks.Add(node.Name)
	}
}

func (t *tainter) nodeDeleted(name string) { t.forget(name) }

// isCandidate reports whether the node's server is worth a direct read.
//
// The shutdown taint proves nothing, as it may come from the cache. Waiting for it keeps a network
// partition, which silences many running servers, from costing a request for each.
func (t *tainter) isCandidate(node *v1.Node) bool {
	return t.after > 0 &&
		node.Spec.ProviderID != "" &&
		!mapper.Reporting(node) &&
		hasTaint(node, cloudproviderapi.TaintNodeShutdown) &&
		!hasTaint(node, v1.TaintNodeOutOfService)
}

// check makes the read at one end of the time. Any answer but "stopped" starts the time again.
func (t *tainter) check(ctx context.Context, node *v1.Node) error {
	if !t.isCandidate(node) {
		return nil
	}
	first, hasFirst := t.firstRead(node)
	if left := t.after - time.Since(first.ended); hasFirst && left > 0 {
		t.checks.AddAfter(node.Name, left)
		return nil
	}

	stopped, err := t.adapter.IsStopped(ctx, node)
	if err != nil || !stopped {
		t.forget(node.Name)
		return errors.Join(errNotStopped, err)
	}

	// The Node may have changed during the read. If it is a candidate anew, it is queued already.
	current, err := t.nodes.Get(node.Name)
	if err != nil {
		return err
	}
	if !t.isCandidate(current) || silenceOf(current) != silenceOf(node) {
		return nil
	}

	if !hasFirst {
		t.remember(node)
		t.checks.AddAfter(node.Name, t.after)
		return nil
	}
	if _, stillHasFirst := t.firstRead(current); !stillHasFirst {
		return nil
	}
	return t.taint(ctx, current)
}

// taint sets the taint. If that fails, the next try begins with a new read.
func (t *tainter) taint(ctx context.Context, node *v1.Node) error {
	now := metav1.Now()
	stamp := stampOf(now)
	taint := v1.Taint{
		Key:       v1.TaintNodeOutOfService,
		Value:     taintValue,
		Effect:    v1.TaintEffectNoExecute,
		TimeAdded: &now,
	}

	p := newPatch(node)
	p.Spec.Taints = append(slices.Clone(node.Spec.Taints), taint)
	p.Metadata.Annotations[taintAnnotation] = &stamp
	p.describe(reasonOutOfService, fmt.Sprintf(
		"The kubelet is silent and the server %s has been stopped for %s, so the Node is out of service: "+
			"its pods and volumes move to other nodes", node.Spec.ProviderID, t.after))

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return t.writer.apply(ctx, p)
}

// lift does not wait for Ready, because the taint itself can evict what the node needs to become so.
func (t *tainter) lift(ctx context.Context, node *v1.Node) error {
	if !needsLifting(node) {
		return nil
	}

	at := indexOfOwnTaint(node)
	p := newPatch(node)
	p.Spec.Taints = slices.Delete(slices.Clone(node.Spec.Taints), at, at+1)
	p.Metadata.Annotations[taintAnnotation] = nil
	p.describe(reasonBackInService, "The kubelet reports again, so the out-of-service taint is lifted")
	return t.writer.apply(ctx, p)
}

func needsLifting(node *v1.Node) bool { return mapper.Reporting(node) && indexOfOwnTaint(node) >= 0 }

func indexOfOwnTaint(node *v1.Node) int {
	return slices.IndexFunc(node.Spec.Taints, func(t v1.Taint) bool {
		return t.Key == v1.TaintNodeOutOfService && t.Value == taintValue && t.Effect == v1.TaintEffectNoExecute &&
			t.TimeAdded != nil && stampOf(*t.TimeAdded) == node.Annotations[taintAnnotation]
	})
}

func stampOf(t metav1.Time) string { return t.UTC().Format(time.RFC3339) }

func hasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

// firstRead returns the first read, if there has been one in the Node's present silence.
func (t *tainter) firstRead(node *v1.Node) (firstRead, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, ok := t.firstReads[node.Name]
	return first, ok && first.silence == silenceOf(node)
}

func (t *tainter) remember(node *v1.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.firstReads[node.Name] = firstRead{silence: silenceOf(node), ended: time.Now()}
}

func (t *tainter) forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.firstReads, name)
}
