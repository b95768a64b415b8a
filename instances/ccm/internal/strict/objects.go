package strict

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ObjectOptions says how [Objects] treats each object.
type ObjectOptions[T any] struct {
	// Omit lists the paths within an object, such as status.images, that are not decoded.
	Omit []string
	// CheckItem is called for each item of a list, as soon as it is decoded.
	CheckItem func(*T) error
}

// A Document is a Kubernetes object, or a list of them. The caller tells which by its kind,
// and that may come after the items.
type Document[T any] struct {
	Object T
	// Items is nil if the document has no list of items.
	Items []*T
	// ItemErr is the error of the first item that CheckItem refused. Items ends before that one.
	ItemErr error
}

// Objects decodes every document of a file that a program wrote. Unknown keys are skipped.
// JSON is read an item at a time, so it takes little more memory than the result.
func Objects[T any](file string, content *io.SectionReader, options ObjectOptions[T]) ([]Document[T], error) {
	r := newObjectReader(file, content.Size(), options)
	document, err := r.readJSON(newJSONReader(text(content)))
	if err == nil {
		return []Document[T]{document}, errors.Join(r.errs...)
	}
	if errors.Is(err, errCutShort) {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	roots, err := parseYAML(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	r = newObjectReader(file, content.Size(), options)
	documents := make([]Document[T], len(roots))
	for i, root := range roots {
		r.bindDocument(&documents[i], root)
	}
	return documents, errors.Join(r.errs...)
}

var errCutShort = errors.New("the JSON ends before its last bracket; check that it is complete")

type objectReader[T any] struct {
	*binder
	checkItem func(*T) error
}

func newObjectReader[T any](file string, size int64, options ObjectOptions[T]) objectReader[T] {
	b := newBinder[T](file, size)
	b.lenient = true
	b.omit = options.Omit
	return objectReader[T]{binder: b, checkItem: options.CheckItem}
}

// readJSON reads a file that is one JSON object. It binds each item as it arrives, and the
// rest of the object at the end.
func (r objectReader[T]) readJSON(in *jsonReader) (Document[T], error) {
	var document Document[T]
	root, err := in.token()
	if err != nil || root.Kind != yaml.MappingNode {
		return document, errNotJSON
	}

	var omit [][]string
	for _, path := range r.omit {
		omit = append(omit, strings.Split(path, "."))
	}

	err = in.each(func() error {
		key, err := in.token()
		if err != nil {
			return err
		}
		if !strings.EqualFold(key.Value, "items") {
			return in.member(root, key, omit)
		}

		items, err := in.token()
		if err != nil {
			return err
		}
		root.Content = append(root.Content, key, items)
		if items.Kind != yaml.SequenceNode {
			return in.fill(items, nil)
		}
		return in.each(func() error { return r.readItem(&document, in, omit) })
	})
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return document, errCutShort
	}
	if err != nil {
		return document, err
	}

	r.bindDocument(&document, root)
	return document, in.end()
}

func (r objectReader[T]) readItem(document *Document[T], in *jsonReader, omit [][]string) error {
	if !r.wantsItems(document) {
		return in.skip()
	}

	item, err := in.value(omit)
	if err != nil {
		return err
	}
	r.bindItem(document, item)
	return nil
}

// bindDocument binds a document, and those of its items that root holds.
func (r objectReader[T]) bindDocument(document *Document[T], root *yaml.Node) {
	var parts struct {
		Object T           `json:",inline"`
		Items  unboundList `json:"items"`
	}
	r.bind(root, reflect.ValueOf(&parts).Elem(), "")

	document.Object = parts.Object
	if parts.Items.given && document.Items == nil {
		document.Items = []*T{}
	}
	for _, item := range parts.Items.nodes {
		if r.wantsItems(document) {
			r.bindItem(document, item)
		}
	}
}

func (r objectReader[T]) wantsItems(document *Document[T]) bool {
	return document.ItemErr == nil && len(r.errs) < maxErrors
}

func (r objectReader[T]) bindItem(document *Document[T], node *yaml.Node) {
	path := fmt.Sprintf("items[%d]", len(document.Items))
	item := new(T)

	r.objectPath = path + "."
	r.bindListItem(node, reflect.ValueOf(item).Elem(), path)
	r.objectPath = ""

	if err := r.checkItem(item); err != nil {
		document.ItemErr = r.errorAt(node, path, err.Error())
		return
	}
	document.Items = append(document.Items, item)
}
