package providerid_test

import (
	"strings"
	"testing"

	"github.com/instancekit/instancekit/providerid"
)

const (
	compute = "ex:///subscriptions/{subscription}/resourceGroups/{group}/providers/Example.Compute"
	vmForm  = compute + "/virtualMachines/{id:int}"
	setForm = compute + "/virtualMachineScaleSets/{set}/virtualMachines/{id:int}"

	longStart = "ex:///subscriptions/1b4e28ba-2fa1-41d2-883f-0016d3cca427/resourceGroups/production-cluster-nodes" +
		"/providers/Example.Compute"
)

func TestAnErrorNamesThePlaceAndTheNearestForm(t *testing.T) {
	const oldForm = "old://{id}"
	codec := providerid.MustCompile(spec{Format: vmForm, Accept: []string{setForm, oldForm}, Hints: []string{
		"subscription", "group", "set",
	}})
	for _, c := range []struct{ id, place, form string }{
		{longStart + "/virtualMachines/7x", `at "7x"`, vmForm},
		{longStart + "/virtualMachineScaleSets/web/virtualMachines/7x", `at "7x"`, setForm},
		{longStart + "/virtualMachineScaleSets/web/virtualmachines/7", `at "machines/7"`, setForm},
		{longStart + "/virtualMachineScaleSets/a b/virtualMachines/7", `at "a b/virtualMachines/7"`, setForm},
		{longStart + "/virtualMachineScaleSets/web", "ends too soon", setForm},
		{"old://a/b", `at "a/b"`, oldForm},
	} {
		_, err := codec.Parse(c.id)
		for _, want := range []string{c.id, c.place, c.form} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, which lacks %s", err, want)
			}
		}
	}

	_, err := codec.Parse("old://" + strings.Repeat("a", 600))
	if err == nil || !strings.Contains(err.Error(), "longer than 512") {
		t.Errorf("got %v, want the limit", err)
	}
}

func TestFitRanksTheErrorsOfSeveralCodecs(t *testing.T) {
	north := spec{Format: "x://{region}/{id:int}", Pinned: map[string]string{"region": "north"}}
	for _, c := range []struct {
		id            string
		nearer, other spec
	}{
		{longStart + "/virtualMachineScaleSets/web/virtualMachines/7x", spec{Format: setForm}, spec{Format: vmForm}},
		{longStart + "/virtualMachines/7x", spec{Format: vmForm}, spec{Format: setForm}},
		{"x://west/100", north, spec{Format: "x://{id:uuid}"}},
		{"x://", north, spec{Format: "xy://{id}"}},
	} {
		_, nearer := providerid.MustCompile(c.nearer).Parse(c.id)
		_, other := providerid.MustCompile(c.other).Parse(c.id)
		if nearer == nil || other == nil || providerid.Fit(nearer) <= providerid.Fit(other) {
			t.Errorf("%v should fit better than %v", nearer, other)
		}
	}
}
