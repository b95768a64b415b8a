package clusterapi_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/mapper/nodegroup/clusterapi"
	"github.com/instancekit/instancekit/providerid"
)

var ids = providerid.MustCompile(providerid.Spec{Format: "ex://{zone}/{id}", Accept: []string{"ex://{id}"}, Hints: []string{"zone"}})

func Example() {
	client := serving("v1beta2", `{kind: MachinePool, metadata: {name: web, namespace: prod}, spec: {replicas: 1, providerIDList: ["ex://a/1"]}}`)

	spec, _ := nodegroup.ParseSpec("clusterapi:namespace=prod")
	groups, err := clusterapi.Discover(context.Background(), client, ids, spec)
	fmt.Println(groups[0].Name, groups[0].Target, groups[0].Servers, err)
	// Output: MachinePool/prod/web 1 [ex://a/1] <nil>
}

// serving returns a client of a cluster that has Cluster API at one version, and an object
// for each line.
func serving(version, lines string) *dynamicfake.FakeDynamicClient {
	return servingGroup("cluster.x-k8s.io", version, lines)
}

func servingGroup(group, version, lines string) *dynamicfake.FakeDynamicClient {
	kinds := map[schema.GroupVersionResource]string{}
	for _, kind := range []string{"MachineDeployment", "MachineSet", "MachinePool", "Machine"} {
		for _, v := range []string{"v1beta1", "v1beta2", version} {
			resource := schema.GroupVersionResource{Group: group, Version: v, Resource: strings.ToLower(kind) + "s"}
			kinds[resource] = kind + "List"
		}
	}
	var objects []runtime.Object
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(line), &object.Object); err != nil {
			panic(err)
		}
		object.SetAPIVersion(group + "/" + version)
		objects = append(objects, object)
	}
	client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), kinds, objects...)
	client.PrependReactor("list", "*", func(a clienttesting.Action) (bool, runtime.Object, error) {
		return a.GetResource().Version != version, nil, apierrors.NewNotFound(a.GetResource().GroupResource(), "")
	})
	return client
}

func discover(t *testing.T, client *dynamicfake.FakeDynamicClient, texts ...string) []nodegroup.Group {
	t.Helper()
	var specs []nodegroup.Spec
	for _, text := range texts {
		spec, err := nodegroup.ParseSpec(text)
		if err != nil {
			t.Fatal(err)
		}
		specs = append(specs, spec)
	}
	groups, err := clusterapi.Discover(t.Context(), client, ids, specs...)
	if err != nil {
		t.Fatal(err)
	}
	for _, action := range client.Actions() {
		if action.GetVerb() != "list" {
			t.Errorf("it did more than list: %v", action)
		}
	}
	return groups
}

func owner(kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta1, kind: %s, name: %s}]", kind, name)
}

func TestGroupsAndTheirMembers(t *testing.T) {
	objects := `
{kind: MachineDeployment, metadata: {name: web, namespace: a}, spec: {replicas: 3}}
{kind: MachineSet, metadata: {name: web-1, namespace: a, ` + owner("MachineDeployment", "web") + `}, spec: {replicas: 1}}
{kind: MachineSet, metadata: {name: web-2, namespace: a, ` + owner("MachineDeployment", "web") + `}, spec: {replicas: 2}}
{kind: Machine, metadata: {name: m1, namespace: a, ` + owner("MachineSet", "web-1") + `}, spec: {providerID: "ex://z/1"}}
{kind: Machine, metadata: {name: m2, namespace: a, ` + owner("MachineSet", "web-2") + `}, spec: {providerID: "ex://2"}}
{kind: Machine, metadata: {name: no-id-yet, namespace: a, ` + owner("MachineSet", "web-2") + `}, spec: {}}
{kind: Machine, metadata: {name: foreign, namespace: a, ` + owner("MachineSet", "web-2") + `}, spec: {providerID: "other://z/1"}}
{kind: MachineSet, metadata: {name: web-1, namespace: b}, spec: {replicas: 1}}
{kind: Machine, metadata: {name: m3, namespace: b, ` + owner("MachineSet", "web-1") + `}, spec: {providerID: "ex://z/3"}}
{kind: MachinePool, metadata: {name: web, namespace: a}, spec: {replicas: 2, providerIDList: ["ex://z/4", "ex://z/5"]}}
{kind: Machine, metadata: {name: spelt-twice, namespace: a, ` + owner("MachinePool", "web") + `}, spec: {providerID: "ex://5"}}
{kind: Machine, metadata: {name: control-plane, namespace: a}, spec: {providerID: "ex://z/6"}}
{kind: Machine, metadata: {name: empty, namespace: a}}
{kind: MachineDeployment, metadata: {name: empty, namespace: c}}
{kind: MachinePool, metadata: {name: odd, namespace: c}, spec: {clusterName: 7, providerIDList: 7}}`
	want := []string{
		"MachineDeployment/a/web 3 [ex://z/1 ex://2]", "MachineDeployment/c/empty 0 []",
		"MachinePool/a/web 2 [ex://z/4 ex://z/5]", "MachinePool/c/odd 0 []", "MachineSet/b/web-1 1 [ex://z/3]",
	}
	for _, version := range []string{"v1beta1", "v1beta2"} {
		var got []string
		for _, g := range discover(t, serving(version, objects)) {
			got = append(got, fmt.Sprint(g.Name, " ", g.Target, " ", g.Servers))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", version, diff)
		}
	}
}

