package strict

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Given is a section, and which of its keys the file gives. It is for a section that is laid over
// another, where an absent key differs from an empty one.
type Given[T any] struct {
	Value T
	// Keys are paths such as deletion.misses, spelt as in the json tags. Sections are not among them.
	Keys []string
}

// keyRecorder is a pointer to a Given of any type.
type keyRecorder interface {
	bindRecording(b *binder, n *yaml.Node, path string)
}

func (g *Given[T]) bindRecording(b *binder, n *yaml.Node, path string) {
	outer := b.onKey
	b.onKey = func(keyPath string) { g.Keys = append(g.Keys, strings.TrimPrefix(keyPath, path+".")) }
	b.bind(n, reflect.ValueOf(&g.Value).Elem(), path)
	b.onKey = outer
}
