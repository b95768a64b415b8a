package ccm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/providerid"
)

var metalIDs = providerid.MustCompile(providerid.Spec{Format: "metal://{id}"})

// metal is a backend with another server type than the fake's. A server is its name, and its ID.
type metal []string

func (metal) LookupByID(context.Context, providerid.ID) (string, error) {
	return "", errors.ErrUnsupported
}

func (m metal) LookupByName(context.Context, mapper.Query) ([]string, error) { return m, nil }

func (m metal) List(context.Context, mapper.ListOptions) ([]string, string, error) { return m, "", nil }

func (metal) State(string) mapper.State { return mapper.StateRunning }

func (metal) Identify(name string) mapper.Identity {
	return mapper.Identity{ID: metalIDs.ID(name), Name: name, Tags: map[string]string{"pool": "web"}}
}

func (metal) Metadata(context.Context, *v1.Node, string) (instances.Metadata, error) {
	return instances.Metadata{Type: "rack"}, nil
}

// twoParts has the parts cloud and metal. The project "cloudOnly" switches metal off.
func twoParts(cloud *fake.Backend, machines ...string) provider {
	return provider{Name: "fake", NewParts: func(_ context.Context, s setup) ([]ccm.Part, error) {
		first, err := instances.New(cloud, ids, s.PartOptions("cloud", s.Options))
		var second *instances.Instances[string]
		if err == nil && s.Config.Project != "cloudOnly" {
			second, err = instances.New(metal(machines), metalIDs, s.PartOptions("metal", s.Options))
		}
		return []ccm.Part{ccm.NewPart("cloud", first), ccm.NewPart("metal", second)}, err
	}}
}

func withID(name, id string) *v1.Node { return old(name, ready, fake.ProviderID(id)) }

func TestExplainShowsParts(t *testing.T) {
	p := twoParts(fake.New(fake.Server{Name: "a"}, fake.Server{Name: "twin"}), "b", "c", "twin")
	nodes := write(t, "nodes.json", nodesJSON(
		old("a", ready), withID("b", "metal://b"), withID("c", ""), withID("k3s", "k3s://1"), withID("twin", "")))

	out, err := run(t, p, "explain", "--nodes", nodes, "a", "b", "c", "k3s")
	want := `NODE   PART    VERDICT     REASON              PROVIDER-ID   TYPE   REGION   ZONE   ADDRESSES
a      cloud   present     ServerFound         fake://a      -      -        -      -
b      metal   present     ServerFound         metal://b     rack   -        -      -
c      metal   present     ServerFound         metal://c     rack   -        -      -
k3s    -       unmanaged   ForeignProviderID   -             -      -        -      -
`
	if diff := cmp.Diff(want, out); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}

	out, _ = run(t, p, "explain", "--nodes", nodes, "-o", "json", "b", "twin")
	mentions(t, out, `"part": "metal"`, `"reason": "AmbiguousMatch"`)
}

func TestOnePartLooksLikeNoParts(t *testing.T) {
	cloud := fake.New(inPool("a", "web"), inPool("b", "web"))
	nodes := write(t, "nodes.json", nodesJSON(old("a", ready), old("lost"), withID("new", "")))
	plain := write(t, "plain.yaml", webGroup)
	parts := write(t, "parts.yaml", webGroup+"project: cloudOnly\ninstances: {parts: {metal: {timeout: 1s}}}")

	for _, command := range []string{"explain", "validate"} {
		for _, format := range []string{"table", "json"} {
			want, _ := run(t, over(cloud), command, "-o", format, "--nodes", nodes, "--cloud-config", plain)
			got, err := run(t, twoParts(cloud), command, "-o", format, "--nodes", nodes, "--cloud-config", parts)
			if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(got, "fake://a") {
				t.Errorf("%s as %s: %v (-want +got):\n%s", command, format, err, diff)
			}
		}
	}
}

