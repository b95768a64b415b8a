package simulation

// This file is the model: machines, their kubelets, kube-controller-manager, and the truth.

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/mapper"
)

// Kubernetes' defaults.
const (
	monitorPeriod = 5 * time.Second
	gracePeriod   = 50 * time.Second
	statusPeriod  = 5 * time.Minute
)

type machine struct {
	serial         int
	name, id, zone string
	// Its kubelet has --provider-id, and the zone in --node-labels.
	knowsID, knowsZone bool
	// evicts says that an operator deletes a predecessor's Node. Else the machine waits for that.
	evicts bool
	warmUp time.Duration // until it is Ready

	state              mapper.State
	booted, registered bool
	readyAt, cutUntil  time.Time
}

func (m *machine) String() string     { return fmt.Sprintf("%s/%s/%s", m.name, m.id, m.zone) }
func (m *machine) providerID() string { return "fake://" + m.id }
func (m *machine) live() bool         { return !m.state.Ending() }

// stamp is the machine's type, which shows whose record a Node was initialized from.
func (m *machine) stamp() string { return fmt.Sprint("m", m.serial) }

// A record is a Node, and the machine whose kubelet it is.
type record struct {
	*v1.Node
	owner          *machine
	beat, reported time.Time
}

// An outcome is what went wrong, and how long it took to settle once the faults were over.
type outcome struct {
	deletedLive, misbound, unsettled []string
	settled                          time.Duration
}

type world struct {
	t *testing.T
	*schedule
	outcome
	cloud      *fake.Backend
	cluster    *fakecluster.Cluster
	newAdapter func(*schedule, *fake.Backend) (cloudprovider.InstancesV2, error)
	start      time.Time
	changes    watch.Interface
	machines   []*machine
	records    map[types.UID]*record
	byName     map[string]*record
}

func (w *world) must(err error) {
	if w.t.Helper(); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) run(limit time.Duration) outcome {
	var err error
	w.changes, err = w.cluster.Client().CoreV1().Nodes().Watch(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	defer w.changes.Stop()
	w.start, w.records, w.byName = time.Now(), map[types.UID]*record{}, map[string]*record{}
	defer w.cloud.Inject(fake.Fault{Latency: w.latency})()
	for _, m := range w.initial {
		w.create(m)
		m.booted, m.state = true, mapper.StateRunning
		w.cloud.Start(m.id)
		w.register(m, fake.Node(m.name, fake.Age(time.Hour), fake.ProviderID(m.providerID()), fake.Label(v1.LabelTopologyZone, m.zone), fake.Ready(v1.ConditionTrue)))
	}
	w.startCCM()

	events := w.events
	for tick := time.Duration(0); ; tick += monitorPeriod {
		for ; len(events) > 0 && events[0].at <= tick; events = events[1:] {
			w.sleepUntil(events[0].at)
			events[0].do(w)
		}
		w.sleepUntil(tick)
		w.heartbeats()
		if w.settled = tick - w.calm; w.settled >= 0 {
			if w.unsettled = w.leftToDo(); w.unsettled == nil || w.settled >= limit {
				return w.outcome
			}
		}
	}
}

// sleepUntil lets the controllers finish what is due, and judges what they did. The truth has
// not changed meanwhile.
func (w *world) sleepUntil(at time.Duration) {
	time.Sleep(time.Until(w.start.Add(at)))
	synctest.Wait()
	for len(w.changes.ResultChan()) > 0 {
		change := <-w.changes.ResultChan()
		node, _ := change.Object.(*v1.Node)
		switch r := w.records[node.UID]; {
		case r == nil: // an operator deleted it
		case change.Type == watch.Deleted:
			if r.owner.live() {
				w.deletedLive = append(w.deletedLive, fmt.Sprintf("by %s: the Node of %s, which is %s", at, r.owner, r.owner.state))
			}
			w.forget(r)
		default:
			if mapper.Uninitialized(r.Node) && !mapper.Uninitialized(node) && !w.rightlyBound(node, r.owner) {
				w.misbound = append(w.misbound, fmt.Sprintf("by %s: the Node of %s (%s) became %s (%s)", at, r.owner, r.owner.stamp(), node.Spec.ProviderID, node.Labels[v1.LabelInstanceTypeStable]))
			}
			r.Node = node
		}
	}
}

// rightlyBound accepts the owner's record. For the Node of a machine that has ended it also
// accepts that of the successor to its name, whose kubelet then takes the Node over.
func (w *world) rightlyBound(node *v1.Node, owner *machine) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool {
		return m.name == owner.name && m.serial >= owner.serial && node.Spec.ProviderID == m.providerID() && node.Labels[v1.LabelInstanceTypeStable] == m.stamp()
	})
}

func (w *world) forget(r *record) {
	delete(w.records, r.UID)
	delete(w.byName, r.Name)
}

