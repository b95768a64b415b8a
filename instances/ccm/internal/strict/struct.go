package strict

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A field is a key of a section, from a struct's json, env, required and fileOf tags.
type field struct {
	key      string
	env      string
	required bool
	fileOf   string // the key whose value is in the file that this one names
	index    []int
	// extension is the index of the struct that holds further keys of this section, or nil.
	extension []int
}

// fieldsOf returns a struct's fields, with those of embedded and inline structs in their place.
func (b *binder) fieldsOf(t reflect.Type) []field {
	if fields, ok := b.fields[t]; ok {
		return fields
	}

	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		key, option, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case key == "" && f.Type.Kind() == reflect.Struct && (f.Anonymous || option == "inline"):
			for _, inner := range b.fieldsOf(f.Type) {
				inner.index = append([]int{i}, inner.index...)
				if inner.extension != nil {
					inner.extension = append([]int{i}, inner.extension...)
				}
				fields = append(fields, inner)
			}
		case f.IsExported() && key != "-":
			fields = append(fields, field{
				key:       cmp.Or(key, f.Name),
				env:       f.Tag.Get("env"),
				required:  f.Tag.Get("required") == "true",
				index:     []int{i},
				extension: extensionOf(t, key),
				fileOf:    f.Tag.Get("fileOf"),
			})
		}
	}

	b.fields[t] = fields
	return fields
}

func (b *binder) bindStruct(n *yaml.Node, v reflect.Value, path string) {
	fields := b.fieldsOf(v.Type())
	given := make([]bool, len(fields))
	errsBefore := len(b.errs)

	for _, p := range b.pairs(n, path, strings.ToLower, 0) {
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.key, p.key.Value) })
		if i < 0 {
			if !b.lenient {
				b.fail(p.key, path, b.unknownKey(p.key.Value, fields))
			}
			continue
		}

		given[i] = true
		fieldPath := join(path, fields[i].key)
		if !b.omits(fieldPath) {
			b.bindField(p.value, v, fields[i], fieldPath)
		}
		if b.onKey != nil && !isSection(v.FieldByIndex(fields[i].index)) {
			b.onKey(fieldPath)
		}
	}

	// After an error, a missing key is probably the one that is misspelt, so it is not reported too.
	checkRequired := len(b.errs) == errsBefore
	for i, f := range fields {
		value := v.FieldByIndex(f.index)
		if !given[i] && !b.lenient && isSection(value) {
			b.bindStruct(&yaml.Node{Line: n.Line}, value, join(path, f.key)) // Its tags still apply.
		}
		if f.env != "" {
			b.bindEnv(n, value, join(path, f.key), f.env)
		}
	}
	if checkRequired {
		b.checkGiven(n, v, path, fields)
	}
}

// checkGiven reports a required key that is missing, and a key that is given along with its file.
func (b *binder) checkGiven(n *yaml.Node, v reflect.Value, path string, fields []field) {
	for _, f := range fields {
		given := !v.FieldByIndex(f.index).IsZero()
		i := slices.IndexFunc(fields, func(file field) bool { return strings.EqualFold(file.fileOf, f.key) })
		fileGiven := i >= 0 && !v.FieldByIndex(fields[i].index).IsZero()

		switch {
		case given && fileGiven:
			b.fail(n, join(path, f.key), "both "+f.names()+" and "+fields[i].names()+" are set; remove one")
		case given || fileGiven || !f.required:
		case i >= 0:
			b.fail(n, join(path, f.key), missingKey(f)+", or name a file that holds it with "+fields[i].names())
		default:
			b.fail(n, join(path, f.key), missingKey(f))
		}
	}
}

// names returns the key, and the environment variable if there is one.
func (f field) names() string {
	if f.env == "" {
		return f.key
	}
	return f.key + " (or " + f.env + ")"
}

// bindEnv overrides v with an environment variable, if that is set. An error leaves the
// variable's value out, because it may be a secret.
func (b *binder) bindEnv(section *yaml.Node, v reflect.Value, path, name string) {
	text := strings.TrimSpace(os.Getenv(name))
	if text == "" {
		return
	}

	for v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}

	scalar := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	switch {
	case isAny(v):
		b.bindAny(scalar, v, path)
	case !isScalar(v):
		b.fail(section, path, fmt.Sprintf("the type %s cannot be read from the environment variable %s; %s",
			v.Type(), name, reportBug))
	case setScalar(v, scalar) != nil:
		b.fail(section, path, "the environment variable "+name+" has a value that does not fit; correct it")
	}
}

func missingKey(f field) string {
	const problem = "it is missing or empty; add it"
	if f.env == "" {
		return problem
	}
	return problem + ", or set the environment variable " + f.env
}
