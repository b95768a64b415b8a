package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const poolLabel = "example.com/pool"

// configure rewrites the config, with this section instances.sync.
func (inv *inventory) configure(sync string) {
	const format = "inventory: servers.yaml\ninstances: {maxStaleness: 500ms, tagLabels: {pool: %s}, sync: %s}\n"
	inv.c.write("config.yaml", fmt.Sprintf(format, poolLabel, sync))
}

// describe gives every running server these keys.
func (inv *inventory) describe(keys string) {
	for name := range inv.servers {
		inv.servers[name] = fmt.Sprintf("- {id: id-%s, name: %[1]s, state: running, "+
			"addresses: [{type: InternalIP, address: 192.0.2.1}], %s}\n", name, keys)
	}
	inv.save()
}

// waitLabels takes an empty value for a label that must be absent.
func (c *cluster) waitLabels(name string, want map[string]string) {
	c.Helper()
	c.eventually(fmt.Sprint(name, " has the labels ", want), func() bool {
		got := map[string]string{}
		labels := c.kept(name).Labels
		for key := range want {
			got[key] = labels[key]
		}
		return maps.Equal(got, want)
	})
}

func (c *cluster) register(node *v1.Node) {
	c.Helper()
	ready := v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionTrue, LastHeartbeatTime: metav1.Now()}
	node.Status.Conditions = []v1.NodeCondition{ready}
	_, err := c.client.CoreV1().Nodes().Create(c.Context(), node, metav1.CreateOptions{})
	c.must(err)
}

func TestSyncFollowsTheInventory(t *testing.T) {
	c := newCluster(t)
	inv := c.inventory("early", "late", "theirs", "untainted")
	inv.describe("type: small, zone: north-a, tags: {pool: web}")

	t.Log("a node is initialized while sync is off")
	inv.configure("{}")
	ccm := inv.start()
	c.join("early", "")
	c.waitLabels("early", map[string]string{poolLabel: "web"})
	ccm.kill()

	t.Log("a missing provider ID is set")
	inv.configure("{instanceType: true, labels: true, providerID: true}")
	ccm = inv.start()
	c.join("late", "")
	c.register(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "untainted"}})
	c.register(&v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "theirs", Labels: map[string]string{poolLabel: "web", "team": "blue"}},
		Spec:       v1.NodeSpec{Taints: []v1.Taint{{Key: uninitialized, Effect: v1.TaintEffectNoSchedule}}},
	})
	c.waitInitialized("late")
	c.waitInitialized("theirs")
	c.eventually("it is bound", func() bool { return c.kept("untainted").Spec.ProviderID == "example://id-untainted" })
	c.waitEvent("untainted", "ProviderIDSet")

	t.Log("the type and the tag follow, and the zone does not")
	inv.describe("type: large, zone: north-b, tags: {pool: batch}")
	for name, pool := range map[string]string{"early": "batch", "late": "batch", "theirs": "web"} {
		c.waitLabels(name, map[string]string{
			v1.LabelInstanceTypeStable: "large", v1.LabelInstanceType: "large",
			v1.LabelTopologyZone: "north-a", poolLabel: pool,
		})
	}
	c.waitEvent("late", "InstanceTypeChanged")

	out, _, code := c.run("ccm", nil, "explain", "--diff", "--cloud-config", inv.config, "--kubeconfig", c.admin)
	c.mentions(out, `zone is "north-a" on the Node, and "north-b" in the cloud`)
	if code != 2 {
		t.Errorf("explain --diff exits %d, want 2", code)
	}

	t.Log("the tag goes while the CCM is down, and its successor also syncs the zone")
	ccm.kill()
	inv.describe("type: large, zone: north-b")
	inv.configure("{instanceType: true, labels: true, topology: true}")
	inv.start()
	for name, pool := range map[string]string{"early": "", "late": "", "untainted": "", "theirs": "web"} {
		c.waitLabels(name, map[string]string{
			v1.LabelTopologyZone: "north-b", v1.LabelFailureDomainBetaZone: "north-b", poolLabel: pool,
		})
	}
	c.waitLabels("theirs", map[string]string{"team": "blue"})

	out, _, code = c.run("ccm", nil, "explain", "--diff", "--cloud-config", inv.config, "--kubeconfig", c.admin)
	if code != 0 {
		t.Errorf("explain --diff exits %d, want 0:\n%s", code, out)
	}
}