func TestSpecsSelectGroupObjects(t *testing.T) {
	const objects = `
{kind: MachineDeployment, metadata: {name: x, namespace: a, labels: {tier: web, cluster.x-k8s.io/cluster-name: test}}, spec: {clusterName: prod}}
{kind: MachineDeployment, metadata: {name: z, namespace: b, labels: {cluster.x-k8s.io/cluster-name: prod}}}
{kind: MachinePool, metadata: {name: w, namespace: c}, spec: {clusterName: test, template: {metadata: {labels: {tier: web}}}}}`
	for texts, want := range map[string]string{
		"":                                "xzw",
		"clusterapi:":                     "xzw",
		"clusterapi:namespace=b":          "z",
		"clusterapi:clusterName=prod":     "xz",
		"clusterapi:clusterName=test":     "w",
		"clusterapi:tier=web":             "x",
		"clusterapi:namespace=b,tier=web": "",
		"clusterapi:namespace=a clusterapi:namespace=c":                          "xw",
		"clusterapi:namespace=a clusterapi:namespace=a clusterapi:tier=web":      "x",
		"clusterapi:namespace=a,tier=db clusterapi:namespace=a,clusterName=prod": "x",
		"tag:": "",
	} {
		var got string
		for _, g := range discover(t, serving("v1beta2", objects), strings.Fields(texts)...) {
			got += g.Name[len(g.Name)-1:]
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", texts, got, want)
		}
	}
}

func TestNamedNamespacesNeedNoWiderRight(t *testing.T) {
	client := serving("v1beta2", "")
	discover(t, client, "clusterapi:namespace=b", "clusterapi:namespace=a")
	var got []string
	for _, action := range client.Actions() {
		got = append(got, action.GetNamespace())
	}
	if got = slices.Compact(got); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("listed in %q", got)
	}
}

func TestBadBoundsSpoilOnlyTheirGroup(t *testing.T) {
	const prefix = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
	for _, c := range []struct{ annotations, replicas, want string }{
		{``, "4", "0 0 4 false <nil>"},
		{`MIN: "1", MAX: "5"`, "9", "1 5 9 true <nil>"},
		{`MAX: "5"`, "2", "0 5 2 true <nil>"},
		{`MIN: "0", MAX: "0"`, "2", "0 0 2 false <nil>"},
		{`MAX: "5", cluster.x-k8s.io/paused: ""`, "2", "0 5 2 false <nil>"},
		{`MIN: "-1", MAX: "5"`, "2", `false the annotation ` + prefix + `min-size is "-1"`},
		{`MAX: "2.5"`, "2", `false the annotation ` + prefix + `max-size is "2.5"`},
		{`MAX: ""`, "2", `max-size is ""`},
		{`MIN: "3", MAX: "2"`, "2", "false its max, 2, is below its min, 3"},
		{`MIN: "1"`, "2", "false its max, 0, is below its min, 1"},
		{`MAX: "5"`, "many", "false spec.replicas"},
	} {
		annotations := strings.NewReplacer("MIN", prefix+"min-size", "MAX", prefix+"max-size").Replace(c.annotations)
		groups := discover(t, serving("v1beta2", `
{kind: MachineSet, metadata: {name: a, namespace: a, annotations: {`+annotations+`}}, spec: {replicas: `+c.replicas+`}}
{kind: MachineSet, metadata: {name: b, namespace: a}}`))
		if len(groups) != 2 || groups[1].Err != nil {
			t.Fatalf("%s: got %+v", c.annotations, groups)
		}
		if g := groups[0]; !strings.Contains(fmt.Sprintln(g.Min, g.Max, g.Target, g.Scalable(), g.Err), c.want) {
			t.Errorf("%s: got %+v, want %s", c.annotations, g, c.want)
		}
	}
}

func TestAFailedListIsAnError(t *testing.T) {
	absent := apierrors.NewNotFound(schema.GroupResource{}, "")
	for _, c := range []struct {
		resource string
		err      error
		want     string
	}{
		{"machinepools", absent, "<nil>"},
		{"machinepools", errors.New("forbidden"), "listing MachinePools: forbidden"},
		{"machines", errors.New("reset"), "listing Machines: reset"},
		{"*", absent, "use the cluster that runs Cluster API"},
	} {
		client := serving("v1beta2", "")
		client.PrependReactor("list", c.resource, func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, c.err })
		if _, err := clusterapi.Discover(t.Context(), client, ids); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %s", c.resource, err, c.want)
		}
	}
	if _, err := clusterapi.Discover(t.Context(), nil, ids); err == nil {
		t.Error("a nil client is accepted")
	}
}
