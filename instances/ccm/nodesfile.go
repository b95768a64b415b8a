package ccm

// This file reads --nodes, which is kubectl's output as a shell saves it.

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	v1 "k8s.io/api/core/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// These limits can be served in 1 GiB.
const (
	maxNodesSize = 192 << 20
	maxNodes     = 20_000
	// maxYAMLPiece is the most YAML that is parsed at once, which takes 25 times its size.
	maxYAMLPiece = 16 << 20
)

var startOfJSON = regexp.MustCompile(`^\s*\{\s*"`)

func nodesFromFile(path string) ([]*v1.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--nodes: %w; check the path", err)
	}
	defer file.Close()

	nodes, err := decodeNodes(file)
	return nodes, withAdvice(path, err)
}

func nodesFromPipe(pipe io.Reader) ([]*v1.Node, error) {
	nodes, err := decodeNodes(pipe)
	if err == nil {
		_, err = io.Copy(io.Discard, pipe) // kubectl would fail if the rest of its dump were not taken.
	}
	return nodes, withAdvice("standard input", err)
}

func withAdvice(source string, err error) error {
	var unreadable *os.PathError
	var tooLarge *http.MaxBytesError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &unreadable):
		return fmt.Errorf("--nodes: %w; check the path", err)
	case errors.As(err, &tooLarge):
		return fmt.Errorf("%s is larger than the limit of %d MiB; use --kubeconfig", source, maxNodesSize>>20)
	default:
		return fmt.Errorf("%s: %w\n--nodes takes the whole, unedited output of "+
			`"kubectl get nodes" or "kubectl cluster-info dump", with "-o json" or "-o yaml"`, source, err)
	}
}

// decodeNodes does without apimachinery's decoder for both formats. That would parse broken JSON
// again as YAML, whatever its size, and would take two lists in one YAML document for the last one.
func decodeNodes(input io.Reader) ([]*v1.Node, error) {
	decoded := io.NopCloser(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	text := bufio.NewReader(http.MaxBytesReader(nil, decoded, maxNodesSize))

	set := nodeSet{names: map[string]bool{}}
	var err error
	if start, _ := text.Peek(512); startOfJSON.Match(start) { // The next read repeats any error.
		for documents := json.NewDecoder(text); err == nil; {
			err = documents.Decode(&set)
		}
	} else {
		for documents := utilyaml.NewYAMLReader(text); err == nil; {
			err = set.readYAML(documents)
		}
	}

	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("it is cut short")
	case !errors.Is(err, io.EOF) && !errors.Is(err, errRestOfDump):
		return nil, err
	case set.documents == 0:
		return nil, errors.New("it has no Node and no list of Nodes")
	default:
		return set.nodes, nil
	}
}

// readYAML adds the next document. kubectl starts each item of a list at the margin, so the items
// can be parsed one by one. The last stays with the rest of the document, which has the kind.
func (s *nodeSet) readYAML(documents *utilyaml.YAMLReader) error {
	document, err := documents.Read()
	if err != nil {
		return err
	}

	const startOfItem = "\n- "
	var items []byte
	first := bytes.Index(document, []byte(startOfItem))
	if first > 0 && bytes.HasSuffix(document[:first], []byte("items:")) {
		last := bytes.LastIndex(document, []byte(startOfItem))
		items, document = document[first:last], slices.Concat(document[:first], document[last:])
	}
	if err := decodeYAML(document, s); err != nil || len(items) == 0 {
		return err
	}

	number := 0
	for item := range bytes.SplitSeq(items[len(startOfItem):], []byte(startOfItem)) {
		number++
		if err := decodeYAML(append([]byte("- "), item...), (*nodeItems)(s)); err != nil {
			return fmt.Errorf("in item %d of the list: %w", number, err)
		}
	}
	return nil
}

func decodeYAML(text []byte, into json.Unmarshaler) error {
	if len(text) > maxYAMLPiece {
		return fmt.Errorf("YAML that is not laid out as kubectl's has a limit of %d MiB", maxYAMLPiece>>20)
	}
	data, err := yaml.YAMLToJSONStrict(text)
	if err != nil || string(data) == "null" {
		return err
	}
	return into.UnmarshalJSON(data)
}

// errRestOfDump ends the reading of a cluster-info dump. Its Nodes come first, then its events, and
// later logs that are neither JSON nor YAML.
var errRestOfDump = errors.New("the Nodes have ended")

// A nodeSet collects the Nodes of each document that is decoded into it.
type nodeSet struct {
	nodes     []*v1.Node
	names     map[string]bool
	documents int
}

// UnmarshalJSON adds a Node, or a list of them.
func (s *nodeSet) UnmarshalJSON(data []byte) error {
	var header struct {
		Kind  string
		Items *ignored
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return errors.New("it is no Kubernetes object")
	}

	switch header.Kind {
	case "EventList":
		return errRestOfDump
	case "Node":
		s.documents++
		return s.add(json.NewDecoder(bytes.NewReader(data)))
	case "List", "NodeList":
		if header.Kind == "List" && header.Items == nil { // An empty NodeList may have null.
			return errors.New("the List has no items; it may be cut short")
		}
		s.documents++
		return json.Unmarshal(data, &struct{ Items *nodeItems }{(*nodeItems)(s)})
	default:
		// kubectl writes a list's kind after its items, so YAML that is cut short has none.
		return fmt.Errorf("it has the kind %q, and not Node or List; it may be cut short", header.Kind)
	}
}

// ignored takes any JSON, and keeps none of it.
type ignored struct{}

// UnmarshalJSON does nothing.
func (*ignored) UnmarshalJSON([]byte) error { return nil }

// nodeItems is a nodeSet that takes a list's items.
type nodeItems nodeSet

// UnmarshalJSON adds the items one by one, so that only one is in memory whole.
func (items *nodeItems) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return errors.New("items is no list")
	}
	for decoder.More() {
		if err := (*nodeSet)(items).add(decoder); err != nil {
			return err
		}
	}
	return nil
}

func (s *nodeSet) add(from *json.Decoder) error {
	node := &v1.Node{}
	switch err := from.Decode(node); {
	case err != nil:
		return fmt.Errorf("node %q: %w", node.Name, err)
	case node.Name == "":
		return errors.New("a Node has no metadata.name")
	case node.Kind != "" && node.Kind != "Node":
		return fmt.Errorf("%q has the kind %q, and not Node", node.Name, node.Kind)
	case s.names[node.Name]:
		return fmt.Errorf("the node %q is there twice", node.Name)
	case len(s.nodes) == maxNodes:
		return fmt.Errorf("there are more Nodes than the limit of %d", maxNodes)
	}

	// These make up most of a real Node, and say nothing about its server or its health.
	node.ManagedFields = nil
	node.Status.Images, node.Status.VolumesAttached, node.Status.VolumesInUse = nil, nil, nil

	s.names[node.Name] = true
	s.nodes = append(s.nodes, node)
	return checkReady(node)
}

// checkReady refuses a misspelt Ready condition, which would pass for a silent kubelet.
func checkReady(node *v1.Node) error {
	for _, c := range node.Status.Conditions {
		known := c.Status == v1.ConditionTrue || c.Status == v1.ConditionFalse || c.Status == v1.ConditionUnknown
		if strings.EqualFold(strings.TrimSpace(string(c.Type)), "Ready") && (c.Type != v1.NodeReady || !known) {
			return fmt.Errorf(`node %q has the condition %q: %q; write Ready, and "True", "False" or "Unknown"`,
				node.Name, c.Type, c.Status)
		}
	}
	return nil
}
