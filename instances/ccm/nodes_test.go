package ccm

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBadNodesFiles(t *testing.T) {
	const node = "kind: Node\nmetadata: {name: a}\n"
	const yamlList = "items:\n- metadata: {name: a}\nkind: List\n"
	const first, last = `{"items": [{"metadata": {"name": "a"}}, `, `], "kind": "List"}`

	for _, c := range []struct{ text, want string }{
		{"", "it has no Node"},
		{"kind: EventList", "it has no Node"},
		{node + "---\n" + node, `the node "a" is there twice`},
		{yamlList + yamlList, "in item 1 of the list"},
		{"items: []\nkind: List\nitems: []", `key "items" already set`},
		{"kind: List\n#" + strings.Repeat(" ", maxYAMLPiece), "has a limit of 16 MiB"},
		{"kind: Node", "a Node has no metadata.name"},
		{"kind: Node\nmetadata: {name: 0123}", "cannot unmarshal number into Go struct field"},
		{"NAME STATUS\nworker-1 Ready", "it is no Kubernetes object"},
		{"[]", "it is no Kubernetes object"},
		{node + "status: {conditions: [{type: Ready, status: fine}]}", `has the condition "Ready": "fine"`},
		{node + "status: {conditions: [{type: ready, status: 'True'}]}", `has the condition "ready": "True"`},
		{"items:\n- metadata: {name: a}", "it may be cut short"},
		{"kind: List", "the List has no items"},
		{`{"kind": "List", "items": {"a": 1}}`, "items is no list"},
		{"kind: List\nitems: [{kind: Pod, metadata: {name: a}}]", `"a" has the kind "Pod", and not Node`},
		{first + "null" + last, "a Node has no metadata.name"},
		{first + `{"metadata": {"name": "b"}, "spec": {"unschedulable": 2}}` + last, "spec.unschedulable"},
		{first, "it is cut short"},
	} {
		_, err := nodesFromPipe(strings.NewReader(c.text))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "standard input: ") || !strings.Contains(got, c.want) {
			t.Errorf("%q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

// endless repeats a byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestNodesPastALimitAreRefused(t *testing.T) {
	_, err := nodesFromPipe(io.MultiReader(strings.NewReader("kind: List"), endless(' ')))
	if !strings.Contains(fmt.Sprint(err), "is larger than the limit") {
		t.Errorf("endless input: got %v", err)
	}

	full := nodeSet{nodes: make([]*v1.Node, maxNodes), names: map[string]bool{}}
	err = full.UnmarshalJSON([]byte(`{"kind": "Node", "metadata": {"name": "a"}}`))
	if !strings.Contains(fmt.Sprint(err), "more Nodes than the limit") {
		t.Errorf("one Node too many: got %v", err)
	}
}

func TestNodesFilesAsShellsSaveThem(t *testing.T) {
	nodeType := metav1.TypeMeta{Kind: "Node"}
	twoCPUs := v1.ResourceList{v1.ResourceCPU: resource.MustParse("2")}

	values := map[string][]*v1.Node{
		"none": nil,
		"bare": {
			{TypeMeta: nodeType, ObjectMeta: metav1.ObjectMeta{Name: "a"}},
			{TypeMeta: nodeType, ObjectMeta: metav1.ObjectMeta{Name: "b"}},
		},
		"kubectl": {{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{
				Name:              "worker-1",
				UID:               "uid-1",
				ResourceVersion:   "42",
				CreationTimestamp: sampleTime,
				DeletionTimestamp: &metav1.Time{Time: sampleTime.Add(24 * time.Hour)},
				Finalizers:        []string{"example.com/drain"},
				Labels:            map[string]string{"images": "cached", v1.LabelTopologyZone: "north-a"},
				Annotations: map[string]string{
					"alpha.kubernetes.io/provided-node-ip": "192.0.2.10",
					"owner":                                "Zoë 😀",
				},
				OwnerReferences: []metav1.OwnerReference{
					{APIVersion: "example.com/v1", Kind: "Claim", Name: "claim-1", UID: "uid-0"},
				},
			},
			Spec: v1.NodeSpec{
				PodCIDR:       "10.244.0.0/24",
				PodCIDRs:      []string{"10.244.0.0/24"},
				ProviderID:    "example://1001",
				Unschedulable: true,
				Taints: []v1.Taint{
					{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: "NoSchedule"},
				},
			},
			Status: v1.NodeStatus{
				Addresses:   []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.10"}},
				Allocatable: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1900m")},
				Capacity:    twoCPUs,
				Conditions: []v1.NodeCondition{{
					Type:               v1.NodeReady,
					Status:             v1.ConditionTrue,
					LastHeartbeatTime:  metav1.NewTime(sampleTime.Add(10 * time.Second)),
					LastTransitionTime: sampleTime,
					Reason:             "KubeletReady",
					Message:            "kubelet is posting ready status",
				}},
				DaemonEndpoints: v1.NodeDaemonEndpoints{KubeletEndpoint: v1.DaemonEndpoint{Port: 10250}},
				NodeInfo: v1.NodeSystemInfo{
					KubeletVersion: "v1.34.3",
					SystemUUID:     "11223344-5566-7788-99aa-bbccddeeff00",
				},
			},
		}},
	}

	// The files have managedFields, images and volumes too, which are dropped.
	checkFiles(t, "nodes", values, nodesFromFile)
}

func FuzzNodes(f *testing.F) {
	f.Add([]byte("kind: List\nitems:\n- metadata: {name: b}\n" +
		"- metadata: {name: a, creationTimestamp: 2026-01-01T00:00:00Z, labels: {a: b}}\n" +
		"  status: {capacity: {cpu: 2}, conditions: [{type: Ready, status: 'True'}]}"))
	f.Add([]byte(`{"kind": "Node", "metadata": {"name": "a"}, "spec": {"taints": [{"key": "k", "timeAdded": null}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		nodes, err := nodesFromPipe(bytes.NewReader(data))
		if err != nil && (!strings.HasPrefix(err.Error(), "standard input") || nodes != nil) {
			t.Errorf("%v does not name the file, or came with nodes", err)
		}
		for _, node := range nodes {
			if node.Name == "" {
				t.Error("a node has no name")
			}
		}
	})
}
