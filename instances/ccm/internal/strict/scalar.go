package strict

import (
	"encoding"
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

var (
	rawJSON  = reflect.TypeFor[json.RawMessage]()
	booleans = map[string]bool{
		"true": true, "yes": true, "on": true, "1": true,
		"false": false, "no": false, "off": false, "0": false,
	}
)

// isScalar reports whether a type is filled from one text, or decodes itself.
func isScalar(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case encoding.TextUnmarshaler, json.Unmarshaler:
		return true
	}
	return t.Kind() != reflect.Struct && t.Kind() != reflect.Map && t.Kind() != reflect.Slice
}

func (d *decoder) setScalar(v value, to reflect.Value) {
	target := to.Addr().Interface()
	_, takesJSON := target.(json.Unmarshaler)
	_, takesText := target.(encoding.TextUnmarshaler)

	// An IntOrString must get 80 as a number. A type that refuses the number, as a metav1.Duration
	// refuses 0, gets the text below.
	if to.Kind() == reflect.Interface || takesJSON && (!takesText || v.Kind != yaml.ScalarNode) {
		if utiljson.Unmarshal(d.toJSON(v), target) == nil {
			return
		}
		to.SetZero()
	}

	if v.Kind != yaml.ScalarNode {
		d.fail(v, "found a list or a section; write a single value, in quotes if it has brackets or a colon")
	} else if fix, ok := setText(to, v.Value); !ok && v.Line == 0 {
		d.fail(v, "the environment variable has a value that does not fit; correct it") // It may be a secret.
	} else if !ok {
		d.fail(v, fmt.Sprintf("%q does not fit; %s", v.Value, fix))
	}
}

// setText gives the text the meaning of to's type. The parsers of mapstructure would take 010
// for 8, and let a number overflow.
func setText(to reflect.Value, text string) (fix string, ok bool) {
	var err error
	switch target := to.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = time.ParseDuration(text)
		return "write a duration with a unit, such as 30s or 2m", err == nil && *target >= 0
	case *netip.Prefix:
		*target, err = netip.ParsePrefix(text)
		return "write a network such as 192.0.2.0/24", err == nil
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
		return fmt.Sprint(err), err == nil
	case json.Unmarshaler:
		err = target.UnmarshalJSON(marshal(text))
		return fmt.Sprint(err), err == nil
	}

	switch {
	case to.Kind() == reflect.String:
		to.SetString(text)
		return "", true
	case to.Kind() == reflect.Bool:
		b, ok := booleans[strings.ToLower(text)]
		to.SetBool(b)
		return "write true or false", ok
	case to.CanInt():
		n, err := strconv.ParseInt(text, 10, to.Type().Bits())
		to.SetInt(n)
		return "write a whole number", err == nil
	case to.CanUint():
		n, err := strconv.ParseUint(text, 10, to.Type().Bits())
		to.SetUint(n)
		return "write a whole number, 0 or more", err == nil
	case to.CanFloat():
		n, err := strconv.ParseFloat(text, to.Type().Bits())
		to.SetFloat(n)
		return "write a number such as 2.5", err == nil
	default:
		return fmt.Sprintf("the type %s cannot be read from a file", to.Type()), false
	}
}

// toJSON is for a Go type that does not say what a value means. A boolean or a number in JSON's
// syntax is one, and any other scalar is text, such as 0123 and no.
func (d *decoder) toJSON(v value) []byte {
	switch literal := []byte(strings.ToLower(v.Value)); {
	case v.Kind == yaml.MappingNode:
		return marshal(decodeAs[map[string]json.RawMessage](d, v))
	case v.Kind == yaml.SequenceNode:
		return marshal(decodeAs[[]json.RawMessage](d, v))
	case strings.Contains("!!bool !!int !!float", v.ShortTag()) && json.Valid(literal):
		return literal
	default:
		return marshal(v.Value)
	}
}

func decodeAs[T any](d *decoder, v value) (result T) {
	d.decode(v, &result)
	return result
}

func marshal[T string | []json.RawMessage | map[string]json.RawMessage](v T) []byte {
	data, _ := json.Marshal(v) // These types always marshal.
	return data
}