func TestValidateSpansParts(t *testing.T) {
	// Both parts have a server with the ID a, and only the one in the cloud has joined.
	p := twoParts(fake.New(inPool("a", "web")), "a", "b", "c")
	nodes := write(t, "nodes.json", nodesJSON(old("a", ready), withID("b", "metal://b"), withID("c", "")))
	want := `GROUP   ROLE   MIN   MAX   TARGET   MEMBERS   READY
web     -      0     -     0        4         3

NODE   PART    GROUP   ROLE   READY   PROVIDER-ID
a      cloud   web     -      true    fake://a
b      metal   web     -      true    metal://b
c      metal   web     -      true    -

FINDING   KIND     PART    NAME        MESSAGE
failure   Node     metal   c           ` +
		`node "c" runs on server "c" (metal://c), but has no provider ID and does not wait for one; ` +
		`give its kubelet --cloud-provider=external, delete the Node and restart the kubelet
failure   Server   metal   metal://a   ` +
		`server "a" (metal://a) of group "web" has no Node, and its state is running; ` +
		`the Node "a" is another machine's, with the provider ID "fake://a"; if its kubelet runs on this server, ` +
		`correct any --provider-id, delete the Node and restart the kubelet

The cluster is not healthy: 1 group, 3 nodes, 2 failures, 0 warnings.
`
	got, code := validate(t, p, "nodeGroups: {tag: pool}", "--nodes", nodes, "--node-group-auto-discovery=tag:pool")
	if diff := cmp.Diff(want, got); diff != "" || code != 2 {
		t.Errorf("exit code %d (-want +got):\n%s", code, diff)
	}
}

func TestValidateJudgesANodeByItsPart(t *testing.T) {
	edge := fake.Label("edge", "")
	p := twoParts(fake.New(fake.Server{Name: "twin"}, fake.Server{Name: "a"}), "twin", "b")
	nodes := write(t, "nodes.json", nodesJSON(
		old("a", edge), old("b", edge, fake.ProviderID("metal://b")), withID("bad", "metal://"), withID("twin", "")))
	out, _ := validate(t, p, "instances: {parts: {metal: {excludeSelector: edge}}}", "--nodes", nodes, "-o", "json")

	var report nodegroup.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		t.Fatal(err, out)
	}
	mentions(t, fmt.Sprint(report.Failures), `node "a" is not ready`, "(fake://twin) has no", "(metal://twin) has no")
	mentions(t, fmt.Sprint(report.Warnings),
		`node "b", which is not ours`, "malformed provider ID",
		"ambiguous (fake://twin in cloud, metal://twin in metal)")

	var parts []string
	for _, node := range report.Nodes {
		parts = append(parts, node.Part)
	}
	if diff := cmp.Diff([]string{"cloud", "metal", "metal", ""}, parts); diff != "" {
		t.Error(diff)
	}
}

// partOptions returns what the part metal gets, from a provider that sets its timeout and request rate.
func partOptions(t *testing.T, config string) instances.Options {
	t.Helper()
	var options instances.Options
	done := errors.New("done")
	p := provider{Name: "fake", NewParts: func(_ context.Context, s setup) ([]ccm.Part, error) {
		s.Options.Timeout = time.Hour
		s.Options.RequestsPerSecond = 7
		options = s.PartOptions("metal", s.Options)
		return nil, done
	}}
	if _, err := run(t, p, "--cloud-config", write(t, "config.yaml", config)); !errors.Is(err, done) {
		t.Fatal(err)
	}

	options.Hooks = instances.Hooks{}
	return options
}

