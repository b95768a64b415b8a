package cloud

// This file finds the mistakes in a source that the compiler cannot.

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/instancekit/instancekit/mapper"
)

// CheckSource returns an error for a source that is nil, or has a mistyped optional method.
func CheckSource[S any](source mapper.Source[S]) error {
	if isNil(source) {
		return errors.New("the backend is nil; pass your Backend")
	}
	return errors.Join(
		checkOptional[mapper.ServerLister[S]](source),
		checkOptional[mapper.ReplacementChecker[S]](source),
		checkOptional[mapper.PowerStateReader[S]](source),
		checkOptional[mapper.FailureDomainer](source),
		checkOptional[mapper.ListScoper](source),
	)
}

// checkOptional returns an error if backend has a method with the name of one in the
// optional interface I, and yet does not implement I. Such a method would silently
// never be called.
func checkOptional[I, B any](backend B) error {
	want, got := reflect.TypeFor[I](), reflect.TypeOf(backend)
	if got == nil || got.Implements(want) {
		return nil
	}
	for i := range want.NumMethod() {
		method := want.Method(i)
		if _, ok := got.MethodByName(method.Name); ok {
			return fmt.Errorf("the backend's %s method would never be called; make it %s, or rename it",
				method.Name, method.Type)
		}
		if _, ok := reflect.PointerTo(got).MethodByName(method.Name); ok {
			return fmt.Errorf("the backend's %s method would never be called, as it has a pointer receiver; "+
				"pass a pointer to the backend", method.Name)
		}
	}
	return nil
}

func isNil[T any](value T) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer, reflect.Map:
		return v.IsNil()
	default:
		return false
	}
}
