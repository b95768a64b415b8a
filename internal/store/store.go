// Package store keeps recent reads of one resource, and lists it where that is cheaper than reading
// its items one by one.
//
// A store proves presence only. Whoever needs to know that an item is gone reads it directly.
package store

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// A Stamp is the moment at which a read began. Stamps are ordered by Seq, because two readings of a
// clock can be equal.
type Stamp struct {
	Seq  uint64
	Time time.Time
}

var lastSeq atomic.Uint64

// Now returns a stamp that is later than all before it.
func Now() Stamp { return Stamp{Seq: lastSeq.Add(1), Time: time.Now()} }

// Fresh says which reads will do. The zero value takes any.
type Fresh struct {
	// After and Since are what the read must have begun after.
	After uint64
	Since time.Time
	// FromEnd compares Since with the end of a list. A sweep could otherwise never use a slow one.
	FromEnd bool
}

func (f Fresh) takes(began Stamp, ended time.Time) bool {
	if !f.FromEnd {
		ended = began.Time
	}
	return began.Seq > f.After && ended.After(f.Since)
}

// scopeMemory is how long a scope is remembered that nobody asks about.
const scopeMemory = time.Hour

// minRetention keeps a list for the look-ups that share it, even with reuse off.
const minRetention = 30 * time.Second

// Options configures a Store.
type Options[V any] struct {
	// Reuse is how long callers reuse a read. Retention, if longer, is how long a list is kept.
	Reuse, Retention time.Duration
	// ReadPage reads one page of a list. It is nil if the resource cannot be listed.
	ReadPage PageReader[V]
	// Key returns the key of an item.
	Key func(V) string
	// Merge, if set, joins two items of one key. Otherwise the first is kept, since pages shift when
	// items come and go.
	Merge func(V, V) V
	// Terms, if set, returns what [List.Search] finds an item by.
	Terms func(V) []string
}

// A Store holds the recent reads of items of type V. It is safe for concurrent use.
type Store[V any] struct {
	options Options[V]
	// invalidated is the Seq of the last call of Invalidate.
	invalidated atomic.Uint64

	mu      sync.Mutex // protects the following fields, and those of each scope
	records map[string]record[V]
	scopes  map[string]*scope[V]
	// clearedAt is the Seq at which all reads were last invalidated.
	clearedAt uint64
	// pruning says that a timer will drop the expired reads.
	pruning bool
}

// A record is a direct read. One that has missed hides the item in every earlier list.
type record[V any] struct {
	value    V
	hasValue bool
	began    Stamp
	ended    time.Time
	// foundAt is the Seq of the last read, direct or not, that found the item. value is then set.
	foundAt uint64
}

// New returns an empty store.
func New[V any](o Options[V]) *Store[V] {
	o.Retention = max(o.Retention, o.Reuse, minRetention)
	return &Store[V]{options: o, records: map[string]record[V]{}, scopes: map[string]*scope[V]{}}
}

// Get returns the item from the latest read of it, if that is fresh and found it.
func (s *Store[V]) Get(scopeName, key string, fresh Fresh) (value V, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	fresh.After = max(fresh.After, s.clearedAt)
	latest := s.records[key]
	for _, name := range []string{scopeName, ""} { // The list without a scope has every item.
		list := s.freshListLocked(name, fresh)
		if list == nil || list.Began.Seq <= latest.began.Seq {
			continue
		}
		if value, ok := list.byKey[key]; ok {
			latest = record[V]{value: value, hasValue: true, began: list.Began, ended: list.ended}
		}
	}
	if latest.hasValue && fresh.takes(latest.began, latest.ended) {
		return latest.value, true
	}
	return value, false
}

// Put keeps the result of a direct read. found is false if the item is missing.
func (s *Store[V]) Put(key string, value V, found bool, began Stamp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.records[key]
	if found && began.Seq > r.foundAt {
		r.value, r.foundAt = value, began.Seq
	}
	if began.Seq > r.began.Seq {
		r.hasValue, r.began, r.ended = found, began, began.Time
	}
	s.records[key] = r
	s.pruneLaterLocked()
}

// FoundSince returns an item that was missed directly, if any read that began after seq has found it.
// Later reads may have missed it again.
func (s *Store[V]) FoundSince(key string, seq uint64) (value V, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.records[key]
	return r.value, r.foundAt > seq
}

func (s *Store[V]) noteFoundLocked(list *List[V]) {
	for key, r := range s.records {
		if value, ok := list.byKey[key]; ok && !r.hasValue && list.Began.Seq > r.foundAt {
			r.value, r.foundAt = value, list.Began.Seq
			s.records[key] = r
		}
	}
}

// Invalidate drops what is known of these keys, or of all if none is given.
func (s *Store[V]) Invalidate(keys ...string) {
	now := Now()
	var none V
	for _, key := range keys {
		s.Put(key, none, false, now)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(keys) == 0 {
		s.clearedAt = max(s.clearedAt, now.Seq)
	}
	s.invalidated.Store(max(s.invalidated.Load(), now.Seq))
}

// Invalidated returns the Seq of the last call of Invalidate. What was derived from an earlier read
// may be out of date.
func (s *Store[V]) Invalidated() uint64 { return s.invalidated.Load() }

func (s *Store[V]) pruneLaterLocked() {
	if !s.pruning {
		s.pruning = true
		time.AfterFunc(s.options.Retention, s.prune)
	}
}

// prune drops the reads that no caller can use any more.
func (s *Store[V]) prune() {
	s.mu.Lock()
	defer s.mu.Unlock()

	expired := time.Now().Add(-s.options.Retention)
	oldestList := Now().Seq
	holdsAny := false
	for name, scope := range s.scopes {
		// Scale sets come and go. What a list costs is learned again if one is asked about after all.
		if scope.current == nil && scope.last == nil && time.Since(scope.usedAt) > scopeMemory && name != "" {
			delete(s.scopes, name)
		}
		if scope.last != nil && scope.last.ended.Before(expired) {
			scope.last = nil
		}
		if scope.last != nil {
			oldestList = min(oldestList, scope.last.Began.Seq)
			holdsAny = true
		}
		if scope.history.prune() {
			holdsAny = true
		}
		if scope.current != nil {
			oldestList = min(oldestList, scope.current.began.Seq)
		}
	}

	// A record outlives every list that it overrules. The copy frees the space of the others.
	maps.DeleteFunc(s.records, func(_ string, r record[V]) bool {
		return r.began.Time.Before(expired) && r.began.Seq < oldestList
	})
	s.records = maps.Collect(maps.All(s.records))

	s.pruning = false
	if holdsAny || len(s.records) > 0 {
		s.pruneLaterLocked()
	}
}
