package store

// This file remembers which items have dropped out of the lists, after the lists themselves are gone.

import (
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"time"
)

// droppedMemory outlasts the time between two sweeps, each of which reads every Node's server.
const droppedMemory = 15 * time.Minute

var keySeed = maphash.MakeSeed()

// A history is that of one scope. It holds hashes, which take less memory than the keys.
type history struct {
	// listed has the keys of the last list, sorted.
	listed []uint64
	// dropped has the first of the lists in a row that have lacked a key which an earlier one had.
	dropped map[uint64]Stamp
}

func (h *history) add(keys iter.Seq[string], began Stamp) {
	before := h.listed
	h.listed = make([]uint64, 0, len(before))
	for key := range keys {
		h.listed = append(h.listed, maphash.String(keySeed, key))
	}
	slices.Sort(h.listed)

	if h.dropped == nil {
		h.dropped = map[uint64]Stamp{}
	}
	for _, hash := range before {
		if !h.lists(hash) {
			h.dropped[hash] = began
		}
	}
	maps.DeleteFunc(h.dropped, func(hash uint64, _ Stamp) bool { return h.lists(hash) })
}

// prune forgets the old drops, and reports whether any is left.
func (h *history) prune() bool {
	maps.DeleteFunc(h.dropped, func(_ uint64, at Stamp) bool { return time.Since(at.Time) > droppedMemory })
	h.dropped = maps.Collect(maps.All(h.dropped)) // The copy frees the space of the others.
	return len(h.dropped) > 0
}

func (h *history) lists(hash uint64) bool {
	_, isListed := slices.BinarySearch(h.listed, hash)
	return isListed
}

// DroppedAt returns the stamp of the list from which on an item has been lacking, or zero.
func (s *Store[V]) DroppedAt(scopeName, key string) Stamp {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range []string{scopeName, ""} { // The list without a scope has every item.
		if scope := s.scopes[name]; scope != nil {
			if at, ok := scope.history.dropped[maphash.String(keySeed, key)]; ok {
				return at
			}
		}
	}
	return Stamp{}
}
