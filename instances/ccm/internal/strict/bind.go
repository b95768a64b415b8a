package strict

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxErrors = 10
	// maxDepth bounds merges and free-form values, which an alias can nest within themselves.
	maxDepth = 64
)

// A binder stores YAML nodes in Go values, and collects the errors.
//
// Released files need it. They rely on json tags, keys in any letter case, merges, and
// scalars that keep the text that was typed, and no YAML library offers these together.
type binder struct {
	file       string
	root       reflect.Type // the type of the whole file, or of each object in it
	lenient    bool         // whether unknown keys are skipped
	omit       []string     // the paths within an object that are not bound
	objectPath string       // the start of every path within the current object
	budget     int64        // how much work is left, because aliases can make a small file huge
	fields     map[reflect.Type][]field
	errs       []error
	onKey      func(path string) // is told of each key that is bound, within a Given
}

func newBinder[T any](file string, size int64) *binder {
	return &binder{
		file:   file,
		root:   reflect.TypeFor[T](),
		budget: 100_000 + 10*size,
		fields: map[reflect.Type][]field{},
	}
}

// An unboundList receives the nodes of a list, for a caller that binds them one by one.
type unboundList struct {
	given bool
	nodes []*yaml.Node
}

func (b *binder) errorAt(n *yaml.Node, path, problem string) error {
	if path != "" {
		problem = path + ": " + problem
	}
	if n.Line == 0 { // An empty file has no lines.
		return fmt.Errorf("%s: %s", b.file, problem)
	}
	return fmt.Errorf("%s:%d: %s", b.file, n.Line, problem)
}

func (b *binder) fail(n *yaml.Node, path, problem string) {
	if len(b.errs) < maxErrors {
		b.errs = append(b.errs, b.errorAt(n, path, problem))
	}
}

// spend takes work from the budget, and fails when that runs out.
func (b *binder) spend(n *yaml.Node, path string, work int) {
	if b.budget > 0 && b.budget <= int64(work) {
		b.fail(n, path, "aliases expand too far; write the values out")
	}
	b.budget -= int64(work)
}

// visit follows an alias. It returns false once the budget is spent or there are enough errors.
func (b *binder) visit(n *yaml.Node, path string) (*yaml.Node, bool) {
	b.spend(n, path, 1)
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n, b.budget > 0 && len(b.errs) < maxErrors
}

// bind stores n in v. path is where n is in the file, for errors.
func (b *binder) bind(n *yaml.Node, v reflect.Value, path string) {
	n, ok := b.visit(n, path)
	if !ok {
		return
	}

	if v.Kind() == reflect.Struct && v.Addr().CanInterface() {
		if recorder, ok := v.Addr().Interface().(keyRecorder); ok {
			recorder.bindRecording(b, n, path)
			return
		}
	}

	switch {
	case isNull(n):
		b.bindNull(n, v, path)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		b.bind(n, v.Elem(), path)
	case isAny(v):
		b.bindAny(n, v, path)
	case isScalar(v):
		b.bindScalar(n, v, path)
	case v.Kind() == reflect.Slice || isUnboundList(v):
		b.bindList(n, v, path)
	case n.Kind != yaml.MappingNode:
		b.fail(n, path, `found a single value or a list; write "key: value" pairs, with a space after each colon`)
	case v.Kind() == reflect.Struct:
		b.bindStruct(n, v, path)
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		b.bindMap(n, v, path)
	default:
		b.fail(n, path, fmt.Sprintf("the type %s cannot be read from a file; %s", v.Type(), reportBug))
	}
}

const reportBug = "report this bug to the CCM's maintainers"

func isUnboundList(v reflect.Value) bool { return v.Type() == reflect.TypeFor[unboundList]() }

func isSection(v reflect.Value) bool { return v.Kind() == reflect.Struct && !isScalar(v) }

func (b *binder) bindNull(n *yaml.Node, v reflect.Value, path string) {
	switch {
	case v.Kind() == reflect.String && n.Value != "" && !b.lenient:
		b.fail(n, path, n.Value+" could be text or nothing; put it in quotes, or remove the key")
	case isSection(v):
		b.bindStruct(n, v, path) // Its env and required tags still apply.
	}
}

func (b *binder) bindList(n *yaml.Node, v reflect.Value, path string) {
	if n.Kind != yaml.SequenceNode {
		b.fail(n, path, `found no list; write [a, b], or start each item with "- "`)
		return
	}
	if isUnboundList(v) {
		v.Set(reflect.ValueOf(unboundList{given: true, nodes: n.Content}))
		return
	}

	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		b.bindListItem(item, v.Index(i), fmt.Sprintf("%s[%d]", path, i))
	}
}

func (b *binder) bindListItem(n *yaml.Node, v reflect.Value, path string) {
	if isNull(n) && n.Value == "" && !isAny(v) {
		b.fail(n, path, "the item is empty; complete it or remove it")
		return
	}
	b.bind(n, v, path)
}

func (b *binder) bindMap(n *yaml.Node, v reflect.Value, path string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, p := range b.pairs(n, path, exactKey, 0) {
		value := reflect.New(v.Type().Elem()).Elem()
		b.bind(p.value, value, join(path, p.key.Value))
		v.SetMapIndex(reflect.ValueOf(p.key.Value).Convert(v.Type().Key()), value)
	}
}

type pair struct{ key, value *yaml.Node }

func exactKey(key string) string { return key }

// pairs returns a mapping's entries, then those that "<<" merges in and it does not override.
// Two keys are the same if fold gives the same for both.
func (b *binder) pairs(n *yaml.Node, path string, fold func(string) string, depth int) []pair {
	var pairs []pair
	var merged []*yaml.Node
	lines := map[string]int{} // by folded key

	for entry := range slices.Chunk(n.Content, 2) {
		key, ok := b.visit(entry[0], path)
		if !ok {
			return nil
		}

		value, folded := entry[1], fold(key.Value)
		firstLine, repeated := lines[folded]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			b.fail(key, path, "a key is a list or a section; is a template's {{ }} left unfilled?")
		case repeated:
			b.fail(key, path, fmt.Sprintf(
				`the key %q is on line %d too; remove one, or add the "- " that starts a new item`,
				key.Value, firstLine))
		default:
			lines[folded] = key.Line
			pairs = append(pairs, pair{key, value})
		}
	}

	for _, source := range merged {
		source, ok := b.visit(source, path)
		if !ok || source.Kind != yaml.MappingNode || depth == maxDepth {
			b.fail(n, path, "<< needs an alias of another section; write the values out")
			return nil
		}

		for _, p := range b.pairs(source, path, fold, depth+1) {
			folded := fold(p.key.Value)
			if _, overridden := lines[folded]; !overridden {
				lines[folded] = p.key.Line
				pairs = append(pairs, p)
			}
		}
	}
	return pairs
}

func (b *binder) omits(path string) bool {
	return slices.Contains(b.omit, strings.TrimPrefix(path, b.objectPath))
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
