// Package ttlmap is a map that forgets.
//
// apimachinery's cache.Expiring is not used here, because it keeps a heap entry for each key,
// forgets only during a write, and never gives its memory back.
package ttlmap

import "time"

// Map keeps an entry for at least its TTL after the last Put, and for at most three times that.
// It holds two generations of entries and drops the older one whole, so forgetting needs no scan
// and no goroutine.
//
// Its owner locks it, and tells it the time.
type Map[K comparable, V any] struct {
	ttl      time.Duration
	rotated  time.Time // when current was started
	current  map[K]V
	previous map[K]V
}

// New returns an empty map.
func New[K comparable, V any](ttl time.Duration) *Map[K, V] {
	return &Map[K, V]{ttl: ttl}
}

// Get returns the value of a key.
func (m *Map[K, V]) Get(now time.Time, key K) (V, bool) {
	m.Expire(now)
	value, ok := m.current[key]
	if !ok {
		value, ok = m.previous[key]
	}
	return value, ok
}

// Put sets the value of a key, and starts its TTL again.
func (m *Map[K, V]) Put(now time.Time, key K, value V) {
	m.Expire(now)
	if m.current == nil {
		m.current = map[K]V{}
	}
	m.current[key] = value
}

// Delete removes a key.
func (m *Map[K, V]) Delete(key K) {
	delete(m.current, key)
	delete(m.previous, key)
}

// Counts returns how many distinct keys were put in the current period of one TTL, and in the
// period before it.
func (m *Map[K, V]) Counts(now time.Time) (current, previous int) {
	m.Expire(now)
	return len(m.current), len(m.previous)
}

// Expire drops old entries. The other methods call it, so it is needed only to free the memory of
// a map that is no longer used.
func (m *Map[K, V]) Expire(now time.Time) {
	age := now.Sub(m.rotated)
	if age < m.ttl {
		return
	}
	m.previous = m.current
	if age/2 >= m.ttl {
		m.previous = nil
	}
	m.current = nil
	m.rotated = now
}
