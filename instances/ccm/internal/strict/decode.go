// Package strict decodes the YAML and JSON files that people type. yaml.v3 parses a file, and
// mapstructure fills the Go value.
//
// The hook between them lets the Go type decide what a scalar means. On their own, YAML libraries
// turn id: 0123 into 83, and zone: no into false.
package strict

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/go-viper/mapstructure/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxErrors = 10

// One decodes a file of one document. An unknown key is an error.
func One[T any](file string, data []byte) (result T, err error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return result, notYAML(file, err)
	}
	root, err := parse(file, text)
	if err != nil {
		return result, err
	}
	err = fill(file, root, &result)
	return result, err
}

// With decodes a file with another decoder, and then applies the tags env, required and fileOf.
func With[T any](file string, data []byte, decode func([]byte) (T, error)) (result T, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil {
		result, err = decode(text)
	}
	if err != nil {
		return result, fmt.Errorf("%s: %w", file, err)
	}
	err = fill(file, &yaml.Node{Kind: yaml.MappingNode}, &result)
	return result, err
}

// Given is a section that is laid over another, where an absent key differs from an empty one.
type Given[T any] struct {
	Value T
	Keys  map[string]any // the same section, as it was typed
}

func (Given[T]) both(v value) map[string]value { return map[string]value{"Value": v, "Keys": v} }

// A value is a node of the file, and its path such as instances.matchers[0].
type value struct {
	*yaml.Node
	path string
}

func (v value) errorIn(file, problem string) error {
	if v.path != "" {
		problem = v.path + ": " + problem
	}
	if v.Line > 0 {
		file = fmt.Sprint(file, ":", v.Line)
	}
	return fmt.Errorf("%s: %s", file, problem)
}

// A decoder collects the errors of one file, because mapstructure's own have no line and no fix.
type decoder struct {
	file string
	root reflect.Type
	errs []error
}

func fill[T any](file string, root *yaml.Node, result *T) error {
	d := decoder{file: file, root: reflect.TypeFor[T]()}
	d.decode(value{Node: root}, result)
	return errors.Join(d.errs...)
}

func (d *decoder) fail(v value, problem string) {
	if len(d.errs) < maxErrors {
		d.errs = append(d.errs, v.errorIn(d.file, problem))
	}
}

func (d *decoder) decode(input, result any) {
	library, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: result, DecodeHook: d.hook, TagName: "json", Squash: true, SquashTagOption: "inline",
		MatchName: func(key, field string) bool { return key == field }, // The hook has respelled the keys.
	})
	if err == nil {
		err = library.Decode(input)
	}
	if err != nil {
		d.errs = append(d.errs, fmt.Errorf("%s: %w; report this bug to the CCM's maintainers", d.file, err))
	}
}

// hook turns a node into what mapstructure can store in to. It returns nil if nothing is left to store.
func (d *decoder) hook(from, to reflect.Value) (any, error) {
	v, isNode := from.Interface().(value)
	if !isNode {
		return from.Interface(), nil
	}
	if given, ok := to.Addr().Interface().(interface{ both(value) map[string]value }); ok {
		return given.both(v), nil
	}

	switch null := isNull(v.Node); {
	case null && to.Kind() == reflect.String && v.Value != "":
		d.fail(v, v.Value+" could be text or nothing; put it in quotes, or remove the key")
	case null && !isSection(to.Type()), len(d.errs) >= maxErrors:
	case to.Kind() == reflect.Pointer:
		return v, nil
	case isScalar(to.Type()):
		d.setScalar(v, to)
	case to.Kind() == reflect.Slice:
		return d.items(v, to.Type().Elem()), nil
	case v.Kind != yaml.MappingNode && !null:
		d.fail(v, `found a single value or a list; write "key: value" pairs, with a space after each colon`)
	case to.Kind() == reflect.Struct:
		d.setSection(v, to)
	default:
		return d.entries(v, func(key string) string { return key }), nil
	}
	return nil, nil
}

func (d *decoder) items(list value, of reflect.Type) []value {
	if list.Kind != yaml.SequenceNode {
		d.fail(list, `found no list; write [a, b], or start each item with "- "`)
		return nil
	}

	items := make([]value, len(list.Content))
	for i, n := range list.Content {
		items[i] = value{n, fmt.Sprintf("%s[%d]", list.path, i)}
		if isNull(n) && n.Value == "" && of.Kind() != reflect.Interface && of != rawJSON {
			d.fail(items[i], "the item is empty; complete it or remove it")
		}
	}
	return items
}
