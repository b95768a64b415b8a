package ccm

import (
	"strings"
	"testing"
)

func FuzzNodes(f *testing.F) {
	f.Add([]byte("kind: List\nitems:\n- metadata: {name: a, creationTimestamp: 2026-01-01T00:00:00Z, labels: {a: b}}\n  status: {capacity: {cpu: 2}, conditions: [{type: Ready, status: True}]}"))
	f.Add([]byte(`{"kind": "Node", "metadata": {"name": "a"}, "spec": {"taints": [{"key": "k", "timeAdded": null}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		nodes, err := decodeNodes("file", data)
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
