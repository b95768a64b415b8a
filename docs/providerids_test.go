package docs_test

// The recipes of provider-ids.md.

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/providerid"
)

var gceIDs = providerid.MustCompile(providerid.Spec{Format: "gce://{project}/{zone}/{id}"})

const azureCompute = "azure:///subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute"

var vmIDs = providerid.MustCompile(providerid.Spec{
	Format:   azureCompute + "/virtualMachines/{id}",
	FoldCase: []string{"subscription", "group", "id"},
})

var scaleSetIDs = providerid.MustCompile(providerid.Spec{
	Format:   azureCompute + "/virtualMachineScaleSets/{set}/virtualMachines/{id}",
	Syntax:   map[string]string{"id": "0|[1-9][0-9]*"},
	FoldCase: []string{"subscription", "group", "set"},
})

func regionIDs(region string) (*providerid.Codec, error) {
	return providerid.Compile(providerid.Spec{
		Format: "acme://{region}/{id}",
		Pinned: map[string]string{"region": region},
	})
}

func azureID(group, rest string) string {
	return "azure:///subscriptions/s1/resourceGroups/" + group + "/providers/Microsoft.Compute/" + rest
}

func instanceOf(set, number string) string {
	return azureID("rg", "virtualMachineScaleSets/"+set+"/virtualMachines/"+number)
}

func TestRecipesTellServersApart(t *testing.T) {
	vm := azureID("rg", "virtualMachines/vm1")
	for _, c := range []struct {
		ids  *providerid.Codec
		a, b string
		same bool
	}{
		{gceIDs, "gce://p/zone-a/web", gceIDs.ID("p", "zone-a", "web").String(), true},
		{gceIDs, "gce://p/zone-a/web", "gce://p/zone-b/web", false},
		{gceIDs, "gce://p/zone-a/web", "gce://example.com:p/zone-a/web", false},
		{vmIDs, vm, azureID("RG", "virtualMachines/VM1"), true},
		{vmIDs, vm, azureID("other", "virtualMachines/vm1"), false},
		{scaleSetIDs, instanceOf("poolA", "0"), scaleSetIDs.ID("s1", "RG", "POOLA", "0").String(), true},
		{scaleSetIDs, instanceOf("poolA", "0"), instanceOf("poolB", "0"), false},
		{scaleSetIDs, instanceOf("poolA", "0"), instanceOf("poolA", "10"), false},
	} {
		a, errA := c.ids.Parse(c.a)
		b, errB := c.ids.Parse(c.b)
		if err := errors.Join(errA, errB); err != nil || a.Equal(b) != c.same || b.String() != c.b {
			t.Errorf("%s and %s: got %s, equal %t, %v", c.a, c.b, b, a.Equal(b), err)
		}
	}
}

func TestAnAzureIDHasOneOwner(t *testing.T) {
	_, asVM := vmIDs.Parse(instanceOf("poolA", "0"))
	_, asInstance := scaleSetIDs.Parse(azureID("rg", "virtualMachines/0"))
	if asVM == nil || asInstance == nil {
		t.Errorf("a codec reads the other's ID: %v, %v", asVM, asInstance)
	}

	_, err := providerid.Compile(providerid.Spec{
		Format: azureCompute + "/virtualMachines/{id}",
		Accept: []string{azureCompute + "/virtualMachineScaleSets/{set}/virtualMachines/{id}"},
	})
	if text := fmt.Sprint(err); !strings.Contains(text, "instances.Combine") || strings.Contains(text, "Hints") {
		t.Errorf("one codec for both: got %s, want a pointer to parts and none to Hints", text)
	}
}

func TestARegionReadsOnlyItsOwnIDs(t *testing.T) {
	north, err := regionIDs("north")
	if err != nil {
		t.Fatal(err)
	}
	if got := north.ID("7").String(); got != "acme://north/7" {
		t.Errorf("wrote %s", got)
	}
	if _, err := north.Parse("acme://south/7"); !errors.Is(err, providerid.ErrForeign) {
		t.Errorf("got %v, want a foreign ID", err)
	}
}
