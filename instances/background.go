package instances

// This file is all that runs without a call from Kubernetes. It retries the nodes in trouble, and
// writes their conditions.

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

const (
	// clientName is that of Kubernetes' own node controller, whose rights are all that is needed.
	clientName = "node-controller"
	// writesPerSecond is half of a client's default rate.
	writesPerSecond = 10
	// minRetryInterval is the least time between two reads that the background makes for one node.
	minRetryInterval = 10 * time.Second
)

// Initialize starts the work in the background, until stop is closed. Pass on the call that Kubernetes
// makes to your cloud. A Node that is held or stuck then gets the condition [NodeCondition], is retried
// without Kubernetes' back-off, and keeps its evidence when the CCM restarts.
//
// It needs only the rights of Kubernetes' node controller, and takes that controller's client.
func (e *engine) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	if clients == nil {
		return
	}
	client, err := clients.Client(clientName)
	if err != nil {
		klog.ErrorS(err, "Cannot get a client, so Nodes get no conditions, and a restart forgets all evidence")
		return
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.watched != nil {
		return
	}
	e.watched = entrySet{}
	e.addressless = map[*entry]time.Time{}
	for _, en := range e.entries {
		e.adoptLocked(en, en.reads.last == 0)
	}

	ctx := wait.ContextForChannel(stop)
	nodes := client.CoreV1().Nodes()
	go wait.UntilWithContext(ctx, func(ctx context.Context) { e.tend(ctx, nodes) }, time.Second)
	go wait.UntilWithContext(ctx, func(ctx context.Context) { e.addLateAddresses(ctx, nodes) }, addressInterval)
}

// A write is a condition on its way to a Node.
type write struct {
	problem *problem
	node    *v1.Node
	condition
	urgency urgency
}

// tend makes one pass over the entries in trouble.
func (e *engine) tend(ctx context.Context, nodes typedv1.NodeInterface) {
	for _, en := range e.retry(ctx) {
		e.mu.Lock()
		node := en.node
		e.mu.Unlock()
		e.withMetadata(ctx, e.handOut(en, node, true), reading{began: store.Now(), class: request.OnDemand})
	}

	for _, node := range e.excludedJoiners() {
		if err := liftTaint(ctx, nodes, node); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot initialize the excluded Node", "node", klog.KObj(node))
		}
	}

	for _, w := range e.dueWrites() {
		err := patchCondition(ctx, nodes, w.node, w.condition)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot write the Node's condition; if that lasts, check that the CCM "+
				"may patch nodes/status", "node", klog.KObj(w.node))
		}

		e.mu.Lock()
		w.problem.triedAt = time.Now()
		if err == nil {
			w.problem.written, w.problem.writtenAt = w.condition, w.problem.triedAt
		} else {
			w.problem.triedAt = w.problem.triedAt.Add(minRetryInterval)
		}
		e.mu.Unlock()
	}
}

// excludedJoiners returns Nodes for the option InitializeExcluded. Kubernetes' controller does not lift
// the taint of one that has no provider ID, or has a --node-ip.
func (e *engine) excludedJoiners() (nodes []*v1.Node) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for en := range e.watched {
		if en.awaitsLifting() && time.Since(en.problem.triedAt) >= writeSettle && len(nodes) < writesPerSecond {
			en.problem.triedAt = time.Now()
			nodes = append(nodes, en.node)
		}
	}
	return nodes
}

func (en *entry) awaitsLifting() bool {
	lifts := en.refusal != nil && en.refusal.liftsTaint || en.status.trouble != nil && en.status.trouble.liftsTaint
	return lifts && mapper.Uninitialized(en.node)
}

