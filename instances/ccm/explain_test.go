package ccm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

func TestDiffFailsIfItComparedNoNode(t *testing.T) {
	edge := old("up", ready, fake.Label("edge", ""))
	config := write(t, "config.yaml", "instances: {excludeSelector: edge}")
	for want, nodes := range map[string][]*v1.Node{
		"2 with a provider ID of aws://":             {withID("a", "aws:///z/i-1"), withID("b", "aws:///z/i-2")},
		"1 excluded":                                 {edge},
		"1 excluded, 1 with a provider ID of k3s://": {edge, withID("a", "k3s://a")},
		"there are no Nodes":                         nil,
	} {
		for _, format := range []string{"table", "json"} {
			_, err := run(t, over(newCloud()), "explain", "--diff", "-o", format, "--cloud-config", config,
				"--nodes", write(t, "nodes", nodesJSON(nodes...)))
			mentions(t, fmt.Sprint("exit ", ccm.ExitCode(err), ": ", err), "exit 1", want)
		}
	}
}

func TestDiffSaysWhichNodesItLeftOut(t *testing.T) {
	nodes := write(t, "nodes", nodesJSON(old("a", ready), withID("b", "aws:///z/i-2")))
	out, err := run(t, over(fake.New(fake.Server{Name: "a"})), "explain", "--diff", "--nodes", nodes)
	if err != nil {
		t.Error(err)
	}
	mentions(t, out, "not compared: 1 with a provider ID of aws://")
}

func TestExplainSaysWhyAnotherProvidersNodeStaysUninitialized(t *testing.T) {
	node := withID("a", "k3s://a")
	node.Spec.Taints = []v1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: "NoSchedule"}}
	out, err := run(t, over(newCloud()), "explain", "-o", "json", "--nodes", write(t, "nodes", nodesJSON(node)))
	mentions(t, fmt.Sprint(out, err), "ForeignProviderID", "metadataError", "<nil>")
}

func TestExplainFailsIfEveryLookupDoes(t *testing.T) {
	down := errors.New("connection refused")
	for name, c := range map[string]struct {
		nodes []*v1.Node
		code  int
	}{
		"by ID":                  {[]*v1.Node{old("up", ready), old("odd")}, 1},
		"by name":                {[]*v1.Node{withID("up", "")}, 1},
		"others need no look-up": {[]*v1.Node{old("up"), withID("a", "k3s://a"), withID("b", "fake://")}, 1},
		"none needs a look-up":   {[]*v1.Node{withID("a", "k3s://a")}, 0},
	} {
		cloud := newCloud()
		cloud.Inject(fake.Fault{Err: down})
		out, err := run(t, over(cloud), "explain", "--nodes", write(t, "nodes", nodesJSON(c.nodes...)))
		if ccm.ExitCode(err) != c.code || !strings.Contains(out, c.nodes[0].Name) {
			t.Errorf("%s: got %v, want the exit code %d after the table:\n%s", name, err, c.code, out)
		}
	}

	cloud := newCloud()
	cloud.Inject(fake.Fault{Op: mapper.OpLookupByName, Err: down})
	cloud.Inject(fake.Fault{Op: mapper.OpList, Err: down})
	out, err := run(t, over(cloud), "explain", "--nodes", write(t, "nodes", nodesJSON(old("up"), withID("z", ""))))
	mentions(t, fmt.Sprint(out, err), "ServerFound", "LookupFailed", "<nil>")
}

func TestValidateFailsIfNoNodeHasAServer(t *testing.T) {
	spare := inPool("spare", "web")
	spare.State = mapper.StateStopped
	asleep := inPool("asleep", "web")
	asleep.State = mapper.StateSuspended
	const optional = "nodeGroups: {tag: pool, declared: [{name: web}]}"

	for name, c := range map[string]struct {
		servers []fake.Server
		nodes   []*v1.Node
		config  string
	}{
		"nothing at all":           {},
		"another provider's Nodes": {nodes: []*v1.Node{withID("a", "aws:///z/i-1")}},
		"another project":          {nodes: []*v1.Node{old("a", ready)}},
		"only spares":              {servers: []fake.Server{spare, asleep}, config: optional},
	} {
		nodes := write(t, "nodes", nodesJSON(c.nodes...))
		out, code := validate(t, over(fake.New(c.servers...)), c.config, "--nodes", nodes)
		if code != 2 || !strings.Contains(out, "no Node runs on a server") {
			t.Errorf("%s: exit code %d:\n%s", name, code, out)
		}
	}
}

// dumpAfterNodes is how "kubectl cluster-info dump" goes on after its NodeList, as JSON and as YAML.
var dumpAfterNodes = map[string]string{
	"json": `
{"kind": "EventList", "apiVersion": "v1", "items": [{"metadata": {"name": "a.1"}, "reason": "Pulled"}]}
{"kind": "PodList", "apiVersion": "v1", "items": []}
`,
	"yaml": `
---
apiVersion: v1
items:
- metadata: {name: a.1}
kind: EventList
---
items: []
kind: PodList
`,
}

func TestNodesFromStandardInputAndFromADump(t *testing.T) {
	const logs = "==== START logs for container a of pod kube-system/a ====\n\xff{\n--- x\n==== END logs ====\n"
	list := nodesJSON(old("up", ready))
	for name, input := range map[string]string{
		"a list":      list,
		"a JSON dump": list + dumpAfterNodes["json"] + logs,
		"a YAML dump": "---\n" + list + dumpAfterNodes["yaml"] + logs,
	} {
		for _, path := range []string{"-", write(t, "nodes", input)} {
			command, err := over(newCloud()).Command()
			if err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			command.SetIn(strings.NewReader(input))
			command.SetOut(&out)
			command.SetArgs([]string{"explain", "--nodes", path})
			if err := command.ExecuteContext(t.Context()); err != nil || !strings.Contains(out.String(), "fake://up") {
				t.Errorf("%s in %s: %v\n%s", name, path, err, &out)
			}
		}
	}
}
