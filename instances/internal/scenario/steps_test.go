package scenario

// This file has what happens to servers, kubelets and Nodes. All go by the node's name.

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// grace is how long a Node counts as reporting after its kubelet has stopped.
const grace = 50 * time.Second

const (
	oldUUID = "4c4c4544-0042-3510-8052-b4c04f564433"
	newUUID = "ec2e1916-9099-7caf-fd21-012345abcdef"
)

// oldID is the ID of a node's first server, and newID that of the server that succeeds it.
func oldID(name string) string { return "old-" + name }
func newID(name string) string { return "new-" + name }

func providerID(id string) string { return fake.IDs.ID(id).String() }

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%04d", prefix, i))
	}
	return names
}

func taint(key string) fake.NodeOption {
	return func(node *v1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	}
}

// create adds a server, which gets an IP of its own.
func (w *world) create(s fake.Server) fake.Server {
	w.servers++
	s.Addresses = []v1.NodeAddress{
		{Type: v1.NodeInternalIP, Address: fmt.Sprintf("10.1.%d.%d", w.servers/250, 1+w.servers%250)},
	}
	w.cloud.Add(s)
	return s
}

func ipOf(s fake.Server) string { return s.Addresses[0].Address }

// nodeOf is the Node of a server that joined an hour ago.
func nodeOf(s fake.Server, options ...fake.NodeOption) *v1.Node {
	node := fake.Node(s.Name, fake.Age(time.Hour), fake.ProviderID(providerID(s.ID)), fake.Ready(v1.ConditionTrue),
		fake.Label(v1.LabelTopologyZone, s.Zone), fake.SystemUUID(s.SystemUUID))
	node.Status.Addresses = s.Addresses
	for _, option := range options {
		option(node)
	}
	return node
}

// member adds a server, its Node and its kubelet, which joined an hour ago.
func (w *world) member(s fake.Server, options ...fake.NodeOption) fake.Server {
	w.Helper()
	s.ID = oldID(s.Name)
	s = w.create(s)
	node := nodeOf(s, options...)
	w.must(w.Add(node))
	w.boot(s.Name, fake.SystemUUID(node.Status.NodeInfo.SystemUUID))
	return s
}

// zone adds members to a zone, and returns their names.
func (w *world) zone(zone string, n int, options ...fake.NodeOption) []string {
	w.Helper()
	names := numbered(zone, n)
	for _, name := range names {
		w.member(fake.Server{Name: name, Zone: zone}, options...)
	}
	return names
}

// boot starts a new kubelet, which registers its Node or takes over the one of its name.
func (w *world) boot(name string, options ...fake.NodeOption) {
	w.Helper()
	kubelet, err := w.StartKubelet(name, options...)
	w.must(err)
	w.kubelets[name] = kubelet
}

// join creates servers, whose kubelets register at once and by name alone.
func (w *world) join(zone string, names ...string) []string {
	w.Helper()
	for _, name := range names {
		w.create(fake.Server{ID: newID(name), Name: name, Zone: zone})
		w.boot(name)
	}
	return names
}

// cut stops kubelets. Their Nodes go silent after the grace period.
func (w *world) cut(names ...string) {
	for _, name := range names {
		w.kubelets[name].Stop()
	}
}

// silence stops kubelets, and returns when their Nodes have gone silent.
func (w *world) silence(names ...string) {
	w.cut(names...)
	w.after(grace)
}

// resume lets kubelets report again.
func (w *world) resume(names ...string) {
	w.Helper()
	for _, name := range names {
		w.must(w.kubelets[name].Start())
	}
}

// destroy removes servers, and their kubelets with them.
func (w *world) destroy(names ...string) {
	for _, name := range names {
		w.cloud.Remove(oldID(name))
	}
	w.cut(names...)
}

// kill is destroy, and returns when the Nodes have gone silent.
func (w *world) kill(names ...string) {
	w.destroy(names...)
	w.after(grace)
}

// powerOff stops servers, and returns when their Nodes have gone silent.
func (w *world) powerOff(names ...string) {
	for _, name := range names {
		w.cloud.Stop(oldID(name))
	}
	w.silence(names...)
}

// recreate creates a server of each name, without a kubelet.
func (w *world) recreate(zone string, names ...string) (servers []fake.Server) {
	for _, name := range names {
		servers = append(servers, w.create(fake.Server{ID: newID(name), Name: name, Zone: zone}))
	}
	return servers
}

// hide makes the API deny the live servers of a zone.
func (w *world) hide(zone string) (end func()) {
	return w.cloud.Inject(fake.Fault{Zone: zone, Blind: true})
}

// breakServer makes a server's reads fail, and leaves it out of lists.
func (w *world) breakServer(name string, err error) {
	w.cloud.Inject(fake.Fault{ID: oldID(name), Err: err})
	w.cloud.Inject(fake.Fault{ID: oldID(name), Op: mapper.OpList, Blind: true})
}

// slowDown makes every request take this long.
func (w *world) slowDown(to time.Duration) { w.cloud.Inject(fake.Fault{Latency: to - latency}) }

// edit changes a Node's labels or spec, as an operator would.
func (w *world) edit(name string, change fake.NodeOption) {
	w.Helper()
	node := w.Node(name)
	change(node)
	_, err := w.Client().CoreV1().Nodes().Update(w.Context(), node, metav1.UpdateOptions{})
	w.must(err)
	w.after(0)
}

// requests counts the requests of one kind for each subject, since the log was last reset.
func (w *world) requests(op mapper.Op) (total int, bySubject map[string]int) {
	bySubject = map[string]int{}
	for _, call := range w.cloud.Calls() {
		if call.Op == op {
			total++
			bySubject[call.Subject]++
		}
	}
	return total, bySubject
}