func TestAPartsKeysAreLaidOverTheSharedOnes(t *testing.T) {
	got := partOptions(t, `
instances:
  clusterTags: [a]
  excludeSelector: edge
  timeout: 1s
  maxStaleness: 1m
  deletion: {never: true, misses: 4, witnesses: 2}
  parts:
    cloud: {maxStaleness: 5s}
    metal: {CLUSTERTAGS: [], excludeSelector: "", requestsPerSecond: 1, deletion: {never: false, witnesses: 0}}
`)
	want := instances.Options{
		MaxStaleness:      time.Minute,
		Timeout:           time.Hour,
		RequestsPerSecond: 1,
		ClusterTags:       []string{},
		Deletion:          instances.Deletion{Misses: 4, Witnesses: mapper.Off},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEveryOptionCanBeSetForAPart(t *testing.T) {
	config, err := ccm.Decode[ccm.Config]("", []byte(everyOption))
	if err != nil {
		t.Fatal(err)
	}
	got := partOptions(t, "instances:\n parts:\n  metal:"+strings.ReplaceAll(everyOption, "\n", "\n   "))
	if want := config.Options(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadParts(t *testing.T) {
	returning := func(part ccm.Part) provider {
		return provider{Name: "fake", NewParts: func(context.Context, setup) ([]ccm.Part, error) {
			return []ccm.Part{part}, nil
		}}
	}
	plain, err := instances.New(newCloud(), ids, instances.Options{})
	if err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		provider    provider
		parts, want string
	}{
		{twoParts(newCloud()), "metl: {}", `there is no part "metl"; the parts are cloud, metal`},
		{twoParts(newCloud()), "metal: {timeout: 3}", "config.yaml:1: instances.parts.metal.timeout"},
		{twoParts(newCloud()), "metal: {matchers: [x]}", "config.yaml: instances.parts.metal.matchers"},
		{twoParts(newCloud()), "metal: {parts: {}}", `instances.parts.metal: unknown key "parts"`},
		{over(newCloud()), "metal: {}", "this CCM has no parts"},
		{returning(ccm.NewPart[string]("metal", nil)), "", "every part is switched off"},
		{returning(ccm.NewPart("cloud", plain)), "", "without Setup.PartOptions"},
	} {
		_, err := run(t, c.provider, "--cloud-config", write(t, "config.yaml", "instances: {parts: {"+c.parts+"}}"))
		mentions(t, fmt.Sprint(err), c.want)
	}
}

func TestALoadBalancerGetsEachPartsMapper(t *testing.T) {
	p := twoParts(newCloud(), "b")
	p.NewLoadBalancer = func(ctx context.Context, s setup, cloud *fakeMapper) (cloudprovider.LoadBalancer, error) {
		node := withID("b", "metal://b")
		owner, _ := s.Combined.Owner(node)
		machines, _ := ccm.PartMapper[string](s, owner)
		_, wrongType := ccm.PartMapper[int](s, owner)

		machine, _ := machines.ForNode(ctx, node)
		server, _ := cloud.ForNode(ctx, old("up"))
		return nil, fmt.Errorf("%s %s %s %t", owner, machine.Raw, server.Raw.Type, wrongType)
	}
	_, err := run(t, p)
	mentions(t, fmt.Sprint(err), "metal b small false")
}

func TestTheCCMServesEveryPart(t *testing.T) {
	live := newLiveCCM(t)
	nodes := []*v1.Node{
		fake.Node("up", fake.Uninitialized()),
		fake.Node("b", fake.Uninitialized()),
		fake.Node("lost", fake.Uninitialized(), fake.ProviderID("metal://lost"), ready),
	}
	live.start(twoParts(newCloud(), "b"), nodes, "--controllers=cloud-node")
	live.expect("fake://up", "metal://b", "KubeletReporting")

	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counted := map[string]bool{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				counted[family.GetName()+" "+label.GetName()+"="+label.GetValue()] = true
			}
		}
	}
	for _, part := range []string{"cloud", "metal"} {
		if !counted["instancekit_requests_total part="+part] {
			t.Errorf("no request is counted for the part %s", part)
		}
	}
}

func TestAClusterAPIGroupSpansParts(t *testing.T) {
	const api = "/apis/cluster.x-k8s.io/v1beta2/"
	list := func(items string) string { return `{"apiVersion": "v1", "kind": "List", "items": [` + items + `]}` }
	kubeconfig, _ := apiServer(t, map[string]string{
		"/api/v1/nodes":            nodesJSON(old("a", ready), withID("b", "metal://b")),
		api + "machinedeployments": list(""),
		api + "machinesets":        list(""),
		api + "machines":           list(""),
		api + "machinepools": list(`{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachinePool",
			"metadata": {"namespace": "ns", "name": "p"},
			"spec": {"replicas": 2, "providerIDList": ["fake://a", "metal://b"]}}`),
	})

	out, code := validate(t, twoParts(fake.New(fake.Server{Name: "a"}), "b"), "",
		"--kubeconfig", kubeconfig, "--node-group-auto-discovery=clusterapi:")
	mentions(t, strings.Join(strings.Fields(out), " "),
		"a cloud MachinePool/ns/p", "b metal MachinePool/ns/p", "healthy: 1 group, 2 nodes, 0 failures, 0 warnings")
	if code != 0 {
		t.Errorf("exit code %d", code)
	}
}
