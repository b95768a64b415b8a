package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/util/retry"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances/nodesync"
)

// settleTime is how long a cluster may take to settle after a schedule's last event.
const settleTime = blindHold + 15*minute

// A world is one run of a schedule, with one kind of adapter.
type world struct {
	*schedule
	build   builder
	byLabel map[string]*machine
	start   time.Time
	end     time.Duration

	cluster  *fakecluster.Cluster
	kubelets map[*machine]*fakecluster.Kubelet
	stopCCM  context.CancelFunc

	mu       sync.Mutex // protects the following fields until the run ends
	nodes    []*node
	requests []*request
	answers  []answer
	buckets  map[*fault]*rate.Limiter
	badLuck  map[luckKey]int
}

func (w *world) now() time.Duration { return time.Since(w.start) }

// play runs a schedule until the cluster has settled, or should have.
func play(t *testing.T, s *schedule, build builder, sync nodesync.Options) *world {
	w := &world{
		schedule: s,
		build:    build,
		byLabel:  map[string]*machine{},
		kubelets: map[*machine]*fakecluster.Kubelet{},
		buckets:  map[*fault]*rate.Limiter{},
		badLuck:  map[luckKey]int{},
	}
	for _, m := range s.machines {
		w.byLabel[m.label] = m
	}

	options := fakecluster.Options{GracePeriod: s.gracePeriod, Sync: sync}
	fakecluster.Test(t, options, func(t *testing.T, cluster *fakecluster.Cluster) {
		w.cluster, w.start = cluster, time.Now()
		if err := w.run(t.Context()); err != nil {
			t.Fatalf("seed %d, at %v: %v", s.seed, w.now(), err)
		}
	})
	return w
}

func (w *world) run(ctx context.Context) error {
	watcher, err := w.cluster.Client().CoreV1().Nodes().Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	go func() {
		for event := range watcher.ResultChan() {
			w.record(event)
		}
	}()

	w.stopCCM = func() {}
	defer func() { w.stopCCM() }()
	for _, e := range w.events() {
		time.Sleep(e.at - w.now())
		if e.do == nil {
			continue
		}
		if err := e.do(); err != nil {
			return fmt.Errorf("%s: %w", e.text, err)
		}
	}

	for limit := w.now() + settleTime; w.now() < limit; {
		time.Sleep(30 * second)
		if w.isSettled() {
			break
		}
	}
	w.end = w.now()
	return nil
}

func (w *world) isSettled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !slices.ContainsFunc(w.nodes, func(n *node) bool { return w.openDuty(n, w.now()) != "" })
}

// An event is a line of the timeline, and what the world does at that time, if anything.
type event struct {
	at      time.Duration
	machine *machine // nil if it concerns all
	text    string
	do      func() error
}

// events returns the schedule in the order of time.
func (w *world) events() []event {
	var events []event
	for _, m := range w.machines {
		events = append(events, w.eventsOf(m)...)
	}

	events = append(events, event{0, nil, "the CCM starts", w.startCCM})
	for _, down := range w.downtimes {
		events = append(events,
			event{down.from, nil, "the CCM stops", func() error { w.stopCCM(); w.cluster.Stop(); return nil }},
			event{down.to, nil, "the CCM starts", w.startCCM})
	}
	for _, f := range w.faults {
		events = append(events,
			event{f.from, nil, "begins: " + f.String(), nil},
			event{f.to, nil, "ends: " + f.String(), w.requeueJoiningNodes})
	}

	events = slices.DeleteFunc(events, func(e event) bool { return e.at >= never })
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	return events
}

func (w *world) eventsOf(m *machine) []event {
	events := []event{{m.life.from, m, "is created", nil}}
	add := func(at time.Duration, text string, do func() error) {
		if at < m.life.to {
			events = append(events, event{at, m, text, do})
		}
	}
	tell := func(do func(*fakecluster.Kubelet)) func() error {
		return func() error {
			if kubelet := w.kubelets[m]; kubelet != nil {
				do(kubelet)
			}
			return nil
		}
	}

	if m.hasKubelet {
		add(m.life.from+m.boot, "starts its kubelet", func() error { return w.startKubelet(m) })
	}
	if m.stopped != (span{}) {
		add(m.stopped.from, "is stopped", tell((*fakecluster.Kubelet).Stop))
		add(m.stopped.to, "is started", func() error { return w.kubelets[m].Start() })
	}
	if m.renamed != (span{}) {
		add(m.renamed.from, "is renamed", nil)
		add(m.renamed.to, "gets its name back", nil)
	}
	for _, cut := range m.cutOff {
		add(cut.from, "is cut off", tell((*fakecluster.Kubelet).Disconnect))
		add(cut.to, "is connected again", tell((*fakecluster.Kubelet).Reconnect))
	}
	add(m.announced, "is tainted for removal", func() error { return w.announce(m) })

	events = append(events, event{m.life.to, m, "ends", tell((*fakecluster.Kubelet).Stop)})
	if m.terminates > 0 {
		events = append(events, event{m.life.to + m.terminates, m, "is no longer terminating", nil})
	}
	if m.lingers > 0 {
		events = append(events, event{m.life.to + m.lingers, m, "is no longer shown", nil})
	}
	if m.nodeIsDeletedAtEnd {
		events = append(events, event{m.life.to, m, "has its Node deleted by hand", func() error {
			_ = w.cluster.Delete(m.nodeName) // An adapter may have deleted it before.
			return nil
		}})
	}
	return events
}

