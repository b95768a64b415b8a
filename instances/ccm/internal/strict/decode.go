package strict

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxErrors = 10
	maxDepth  = 64
)

// One decodes a file of one document. An unknown key is an error.
func One[T any](file string, data []byte) (T, error) {
	var value T
	documents, err := parse(data)
	if err != nil {
		return value, fmt.Errorf("%s: %w", file, err)
	}
	if len(documents) > 1 {
		return value, fmt.Errorf("%s:%d: a second document starts here; remove the --- and merge the two", file, documents[1].Line)
	}
	documents = append(documents, &yaml.Node{Kind: yaml.MappingNode}) // for an empty file
	d := newDecoder(file, data)
	d.decode(documents[0], reflect.ValueOf(&value).Elem(), "")
	return value, errors.Join(d.errs...)
}

// Objects decodes every document of a file that a program wrote. Unknown keys are skipped.
func Objects[T any](file string, data []byte) ([]T, error) {
	documents, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	d := newDecoder(file, data)
	d.lenient = true
	values := make([]T, len(documents))
	for i, document := range documents {
		d.decode(document, reflect.ValueOf(&values[i]).Elem(), "")
	}
	return values, errors.Join(d.errs...)
}

type decoder struct {
	file    string
	lenient bool
	budget  int // of steps: aliases can make a small file huge
	fields  map[reflect.Type][]field
	errs    []error
}

func newDecoder(file string, data []byte) *decoder {
	return &decoder{file: file, budget: 100_000 + 10*len(data), fields: map[reflect.Type][]field{}}
}

func (d *decoder) fail(n *yaml.Node, path, problem string) {
	if path != "" {
		problem = path + ": " + problem
	}
	place := d.file
	if n.Line > 0 { // an empty file has no lines
		place = fmt.Sprintf("%s:%d", d.file, n.Line)
	}
	if len(d.errs) < maxErrors {
		d.errs = append(d.errs, fmt.Errorf("%s: %s", place, problem))
	}
}

// step follows an alias, and reports whether to go on.
func (d *decoder) step(n *yaml.Node, path string) (*yaml.Node, bool) {
	if d.budget--; d.budget == 0 {
		d.fail(n, path, "aliases expand too far; write the values out")
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n, d.budget > 0 && len(d.errs) < maxErrors
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, path string) {
	n, ok := d.step(n, path)
	switch {
	case !ok:
	case isNull(n) && n.Value != "" && v.Kind() == reflect.String && !d.lenient:
		d.fail(n, path, fmt.Sprintf("%s could be text or nothing; put it in quotes, or remove the key", n.Value))
	case isNull(n) && (v.Kind() != reflect.Struct || isScalar(v)):
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), path)
	case isScalar(v):
		if n.Kind != yaml.ScalarNode {
			if !d.lenient || v.Kind() != reflect.Struct { // such as managedFields, which nobody reads
				d.fail(n, path, "found a list or a section; write a single value, in quotes if it has brackets or a colon")
			}
		} else if err := setScalar(v, n.Value); err != nil {
			d.fail(n, path, err.Error())
		}
	case v.Kind() == reflect.Slice:
		d.list(n, v, path)
	case n.Kind != yaml.MappingNode && !isNull(n):
		d.fail(n, path, `found a single value or a list; write "key: value" pairs, with a space after each colon`)
	case v.Kind() == reflect.Struct:
		d.section(n, v, path)
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		d.table(n, v, path)
	default:
		d.fail(n, path, fmt.Sprintf("the type %s cannot be read from a file; report this bug to the CCM's maintainers", v.Type()))
	}
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, path string) {
	if n.Kind != yaml.SequenceNode {
		d.fail(n, path, `found no list; write [a, b], or start each item with "- "`)
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if isNull(item) && item.Value == "" {
			d.fail(item, itemPath, "the item is empty; complete it or remove it")
			continue
		}
		d.decode(item, v.Index(i), itemPath)
	}
}

func (d *decoder) table(n *yaml.Node, v reflect.Value, path string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, p := range d.pairs(n, path, func(key string) string { return key }, 0) {
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(p.value, value, join(path, p.key.Value))
		v.SetMapIndex(reflect.ValueOf(p.key.Value).Convert(v.Type().Key()), value)
	}
}

func (d *decoder) section(n *yaml.Node, v reflect.Value, path string) {
	fields := d.fieldsOf(v.Type())
	given := make([]bool, len(fields))
	before := len(d.errs)
	for _, p := range d.pairs(n, path, strings.ToLower, 0) {
		if i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.key, p.key.Value) }); i >= 0 {
			given[i] = true
			d.decode(p.value, v.FieldByIndex(fields[i].index), join(path, fields[i].key))
		} else if !d.lenient {
			d.fail(p.key, path, unknownKey(p.key.Value, fields))
		}
	}
	clean := len(d.errs) == before // else a missing key is probably the misspelt one
	for i, f := range fields {
		value, at := v.FieldByIndex(f.index), join(path, f.key)
		if !given[i] && !d.lenient && value.Kind() == reflect.Struct && !isScalar(value) {
			d.section(&yaml.Node{Line: n.Line}, value, at) // for its env and required tags
		}
		fix := "add it"
		if f.env != "" {
			fix = "add it, or set the environment variable " + f.env
			if text := strings.TrimSpace(os.Getenv(f.env)); text != "" && setScalar(value, text) != nil {
				d.fail(n, at, "the environment variable "+f.env+" has a value that does not fit; correct it")
			}
		}
		if f.required && clean && value.IsZero() {
			d.fail(n, at, "it is missing or empty; "+fix)
		}
	}
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's entries, then those that "<<" merges in and it does not override.
func (d *decoder) pairs(n *yaml.Node, path string, fold func(string) string, depth int) (pairs []pair) {
	lines := map[string]int{}
	var merged []*yaml.Node
	for entry := range slices.Chunk(n.Content, 2) {
		key, ok := d.step(entry[0], path)
		first, repeated := lines[fold(key.Value)]
		switch {
		case !ok:
			return nil
		case key.Tag == "!!merge" && entry[1].Kind == yaml.SequenceNode:
			merged = append(merged, entry[1].Content...)
		case key.Tag == "!!merge":
			merged = append(merged, entry[1])
		case key.Kind != yaml.ScalarNode:
			d.fail(key, path, "a key is a list or a section; is a template's {{ }} left unfilled?")
		case repeated:
			d.fail(key, path, fmt.Sprintf(`the key %q is on line %d too; remove one, or add the "- " that starts a new item`, key.Value, first))
		default:
			lines[fold(key.Value)], pairs = key.Line, append(pairs, pair{key, entry[1]})
		}
	}
	for _, source := range merged {
		source, ok := d.step(source, path)
		if !ok || source.Kind != yaml.MappingNode || depth == maxDepth {
			d.fail(n, path, "<< needs an alias of another section; write the values out")
			return nil
		}
		for _, p := range d.pairs(source, path, fold, depth+1) {
			if _, overridden := lines[fold(p.key.Value)]; !overridden {
				lines[fold(p.key.Value)], pairs = p.key.Line, append(pairs, p)
			}
		}
	}
	return pairs
}

func unknownKey(key string, fields []field) string {
	known := map[string]bool{}
	for _, f := range fields {
		known[f.key] = true
	}
	if name, _, glued := strings.Cut(key, ":"); glued { // the rest may be a secret
		return fmt.Sprintf("put a space after the colon of %q", name)
	}
	return fmt.Sprintf("unknown key %q; the keys here are %s", key, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
