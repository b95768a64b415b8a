package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An inventory is the example CCM's cloud. Each server's ID is its name with "id-" before it.
type inventory struct {
	c       *cluster
	servers map[string]string
	config  string
}

func (c *cluster) inventory(names ...string) *inventory {
	inv := &inventory{c: c, servers: map[string]string{}, config: c.write("config.yaml", "inventory: servers.yaml\n"+shortWaits)}
	for i, name := range names {
		inv.set(name, "running", "small", fmt.Sprint("192.0.2.", i+1))
	}
	return inv
}

func (inv *inventory) set(name, state, kind, ip string) {
	inv.servers[name] = fmt.Sprintf("- {id: id-%s, name: %[1]s, state: %s, type: %q, region: north, zone: north-a, addresses: [{type: InternalIP, address: %s}]}\n", name, state, kind, ip)
	inv.save()
}

// edit replaces text in a server's record.
func (inv *inventory) edit(name, from, to string) {
	inv.servers[name] = strings.Replace(inv.servers[name], from, to, 1)
	inv.save()
}

func (inv *inventory) remove(name string) {
	delete(inv.servers, name)
	inv.save()
}

func (inv *inventory) save() {
	inv.c.write("servers.yaml", "servers:\n"+strings.Join(slices.Sorted(maps.Values(inv.servers)), ""))
}

func (inv *inventory) start() process { return inv.c.startCCM("ccm", "example", inv.config) }

func summary(node *v1.Node) string {
	return fmt.Sprintf("%s %s %s %s %v", node.Spec.ProviderID, node.Labels[v1.LabelInstanceTypeStable],
		node.Labels[v1.LabelTopologyRegion], node.Labels[v1.LabelTopologyZone], node.Status.Addresses)
}

func TestNodeLifeCycle(t *testing.T) {
	c := newCluster(t)
	inv := c.inventory("by-name", "by-id", "ended", "vanished", "foreign")
	inv.set("odd", "running", "Big Box™ 2", "192.0.2.9")
	ccm := inv.start()

	t.Log("nodes are initialized, by name and by provider ID")
	for _, name := range []string{"by-name", "ended", "vanished", "odd"} {
		c.join(name, "")
	}
	c.join("other-name", "example://id-by-id")
	c.join("foreign", "other://abc")
	c.setReady("foreign", v1.ConditionUnknown)
	c.mentions(summary(c.waitInitialized("by-name")), "example://id-by-name small north north-a [{InternalIP 192.0.2.1}]")
	c.mentions(summary(c.waitInitialized("other-name")), "example://id-by-id small north north-a [{InternalIP 192.0.2.2}]")
	c.mentions(summary(c.waitInitialized("odd")), "example://id-odd Big-Box-2-")

	t.Log("an address changes")
	inv.set("by-name", "running", "small", "192.0.2.99")
	c.eventually("the address changes", func() bool { return strings.HasSuffix(summary(c.kept("by-name")), "[{InternalIP 192.0.2.99}]") })

	t.Log("the shutdown taint comes and goes")
	inv.set("by-name", "stopped", "small", "192.0.2.99")
	c.setReady("by-name", v1.ConditionUnknown)
	c.eventually("it is tainted", func() bool { return c.tainted("by-name", shutdown) })
	inv.set("by-name", "running", "small", "192.0.2.99")
	c.setReady("by-name", v1.ConditionTrue)
	c.eventually("the taint goes", func() bool { return !c.tainted("by-name", shutdown) })

	t.Log("a terminated server's node is deleted")
	c.waitInitialized("ended")
	inv.set("ended", "terminated", "small", "192.0.2.3")
	c.setReady("ended", v1.ConditionUnknown)
	c.waitDeleted("ended")

	t.Log("nothing is deleted while the inventory is broken")
	c.waitInitialized("vanished")
	c.setReady("vanished", v1.ConditionUnknown)
	for _, content := range []string{"", "servers:\n- {id: id-by-id, na", "servers: 3"} {
		c.write("servers.yaml", content)
		time.Sleep(3 * time.Second) // twice what a deletion takes
		c.kept("vanished")
	}
	c.must(os.Remove(filepath.Join(c.dir, "servers.yaml")))
	time.Sleep(3 * time.Second)
	c.kept("vanished")
	c.mentions(c.waitEvent("vanished", "LookupFailed").Message, "servers.yaml")

	t.Log("the CCM is killed, and its successor carries on")
	ccm.kill()
	inv.remove("vanished")
	inv.set("late", "running", "small", "192.0.2.10")
	c.join("late", "")
	inv.start()
	c.waitInitialized("late")
	c.waitDeleted("vanished")

	t.Log("the foreign node was left alone throughout")
	if got := summary(c.kept("foreign")); !c.tainted("foreign", uninitialized) || got != "other://abc    []" {
		t.Errorf("the foreign node was changed: %s", got)
	}
}

