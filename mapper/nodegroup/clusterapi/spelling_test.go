package clusterapi_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

// inEx is the fake cloud with the provider IDs of these tests, which have two spellings.
type inEx struct{ *fake.Backend }

func (inEx) Identify(s fake.Server) mapper.Identity {
	id, _ := ids.Parse("ex://" + s.ID)
	return mapper.Identity{ID: id, Name: s.Name}
}

func TestAMachineAndItsNodeMustSpellTheProviderIDAlike(t *testing.T) {
	adapter, err := instances.New(inEx{fake.New(fake.Server{Name: "1"})}, ids, instances.Options{})
	if err != nil {
		t.Fatal(err)
	}
	servers, err := adapter.Mapper().All(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	nodes := []*v1.Node{fake.Node("n", fake.ProviderID("ex://z/1"), fake.Ready(v1.ConditionTrue))}

	member := func(kind, id string) string {
		return object("Machine", "m", owner(kind, "web"), `providerID: "`+id+`"`)
	}
	pool := func(id string) string {
		return object("MachinePool", "web", "labels: {}", `providerIDList: ["`+id+`"]`)
	}
	set := object("MachineSet", "web", "labels: {}", "replicas: 1")

	for objects, wantFailure := range map[string]bool{
		set + member("MachineSet", "ex://z/1"):             false,
		set + member("MachineSet", "ex://1"):               true,
		pool("ex://1"):                                     true,
		pool("ex://z/1") + member("MachinePool", "ex://1"): true,
	} {
		failures := nodegroup.Validate(adapter.Mapper(), nodegroup.Layout{
			Groups: discover(t, serving("v1beta2", objects)),
		}, servers, nodes).Failures

		namesBoth := len(failures) == 1 && strings.Contains(failures[0].Message, `"ex://z/1"`) &&
			strings.Contains(failures[0].Message, `"ex://1"`)
		if wantFailure && !namesBoth || !wantFailure && len(failures) > 0 {
			t.Errorf("%s: got %v", objects, failures)
		}
	}
}
