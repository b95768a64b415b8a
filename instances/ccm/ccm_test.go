package ccm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

var ids = fake.IDs

func newCloud() *fake.Backend {
	return fake.New(
		fake.Server{Name: "up", Type: "small", Region: "north", Zone: "north-a", Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}},
		fake.Server{Name: "odd", Zone: "Main Hall"})
}

type settings struct {
	Project string `json:"project"`
}

type provider = ccm.Provider[settings, fake.Server]

func over(cloud *fake.Backend) provider {
	return provider{Name: "fake", New: func(_ context.Context, s ccm.Setup[settings]) (*instances.Instances[fake.Server], error) {
		return instances.New(cloud, ids, s.Options)
	}}
}

func ExampleProvider() {
	provider := ccm.Provider[struct{}, fake.Server]{
		Name: "fake",
		New: func(_ context.Context, s ccm.Setup[struct{}]) (*instances.Instances[fake.Server], error) {
			return instances.New(fake.New(), fake.IDs, s.Options)
		},
	}
	command, _ := provider.Command() // a main calls ccm.Main(provider)
	fmt.Println(command.Name(), command.Commands()[0].Name())
	// Output: cloud-controller-manager explain
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func nodesJSON(nodes ...*v1.Node) string {
	list := v1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}, Items: []v1.Node{}}
	for _, node := range nodes {
		list.Items = append(list.Items, *node)
	}
	data, _ := json.Marshal(list)
	return string(data)
}

func run(t *testing.T, p provider, args ...string) (string, error) {
	t.Helper()
	command, err := p.Command()
	if err != nil {
		return "", err
	}
	var out strings.Builder
	command.SetArgs(args)
	command.SetOut(&out)
	command.SetErr(&out)
	err = command.ExecuteContext(t.Context())
	return out.String(), err
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("no %q in:\n%s", word, text)
		}
	}
}

// apiServer answers GETs from a table of paths, and records every request.
func apiServer(t *testing.T, bodies map[string]string) (kubeconfig string, requests func() []string) {
	var mu sync.Mutex
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		key := strings.TrimSuffix(r.URL.Path+"?"+r.URL.Query().Get("continue"), "?")
		seen = append(seen, r.Method+" "+key)
		body, ok := bodies[key]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	kubeconfig = write(t, "kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL))
	return kubeconfig, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return seen
	}
}

func old(name string, options ...fake.NodeOption) *v1.Node {
	return fake.Node(name, append([]fake.NodeOption{fake.Age(1e13), fake.ProviderID("fake://" + name)}, options...)...)
}

