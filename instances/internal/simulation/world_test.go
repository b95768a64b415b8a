package simulation

// This file plays a schedule, and keeps the truth about machines and their Nodes.

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/mapper"
)

// settleLimit is the time from the calm in which every duty must be done.
const settleLimit = 15 * time.Minute

// An outcome is what one run showed.
type outcome struct {
	wrongDeletions, wrongBindings, wrongTaints, unsettled []string
	outOfServiceTaints                                    int
	// length is the time to the end of the run, and settledIn the part of it after the calm.
	length, settledIn time.Duration

	duties []*duty
	calls  []call

	requests                 int
	throttles, selfInflicted []time.Duration // as in a meter
}

// A record is a Node, the machine whose kubelet it is, and what the model knows about it.
type record struct {
	*v1.Node
	owner *machine
	// lastBeat is when the kubelet last renewed its lease, and lastStatus when the status was written.
	lastBeat, lastStatus time.Duration

	open [dutyKinds]*duty
	// failedAt is when a call last failed because of the node's own trouble, or zero.
	failedAt [dutyKinds]time.Duration
	// missed says that the cloud has denied its server to the adapter, which has not found it since.
	// contradicted says that its kubelet has reported in that time.
	missed, contradicted bool
}

// A world is one run. Only the test's goroutine changes it.
type world struct {
	t *testing.T
	*schedule
	clock
	outcome

	adapter      adapter
	referee      *referee
	taintReferee *taintReferee
	clouds       map[*part]*cloud
	cluster      *fakecluster.Cluster
	changes      watch.Interface

	machines  []*machine            // that have been created
	namesakes map[string][]*machine // the same, by name
	records   map[string]*record    // by name

	// callsSeen is how many of the referee's calls have been looked at.
	callsSeen int
	// heldDeadNode says that a contradiction may have kept a dead Node past the calm.
	heldDeadNode bool
}

// run plays a schedule. baseline is the plain adapter's outcome, or nil if this is that run.
func run(t *testing.T, s *schedule, a adapter, baseline *outcome) *outcome {
	w := &world{
		schedule:     s,
		adapter:      a,
		taintReferee: newTaintReferee(),
		clouds:       map[*part]*cloud{},
		namesakes:    map[string][]*machine{},
		records:      map[string]*record{},
	}

	fakecluster.Test(t, fakecluster.Options{Sync: s.syncOptions(a)}, func(t *testing.T, cluster *fakecluster.Cluster) {
		w.t, w.cluster = t, cluster
		w.clock = clock{start: time.Now(), tracing: *timeline == a.name}
		w.referee = &referee{clock: w.clock, joinCost: s.joinCost, live: map[string]*machine{}}
		w.referee.wrongDeletions = map[int]string{}

		for _, p := range s.parts {
			w.clouds[p] = newCloud(p, &meter{clock: w.clock, part: p, baseline: baseline, referee: w.referee})
			defer w.clouds[p].close()
		}

		var err error
		w.changes, err = cluster.Client().CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
		w.must(err)
		defer w.changes.Stop()

		w.populate()
		w.startCCM()
		w.play()
		w.finish()
	})
	return &w.outcome
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) populate() {
	for _, m := range w.initial {
		w.create(m)
		w.setState(m, mapper.StateRunning)
		m.booted = true

		node := m.newNode(time.Hour)
		if !w.neverInitialized {
			m.initialize(node)
		}
		w.register(m, node, v1.ConditionTrue)
	}
}

func (w *world) play() {
	events := w.events
	for tick := time.Duration(0); ; tick += monitorPeriod {
		for len(events) > 0 && events[0].at <= tick {
			w.sleepUntil(events[0].at)
			w.trace("event", events[0].what)
			events[0].do(w)
			w.reviewDuties()
			events = events[1:]
		}

		w.sleepUntil(tick)
		w.checkTaintsAreLifted()
		w.heartbeats()
		w.reviewDuties()
		for _, c := range w.clouds {
			c.ResetCalls() // the logs would only grow
			c.powerAPI.ResetCalls()
		}

		if tick < w.calm {
			continue
		}
		w.length, w.settledIn = tick, tick-w.calm
		w.unsettled = w.leftToDo()
		if len(w.unsettled) == 0 || w.settledIn >= w.timeToSettle() {
			return
		}
	}
}

func (w *world) timeToSettle() time.Duration {
	limit := settleLimit + w.extraTime
	for _, r := range w.records {
		if r.contradicted && !r.owner.live() {
			w.heldDeadNode = true
		}
	}
	if w.heldDeadNode {
		limit += blindHold
	}
	return limit
}

func (w *world) finish() {
	for _, r := range w.records {
		w.dropDuties(r)
	}
	for _, c := range w.clouds {
		c.meter.addTo(&w.outcome)
	}
	w.referee.addTo(&w.outcome)
}

// sleepUntil follows the Nodes until that time, and until the controllers have done all that is due.
func (w *world) sleepUntil(at time.Duration) {
	timer := time.NewTimer(at - w.now())
	for {
		select {
		case change := <-w.changes.ResultChan():
			w.observe(change)
		case <-timer.C:
			synctest.Wait()
			for len(w.changes.ResultChan()) > 0 {
				w.observe(<-w.changes.ResultChan())
			}
			return
		}
	}
}

func (w *world) observe(change watch.Event) {
	node, _ := change.Object.(*v1.Node)
	if w.tracing {
		w.trace("node", fmt.Sprintf("%s %s: provider ID %q, Ready %s, taints %v",
			change.Type, node.Name, node.Spec.ProviderID, readiness(node), taintKeys(node)))
	}

	r := w.records[node.Name]
	if r == nil || r.UID != node.UID {
		return // an operator deleted it
	}

	if change.Type == watch.Deleted {
		if r.owner.live() {
			w.referee.allowsDeletion(r.Name) // a kubelet came between the answer and the deletion
		}
		w.complete(r, deleteNode)
		w.forget(r)
		return
	}

	if mapper.Uninitialized(r.Node) && !mapper.Uninitialized(node) {
		w.checkBinding(node, r.owner)
		w.complete(r, initializeNode)
	}
	if hasShutdownTaint(node) {
		w.complete(r, taintNode)
	}
	w.checkOutOfService(r.Node, node)
	r.Node = node
	w.reviewNode(r)
}

// checkBinding accepts the owner's record. For the Node of a machine that has ended it also accepts
// that of a successor to its name, whose kubelet then takes the Node over.
func (w *world) checkBinding(node *v1.Node, owner *machine) {
	stamp := node.Labels[v1.LabelInstanceTypeStable]
	right := slices.ContainsFunc(w.namesakes[owner.name], func(m *machine) bool {
		return m.serial >= owner.serial && node.Spec.ProviderID == m.providerID && stamp == m.stamp()
	})
	if right {
		return
	}

	text := fmt.Sprintf("wrong binding at %s: the Node of %s (%s) became %s (%s)",
		w.now(), owner, owner.stamp(), node.Spec.ProviderID, stamp)
	w.wrongBindings = append(w.wrongBindings, text)
	w.trace("WRONG", text)
}

func (w *world) forget(r *record) {
	w.dropDuties(r)
	w.referee.release(r.owner)
	delete(w.records, r.Name)
}
