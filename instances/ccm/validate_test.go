package ccm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

var ready = fake.Ready(v1.ConditionTrue)

func inPool(name, pool string) fake.Server {
	return fake.Server{Name: name, Tags: map[string]string{"pool": pool}}
}

const webGroup = "nodeGroups: {tag: pool, declared: [{name: web, role: node, min: 2}]}\n"

func validate(t *testing.T, p provider, config string, args ...string) (string, int) {
	t.Helper()
	out, err := run(t, p, append([]string{"validate", "--cloud-config", write(t, "config.yaml", config)}, args...)...)
	if ccm.ExitCode(err) == 1 {
		out += err.Error()
	}
	return out, ccm.ExitCode(err)
}

func TestValidatePrintsTablesAndAVerdict(t *testing.T) {
	cloud := fake.New(inPool("a", "web"), inPool("b", "web"), inPool("c", "db"))
	nodes := write(t, "nodes.json", nodesJSON(old("a", ready), old("edge", ready, fake.Label("edge", ""))))
	got, code := validate(t, over(cloud), webGroup+"instances: {excludeSelector: edge}", "--nodes", nodes)
	want := `GROUP   ROLE   MIN   MAX   TARGET   MEMBERS   READY
web     node   2     -     2        2         1

NODE   GROUP   ROLE   READY   PROVIDER-ID
a      web     node   true    fake://a
edge   -       -      true    fake://edge

FINDING   KIND     NAME       MESSAGE
failure   Server   fake://b   server "b" (fake://b) of group "web" has no Node, and its state is running; check its kubelet
warning   Server   fake://c   server "c" (fake://c) is in the group "db", which is not declared; declare it, or correct the tag "pool"

The cluster is not healthy: 1 group, 2 nodes, 1 failure, 1 warning.
`
	if diff := cmp.Diff(want, got); diff != "" || code != 2 {
		t.Errorf("exit code %d (-want +got):\n%s", code, diff)
	}
}

func TestValidateCostsOneListOfEach(t *testing.T) {
	cloud, pages := fake.New(), map[string]string{}
	cloud.SetPageSize(1000)
	var wantRequests []string
	for page := range 10 {
		var nodes []*v1.Node
		for i := range 500 {
			name := fmt.Sprint("n", page*500+i)
			cloud.Add(inPool(name, "web"))
			nodes = append(nodes, old(name, ready))
		}
		nodes[0].Spec.ProviderID = "" // It is matched by its name, and is a failure.
		nodes = append(nodes, fake.Node(fmt.Sprint("unmatched", page), ready))
		path, body := strings.TrimSuffix(fmt.Sprint("/api/v1/nodes?", page), "?0"), nodesJSON(nodes...)
		if page < 9 {
			body = strings.Replace(body, `"metadata":{}`, fmt.Sprintf(`"metadata":{"continue":"%d"}`, page+1), 1)
		}
		pages[path], wantRequests = body, append(wantRequests, "GET "+path)
	}
	kubeconfig, requests := apiServer(t, pages)
	out, code := validate(t, over(cloud), webGroup, "--kubeconfig", kubeconfig, "-o", "json")
	var report nodegroup.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Failures) != 10 || report.Groups[0].Ready != 5000 {
		t.Fatalf("exit code %d, %v: %.500s", code, err, out)
	}
	calls := cloud.Calls()
	if len(calls) != 5 || slices.ContainsFunc(calls, func(c fake.Call) bool { return c.Op != mapper.OpList }) || !slices.Equal(requests(), wantRequests) {
		t.Errorf("the cloud got %v, and the API server %v", calls, requests())
	}
}

func TestValidateWaits(t *testing.T) {
	nodes := write(t, "nodes.json", nodesJSON(old("a", ready), old("b", ready)))
	for _, c := range []struct {
		name       string
		fault      fake.Fault
		code, secs int
		words      []string
	}{
		{"for a server", fake.Fault{ID: "b", Blind: true, For: 12 * time.Second}, 0, 15, []string{`Waiting, 1m0s left: 1 failure; the first: group "web" has 1 member`, "is healthy"}},
		{"for the API", fake.Fault{Err: errors.New("503"), Times: 1}, 0, 5, []string{"Waiting, 1m0s left: listing servers: 503", "is healthy"}},
		{"in vain", fake.Fault{ID: "b", Blind: true}, 2, 60, []string{"Waiting, 5s left", "is not healthy"}},
		{"in vain for the API", fake.Fault{Err: errors.New("503")}, 1, 60, []string{"503"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			cloud := fake.New(inPool("a", "web"), inPool("b", "web"))
			command, err := over(cloud).Command()
			if err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			command.SetArgs([]string{"validate", "--cloud-config", write(t, "config.yaml", webGroup), "--nodes", nodes, "--wait", "1m"})
			command.SetOut(&out)
			command.SetErr(&out)
			synctest.Test(t, func(t *testing.T) {
				defer cloud.Inject(c.fault)()
				start := time.Now()
				if code := ccm.ExitCode(command.ExecuteContext(t.Context())); code != c.code || time.Since(start) != time.Duration(c.secs)*time.Second {
					t.Errorf("exit code %d after %s, want %d after %ds", code, time.Since(start), c.code, c.secs)
				}
			})
			mentions(t, out.String(), c.words...)
		})
	}
}

