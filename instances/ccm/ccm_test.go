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
	"regexp"
	"slices"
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

func run[C any](t *testing.T, p ccm.Provider[C, fake.Server], args ...string) (string, error) {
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
{"node":"k3s","verdict":"unmanaged","reason":"ForeignProviderID","providerID":"","instanceType":"","region":"","zone":"","addresses":[],
 "labels":{},"drift":[]},
{"node":"lost","verdict":"gone","reason":"ServerNotFound","metadataError":"..."},
{"node":"odd","verdict":"present","reason":"ServerFound","metadataError":"..."},
{"node":"up","verdict":"present","reason":"ServerFound","providerID":"fake://up","instanceType":"small","region":"north","zone":"north-a","addresses":[{"type":"InternalIP","address":"192.0.2.1"}],
 "labels":{},"drift":[{"field":"instanceType","node":"","cloud":"small"},{"field":"region","node":"","cloud":"north"},
 {"field":"zone","node":"","cloud":"north-a"},{"field":"addresses","node":"","cloud":"InternalIP=192.0.2.1"}]}]`
	for _, source := range []string{"--nodes=" + write(t, "nodes.json", nodes), "--kubeconfig=" + kubeconfig} {
		out, err := run(t, over(newCloud()), "explain", source, "-o", "json")
		var got, wanted []map[string]any
		if err := errors.Join(err, json.Unmarshal([]byte(out), &got), json.Unmarshal([]byte(want), &wanted)); err != nil {
			t.Fatal(err)
		}
		for _, e := range got {
			mentions(t, fmt.Sprint(e["message"]), fmt.Sprintf("node %q", e["node"]))
			delete(e, "message")
			if e["metadataError"] != nil {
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
}

func TestExplainPrintsATableOfTheNamedNodes(t *testing.T) {
	nodes := write(t, "nodes.json", nodesJSON(old("up", ready), old("odd"), old("lost")))
	got, err := run(t, over(newCloud()), "explain", "--nodes", nodes, "node/up", "odd")
	want := `NODE   VERDICT   REASON        PROVIDER-ID   TYPE    REGION   ZONE      ADDRESSES
up     present   ServerFound   fake://up     small   north    north-a   192.0.2.1
odd    present   ServerFound   -             -       -        -         -

` + `node "odd": server fake://odd: zone "Main Hall" is not a valid label value; ` +
		"rename it in the table topology.zones, to the value that your storage driver uses [MetadataFailed]\n"
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

type verdict struct{ Node, Verdict, Reason string }

