// Package resources is the in-memory API behind the models of clouds that the manual's recipes run against.
package resources

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
)

// ErrNotFound stands for an HTTP 404.
var ErrNotFound = errors.New("404 Not Found")

// Table holds resources by path, whose letter case does not matter. Its zero value is empty, and it is
// safe for concurrent use.
type Table[T any] struct {
	mu       sync.Mutex // protects the following fields
	items    map[string]T
	requests int
}

// Put creates or overwrites a resource.
func (t *Table[T]) Put(path string, item T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.items == nil {
		t.items = map[string]T{}
	}
	t.items[strings.ToLower(path)] = item
}

// Delete removes a resource.
func (t *Table[T]) Delete(path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.items, strings.ToLower(path))
}

// Get is a request for one resource.
func (t *Table[T]) Get(ctx context.Context, path string) (T, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	item, ok := t.items[strings.ToLower(path)]
	if ctx.Err() == nil && !ok {
		return item, ErrNotFound
	}
	return item, ctx.Err()
}

// List is a request for the resources whose paths have a prefix.
func (t *Table[T]) List(ctx context.Context, prefix string) (items []T, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	for _, path := range slices.Sorted(maps.Keys(t.items)) {
		if strings.HasPrefix(path, strings.ToLower(prefix)) {
			items = append(items, t.items[path])
		}
	}
	return items, ctx.Err()
}

// Requests counts the calls of Get and List.
func (t *Table[T]) Requests() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.requests
}