// retry starts the due reads of the nodes that Kubernetes asks about only seldom: the Ready ones that
// are held, and the stuck ones. It returns those whose unusable metadata has been read again.
func (e *engine) retry(ctx context.Context) (reread []*entry) {
	e.mu.Lock()
	defer e.mu.Unlock()

	began := store.Now()
	var due []*entry
	demand := demand{}
	for en := range e.watched {
		s, p := en.status, en.problem
		if p.metadata != nil && s.trouble == nil && s.metadata != nil && s.metadata.err == nil {
			reread = append(reread, en)
		}

		isStuck := mapper.Uninitialized(en.node) && (s.trouble != nil || s.isFailing() || p.metadata != nil)
		isHeld := en.evidence != nil && isReady(en.node)
		isDue := en.lookup.task == nil && !began.Time.Before(latest(en.lookup.due, p.retriedAt.Add(minRetryInterval)))
		if en.refusal == nil && (isStuck || isHeld) && isDue {
			p.retriedAt = began.Time
			due = append(due, en)
			demand[listKey{en.part, en.scope}]++
		}
	}

	for _, en := range due {
		r := reading{began: began, class: lookupClass(en), demand: demand}
		e.startLocked(ctx, en, e.lookups(), r, began.Time.Add(troubleWait))
	}
	return reread
}

// dueWrites returns the most urgent writes, and stops watching the entries whose trouble is over.
func (e *engine) dueWrites() []write {
	e.mu.Lock()
	defer e.mu.Unlock()

	now := time.Now()
	var writes []write
	for en := range e.watched {
		p := en.problem
		_, present := nodeutil.GetNodeCondition(&en.node.Status, NodeCondition)
		if present == nil && e.cluster.Load() != nil && now.Sub(p.writtenAt) >= writeSettle {
			p.written = condition{} // Someone has removed it.
		}

		c, ok := e.wantedLocked(en, now)
		isOthers := present != nil && !en.mayWrite(Reason(present.Reason))
		switch {
		case !ok, en.awaitsLifting():
		case isOthers || c.reason == "" && p.written.reason == "" && now.Sub(p.writtenAt) >= writeSettle:
			en.problem = nil
			e.watched.set(en, false)
		default:
			if urgency := p.urgencyOf(c, en.node, now); urgency != noWrite {
				writes = append(writes, write{problem: p, node: en.node, condition: c, urgency: urgency})
			}
		}
	}

	slices.SortFunc(writes, func(a, b write) int {
		return cmp.Or(
			cmp.Compare(a.urgency, b.urgency),
			a.problem.triedAt.Compare(b.problem.triedAt),
			cmp.Compare(a.node.Name, b.node.Name))
	})
	return writes[:min(len(writes), writesPerSecond)]
}

const (
	// A node that has joined without an IP is read every addressInterval, for addressPatience.
	addressInterval = 15 * time.Second
	addressPatience = 150 * time.Second
)

// addLateAddresses gives new nodes the IPs that their servers did not have yet when they joined. Many
// clouds learn those from the guest, and Kubernetes' next sweep may be 5 minutes away.
func (e *engine) addLateAddresses(ctx context.Context, nodes typedv1.NodeInterface) {
	e.mu.Lock()
	var waiting []*v1.Node
	r := reading{began: store.Now(), class: request.OnDemand, demand: demand{}}
	for en, joined := range e.addressless {
		switch {
		case en.refusal != nil || time.Since(joined) > addressPatience:
			delete(e.addressless, en)
		case !mapper.Uninitialized(en.node):
			waiting = append(waiting, en.node)
			r.demand[listKey{en.part, en.scope}]++
		}
	}
	e.mu.Unlock()

	for _, node := range waiting {
		a := e.withMetadata(ctx, e.peek(ctx, node, r), r)
		if a.metadata == nil || len(a.metadata.NodeAddresses) == 0 {
			continue
		}
		if err := patchAddresses(ctx, nodes, node, a.metadata.NodeAddresses); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot write the Node's addresses", "node", klog.KObj(node))
			continue
		}
		e.mu.Lock()
		delete(e.addressless, a.entry)
		e.mu.Unlock()
	}
}