// renewLease is a kubelet's heartbeat.
func (c *cluster) renewLease(name string) {
	c.Helper()
	leases := c.client.CoordinationV1().Leases(v1.NamespaceNodeLease)
	lease, err := leases.Get(c.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
		lease, err = leases.Create(c.Context(), lease, metav1.CreateOptions{})
	}
	c.must(err)

	lease.Spec.RenewTime = new(metav1.NowMicro())
	_, err = leases.Update(c.Context(), lease, metav1.UpdateOptions{})
	c.must(err)
}

// addTerminatingPod adds a pod that waits for its kubelet to confirm its deletion.
func (c *cluster) addTerminatingPod(node string) {
	c.Helper()
	pods := c.client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err := pods.Create(c.Context(), &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "on-" + node},
		Spec:       v1.PodSpec{NodeName: node, Containers: []v1.Container{{Name: "db", Image: "db"}}},
	}, metav1.CreateOptions{})
	c.must(err)
	c.must(pods.Delete(c.Context(), "on-"+node, metav1.DeleteOptions{}))
}

func (c *cluster) hasPodOn(node string) bool {
	c.Helper()
	_, err := c.client.CoreV1().Pods(metav1.NamespaceDefault).Get(c.Context(), "on-"+node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false
	}
	c.must(err)
	return true
}

func TestSyncMovesPodsOffAStoppedServer(t *testing.T) {
	c := newCluster(t)
	inv := c.inventory("stopped", "cut-off", "stopping", "reporting")
	inv.configure("{outOfServiceAfter: 2s}")
	ccm := inv.start()
	for name := range inv.servers {
		c.join(name, "")
		c.waitInitialized(name)
		c.addTerminatingPod(name)
	}

	inv.set("stopped", "stopped", "small", "192.0.2.1")
	inv.set("stopping", "stopping", "small", "192.0.2.3")
	inv.set("reporting", "stopped", "small", "192.0.2.4")
	c.setReady("reporting", v1.ConditionFalse)
	c.start(filepath.Join(assets, "kube-controller-manager"), nil, "--kubeconfig="+c.admin,
		"--controllers=node-lifecycle-controller,pod-garbage-collector-controller",
		"--leader-elect=false", "--secure-port=0", "--node-monitor-period=500ms", "--node-monitor-grace-period=10s")

	t.Log("the taint is set, and the pod garbage collector removes the pod")
	c.eventually("the pod is removed", func() bool {
		c.renewLease("reporting")
		time.Sleep(400 * time.Millisecond) // The client has a rate limit.
		return !c.hasPodOn("stopped")
	})
	for name := range inv.servers {
		isTainted := c.tainted(name, v1.TaintNodeOutOfService)
		if isTainted != (name == "stopped") || c.hasPodOn(name) == isTainted {
			t.Errorf("%s has the taints %v; it has its pod: %t", name, c.kept(name).Spec.Taints, c.hasPodOn(name))
		}
	}
	c.waitEvent("stopped", "OutOfService")

	t.Log("after a restart of the CCM, the taint is lifted when the kubelet reports")
	ccm.kill()
	inv.start()
	inv.set("stopped", "running", "small", "192.0.2.1")
	c.eventually("the taint is lifted", func() bool {
		c.renewLease("stopped")
		c.setReady("stopped", v1.ConditionFalse)
		return !c.tainted("stopped", v1.TaintNodeOutOfService)
	})
	if message := c.waitEvent("stopped", "BackInService").Message; !strings.Contains(message, "reports") {
		t.Errorf("the event says %q", message)
	}
}