// checkVerdicts runs explain on a --nodes file with this content.
func checkVerdicts(t *testing.T, cloud *fake.Backend, content string, want []verdict, names ...string) {
	t.Helper()
	args := append([]string{"explain", "-o", "json", "--nodes", write(t, "nodes", content)}, names...)
	out, err := run(t, over(cloud), args...)

	var got []verdict
	if err := errors.Join(err, json.Unmarshal([]byte(out), &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n(-want +got):\n%s", content, diff)
	}
}

func TestExplainTakesWitnessesFromAllNodes(t *testing.T) {
	checkVerdicts(t, fake.New(), nodesJSON(old("a", ready), old("b")), []verdict{{"b", "unknown", "NoWitness"}}, "b")
}

func TestNodesFiles(t *testing.T) {
	const node = "kind: Node\nmetadata: {name: '0123'}\nnewField: 1\nspec: {providerID: fake://x}\n"
	const reporting = "status: {conditions: [{type: Ready, status: 'True', lastHeartbeatTime: 2026-01-01T00:00:00Z}]}"
	checkVerdicts(t, newCloud(), node, []verdict{{"0123", "gone", "ServerNotFound"}})
	checkVerdicts(t, newCloud(), node+reporting, []verdict{{"0123", "unknown", "KubeletReporting"}})
	checkVerdicts(t, newCloud(), "kind: List\nitems: []", []verdict{})

	path := write(t, "nodes", "")
	_, err := run(t, over(newCloud()), "explain", "--nodes", path)
	mentions(t, fmt.Sprint(err), path+": it has no Node", "kubectl get nodes")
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
	mentions(t, fmt.Sprint(err), "load balancer of fake: p -1ns "+filepath.Join(filepath.Dir(path), "a")+" /b true")

	p.New = func(context.Context, ccm.Setup[settings]) (*instances.Instances[fake.Server], error) { return nil, nil }
	_, err = run(t, p)
	mentions(t, fmt.Sprint(err), "no adapter")
}

// help returns a command's help, and the flags that it lists.
func help(t *testing.T, args ...string) (text string, flags []string) {
	t.Helper()
	text, err := run(t, over(newCloud()), append(args, "--help")...)
	if err != nil {
		t.Fatal(err)
	}

	// A subcommand's "Global Flags" are those that imported packages register.
	own, _, _ := strings.Cut(text, "Global Flags:")
	for _, match := range regexp.MustCompile(`(?m)^  (?:-\w, |    )--([\w-]+)`).FindAllStringSubmatch(own, -1) {
		flags = append(flags, match[1])
	}
	return text, flags
}

func TestHelp(t *testing.T) {
	root, flags := help(t)
	mentions(t, root, `
Commands, which change nothing (each has --help):
  explain   Say what this CCM would do with each node, and why
  validate  Check that every server that should be in the cluster has joined
`)
	defaultsToOurName := regexp.MustCompile(`--cloud-provider string .*\(default "fake"\)`).MatchString(root)
	if !defaultsToOurName || !slices.Contains(flags, "leader-elect") || slices.Contains(flags, "nodes") {
		t.Errorf("the help lacks upstream's flags or our default, or has a subcommand's flag:\n%s", root)
	}

	for command, want := range map[string][]string{
		"explain": {
			"cloud-config", "cloud-provider", "cluster-cidr", "cluster-name", "diff", "help", "instances-config",
			"kubeconfig", "nodes", "output",
		},
		"validate": {
			"cloud-config", "cloud-provider", "cluster-cidr", "cluster-name", "help", "instances-config",
			"interval", "kubeconfig", "management-kubeconfig", "node-group-auto-discovery", "nodes", "output", "wait",
		},
	} {
		if _, got := help(t, command); !slices.Equal(got, want) {
			t.Errorf("%s has the flags %q, want %q", command, got, want)
		}
	}
}

// part stands for an adapter or a load balancer that wants clients and informers.
type part struct {
	cloudprovider.InstancesV2
	cloudprovider.LoadBalancer

	clients cloudprovider.ControllerClientBuilder
	stop    <-chan struct{}
	factory informers.SharedInformerFactory
}

func (p *part) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	p.clients, p.stop = clients, stop
}

func (p *part) SetInformers(factory informers.SharedInformerFactory) { p.factory = factory }

func TestCloudOffersWhatItWasGiven(t *testing.T) {
	adapter, balancer := &part{}, &part{}
	cloud := ccm.NewCloud("x", adapter, balancer)
	if cloud.ProviderName() != "x" || !cloud.HasClusterID() {
		t.Errorf("the name is %q, and HasClusterID is %t", cloud.ProviderName(), cloud.HasClusterID())
	}
	if got, on := cloud.InstancesV2(); !on || got != adapter {
		t.Errorf("InstancesV2 is %p, %t; want the adapter", got, on)
	}
	if got, on := cloud.LoadBalancer(); !on || got != balancer {
		t.Errorf("LoadBalancer is %p, %t; want the balancer", got, on)
	}
	if _, on := ccm.NewCloud("x", adapter, nil).LoadBalancer(); on {
		t.Error("LoadBalancer is on without a balancer")
	}

	_, oldInstances := cloud.Instances()
	_, zones := cloud.Zones()
	_, routes := cloud.Routes()
	_, clusters := cloud.Clusters()
	if oldInstances || zones || routes || clusters {
		t.Errorf("Instances %t, Zones %t, Routes %t, Clusters %t; want all off", oldInstances, zones, routes, clusters)
	}
}

func TestCloudPassesClientsAndInformersOn(t *testing.T) {
	adapter, balancer := &part{}, &part{}
	clients := &struct {
		cloudprovider.ControllerClientBuilder
	}{}
	stop := make(chan struct{})
	factory := informers.NewSharedInformerFactory(nil, 0)

	cloud := ccm.NewCloud("x", adapter, balancer)
	cloud.Initialize(clients, stop)
	cloud.(cloudprovider.InformerUser).SetInformers(factory)

	for name, p := range map[string]*part{"adapter": adapter, "balancer": balancer} {
		if p.clients != clients || p.stop != stop || p.factory != factory {
			t.Errorf("the %s got %+v", name, p)
		}
	}
}
