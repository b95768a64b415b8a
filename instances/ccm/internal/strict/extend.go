package strict

// A released section that is an anonymous struct cannot gain a field. Its new keys are in a second
// struct beside it, whose tag extends:"KEY" names the section.

import (
	"reflect"

	"go.yaml.in/yaml/v3"
)

// bindField binds one field of parent, together with the struct that extends it, if there is one.
func (b *binder) bindField(n *yaml.Node, parent reflect.Value, f field, path string) {
	value := parent.FieldByIndex(f.index)
	if f.extension == nil {
		b.bind(n, value, path)
		return
	}

	extension := parent.FieldByIndex(f.extension)
	both := reflect.New(reflect.StructOf([]reflect.StructField{
		{Name: "Section", Type: value.Type(), Tag: `json:",inline"`},
		{Name: "Extension", Type: extension.Type(), Tag: `json:",inline"`},
	})).Elem()
	both.Field(0).Set(value)
	both.Field(1).Set(extension)
	b.bind(n, both, path)
	value.Set(both.Field(0))
	extension.Set(both.Field(1))
}

func extensionOf(t reflect.Type, key string) []int {
	for i := range t.NumField() {
		if extends, ok := t.Field(i).Tag.Lookup("extends"); ok && extends == key {
			return []int{i}
		}
	}
	return nil
}
