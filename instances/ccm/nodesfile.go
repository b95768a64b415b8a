package ccm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances/ccm/internal/strict"
)

const maxNodesSize = 256 << 20

// unusedNodeFields make up most of a real Node, and say nothing about its server or its health.
var unusedNodeFields = []string{
	"metadata.managedFields",
	"status.images",
	"status.volumesAttached",
	"status.volumesInUse",
}

func nodesFromFile(path string) ([]*v1.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--nodes: %w; check the path", err)
	}
	defer file.Close()

	content, err := rereadable(file, maxNodesSize)
	if err != nil {
		return nil, fmt.Errorf("--nodes: %w", err)
	}

	nodes, err := decodeNodes(path, content)
	if err != nil {
		return nil, fmt.Errorf(
			"%w\n--nodes takes the whole output of \"kubectl get nodes -o yaml\" or \"-o json\"", err)
	}
	return nodes, nil
}

// rereadable returns a file's content, which can be read as JSON and then again as YAML.
// A regular file stays on disk. A pipe is held in memory.
func rereadable(file *os.File, limit int64) (*io.SectionReader, error) {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return io.NewSectionReader(file, 0, info.Size()), checkSize(file.Name(), info.Size(), limit)
	}

	data, err := readAll(file, limit)
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), err
}

func decodeNodes(path string, content *io.SectionReader) ([]*v1.Node, error) {
	options := strict.ObjectOptions[v1.Node]{Omit: unusedNodeFields, CheckItem: checkNode}
	documents, err := strict.Objects(path, content, options)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}

	var nodes []*v1.Node
	for _, document := range documents {
		found, err := nodesIn(path, document)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, found...)
	}

	seen := map[string]bool{}
	for _, node := range nodes {
		if seen[node.Name] {
			return nil, fmt.Errorf("%s has the node %q twice", path, node.Name)
		}
		seen[node.Name] = true
	}
	return nodes, nil
}

// nodesIn returns the Node that a document is, or the Nodes that it lists.
func nodesIn(path string, document strict.Document[v1.Node]) ([]*v1.Node, error) {
	kind := strings.ToLower(document.Object.Kind)
	switch {
	case kind == "node":
		if err := checkNode(&document.Object); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return []*v1.Node{&document.Object}, nil
	case (kind == "list" || kind == "nodelist") && document.Items != nil:
		return document.Items, document.ItemErr
	default:
		// kubectl writes a list's kind after its items, so a file that is cut short has none.
		return nil, fmt.Errorf("%s has the kind %q, and not Node, or List with items; it may be cut short",
			path, document.Object.Kind)
	}
}

// checkNode refuses what is not a Node. It also repairs the letter case of conditions in an
// edited file, where status: true would otherwise pass for a silent kubelet.
func checkNode(node *v1.Node) error {
	if node.Name == "" {
		return errors.New("a Node has no metadata.name")
	}
	if node.Kind != "" && !strings.EqualFold(node.Kind, "Node") {
		return fmt.Errorf("%q has the kind %q, and not Node", node.Name, node.Kind)
	}

	for i := range node.Status.Conditions {
		condition := &node.Status.Conditions[i]
		knownType := respell(&condition.Type, v1.NodeReady, v1.NodeNetworkUnavailable)
		knownStatus := respell(&condition.Status, v1.ConditionTrue, v1.ConditionFalse, v1.ConditionUnknown)
		if knownType && !knownStatus {
			return fmt.Errorf("node %q: the status of %s is %q, and not True, False or Unknown",
				node.Name, condition.Type, condition.Status)
		}
	}
	return nil
}

// respell gives word the letter case of the known word that it is, and reports whether there is one.
func respell[T ~string](word *T, known ...T) bool {
	for _, candidate := range known {
		if strings.EqualFold(string(candidate), string(*word)) {
			*word = candidate
			return true
		}
	}
	return false
}