func TestValidateDiscoversGroups(t *testing.T) {
	const capi = "/apis/cluster.x-k8s.io/v1beta1/"
	empty := `{"apiVersion": "v1", "kind": "List", "items": []}`
	management, _ := apiServer(t, map[string]string{
		"/api/v1/nodes": nodesJSON(old("a", ready)), capi + "machinedeployments": empty, capi + "machinesets": empty, capi + "machines": empty,
		capi + "machinepools": `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachinePool",
			"metadata": {"name": "p", "namespace": "ns"}, "spec": {"replicas": 1, "providerIDList": ["fake://a"]}}]}`,
	})
	nodes := write(t, "nodes.json", nodesJSON(old("a", ready)))
	const flag = "--node-group-auto-discovery="
	for _, c := range []struct {
		config string
		args   []string
		code   int
		words  string
	}{
		{"", []string{"--kubeconfig", management, flag + "clusterapi:"}, 0, "a      MachinePool/ns/p"},
		{"", []string{"--nodes", nodes, "--management-kubeconfig", management, flag + "clusterapi:"}, 0, "a      MachinePool/ns/p"},
		{"", []string{"--kubeconfig", management, flag + "clusterapi:a=typo,b=2"}, 2, `no group matches ["clusterapi:a=typo,b=2"]`},
		{"", []string{"--kubeconfig", management, flag + "clusterapi:namespace=none"}, 1, "listing Machines"},
		{"nodeGroups: {tag: pool}", []string{"--nodes", nodes, flag + "tag:pool=web"}, 0, `"db", which is not declared`},
		{webGroup, []string{"--nodes", nodes, flag + "tag:pool=web", flag + "tag:pool=db"}, 2, "2 groups, 1 node, 2 failures, 0 warnings"},
	} {
		out, code := validate(t, over(fake.New(inPool("a", "web"), inPool("b", "db"))), c.config, c.args...)
		if mentions(t, out, c.words); code != c.code {
			t.Errorf("%q: exit code %d, want %d:\n%s", c.args, code, c.code, out)
		}
	}
}

func TestValidateSaysWhyItCannotCheck(t *testing.T) {
	nodes := write(t, "nodes.json", nodesJSON())
	for _, c := range []struct{ config, arg, want string }{
		{"nodeGroups: {declared: [{name: a}]}", "", "nodeGroups.tag: it is missing"},
		{"nodeGroups: {tag: t, declared: [{min: 1}]}", "", "nodeGroups.declared[0].name: it is missing"},
		{"nodeGroups: {tag: t, declared: [{name: a}, {name: a}]}", "", `nodeGroups.declared: group "a" is there twice`},
		{"nodeGroups: {tag: t, declared: [{name: a, min: 1, max: 0}]}", "", "max 0, below its min"},
		{"nodeGroups: {tag: t, declared: [{name: a, max: 2, target: 3}]}", "", `nodeGroups.declared[0].target: the size 3 is above the max of group "a", 2`},
		{"nodeGroups: {tag: t, declared: [{name: a, revision: 2}]}", "", "set nodeGroups.revisionTag"},
		{"", "--node-group-auto-discovery=asg", "no colon"},
		{"", "--node-group-auto-discovery=tag:a", "set nodeGroups.tag"},
		{"", "--node-group-auto-discovery=clusterapi:", "add --management-kubeconfig"},
		{"", "--management-kubeconfig=x", "add --node-group-auto-discovery"},
		{"", "--wait=-1s", "not positive"},
		{"", "--nodes=absent.yaml", "check the path"},
	} {
		out, code := validate(t, over(fake.New()), c.config, append([]string{"--nodes", nodes}, strings.Fields(c.arg)...)...)
		if mentions(t, out, c.want); code != 1 {
			t.Errorf("%+v: exit code %d", c, code)
		}
	}
	out, code := validate(t, provider{Name: "fake", New: func(_ context.Context, s ccm.Setup[settings]) (*instances.Instances[fake.Server], error) {
		return instances.New(fake.New().WithoutList(), ids, s.Options)
	}}, "", "--nodes", nodes)
	if mentions(t, out, "List method"); code != 1 {
		t.Errorf("without a list: exit code %d", code)
	}
}