func TestExplain(t *testing.T) {
	nodes := nodesJSON(old("up", fake.Ready(v1.ConditionTrue)), old("odd"), old("lost"), old("k3s", fake.ProviderID("k3s://1")))
	kubeconfig, requests := apiServer(t, map[string]string{"/api/v1/nodes": nodes})
	const want = `[
{"node":"k3s","verdict":"unmanaged","reason":"ForeignProviderID","providerID":"","instanceType":"","region":"","zone":"","addresses":[]},
{"node":"lost","verdict":"gone","reason":"ServerNotFound","metadataError":"..."},
{"node":"odd","verdict":"present","reason":"ServerFound","metadataError":"..."},
{"node":"up","verdict":"present","reason":"ServerFound","providerID":"fake://up","instanceType":"small","region":"north","zone":"north-a","addresses":[{"type":"InternalIP","address":"192.0.2.1"}]}]`
	for _, source := range []string{"--nodes=" + write(t, "nodes.json", nodes), "--kubeconfig=" + kubeconfig} {
		out, err := run(t, over(newCloud()), "explain", source, "-o", "json")
		var got, wanted []map[string]any
		if err := errors.Join(err, json.Unmarshal([]byte(out), &got), json.Unmarshal([]byte(want), &wanted)); err != nil {
			t.Fatal(err)
		}
		for _, e := range got {
			mentions(t, fmt.Sprint(e["message"]), fmt.Sprintf("node %q", e["node"]))
			if delete(e, "message"); e["metadataError"] != nil {
				e["metadataError"] = "..."
			}
		}
		if diff := cmp.Diff(wanted, got); diff != "" {
			t.Errorf("%s: %s", source, diff)
		}
	}
	if diff := cmp.Diff([]string{"GET /api/v1/nodes"}, requests()); diff != "" {
		t.Errorf("explain must only read: %s", diff)
	}

	out, err := run(t, over(newCloud()), "explain", "--kubeconfig", kubeconfig, "node/up", "odd")
	if mentions(t, out, "VERDICT", "fake://up", "192.0.2.1", "topology.zones"); err != nil || strings.Contains(out, "lost") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestExplainTakesWitnessesFromAllNodes(t *testing.T) {
	out, err := run(t, over(fake.New()), "explain", "--nodes", write(t, "n", nodesJSON(old("a", fake.Ready(v1.ConditionTrue)), old("b"))), "b")
	mentions(t, fmt.Sprint(out, err), "NoWitness", "credentials")
}

func TestNodesFiles(t *testing.T) {
	const node = "kind: Node\nmetadata: {name: 0123, managedFields: [{fieldsV1: {'f:spec': {}}}]}\nnewField: 1\nspec: {providerID: fake://x}\n"
	for content, want := range map[string]string{
		node: "0123   gone",
		node + "Status: {conditions: [{type: ready, status: true, lastHeartbeatTime: 2026-01-01T00:00:00Z}]}": "KubeletReporting",
		node + "status: {conditions: [{type: Ready, status: fine}]}":                                          "not True, False or Unknown",
		node + "---\n" + node:             "twice",
		"kind: List\nitems: []":           "NODE",
		"":                                "is empty",
		"items:\n- metadata: {name: a}":   "cut short",
		"kind: List\nitems: [{spec: {}}]": "no metadata.name",
		"NAME STATUS\nworker-1 Ready":     "kubectl get nodes -o yaml",
		"kind: List\nitems: [{kind: Pod, metadata: {name: a}}]": "not a Node",
	} {
		out, err := run(t, over(newCloud()), "explain", "--nodes", write(t, "nodes", content))
		mentions(t, fmt.Sprint(out, err), want)
	}
}

func TestStartUpStopsOnBadInput(t *testing.T) {
	nodes := "--nodes=" + write(t, "nodes", nodesJSON())
	config := func(content string) string { return "--cloud-config=" + write(t, "cloud.yaml", content) }
	noNodes, _ := apiServer(t, nil)
	for want, args := range map[string][]string{
		`cloud.yaml:1: unknown key "projects"`:         {config("projects: a")},
		"cloud.yaml:2: instances.maxStaleness":         {config("instances:\n  maxStaleness: 30")},
		"cloud.yaml: instances.addresses.families":     {config("instances: {matchers: [x], addresses: {families: [4]}}")},
		"larger than the limit":                        {config(strings.Repeat("#", 2<<20))},
		"no such file or directory; check the path":    {"--cloud-config=" + filepath.Join(t.TempDir(), "none")},
		"is a directory; check the path":               {"explain", "--nodes", t.TempDir()},
		`this CCM is "fake"`:                           {"--cloud-provider=other"},
		"cloud.yaml:1: project":                        {"explain", nodes, config("project: [a]")},
		"give one of them":                             {"explain", nodes, "--kubeconfig=k"},
		"use table or json":                            {"explain", nodes, "-o", "xml"},
		`there is no node "typo"`:                      {"explain", nodes, "typo"},
		"requested resource (get nodes); check --kube": {"explain", "--kubeconfig", noNodes},
	} {
		_, err := run(t, over(newCloud()), args...)
		mentions(t, fmt.Sprint(err), want)
	}
	_, err := run(t, provider{})
	mentions(t, fmt.Sprint(err), "needs a Name")
}

func TestTheProviderGetsItsSetup(t *testing.T) {
	path := write(t, "cloud.yaml", "project: p\ninstances: {maxStaleness: 0s}")
	p := over(newCloud())
	p.NewLoadBalancer = func(_ context.Context, s ccm.Setup[settings], m *mapper.Mapper[fake.Server]) (cloudprovider.LoadBalancer, error) {
		return nil, fmt.Errorf("%s %s %s %s %t", s.Config.Project, s.Options.MaxStaleness, s.Path("a"), s.Path("/b"), m != nil && s.Options.Hooks.OnHeld != nil)
	}
	_, err := run(t, p, "--cloud-config", path)
	mentions(t, fmt.Sprint(err), "load balancer of fake: p 0s "+filepath.Join(filepath.Dir(path), "a")+" /b true")

	p.New = func(context.Context, ccm.Setup[settings]) (*instances.Instances[fake.Server], error) { return nil, nil }
	_, err = run(t, p)
	mentions(t, fmt.Sprint(err), "no adapter")
}

func TestHelp(t *testing.T) {
	root, _ := run(t, over(newCloud()), "--help")
	mentions(t, root, "explain ", "--leader-elect", `(default "fake")`)
	sub, _ := run(t, over(newCloud()), "explain", "--help")
	if mentions(t, sub, "--nodes"); strings.Contains(sub, "--leader-elect") {
		t.Errorf("explain's help has the root's flags:\n%s", sub)
	}
}

// part stands for an adapter or a load balancer that wants clients and informers.
type part struct {
	cloudprovider.InstancesV2
	cloudprovider.LoadBalancer
	calls int
}

func (p *part) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) { p.calls++ }
func (p *part) SetInformers(informers.SharedInformerFactory)                      { p.calls++ }

func TestCloud(t *testing.T) {
	on := func(c cloudprovider.Interface) string {
		_, v2 := c.InstancesV2()
		_, balancer := c.LoadBalancer()
		_, v1 := c.Instances()
		_, zones := c.Zones()
		_, routes := c.Routes()
		_, clusters := c.Clusters()
		return fmt.Sprintln(c.ProviderName(), c.HasClusterID(), v2, balancer, v1 || zones || routes || clusters)
	}
	adapter, balancer := &part{}, &part{}
	cloud := ccm.NewCloud("x", adapter, balancer)
	if got := on(ccm.NewCloud("x", adapter, nil)) + on(cloud); got != "x true true false false\nx true true true false\n" {
		t.Errorf("got %s", got)
	}
	cloud.Initialize(nil, nil)
	cloud.(cloudprovider.InformerUser).SetInformers(nil)
	if adapter.calls != 2 || balancer.calls != 2 {
		t.Errorf("calls passed on: %d and %d, want 2 each", adapter.calls, balancer.calls)
	}
}
