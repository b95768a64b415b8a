package ccm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func decodeText(text string) ([]*v1.Node, error) {
	return decodeNodes("file", io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
}

func TestBadNodesFiles(t *testing.T) {
	const node = "kind: Node\nmetadata: {name: a}\n"
	const first = "{\"items\": [\n{\"metadata\": {\"name\": \"a\"}, \"status\": {\"images\": [\n\n]}},\n"
	const last = "\n], \"kind\": \"List\"}"
	const noPairs = `found a single value or a list; write "key: value" pairs, with a space after each colon`
	const cutJSON = "file: the JSON ends before its last bracket; check that it is complete"

	for _, c := range []struct{ text, want string }{
		{"", "file is empty"},
		{node + "---\n" + node, `file has the node "a" twice`},
		{"kind: Node", "file: a Node has no metadata.name"},
		{"NAME STATUS\nworker-1 Ready", "file:1: " + noPairs},
		{"[]", "file:1: " + noPairs},
		{
			node + "status: {conditions: [{type: ready, status: fine}]}",
			`file: node "a": the status of Ready is "fine", and not True, False or Unknown`,
		},
		{
			"items:\n- metadata: {name: a}",
			`file has the kind "", and not Node, or List with items; it may be cut short`,
		},
		{
			`{"kind": "List", "items": null}`,
			`file has the kind "List", and not Node, or List with items; it may be cut short`,
		},
		{
			`{"kind": "List", "items": {"a": 1}}`,
			`file:1: items: found no list; write [a, b], or start each item with "- "`,
		},
		{"kind: List\nitems:\n- {spec: {}}", "file:3: items[0]: a Node has no metadata.name"},
		{"kind: List\nitems: [{kind: Pod, metadata: {name: a}}]",
			`file:2: items[0]: "a" has the kind "Pod", and not Node`},
		{first + "{}" + last, "file:5: items[1]: a Node has no metadata.name"},
		{first + "null" + last, "file:5: items[1]: the item is empty; complete it or remove it"},
		{first + `{"metadata": {"name": "a"}}` + last, `file has the node "a" twice`},
		{
			first + `{"metadata": {"name": "b"}, "spec": {"unschedulable": 2}}` + last,
			`file:5: items[1].spec.unschedulable: "2" does not fit; write true or false`,
		},
		{first, cutJSON},
		{first + `{"metad`, cutJSON},
	} {
		if _, err := decodeText(c.text); fmt.Sprint(err) != c.want {
			t.Errorf("%q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestUnusedNodeFieldsAreDropped(t *testing.T) {
	const fields = `"metadata": {"name": "a", "labels": {"images": "x"}, "ManagedFields": [{"manager": "kubelet"}]},
		"status": {"images": [{"sizeBytes": 1}], "volumesInUse": ["v"], "volumesAttached": [{"name": "v"}]}`
	const node = `{"kind": "Node", ` + fields + `}`
	const list = `{"kind": "List", "items": [` + node + `]}`
	want := []*v1.Node{{
		TypeMeta:   metav1.TypeMeta{Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"images": "x"}},
	}}

	for _, text := range []string{node, list, "# YAML\n" + node, "# YAML\n" + list} {
		got, err := decodeText(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestJSONTakesNoMemoryForWhatIsNotKept(t *testing.T) {
	many := strings.Repeat("{},", 100_000) + "{}"
	for _, c := range []struct{ text, want string }{
		{`{"items": [` + many + `], "kind": "List"}`, "file:1: items[0]: a Node has no metadata.name"},
		{`{"items": [{"metadata": {"name": "a", "managedFields": [` + many + `]}}], "kind": "List"}`, "<nil>"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decodeText(c.text)
		runtime.ReadMemStats(&after)

		// A parsed {} alone takes 50 times the size of its text.
		allocated := after.TotalAlloc - before.TotalAlloc
		if fmt.Sprint(err) != c.want || allocated > 20*uint64(len(c.text)) {
			t.Errorf("%.60s: %v, after allocating %d bytes for %d of text", c.text, err, allocated, len(c.text))
		}
	}
}

func TestNodesMayComeFromAPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	fmt.Fprint(writer, "{kind: Node, metadata: {name: a}}")
	writer.Close()

	content, err := rereadable(reader, maxNodesSize)
	if err != nil {
		t.Fatal(err)
	}
	nodes, err := decodeNodes("pipe", content)
	if err != nil || len(nodes) != 1 || nodes[0].Name != "a" {
		t.Errorf("got %v, %v", nodes, err)
	}
}

func TestANodesFilePastTheLimitIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nodes")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, maxNodesSize+1)); err != nil {
		t.Fatal(err)
	}

	want := "--nodes: " + path + " is larger than the limit of 256 MiB; check that it is the right file"
	if _, err := nodesFromFile(path); fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func FuzzNodes(f *testing.F) {
	f.Add([]byte("kind: List\nitems:\n- metadata: {name: a, creationTimestamp: 2026-01-01T00:00:00Z, labels: {a: b}}\n  status: {capacity: {cpu: 2}, conditions: [{type: Ready, status: True}]}"))
	f.Add([]byte(`{"kind": "Node", "metadata": {"name": "a"}, "spec": {"taints": [{"key": "k", "timeAdded": null}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		nodes, err := decodeText(string(data))
		if err != nil && (!strings.HasPrefix(err.Error(), "file") || nodes != nil) {
			t.Errorf("%v does not name the file, or came with nodes", err)
		}
		for _, node := range nodes {
			if node.Name == "" {
				t.Error("a node has no name")
			}
		}
	})
}
