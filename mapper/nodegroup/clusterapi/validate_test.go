package clusterapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/mapper/nodegroup/clusterapi"
)

const (
	deleting     = `, deletionTimestamp: "2026-01-05T09:00:00Z"`
	controlPlane = `labels: {cluster.x-k8s.io/control-plane: ""}`
	ofKubeadm    = controlPlane + `, ownerReferences: [{apiVersion: controlplane.cluster.x-k8s.io/v1beta2, ` +
		`kind: KubeadmControlPlane, name: cp, controller: true}]`
)

// object returns a line for [serving], of the cluster prod in the namespace a.
func object(kind, name, metadata, spec string) string {
	return fmt.Sprintf("{kind: %s, metadata: {name: %q, namespace: a, %s}, spec: {clusterName: prod, %s}}\n",
		kind, name, metadata, spec)
}

// machine returns a Machine of the server with its name.
func machine(name, metadata string) string {
	return object("Machine", name, metadata, `providerID: "fake://`+name+`"`)
}

func TestValidatingDiscoveredGroups(t *testing.T) {
	ofSet := owner("MachineSet", "web")
	set := object("MachineSet", "web", "", "replicas: 1")

	for name, c := range map[string]struct {
		objects        string
		servers, nodes string
		want           []string
	}{
		"two of three control plane Machines have no Node": {
			objects: machine("1", ofKubeadm) + machine("2", ofKubeadm) + machine("3", ofKubeadm),
			servers: "1 2 3",
			nodes:   "1",
			want:    []string{"KubeadmControlPlane/a/cp 3/3", "failure fake://2", "failure fake://3"},
		},
		"one has no server yet": {
			objects: machine("1", ofKubeadm) + object("Machine", "2", ofKubeadm, ""),
			servers: "1",
			nodes:   "1",
			want:    []string{"KubeadmControlPlane/a/cp 1/2", "failure KubeadmControlPlane/a/cp"},
		},
		"one has been replaced": {
			objects: machine("1", ofKubeadm+deleting) + machine("2", ofKubeadm),
			servers: "1 2",
			nodes:   "2",
			want:    []string{"KubeadmControlPlane/a/cp 1/1"},
		},
		"the only one, which has no controller, is being deleted": {
			objects: machine("1", controlPlane+deleting),
			servers: "1",
			nodes:   "1",
			want:    []string{"Cluster/a/prod 0/1", "failure Cluster/a/prod"},
		},
		"a Machine is being deleted, and the next has no provider ID": {
			objects: set + machine("1", ofSet+deleting) + object("Machine", "2", ofSet, ""),
			servers: "1",
			nodes:   "1",
			want:    []string{"MachineSet/a/web 0/1", "failure MachineSet/a/web"},
		},
		"a pool still lists a Machine that is being deleted": {
			objects: object("MachinePool", "web", "", `replicas: 1, providerIDList: ["fake://1"]`) +
				machine("1", owner("MachinePool", "web")+deleting),
			servers: "1",
			nodes:   "1",
			want:    []string{"MachinePool/a/web 0/1", "failure MachinePool/a/web"},
		},
		"a whole group is being deleted": {
			objects: object("MachineSet", "web", "labels: {}"+deleting, "replicas: 1") + machine("1", ofSet+deleting),
			servers: "1",
			nodes:   "1",
			want:    []string{"MachineSet/a/web 0/0"},
		},
		"a rollout has an extra Machine": {
			objects: set + machine("1", ofSet) + machine("2", ofSet),
			servers: "1 2",
			nodes:   "1 2",
			want:    []string{"MachineSet/a/web 2/1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			report := validate(t, c.objects, strings.Fields(c.servers), strings.Fields(c.nodes))

			var got []string
			for _, g := range report.Groups {
				got = append(got, fmt.Sprintf("%s %d/%d", g.Name, g.Members, g.Target))
			}
			for _, f := range report.Failures {
				got = append(got, "failure "+f.Name)
			}
			for _, f := range report.Warnings {
				got = append(got, "warning "+f.Message)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func validate(t *testing.T, objects string, serverNames, nodeNames []string) nodegroup.Report {
	t.Helper()
	cloud := fake.New()
	for _, name := range serverNames {
		cloud.Add(fake.Server{Name: name})
	}
	var nodes []*v1.Node
	for _, name := range nodeNames {
		nodes = append(nodes, fake.Node(name, fake.ProviderID("fake://"+name), fake.Ready(v1.ConditionTrue)))
	}

	adapter, err := instances.New(cloud, fake.IDs, instances.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m := adapter.Mapper()
	servers, err := m.All(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	groups, err := clusterapi.Discover(t.Context(), serving("v1beta2", objects), fake.IDs)
	if err != nil {
		t.Fatal(err)
	}
	return nodegroup.Validate(m, nodegroup.Layout{Groups: groups}, servers, nodes)
}

func TestSpecsSelectControlPlanes(t *testing.T) {
	for spec, want := range map[string]int{
		"clusterapi:clusterName=prod": 1,
		"clusterapi:clusterName=test": 0,
		"clusterapi:tier=web":         0,
	} {
		groups := discover(t, serving("v1beta2", machine("1", ofKubeadm)+machine("2", ofKubeadm)), spec)
		if len(groups) != want || want == 1 && (groups[0].Role != "control-plane" || groups[0].Scalable()) {
			t.Errorf("%s: got %+v, want %d control planes", spec, groups, want)
		}
	}
}

func TestTheVariablesChooseTheAPI(t *testing.T) {
	t.Setenv("CAPI_GROUP", "machine.example")
	t.Setenv("CAPI_VERSION", "v1")
	client := servingGroup("machine.example", "v1", strings.ReplaceAll(`
{kind: MachineSet, metadata: {name: web, namespace: a, labels: {GROUP/cluster-name: prod}, annotations: {`+
		`GROUP/cluster-api-autoscaler-node-group-min-size: "1", GROUP/cluster-api-autoscaler-node-group-max-size: "4", `+
		`GROUP/paused: ""}}}
{kind: Machine, metadata: {name: m, namespace: a, `+
		`ownerReferences: [{apiVersion: GROUP/v1, kind: MachineSet, name: web}]}, spec: {providerID: "ex://z/1"}}
`+object("Machine", "cp", `labels: {GROUP/control-plane: ""}`, ""), "GROUP", "machine.example"))

	var got []string
	for _, g := range discover(t, client, "clusterapi:clusterName=prod") {
		got = append(got, fmt.Sprint(g.Name, " ", g.Min, g.Max, g.Paused, g.Servers))
	}
	want := []string{"Cluster/a/prod 0 0 false []", "MachineSet/a/web 1 4 true [ex://z/1]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWrongVariablesAreNamed(t *testing.T) {
	for _, c := range []struct{ group, version, want string }{
		{"", "v1beta1", "at cluster.x-k8s.io/v1beta1; use the cluster that runs Cluster API, or set CAPI_GROUP"},
		{"cluster.x-k8s.io/v1beta2", "", `CAPI_GROUP is "cluster.x-k8s.io/v1beta2"`},
		{"", "../v1", `CAPI_VERSION is "../v1"`},
	} {
		t.Setenv("CAPI_GROUP", c.group)
		t.Setenv("CAPI_VERSION", c.version)
		_, err := clusterapi.Discover(t.Context(), serving("v1beta2", ""), ids)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestOpenShiftHasOnlyMachineSetsAndMachines(t *testing.T) {
	const group = "machine.openshift.io"
	t.Setenv("CAPI_GROUP", group)
	client := servingGroup(group, "v1beta1", strings.ReplaceAll(`
{kind: MachineSet, metadata: {name: web, namespace: a, labels: {GROUP/cluster-api-cluster: prod}}, spec: {replicas: 1}}
{kind: Machine, metadata: {name: m, namespace: a, `+
		`ownerReferences: [{apiVersion: GROUP/v1beta1, kind: MachineSet, name: web}]}, spec: {providerID: "ex://z/1"}}
`, "GROUP", group))
	for _, resource := range []string{"machinedeployments", "machinepools"} {
		client.PrependReactor("list", resource, func(a clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewNotFound(a.GetResource().GroupResource(), "")
		})
	}

	groups := discover(t, client, "clusterapi:clusterName=prod")
	if len(groups) != 1 || fmt.Sprint(groups[0].Name, groups[0].Servers) != "MachineSet/a/web[ex://z/1]" {
		t.Errorf("got %+v", groups)
	}
}
