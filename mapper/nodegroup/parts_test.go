package nodegroup_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/providerid"
)

// partWithServer returns a part with one server, whose {id} is 1.
func partWithServer(t *testing.T, name, format string) (nodegroup.Listing, providerid.ID) {
	t.Helper()
	codec := providerid.MustCompile(providerid.Spec{Format: format})
	adapter, err := instances.New(fake.New(), codec, instances.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m := adapter.Mapper()

	id := codec.ID("1")
	server := mapper.Server[fake.Server]{Identity: mapper.Identity{ID: id, Name: name}, State: mapper.StateRunning}
	return nodegroup.NewListing(name, m, []mapper.Server[fake.Server]{server}, nil), id
}

func TestGroupsListServersOfPartsThatShareAScheme(t *testing.T) {
	cloud, vm := partWithServer(t, "cloud", "x://{id:int}")
	metal, machine := partWithServer(t, "metal", "x://bm-{id:int}")
	layout := nodegroup.Layout{Groups: []nodegroup.Group{
		{Name: "vms", Max: 1, Target: 1, Servers: []providerid.ID{vm}},
		{Name: "machines", Max: 1, Target: 1, Servers: []providerid.ID{machine}},
	}}
	nodes := []*v1.Node{
		fake.Node("a", fake.ProviderID("x://1"), fake.Ready(v1.ConditionTrue)),
		fake.Node("b", fake.ProviderID("x://bm-1"), fake.Ready(v1.ConditionTrue)),
	}

	report := nodegroup.ValidateParts(layout, []nodegroup.Listing{cloud, metal}, nodes)
	const want = "[{a vms  x://1 true cloud} {b machines  x://bm-1 true metal}]"
	if got := fmt.Sprint(report.Nodes); got != want || !report.Healthy() || len(report.Warnings) > 0 {
		t.Errorf("got %+v, want a healthy cluster with %s", report, want)
	}
}

func TestADetachedServerLeavesItsTwinInAnotherPartAlone(t *testing.T) {
	cloud, vm := partWithServer(t, "cloud", "x://{id:int}")
	metal, machine := partWithServer(t, "metal", "x://bm-{id:int}")
	layout := nodegroup.Layout{Groups: []nodegroup.Group{
		{Name: "all", Target: 1, Servers: []providerid.ID{vm, machine}, Detached: []providerid.ID{machine}},
	}}
	nodes := []*v1.Node{fake.Node("a", fake.ProviderID("x://1"), fake.Ready(v1.ConditionTrue))}

	report := nodegroup.ValidateParts(layout, []nodegroup.Listing{cloud, metal}, nodes)
	if report.Groups[0].Members != 1 || !report.Healthy() {
		t.Errorf("got %+v, want a healthy group of one", report)
	}
}

func TestPartsThatCannotBeToldApart(t *testing.T) {
	cloud, _ := partWithServer(t, "cloud", "x://{id}")
	twin, _ := partWithServer(t, "twin", "x://{id}")
	nodes := []*v1.Node{fake.Node("a", fake.ProviderID("x://1"), fake.Ready(v1.ConditionTrue))}

	for want, parts := range map[string][]nodegroup.Listing{
		"cloud and twin both take":  {cloud, twin},
		"two parts are named":       {cloud, cloud},
		"make each with NewListing": {{}},
	} {
		report := nodegroup.ValidateParts(nodegroup.Layout{}, parts, nodes)
		if !strings.Contains(fmt.Sprint(report), want) || report.Healthy() {
			t.Errorf("got %+v, want %s", report, want)
		}
	}
}
