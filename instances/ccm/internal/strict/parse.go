// Package strict decodes the YAML and JSON files that people type.
//
// The Kubernetes YAML library goes through JSON's types, and so silently turns id: 0123
// into "83" and zone: no into "false". Here the Go type decides what a scalar means, and
// an error has the file, the line, the key and the fix.
package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parse returns the documents that are not empty.
func parse(data []byte) ([]*yaml.Node, error) {
	data, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	if json.Valid(data) {
		// Not all JSON is YAML to the parser: tabs and some escapes are not.
		reader := jsonReader{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
		reader.decoder.UseNumber()
		node, err := reader.value()
		return []*yaml.Node{node}, err
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s; the file is not valid YAML or JSON: %s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(data))
		}
		if root := document.Content[0]; !isNull(root) {
			documents = append(documents, root)
		}
	}
}

// likelyCause names what pasting from a web page leaves behind, which the parser's message does not.
func likelyCause(data []byte) string {
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found {
		return fmt.Sprintf("line %d has a no-break space; replace it with a plain one", 1+bytes.Count(before, []byte("\n")))
	}
	if bytes.HasPrefix(data, []byte("```")) {
		return "remove the lines with ``` around it"
	}
	return "check that it is complete, and its indentation (spaces, not tabs) and quotes"
}

func toUTF8(data []byte) ([]byte, error) {
	// A byte order mark picks UTF-8 or UTF-16, as PowerShell's > writes it.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the file has zero bytes, so it is damaged, or is UTF-16 without a byte order mark; save it as UTF-8")
	}
	if !utf8.Valid(data) {
		return nil, errors.New("the file is in an encoding other than UTF-8 and UTF-16; save it as UTF-8")
	}
	return data, nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// A jsonReader turns valid JSON into YAML nodes, with their lines.
type jsonReader struct {
	decoder      *json.Decoder
	data         []byte
	offset, line int
}

func (r *jsonReader) value() (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := int(r.decoder.InputOffset())
	r.line, r.offset = r.line+bytes.Count(r.data[r.offset:end], []byte("\n")), end
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: r.line}
	switch token := token.(type) {
	case nil:
		node.Tag = "!!null"
	case json.Delim:
		if node.Kind = yaml.MappingNode; token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for r.decoder.More() {
			child, err := r.value()
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.decoder.Token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
