package strict

// This file words the error for a key that its section does not have.

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

func (b *binder) unknownKey(key string, fields []field) string {
	// In token:secret, the parser takes both words for the key. The second must not be shown.
	if name, _, found := strings.Cut(key, ":"); found {
		return fmt.Sprintf("put a space after the colon of %q", name)
	}

	problem := fmt.Sprintf("unknown key %q", key)
	switch path, found := b.sectionWith(key); {
	case found && path == "":
		problem += "; it belongs at the top of the file"
	case found:
		problem += "; it belongs under " + path
	}

	var known []string
	for _, f := range fields {
		known = append(known, f.key)
	}
	slices.Sort(known)
	return problem + "; the keys here are " + strings.Join(slices.Compact(known), ", ")
}

// sectionWith returns the path of the outermost section that has a key. It does not search lists or maps.
func (b *binder) sectionWith(key string) (path string, found bool) {
	type section struct {
		path string
		of   reflect.Type
	}
	queue := []section{{"", b.root}}
	searched := map[reflect.Type]bool{}

	for ; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if s.of.Kind() == reflect.Pointer {
			s.of = s.of.Elem()
		}
		if searched[s.of] || !isSection(reflect.New(s.of).Elem()) {
			continue
		}
		searched[s.of] = true

		for _, f := range b.fieldsOf(s.of) {
			if strings.EqualFold(f.key, key) {
				return s.path, true
			}
			queue = append(queue, section{join(s.path, f.key), s.of.FieldByIndex(f.index).Type})
			if f.extension != nil {
				queue = append(queue, section{join(s.path, f.key), s.of.FieldByIndex(f.extension).Type})
			}
		}
	}
	return "", false
}
