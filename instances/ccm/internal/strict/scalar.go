package strict

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

var booleans = map[string]bool{
	"true": true, "yes": true, "on": true, "1": true,
	"false": false, "no": false, "off": false, "0": false,
}

// isScalar reports whether v is a string, a boolean or a number, or decodes itself.
func isScalar(v reflect.Value) bool {
	switch v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler, json.Unmarshaler:
		return true
	}
	return v.Kind() == reflect.String || v.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat()
}

func (b *binder) bindScalar(n *yaml.Node, v reflect.Value, path string) {
	if n.Kind == yaml.ScalarNode {
		err := setScalar(v, n)
		var badTime *time.ParseError
		if errors.As(err, &badTime) && badTime.Layout == time.RFC3339 {
			err = doesNotFit(n.Value, "a time such as 2026-01-05T09:00:00Z")
		}
		if err != nil {
			b.fail(n, path, err.Error())
		}
		return
	}

	// Some tools write a time that is not set as {}.
	if b.lenient && v.Kind() == reflect.Struct {
		return
	}

	// A type that decodes its own JSON, such as json.RawMessage, may take a list or a section.
	if target, ok := v.Addr().Interface().(json.Unmarshaler); ok {
		data, ok := b.toJSON(n, path)
		if !ok || target.UnmarshalJSON(data) == nil {
			return
		}
	}
	b.fail(n, path, "found a list or a section; write a single value, in quotes if it has brackets or a colon")
}

// setScalar gives the text of n the meaning of v's type, for which isScalar is true.
func setScalar(v reflect.Value, n *yaml.Node) error {
	text := n.Value
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		duration, err := time.ParseDuration(text)
		if err != nil || duration < 0 {
			return doesNotFit(text, "a duration with a unit, such as 30s or 2m")
		}
		*target = duration
		return nil
	case *netip.Prefix:
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return doesNotFit(text, "a network such as 192.0.2.0/24")
		}
		*target = prefix
		return nil
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case json.Unmarshaler:
		// An IntOrString must get 80 as a number. A type that refuses the number, as a
		// metav1.Duration refuses 0, gets the text.
		if literal, ok := jsonLiteral(n); ok && target.UnmarshalJSON(literal) == nil {
			return nil
		}
		v.SetZero()
		quoted, _ := json.Marshal(text) // A string always marshals.
		return target.UnmarshalJSON(quoted)
	default:
		return setBasic(v, text)
	}
}

// setBasic sets a string, a boolean or a number.
func setBasic(v reflect.Value, text string) error {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		value, ok := booleans[strings.ToLower(text)]
		if !ok {
			return doesNotFit(text, "true or false")
		}
		v.SetBool(value)
	case v.CanInt():
		value, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil {
			return doesNotFit(text, "a whole number")
		}
		v.SetInt(value)
	case v.CanUint():
		value, err := strconv.ParseUint(text, 10, v.Type().Bits())
		if err != nil {
			return doesNotFit(text, "a whole number, 0 or more")
		}
		v.SetUint(value)
	default:
		value, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil {
			return doesNotFit(text, "a number such as 2.5")
		}
		v.SetFloat(value)
	}
	return nil
}

func doesNotFit(text, wanted string) error {
	return fmt.Errorf("%q does not fit; write %s", text, wanted)
}
