package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/instancekit/instancekit/topology"
)

// These values are on users' nodes: never change them. The suffixes come from sha256sum.
func TestRepairedValuesNeverChange(t *testing.T) {
	for in, want := range map[string]string{
		"":                      "",
		"m5.large":              "m5.large",
		"Big Box™ 2":            "Big-Box-2-c3dd9c31",
		"Big Box 2":             "Big-Box-2-a38c1ecf",
		"(x)":                   "x-ec84ac67",
		"_a.b_":                 "a.b-a7950a9f",
		"大":                     "7d4ca7f4",
		strings.Repeat("x", 80): strings.Repeat("x", 54) + "-d929cdee",
	} {
		if got := topology.LabelValue(in); got != want {
			t.Errorf("LabelValue(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzLabelValue(f *testing.F) {
	for _, s := range []string{"a", "a-", "Big Box™ 2", strings.Repeat("a.", 40), strings.Repeat("a", 63), strings.Repeat("a", 64)} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got := topology.LabelValue(s)
		if errs := validation.IsValidLabelValue(got); len(errs) > 0 {
			t.Errorf("LabelValue(%q) = %q: %v", s, got, errs)
		}
		if valid := len(validation.IsValidLabelValue(s)) == 0; valid != (got == s) {
			t.Errorf("LabelValue(%q) = %q, and the input is valid: %t", s, got, valid)
		}
	})
}

func TestLabels(t *testing.T) {
	got, dropped := topology.Labels(map[string]string{
		"topology.k8s.aws/zone-id": "euw1-az1", "rack": "(x)", "k8s.io": "a",
		"bad key": "a", "k8s.io/a": "a", "node.kubernetes.io/a": "a",
	})
	if diff := cmp.Diff(map[string]string{"topology.k8s.aws/zone-id": "euw1-az1", "rack": "x-ec84ac67", "k8s.io": "a"}, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"bad key", "k8s.io/a", "node.kubernetes.io/a"}, dropped); diff != "" {
		t.Error(diff)
	}
}

func TestApply(t *testing.T) {
	type at = topology.Location
	type policy = topology.Policy
	for name, tc := range map[string]struct {
		policy   policy
		in, want at
		err      string
	}{
		"as it is":          {in: at{Region: "da", Zone: "da11"}, want: at{Region: "da", Zone: "da11"}},
		"letter":            {policy: policy{RegionFromZone: topology.DropLetter}, in: at{Zone: "eu-west-1b"}, want: at{Region: "eu-west-1", Zone: "eu-west-1b"}},
		"digits":            {policy: policy{RegionFromZone: topology.DropDigits}, in: at{Zone: "fr-par-12"}, want: at{Region: "fr-par", Zone: "fr-par-12"}},
		"dash part":         {policy: policy{RegionFromZone: topology.DropDashPart}, in: at{Zone: "fsn1-dc14"}, want: at{Region: "fsn1", Zone: "fsn1-dc14"}},
		"no zone":           {policy: policy{RegionFromZone: topology.DropLetter}, in: at{Region: "r"}, want: at{Region: "r"}},
		"rule does not fit": {policy: policy{RegionFromZone: topology.DropLetter}, in: at{Zone: "rma1"}, err: "topology.regionFromZone"},
		"renamed":           {policy: policy{Zones: map[string]string{"Main Hall": "main"}}, in: at{Zone: "Main Hall"}, want: at{Zone: "main"}},
		"invalid zone":      {in: at{Zone: "Main Hall"}, err: "topology.zones"},
		"invalid region":    {in: at{Region: "Up North"}, err: "topology.regions"},
	} {
		got, err := tc.policy.Apply(tc.in)
		if got != tc.want || (err != nil) != (tc.err != "") || !strings.Contains(fmt.Sprint(err), tc.err) {
			t.Errorf("%s: got %v, %v; want %v, %q", name, got, err, tc.want, tc.err)
		}
	}
}

func TestValidateReportsEveryProblem(t *testing.T) {
	err := topology.Policy{RegionFromZone: "guess", Regions: map[string]string{"a": "b c"}, Zones: map[string]string{"a": "-"}}.Validate()
	for _, want := range []string{"regionFromZone", "regions", "zones"} {
		if !strings.Contains(fmt.Sprint(err), "topology."+want) {
			t.Errorf("%v does not name %s", err, want)
		}
	}
}

func Example() {
	policy := topology.Policy{RegionFromZone: topology.DropDigits, Regions: map[string]string{"rma": "zurich"}}
	fmt.Println(policy.Apply(topology.Location{Zone: "rma1"}))
	fmt.Println(topology.LabelValue("Big Box™ 2"))
	// Output:
	// {zurich rma1} <nil>
	// Big-Box-2-c3dd9c31
}
