package mapper

import (
	"sync"
	"time"

	"github.com/instancekit/instancekit/mapper/internal/ttlmap"
	"github.com/instancekit/instancekit/providerid"
)

// A cache holds the last list and the recent direct reads. Of two reads of one server, the one
// that began later wins. At a maxStaleness of zero nothing is ever fresh, so nothing is stored.
type cache[S any] struct {
	maxStaleness time.Duration

	mu    sync.Mutex
	reads *ttlmap.Map[string, record[S]] // by ID key
	list  *listing[S]                    // nil once it is stale
	// overtaking holds the direct reads that were stored while a list is under way, and is nil
	// otherwise. They must last as long as that list does, or its older records would come back.
	overtaking map[string]record[S]
	// lastInvalidation is the last call of Invalidate, and lastFlush the last one for all servers.
	lastInvalidation generation
	lastFlush        generation
}

// A record is the result of a direct read.
type record[S any] struct {
	// server is nil after a miss or an invalidation. Such a record only overrules older ones.
	server  *Server[S]
	began   generation
	started time.Time
}

// freshness is what a caller needs of a cached answer, beyond maxStaleness.
type freshness struct {
	// after is a generation, which the read must have begun after.
	after generation
	// fromStart counts a list's age from its start. Usually it counts from the end, or a slow list
	// would never be fresh.
	fromStart bool
}

func newCache[S any](maxStaleness time.Duration) *cache[S] {
	return &cache[S]{maxStaleness: maxStaleness, reads: ttlmap.New[string, record[S]](maxStaleness)}
}

func (c *cache[S]) enabled() bool { return c.maxStaleness > 0 }

// get returns a fresh server, or nil.
func (c *cache[S]) get(now time.Time, key string, f freshness) *Server[S] {
	c.mu.Lock()
	defer c.mu.Unlock()

	read, _ := c.reads.Get(now, key)
	if list := c.freshList(now, f); list != nil && read.began <= list.began {
		if server := list.byKey[key]; server != nil {
			return server
		}
	}
	if read.began > max(f.after, c.lastFlush) && now.Sub(read.started) < c.maxStaleness {
		return read.server
	}
	return nil
}

// put stores a direct read, unless a later one is there.
func (c *cache[S]) put(now time.Time, key string, read record[S]) {
	if !c.enabled() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()

	if old, _ := c.reads.Get(now, key); read.began < max(old.began, c.overtaking[key].began) {
		return
	}
	c.reads.Put(now, key, read)
	if c.overtaking != nil {
		c.overtaking[key] = read
	}
}

// getList returns a fresh list, or nil.
func (c *cache[S]) getList(now time.Time, f freshness) *listing[S] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.freshList(now, f)
}

// freshList needs the lock.
func (c *cache[S]) freshList(now time.Time, f freshness) *listing[S] {
	if c.list != nil && now.Sub(c.list.ended) >= c.maxStaleness {
		c.list = nil
	}
	if c.list == nil || c.list.began <= max(f.after, c.lastFlush) {
		return nil
	}
	if f.fromStart && now.Sub(c.list.started) >= c.maxStaleness {
		return nil
	}
	return c.list
}

func (c *cache[S]) listStarted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overtaking = map[string]record[S]{}
}

// listEnded takes the complete list, or nil if it failed.
func (c *cache[S]) listEnded(now time.Time, list *listing[S]) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if list != nil && c.enabled() {
		c.list = list
		for key, read := range c.overtaking {
			c.reads.Put(now, key, read)
		}
	}
	c.overtaking = nil
}

// invalidate overrules every read of these servers that began earlier, or of all if there are none.
func (c *cache[S]) invalidate(now time.Time, at generation, ids []providerid.ID) {
	for _, id := range ids {
		c.put(now, id.Key(), record[S]{began: at})
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastInvalidation = max(c.lastInvalidation, at)
	if len(ids) == 0 {
		c.lastFlush = max(c.lastFlush, at)
	}
}

// invalidatedAt returns the generation after which a list has no invalidated server.
func (c *cache[S]) invalidatedAt() generation {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastInvalidation
}
