// Package strict decodes the YAML and JSON files that people type.
//
// The Kubernetes YAML library goes through JSON's types, and so silently turns id: 0123
// into "83" and zone: no into "false". Here the Go type decides what a scalar means, and
// an error has the file, the line, the key and the fix.
//
// A file is parsed into YAML nodes, by the YAML parser or by jsonReader. A binder then
// stores the nodes in a Go value.
package strict

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// One decodes a file of one document. An unknown key is an error.
func One[T any](file string, data []byte) (T, error) {
	var value T
	documents, err := parse(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	if err != nil {
		return value, fmt.Errorf("%s: %w", file, err)
	}
	if len(documents) > 1 {
		return value, fmt.Errorf("%s:%d: a second document starts here; remove the --- and merge the two",
			file, documents[1].Line)
	}

	root := &yaml.Node{Kind: yaml.MappingNode} // An empty file is a section without keys.
	if len(documents) == 1 {
		root = documents[0]
	}

	b := newBinder[T](file, int64(len(data)))
	b.bind(root, reflect.ValueOf(&value).Elem(), "")
	return value, errors.Join(b.errs...)
}

// With decodes a file with another decoder, and then applies the tags env, required and fileOf.
// T must be a struct.
func With[T any](file string, data []byte, decode func([]byte) (T, error)) (T, error) {
	var value T
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil {
		value, err = decode(data)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", file, err)
	}

	b := newBinder[T](file, 0)
	b.bindStruct(&yaml.Node{Kind: yaml.MappingNode}, reflect.ValueOf(&value).Elem(), "")
	return value, errors.Join(b.errs...)
}

// text returns the content as UTF-8, from its start. A byte order mark may select UTF-16,
// which PowerShell's > writes.
func text(content *io.SectionReader) io.Reader {
	return transform.NewReader(io.NewSectionReader(content, 0, content.Size()),
		transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
}

// parse returns the documents that are not empty.
func parse(content *io.SectionReader) ([]*yaml.Node, error) {
	if root, err := newJSONReader(text(content)).document(); err == nil {
		return []*yaml.Node{root}, nil
	}
	return parseYAML(content)
}

func parseYAML(content *io.SectionReader) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(text(content))
	var documents []*yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s; the file is not valid YAML or JSON: check that it is complete, "+
				"that it is saved as UTF-8, its quotes, and its spacing (spaces, not tabs or no-break spaces)",
				strings.TrimPrefix(err.Error(), "yaml: "))
		}

		if root := document.Content[0]; !isNull(root) {
			documents = append(documents, root)
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
