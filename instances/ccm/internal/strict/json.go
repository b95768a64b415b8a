package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxJSONDepth is the limit of encoding/json, which its Token method does not apply.
const maxJSONDepth = 10_000

var errNotJSON = errors.New("the text is not one JSON value")

// A jsonReader turns JSON into YAML nodes, with their lines.
//
// Released files need it: the YAML parser refuses some JSON, such as tabs and the escapes
// \/ and \ud83d\ude00. It also lets a long list be read an item at a time.
type jsonReader struct {
	decoder *json.Decoder
	unread  bytes.Buffer // what the decoder has taken in, from offset on
	offset  int64        // where the last token ends
	line    int          // the line of the last token
	depth   int          // how many objects and arrays are open
}

func newJSONReader(text io.Reader) *jsonReader {
	r := &jsonReader{line: 1}
	r.decoder = json.NewDecoder(io.TeeReader(text, &r.unread))
	r.decoder.UseNumber()
	return r
}

// document reads the whole text as one value.
func (r *jsonReader) document() (*yaml.Node, error) {
	root, err := r.value(nil)
	if err != nil {
		return nil, err
	}
	return root, r.end()
}

// end checks that nothing follows the value that was read.
func (r *jsonReader) end() error {
	if _, err := r.decoder.Token(); !errors.Is(err, io.EOF) {
		return errNotJSON
	}
	return nil
}

// value reads the next value. It leaves out the keys that the paths in omit lead to.
func (r *jsonReader) value(omit [][]string) (*yaml.Node, error) {
	node, err := r.token()
	if err != nil {
		return nil, err
	}
	return node, r.fill(node, omit)
}

// token reads a scalar, or the opening bracket of a node that the caller then fills.
func (r *jsonReader) token() (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	r.countLines()

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		node.Tag = "!!null"
	case string:
		node.Tag, node.Value = "!!str", token
	case json.Delim:
		node.Kind = yaml.MappingNode
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
	default:
		node.Value = fmt.Sprint(token) // A number or a boolean resolves as a plain YAML scalar does.
	}
	return node, nil
}

// fill reads the content of an object or an array.
func (r *jsonReader) fill(node *yaml.Node, omit [][]string) error {
	switch node.Kind {
	case yaml.MappingNode:
		return r.each(func() error {
			key, err := r.token()
			if err != nil {
				return err
			}
			return r.member(node, key, omit)
		})
	case yaml.SequenceNode:
		return r.each(func() error {
			item, err := r.value(nil)
			node.Content = append(node.Content, item)
			return err
		})
	default:
		return nil
	}
}

// member reads the value of a key, and adds both to the object unless the key is omitted.
func (r *jsonReader) member(object, key *yaml.Node, omit [][]string) error {
	var below [][]string
	for _, path := range omit {
		if strings.EqualFold(path[0], key.Value) {
			below = append(below, path[1:])
		}
	}
	if slices.ContainsFunc(below, func(rest []string) bool { return len(rest) == 0 }) {
		return r.skip()
	}

	value, err := r.value(below)
	object.Content = append(object.Content, key, value)
	return err
}

// each calls read for every element of the open object or array, and then closes it.
func (r *jsonReader) each(read func() error) error {
	r.depth++
	if r.depth > maxJSONDepth {
		return errNotJSON
	}

	for r.decoder.More() {
		if err := read(); err != nil {
			return err
		}
	}

	r.depth--
	_, err := r.decoder.Token()
	return err
}

// skip passes over the next value, and builds nothing.
func (r *jsonReader) skip() error {
	err := r.decoder.Decode(&discard{})
	r.countLines()
	return err
}

type discard struct{}

func (*discard) UnmarshalJSON([]byte) error { return nil }

func (r *jsonReader) countLines() {
	end := r.decoder.InputOffset()
	r.line += bytes.Count(r.unread.Next(int(end-r.offset)), []byte("\n"))
	r.offset = end
}
