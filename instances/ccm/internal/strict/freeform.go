package strict

// Where the Go type does not say what a value means, JSON's syntax does.

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func isAny(v reflect.Value) bool { return v.Kind() == reflect.Interface && v.NumMethod() == 0 }

// bindAny gives v the types of an unstructured Kubernetes object, where a whole number is an int64.
func (b *binder) bindAny(n *yaml.Node, v reflect.Value, path string) {
	data, ok := b.toJSON(n, path)
	if !ok {
		return
	}

	var value any
	if err := utiljson.Unmarshal(data, &value); err != nil {
		b.fail(n, path, "a number is too large; put it in quotes")
		return
	}
	v.Set(reflect.ValueOf(&value).Elem())
}

// jsonLiteral returns a scalar without quotes as JSON, if it is a boolean or a number in JSON's
// syntax. Anything else is text, such as 0123 and no.
func jsonLiteral(n *yaml.Node) (json.RawMessage, bool) {
	switch n.ShortTag() {
	case "!!bool", "!!int", "!!float":
		literal := []byte(strings.ToLower(n.Value))
		return literal, json.Valid(literal)
	default:
		return nil, false
	}
}

// toJSON returns n as JSON, or false after it has reported an error.
func (b *binder) toJSON(n *yaml.Node, path string) ([]byte, bool) {
	errsBefore := len(b.errs)
	value := b.jsonValue(n, path, 0)
	if len(b.errs) > errsBefore {
		return nil, false
	}

	data, _ := json.Marshal(value) // Every type that jsonValue returns marshals.
	return data, true
}

func (b *binder) jsonValue(n *yaml.Node, path string, depth int) any {
	n, ok := b.visit(n, path)
	if !ok || isNull(n) {
		return nil
	}
	if depth == maxDepth {
		b.fail(n, path, "the value is nested too deeply; check that no alias is within its own anchor")
		return nil
	}

	switch n.Kind {
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = b.jsonValue(item, fmt.Sprintf("%s[%d]", path, i), depth+1)
		}
		return items
	case yaml.MappingNode:
		members := map[string]any{}
		for _, p := range b.pairs(n, path, exactKey, 0) {
			b.spend(p.key, path, len(p.key.Value))
			members[p.key.Value] = b.jsonValue(p.value, join(path, p.key.Value), depth+1)
		}
		return members
	default:
		b.spend(n, path, len(n.Value)) // The JSON holds a copy of the text for each alias.
		if literal, ok := jsonLiteral(n); ok {
			return literal
		}
		return n.Value
	}
}
