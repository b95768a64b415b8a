package ccm_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/instances/nodesync"
)

func TestBadSyncSettingsAreRefused(t *testing.T) {
	for _, c := range []struct{ instances, flag, want string }{
		{"sync: {outOfServiceAfter: -1m}", "-v=0", "outOfServiceAfter"},
		{"sync: {label: true}", "-v=0", "labels"},
		{"sync: {period: 1m}", "-v=0", "period"},
		{"parts: {a: {sync: {labels: true}}}", "-v=0", "sync"},
		{"sync: {labels: true}", "--controllers=cloud-node", "add node-sync-controller to that flag"},
	} {
		config := write(t, "cloud.yaml", "instances: {"+c.instances+"}")
		_, err := run(t, over(newCloud()), "--cloud-config", config, c.flag)
		mentions(t, fmt.Sprint(err), c.want)
	}
}

// A predicted is an element of explain's JSON.
type predicted struct {
	Node, MetadataError string
	nodesync.Prediction
}

// predictions runs explain, and also returns its exit code.
func predictions(
	t *testing.T, cloud *fake.Backend, config string, nodes []*v1.Node, flags ...string,
) ([]predicted, int) {
	t.Helper()
	args := append([]string{
		"explain", "-o", "json",
		"--cloud-config", write(t, "cloud.yaml", config), "--nodes", write(t, "nodes.json", nodesJSON(nodes...)),
	}, flags...)
	out, runErr := run(t, over(cloud), args...)

	var all []predicted
	if err := json.Unmarshal([]byte(out), &all); err != nil || all == nil {
		t.Fatalf("explain: %v; its output: %v\n%s", runErr, err, out)
	}
	return all, ccm.ExitCode(runErr)
}

func TestExplainShowsEachKindOfDrift(t *testing.T) {
	cloud := fake.New(fake.Server{
		Name: "a", Type: "large", Region: "south", Zone: "south-b", Tags: map[string]string{"pool": "web"},
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}},
	})
	node := fake.Node("a", fake.Ready(v1.ConditionTrue))
	node.Labels = map[string]string{
		v1.LabelInstanceTypeStable: "small", v1.LabelTopologyZone: "south-b", v1.LabelFailureDomainBetaZone: "north-a",
		"pool": "batch", "rack": "r1", "team": "blue",
	}
	node.Annotations = map[string]string{"nodesync.instancekit/labels": "rack=r1"}
	node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeHostName, Address: "a"}}

	got, code := predictions(t, cloud, "instances: {tagLabels: {pool: pool}}", []*v1.Node{node})
	want := []nodesync.Drift{
		{Field: "providerID", Cloud: "fake://a"},
		{Field: "instanceType", Node: "small", Cloud: "large"},
		{Field: "region", Cloud: "south"},
		{Field: "zone", Node: "north-a", Cloud: "south-b"},
		{Field: "addresses", Node: "Hostname=a", Cloud: "InternalIP=192.0.2.1,Hostname=a"},
		{Field: "label:pool", Node: "batch", Cloud: "web"},
		{Field: "label:rack", Node: "r1"},
	}
	if diff := cmp.Diff(want, got[0].Drift); diff != "" || code != 0 {
		t.Errorf("exit code %d, and (-want +got):\n%s", code, diff)
	}
}

func TestExplainDiffIsAGate(t *testing.T) {
	cloud := fake.New(
		fake.Server{Name: "same"}, fake.Server{Name: "joining", Type: "large"},
		fake.Server{Name: "resized", Type: "large"}, fake.Server{Name: "bad-zone", Zone: "Main Hall"})
	ours := func(name string, status v1.ConditionStatus) *v1.Node {
		return fake.Node(name, fake.ProviderID("fake://"+name), fake.Ready(status))
	}
	fine := []*v1.Node{
		ours("same", v1.ConditionTrue),
		fake.Node("joining", fake.Uninitialized()),
		fake.Node("foreign", fake.ProviderID("other://1")),
		fake.Node("foreign-joining", fake.ProviderID("other://2"), fake.Uninitialized()),
	}
	if got, code := predictions(t, cloud, "", fine, "--diff"); len(got) != 0 || code != 0 {
		t.Errorf("without drift: exit code %d, and %+v", code, got)
	}

	for _, node := range []*v1.Node{
		ours("resized", v1.ConditionTrue), ours("bad-zone", v1.ConditionTrue),
		ours("gone", v1.ConditionUnknown), ours("unknown", v1.ConditionTrue),
	} {
		got, code := predictions(t, cloud, "", append(fine, node), "--diff")
		if len(got) != 1 || got[0].Node != node.Name || code != 2 {
			t.Errorf("with %s: exit code %d, and %+v", node.Name, code, got)
		}
	}
}
