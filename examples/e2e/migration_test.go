package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
)

const (
	withoutNodeControllers = "--controllers=*,-cloud-node,-cloud-node-lifecycle"
	neverDelete            = "instances: {deletion: {never: true}}"

	oldLease = "cloud-controller-manager" // upstream's default
	ourLease = "example-ccm"
)

// A migration is a cluster on DigitalOcean, and the variables that both of its CCMs read.
type migration struct {
	*cluster
	api      *mock.API
	env      []string
	droplets map[string]string // IDs by name
}

func (m migration) startOld(args ...string) process {
	return m.start(filepath.Join(bin, "oldccm"), m.env, append(args, "--cloud-provider=digitalocean",
		"--kubeconfig="+m.admin, "--secure-port=0", "--webhook-secure-port=0", "--node-monitor-period=200ms")...)
}

func (m migration) startOurs(options string) process {
	return m.startCCM("digitalocean-ccm", "digitalocean", m.write("config.yaml", options), m.env...)
}

// stop also deletes the CCM's lease, so that the test need not wait for it to expire.
func (m migration) stop(ccm process, lease string) {
	ccm.kill()
	m.kubectl("", "delete", "-n", "kube-system", "lease", lease)
}

// compare runs the guide's gate with these options.
func (m migration) compare(options string, wantCode int) {
	m.Helper()
	m.write("cloud.conf", options)
	if out, code := m.shell(m.commands("docs/migration.md", "explain --diff"), m.env...); code != wantCode {
		m.Fatalf("exit code %d, want %d:\n%s", code, wantCode, out)
	}
}

func (m migration) boot(name string) {
	m.droplets[name] = m.api.Add(mock.Machine{Name: name})
	m.join(name, "")
}

func (m migration) destroy(name string) {
	m.setReady(name, v1.ConditionUnknown)
	m.must(m.api.Delete(m.droplets[name]))
}

func (m migration) waitInitializedBy(name, want string) {
	m.Helper()
	got := "ours"
	if m.waitInitialized(name).Labels["initialized-by"] == "oldccm" {
		got = "the old CCM"
	}
	if got != want {
		m.Errorf("node %s was initialized by %s, want %s", name, got, want)
	}
}

// expose creates a LoadBalancer Service, and waits for its address.
func (m migration) expose(name string) {
	m.Helper()
	m.kubectl("", "create", "service", "loadbalancer", name, "--tcp=80")
	m.eventually(name+" has an address", func() bool { return m.hasAddress(name) })
}

func (m migration) hasAddress(name string) bool {
	service, err := m.client.CoreV1().Services("default").Get(m.Context(), name, metav1.GetOptions{})
	m.must(err)
	return len(service.Status.LoadBalancer.Ingress) > 0
}

// waitBalanced waits until the last targets of the Service web are these nodes.
func (m migration) waitBalanced(old process, names ...string) {
	m.Helper()
	var targets []string
	for _, name := range names {
		targets = append(targets, "digitalocean://"+m.droplets[name])
	}

	want := fmt.Sprint("balancing web over ", targets)
	m.eventually("the old CCM is "+want, func() bool {
		log := old.log()
		return strings.HasPrefix(log[max(strings.LastIndex(log, "balancing web "), 0):], want)
	})
	if !m.hasAddress("web") {
		m.Error("the Service has lost its address")
	}
}

// TestMigration follows docs/migration.md.
func TestMigration(t *testing.T) {
	c := newCluster(t)
	c.must(build("../providers", "./internal/oldccm"))
	c.mentions(c.page("docs/migration.md"), withoutNodeControllers, neverDelete, "--leader-elect-resource-name="+ourLease)
	c.install("ccm", `exec '`+bin+`/digitalocean-ccm' "$@"`)

	m := migration{cluster: c, api: mock.DigitalOcean(t), droplets: map[string]string{}}
	m.env = []string{"DO_ACCESS_TOKEN=" + mock.Token, "DO_OVERRIDE_URL=" + m.api.URL}

	t.Log("the old CCM runs everything")
	old := m.startOld()
	for _, name := range []string{"a", "b"} {
		m.boot(name)
		m.waitInitializedBy(name, "the old CCM")
	}
	m.expose("web")
	m.waitBalanced(old, "a", "b")
	before := summary(c.kept("a"))

	t.Log("step 1: the gate stops a config that would change the nodes")
	m.compare("instances: {topology: {regions: {fra1: frankfurt}}}", 2)
	m.compare(neverDelete, 0)

	t.Log("step 2: the old CCM serves Services, and leaves the nodes alone")
	m.stop(old, oldLease)
	m.boot("c")
	m.destroy("b")
	old = m.startOld(withoutNodeControllers)
	m.expose("second")
	if c.kept("b"); !c.tainted("c", uninitialized) {
		t.Fatal("the old CCM still initializes nodes")
	}

	t.Log("step 3: ours takes over the nodes, and deletes none")
	ours := m.startOurs(strings.Replace(shortWaits, "deletion: {", "deletion: {never: true, ", 1))
	m.waitInitializedBy("c", "ours")
	c.waitEvent("b", "DeletionOff")
	m.waitBalanced(old, "a", "b", "c")
	c.mentions(c.kubectl("", "get", "leases", "-n", "kube-system", "-o", "name"), "/"+oldLease, "/"+ourLease)

	t.Log("step 4: ours deletes Nodes, and the load balancer follows")
	m.stop(ours, ourLease)
	ours = m.startOurs(shortWaits)
	c.waitDeleted("b")
	m.waitBalanced(old, "a", "c")
	if after := summary(c.kept("a")); after != before {
		t.Errorf("node a was %s, and is now %s", before, after)
	}

	t.Log("rolling back: the old CCM takes the nodes again, also one that ours initialized")
	m.stop(ours, ourLease)
	m.stop(old, oldLease)
	old = m.startOld()
	m.boot("d")
	m.waitInitializedBy("d", "the old CCM")
	m.waitBalanced(old, "a", "c", "d")
	m.destroy("c")
	c.waitDeleted("c")
	m.waitBalanced(old, "a", "d")
}
