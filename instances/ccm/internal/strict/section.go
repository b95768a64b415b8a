package strict

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// entries returns a mapping's values by their respelled keys, with those that "<<" merges in.
// yaml.v3's own merge would not let "state" override "State".
func (d *decoder) entries(section value, respell func(string) string) map[string]value {
	entries, merged := map[string]value{}, map[string]value{}
	for pair := range slices.Chunk(section.Content, 2) {
		at, key := value{pair[0], section.path}, respell(pair[0].Value)
		switch first, repeated := entries[key]; {
		case at.Tag == "!!merge":
			d.merge(merged, value{pair[1], section.path}, respell)
		case at.Kind != yaml.ScalarNode:
			d.fail(at, "a key is a list or a section; is a template's {{ }} left unfilled?")
		case repeated:
			d.fail(at, fmt.Sprintf(`the key %q is on line %d too; remove one, or add the "- " that starts a new item`,
				at.Value, first.Line))
		default:
			entries[key] = value{pair[1], join(section.path, key)}
		}
	}
	maps.Copy(merged, entries)
	return merged
}

// merge adds the entries of a mapping, or of a list of them. The first to give a key wins.
func (d *decoder) merge(into map[string]value, source value, respell func(string) string) {
	switch source.Kind {
	case yaml.SequenceNode:
		for _, item := range source.Content {
			d.merge(into, value{item, source.path}, respell)
		}
	case yaml.MappingNode:
		for key, v := range d.entries(source, respell) {
			into[key] = cmp.Or(into[key], v)
		}
	default:
		d.fail(source, "<< needs an alias of another section; write the values out")
	}
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func isSection(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isScalar(t) }

// fieldsOf returns a struct's fields, each named by its key, with those of inline structs in their place.
func fieldsOf(t reflect.Type) (fields []reflect.StructField) {
	for i := range t.NumField() {
		f := t.Field(i)
		switch key, option, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case key == "" && f.Type.Kind() == reflect.Struct && (f.Anonymous || option == "inline"):
			for _, inner := range fieldsOf(f.Type) {
				inner.Index = append([]int{i}, inner.Index...)
				fields = append(fields, inner)
			}
		case f.IsExported() && key != "-":
			f.Name = cmp.Or(key, f.Name)
			fields = append(fields, f)
		}
	}
	return fields
}

func indexOf(fields []reflect.StructField, key string) int {
	return slices.IndexFunc(fields, func(f reflect.StructField) bool { return strings.EqualFold(f.Name, key) })
}

// setSection fills a struct, and applies its tags env, required and fileOf.
func (d *decoder) setSection(section value, to reflect.Value) {
	fields, errsBefore := fieldsOf(to.Type()), len(d.errs)
	var unknown []string
	entries := d.entries(section, func(key string) string {
		if i := indexOf(fields, key); i >= 0 {
			return fields[i].Name
		}
		unknown = append(unknown, key)
		return key
	})
	for _, key := range unknown {
		if v, ok := entries[key]; ok {
			d.fail(value{v.Node, section.path}, d.unknownKey(key, fields))
		}
	}

	for _, f := range fields {
		path := join(section.path, f.Name)
		if text := strings.TrimSpace(os.Getenv(f.Tag.Get("env"))); text != "" {
			entries[f.Name] = value{&yaml.Node{Kind: yaml.ScalarNode, Value: text}, join(section.path, names(f))}
		} else if entries[f.Name].Node == nil && isSection(f.Type) { // Its own tags still apply.
			entries[f.Name] = value{&yaml.Node{Kind: yaml.MappingNode, Line: section.Line}, path}
		}
		if v, ok := entries[f.Name]; ok && f.Anonymous { // mapstructure would ignore its key.
			d.decode(v, to.FieldByIndex(f.Index).Addr().Interface())
		}
	}
	d.decode(entries, to.Addr().Interface())

	// After an error, a missing key is probably the one that is misspelt, so it is not reported too.
	if len(d.errs) == errsBefore {
		d.checkGiven(section, to, fields)
	}
}

// checkGiven reports a required key that is missing, and a key that is given along with its file.
func (d *decoder) checkGiven(section value, to reflect.Value, fields []reflect.StructField) {
	for _, f := range fields {
		given := !to.FieldByIndex(f.Index).IsZero()
		at := value{section.Node, join(section.path, f.Name)}
		problem := "it is missing or empty; add it"
		if name := f.Tag.Get("env"); name != "" {
			problem += ", or set the environment variable " + name
		}

		for _, file := range fields {
			if strings.EqualFold(file.Tag.Get("fileOf"), f.Name) {
				fileGiven := !to.FieldByIndex(file.Index).IsZero()
				if given && fileGiven {
					d.fail(at, "both "+names(f)+" and "+names(file)+" are set; remove one")
				}
				given = given || fileGiven
				problem += ", or name a file that holds it with " + names(file)
			}
		}
		if !given && f.Tag.Get("required") == "true" {
			d.fail(at, problem)
		}
	}
}

// names returns the key, and the environment variable if there is one.
func names(f reflect.StructField) string {
	if name := f.Tag.Get("env"); name != "" {
		return f.Name + " (or " + name + ")"
	}
	return f.Name
}

func (d *decoder) unknownKey(key string, fields []reflect.StructField) string {
	// In token:secret, the parser takes both words for the key. The second must not be shown.
	if name, _, found := strings.Cut(key, ":"); found {
		return fmt.Sprintf("put a space after the colon of %q", name)
	}

	var known []string
	for _, f := range fields {
		known = append(known, f.Name)
	}
	slices.Sort(known)
	problem := fmt.Sprintf("unknown key %q", key)
	if place := placeOf(key, d.root, "", map[reflect.Type]bool{}); place != "" {
		problem += "; move it to " + place
	}
	return problem + "; the keys here are " + strings.Join(known, ", ")
}

// placeOf says which section in t has the key, if one does. It does not search lists or maps.
func placeOf(key string, t reflect.Type, path string, searched map[reflect.Type]bool) (place string) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if searched[t] || !isSection(t) {
		return ""
	}
	searched[t] = true

	for _, f := range fieldsOf(t) {
		if strings.EqualFold(f.Name, key) {
			return cmp.Or(path, "the top of the file")
		}
		place = cmp.Or(place, placeOf(key, f.Type, join(path, f.Name), searched))
	}
	return place
}