func TestWithKubeControllerManager(t *testing.T) {
	program := filepath.Join(assets, "kube-controller-manager")
	if _, err := os.Stat(program); err != nil && os.Getenv("CI") == "" {
		t.Skip("setup-envtest has no kube-controller-manager; install micromamba, or add it to KUBEBUILDER_ASSETS")
	}
	c := newCluster(t)
	inv := c.inventory("healthy", "dead", "reporting")
	inv.start()
	leases := c.client.CoordinationV1().Leases(v1.NamespaceNodeLease)
	heartbeat := func(names ...string) {
		for _, name := range names {
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}}
			old, err := leases.Get(t.Context(), name, metav1.GetOptions{})
			if lease.ResourceVersion = old.ResourceVersion; err == nil {
				_, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
			} else {
				_, err = leases.Create(t.Context(), lease, metav1.CreateOptions{})
			}
			c.must(err)
		}
	}
	for name := range inv.servers {
		c.join(name, "")
		c.waitInitialized(name)
		heartbeat(name)
	}
	c.start(program, nil, "--kubeconfig="+c.admin, "--controllers=node-lifecycle-controller", "--leader-elect=false", "--secure-port=0",
		"--node-monitor-period=500ms", "--node-monitor-grace-period=10s")

	// Only a node that is not Ready is asked about, so the one that reports says False.
	c.setReady("reporting", v1.ConditionFalse)
	inv.remove("dead")
	inv.remove("reporting")
	c.eventually("the node without heartbeats is deleted", func() bool {
		heartbeat("healthy", "reporting")
		return c.node("dead") == nil
	})
	c.kept("healthy")
	c.kept("reporting")
	c.waitEvent("reporting", "KubeletReporting")
}

func TestEventsAndMetrics(t *testing.T) {
	c := newCluster(t)
	ccm := c.inventory("good").start()
	c.join("good", "")
	c.join("stuck", "")
	c.waitInitialized("good")
	if event := c.waitEvent("stuck", "KubeletReporting"); event.Type != v1.EventTypeWarning {
		t.Errorf("got %+v, want a warning", event)
	}
	c.mentions(c.kubectl("", "describe", "node", "stuck"), `no server matches by name "stuck"`)

	if _, status := c.get(ccm, "/metrics"); status != http.StatusForbidden {
		t.Errorf("the metrics answer %d without a token", status)
	}
	var metrics string
	c.eventually("a sweep has asked the cache", func() bool {
		metrics = c.follow("docs/operating.md", "create token", "address=127.0.0.1:"+ccm.port)
		return strings.Contains(metrics, "instancekit_cache_lookups_total{result=")
	})
	c.mentions(metrics, `leader_election_master_status{name="example-ccm"} 1`)
	c.mentions(metrics, `instancekit_requests_total{operation="list",result="ok"}`, `instancekit_request_duration_seconds_bucket{operation="list"`,
		`instancekit_decisions_total{reason="ServerFound",verdict="present"}`, `instancekit_nodes_held{reason="KubeletReporting"} 1`)
	if strings.Contains(metrics, `"stuck"`) {
		t.Error("a metric has a node's name")
	}
	if _, status := c.get(ccm, "/healthz"); status != http.StatusOK {
		t.Errorf("the liveness probe gets %d", status)
	}
}

func TestExplainWritesNothing(t *testing.T) {
	c := newCluster(t)
	inv := c.inventory("joining")
	c.join("joining", "")
	c.join("dead", "example://id-dead")
	c.setReady("dead", v1.ConditionUnknown)
	time.Sleep(2 * time.Second) // minNodeAge
	before := c.kubectl("", "get", "nodes", "-o", "yaml")

	for _, source := range []string{
		"--kubeconfig=" + c.admin,
		"--nodes=" + c.write("nodes.yaml", before),
		"--nodes=" + c.write("nodes.json", c.kubectl("", "get", "nodes", "-o", "json", "--show-managed-fields")),
		"--nodes=" + c.write("dump.json", c.kubectl("", "cluster-info", "dump")),
		"--nodes=" + c.write("dump.yaml", c.kubectl("", "cluster-info", "dump", "-o", "yaml")),
	} {
		out, stderr, code := c.run("ccm", nil, "explain", "--cloud-config", inv.config, source)
		if c.mentions(out, "dead      gone", "joining   present", "example://id-joining"); code != 0 || stderr != "" {
			t.Errorf("%s: exit code %d, stderr %q", source, code, stderr)
		}
	}
	if after := c.kubectl("", "get", "nodes", "-o", "yaml"); after != before {
		t.Errorf("the Nodes changed:\n%s", after)
	}
	if events := c.kubectl("", "get", "events", "-A", "-o", "name", "--field-selector=involvedObject.kind=Node"); events != "" {
		t.Errorf("events were written:\n%s", events)
	}
}
