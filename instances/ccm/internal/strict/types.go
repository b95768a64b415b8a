package strict

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// A field is a key of a section, from a struct's json, env and required tags.
type field struct {
	key, env string
	required bool
	index    []int
}

// fieldsOf flattens embedded structs and those tagged inline.
func (d *decoder) fieldsOf(t reflect.Type) []field {
	if fields, ok := d.fields[t]; ok {
		return fields
	}
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		key, option, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case key == "" && f.Type.Kind() == reflect.Struct && (f.Anonymous || option == "inline"):
			for _, inner := range d.fieldsOf(f.Type) {
				inner.index = append([]int{i}, inner.index...)
				fields = append(fields, inner)
			}
		case f.IsExported() && key != "-":
			fields = append(fields, field{key: cmp.Or(key, f.Name), env: f.Tag.Get("env"), required: f.Tag.Get("required") == "true", index: []int{i}})
		}
	}
	d.fields[t] = fields
	return fields
}

func isScalar(v reflect.Value) bool {
	switch v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler, json.Unmarshaler:
		return true
	}
	return v.Kind() == reflect.String || v.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat()
}

// setScalar gives text the meaning of v's type.
func setScalar(v reflect.Value, text string) (err error) {
	want := func(what string) error {
		if err != nil {
			return fmt.Errorf("%q does not fit; write %s", text, what)
		}
		return nil
	}
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		if *target, err = time.ParseDuration(text); *target < 0 {
			err = errors.New("negative")
		}
		return want("a duration with a unit, such as 30s or 2m")
	case *netip.Prefix:
		*target, err = netip.ParsePrefix(text)
		return want("a network such as 192.0.2.0/24")
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case json.Unmarshaler:
		quoted, _ := json.Marshal(text) // a string always marshals
		return target.UnmarshalJSON(quoted)
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
		return nil
	case v.Kind() == reflect.Bool:
		value, ok := map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}[strings.ToLower(text)]
		if v.SetBool(value); !ok {
			err = strconv.ErrSyntax
		}
		return want("true or false")
	case v.CanInt():
		var n int64
		n, err = strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(n)
		return want("a whole number")
	case v.CanUint():
		var n uint64
		n, err = strconv.ParseUint(text, 10, v.Type().Bits())
		v.SetUint(n)
		return want("a whole number, 0 or more")
	case v.CanFloat():
		var f float64
		f, err = strconv.ParseFloat(text, v.Type().Bits())
		v.SetFloat(f)
		return want("a number such as 2.5")
	default:
		return fmt.Errorf("the type %s is not a single value", v.Type())
	}
}