// leftToDo lists the dead Nodes that remain, and the good ones that are not served yet.
func (w *world) leftToDo() (left []string) {
	for _, r := range w.byName {
		if !slices.ContainsFunc(w.machines, func(m *machine) bool {
			return m.live() && m.name == r.Name && (r.Spec.ProviderID == "" || r.Spec.ProviderID == m.providerID())
		}) {
			left = append(left, "the dead Node of "+r.owner.String()+" remains")
		}
	}
	for _, m := range w.machines {
		switch r := w.byName[m.name]; {
		case m.state == mapper.StateRunning && !m.registered:
			left = append(left, m.String()+" waits for its predecessor's Node to go")
		case r == nil || r.owner != m:
		case m.state == mapper.StateRunning && mapper.Uninitialized(r.Node):
			left = append(left, m.String()+" is not initialized")
		case m.state == mapper.StateStopped && !slices.ContainsFunc(r.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintNodeShutdown }):
			left = append(left, m.String()+" is stopped and not tainted")
		}
	}
	return left
}

// heartbeats is one round of every kubelet, and of kube-controller-manager.
func (w *world) heartbeats() {
	for _, m := range w.machines {
		w.kubelet(m)
	}
	for _, r := range w.byName {
		if time.Since(r.beat) > gracePeriod && mapper.Reporting(r.Node) {
			w.report(r, v1.ConditionUnknown)
		}
	}
}

func (w *world) kubelet(m *machine) {
	if !m.booted || m.state != mapper.StateRunning || time.Now().Before(m.cutUntil) {
		return
	}
	r := w.byName[m.name]
	switch {
	case m.registered:
	case r != nil && r.Spec.ProviderID == m.providerID() && !mapper.Uninitialized(r.Node):
		r.owner, m.registered = m, true
	case r == nil || m.evicts || r.Spec.ProviderID == "" || r.Spec.ProviderID == m.providerID():
		if r != nil {
			w.forget(r)
			w.must(w.cluster.Delete(m.name))
		}
		w.register(m, w.newNode(m))
		return
	}
	if r == nil || r.owner != m {
		return // a kubelet registers only once
	}
	r.beat = time.Now()
	status := v1.ConditionTrue
	if r.beat.Before(m.readyAt) {
		status = v1.ConditionFalse
	}
	if r.Status.Conditions[0].Status != status || time.Since(r.reported) >= statusPeriod {
		w.report(r, status)
	}
}

func (w *world) newNode(m *machine) *v1.Node {
	node := fake.Node(m.name, fake.Age(-w.skew), fake.Uninitialized(), fake.Ready(v1.ConditionFalse))
	if m.readyAt = time.Now().Add(m.warmUp); m.knowsID {
		node.Spec.ProviderID = m.providerID()
	}
	if m.knowsZone {
		fake.Label(v1.LabelTopologyZone, m.zone)(node)
	}
	return node
}

func (w *world) register(m *machine, node *v1.Node) {
	node, err := w.cluster.Client().CoreV1().Nodes().Create(w.t.Context(), node, metav1.CreateOptions{})
	w.must(err)
	r := &record{Node: node, owner: m, beat: time.Now(), reported: time.Now()}
	w.records[node.UID], w.byName[m.name], m.registered = r, r, true
}

func (w *world) report(r *record, status v1.ConditionStatus) {
	r.reported = time.Now()
	w.must(w.cluster.UpdateStatus(r.Name, func(node *v1.Node) {
		node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status, LastHeartbeatTime: metav1.NewTime(time.Now().Add(w.skew))}}
	}))
}

// The events of a schedule.

func (w *world) startCCM() {
	adapter, err := w.newAdapter(w.schedule, w.cloud)
	w.must(err)
	w.must(w.cluster.Start(adapter))
}

func (w *world) create(m *machine) {
	m.state, w.machines = mapper.StateStarting, append(w.machines, m)
	w.cloud.Add(fake.Server{ID: m.id, Name: m.name, Zone: m.zone, Type: m.stamp(), State: m.state})
}

func (w *world) boot(m *machine) {
	if m.booted = true; m.state == mapper.StateStarting {
		w.power(m, mapper.StateRunning)
	}
	w.kubelet(m)
}

func (w *world) power(m *machine, state mapper.State) {
	if m.live() {
		w.end(m, state)
	}
}

func (w *world) end(m *machine, state mapper.State) {
	m.state = state
	w.cloud.SetState(m.id, state)
}

func (w *world) remove(m *machine) {
	m.state = mapper.StateTerminated
	w.cloud.Remove(m.id)
}

func (w *world) removeZone(zone string) {
	for _, m := range w.machines {
		if m.zone == zone && m.live() {
			w.remove(m)
		}
	}
}

func (w *world) cutOff(length time.Duration, affects func(*machine) bool) {
	for _, m := range w.machines {
		if until := time.Now().Add(length); affects(m) && until.After(m.cutUntil) {
			m.cutUntil = until
		}
	}
}
