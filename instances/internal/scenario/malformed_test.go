package scenario

import (
	"strings"
	"testing"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/providerid"
)

func TestAMalformedIDIsReportedByTheNearestPart(t *testing.T) {
	const (
		compute = "ex:///subscriptions/{subscription}/resourceGroups/{group}/providers/Example.Compute"
		start   = "ex:///subscriptions/1b4e28ba-2fa1-41d2-883f-0016d3cca427/resourceGroups/production-cluster-nodes" +
			"/providers/Example.Compute"
	)
	paths := map[string]string{"vms": "/virtualMachines/", "sets": "/virtualMachineScaleSets/web/virtualMachines/"}

	var parts []instances.Part
	for _, name := range []string{"vms", "sets"} {
		ids := providerid.MustCompile(providerid.Spec{Format: compute + paths[name] + "{id:int}"})
		adapter, err := instances.New(fake.New(), ids, instances.Options{})
		if err != nil {
			t.Fatal(err)
		}
		parts = append(parts, adapter.Part(name))
	}
	combined, err := instances.Combine(parts...)
	if err != nil {
		t.Fatal(err)
	}

	for part, path := range paths {
		d := combined.Decide(t.Context(), fake.Node("n", fake.ProviderID(start+path+"7x")))
		namesBoth := strings.Contains(d.Message, `at "7x"`) && strings.Contains(d.Message, compute+path)
		if d.Reason != instances.ReasonMalformedProviderID || d.Part != part || !namesBoth {
			t.Errorf("got %+v, want the place, and the form of the part %s", d, part)
		}
	}
}