func (w *world) startKubelet(m *machine) (err error) {
	options := []fake.NodeOption{
		fake.SystemUUID(m.uuid), fake.Label(idLabel, m.id), fake.Label(cellLabel, m.cell()),
		func(node *v1.Node) { node.Status.NodeInfo.MachineID = m.label },
	}
	if w.setsProviderID {
		options = append(options, fake.ProviderID(m.providerID))
	}
	if w.setsNodeIP {
		options = append(options, fake.NodeIP(m.ip))
	}

	if m.life.from < 0 {
		// The first Nodes were initialized long ago.
		node := fake.Node(m.nodeName, append(options,
			fake.ProviderID(m.providerID), fake.Age(-m.life.from-m.boot), fake.Ready(v1.ConditionTrue),
			fake.Label(v1.LabelInstanceTypeStable, m.label),
			fake.Label(v1.LabelTopologyRegion, m.part.name), fake.Label(v1.LabelTopologyZone, m.zone))...)
		node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: m.ip}}
		if err := w.cluster.Add(node); err != nil {
			return err
		}
	}
	w.kubelets[m], err = w.cluster.StartKubelet(m.nodeName, options...)
	return err
}

func (w *world) announce(m *machine) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := w.cluster.Node(m.nodeName)
		if node == nil {
			return nil
		}
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: autoscalerTaint, Effect: v1.TaintEffectNoSchedule})
		_, err := w.cluster.Client().CoreV1().Nodes().Update(context.Background(), node, metav1.UpdateOptions{})
		return err
	})
}

// requeueJoiningNodes writes to each uninitialized Node, so that both adapters are asked at once when
// a fault ends. Otherwise the phase of Kubernetes' back-off would decide which of them is first.
func (w *world) requeueJoiningNodes() error {
	for _, node := range w.cluster.Nodes() {
		if node.Labels[v1.LabelInstanceTypeStable] == "" {
			_ = w.cluster.UpdateStatus(node.Name, func(*v1.Node) {}) // It may just have been deleted.
		}
	}
	return nil
}

func (w *world) startCCM() error {
	var process context.Context
	process, w.stopCCM = context.WithCancel(context.Background())

	var backends []backend
	for _, p := range w.parts {
		backends = append(backends, backend{w, p, process})
	}
	adapter, err := w.build(backends)
	if err != nil {
		return err
	}
	synced, _ := adapter.(nodesync.Adapter)
	return w.cluster.Start(recorder{synced, w, adapter, process})
}

// An answer is the result of one of Kubernetes' calls.
type answer struct {
	span
	nodeName, method string
	yes              bool
	providerID       string
	err              error
}

// A recorder stands between Kubernetes and an adapter.
type recorder struct {
	nodesync.Adapter
	world   *world
	adapter cloudprovider.InstancesV2
	process context.Context
}

func (r recorder) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	type initializer interface {
		Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{})
	}
	if user, ok := r.adapter.(initializer); ok && r.world.writes {
		user.Initialize(clients, stop)
	}
}

func (r recorder) SetInformers(factory informers.SharedInformerFactory) {
	if user, ok := r.adapter.(cloudprovider.InformerUser); ok && r.world.informer {
		user.SetInformers(factory)
	}
}

// call keeps a stopped CCM from acting, since only its goroutines could outlast a real process.
func (r recorder) call(node *v1.Node, method string, ask func(*answer)) error {
	a := answer{span: span{from: r.world.now()}, nodeName: node.Name, method: method}
	if r.process.Err() == nil {
		ask(&a)
	}
	if err := r.process.Err(); err != nil {
		return err
	}

	r.world.mu.Lock()
	defer r.world.mu.Unlock()
	a.to = r.world.now()
	r.world.answers = append(r.world.answers, a)
	return a.err
}

func (r recorder) InstanceExists(ctx context.Context, node *v1.Node) (exists bool, err error) {
	err = r.call(node, "InstanceExists", func(a *answer) {
		exists, a.err = r.adapter.InstanceExists(ctx, node)
		a.yes = exists
	})
	return exists, err
}

func (r recorder) InstanceShutdown(ctx context.Context, node *v1.Node) (stopped bool, err error) {
	err = r.call(node, "InstanceShutdown", func(a *answer) {
		stopped, a.err = r.adapter.InstanceShutdown(ctx, node)
		a.yes = stopped
	})
	return stopped, err
}

func (r recorder) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	var metadata *cloudprovider.InstanceMetadata
	err := r.call(node, "InstanceMetadata", func(a *answer) {
		if metadata, a.err = r.adapter.InstanceMetadata(ctx, node); metadata != nil {
			a.providerID = metadata.ProviderID
		}
	})
	return metadata, err
}
