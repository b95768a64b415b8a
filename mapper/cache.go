package mapper

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/instancekit/instancekit/providerid"
)

// A cache holds the last list and recent direct reads. Of two reads, the one that
// began later wins. It does no I/O. The methods that the mapper calls without
// checking do nothing on a nil cache.
type cache[S any] struct {
	maxStaleness time.Duration

	mu        sync.Mutex
	reads     recent[string, reading[S]] // by ID key
	nodes     recent[types.UID, sighting]
	nextAging time.Time // a burst of questions pays for aging once
	floor     tick      // everything that began earlier is invalid

	list        *listing[S] // nil once stale
	listEnd     time.Time   // a list is fresh from its end, or a slow one would never be
	invalidated tick        // the last invalidation of any kind

	// For the planner.
	demand     [len(demandWindow)]recent[string, struct{}]
	missing    recent[string, struct{}]
	pages      int
	underWay   tick // when the running list began, or 0
	listStart  time.Time
	listFailed time.Time
}

// A reading is a direct read. Its server is nil after a miss or an invalidation,
// which only serves to overrule older reads.
type reading[S any] struct {
	server *Server[S]
	began  tick
	start  time.Time
}

// A sighting is what we know about a joining node.
type sighting struct {
	first tick
	// The last match by a direct read.
	matcher Matcher
	key     string
	at      time.Time
}

func newCache[S any](maxStaleness time.Duration) *cache[S] {
	c := &cache[S]{maxStaleness: maxStaleness, pages: assumedPages}
	c.reads.life = maxStaleness
	c.nodes.life = max(maxStaleness, time.Minute)
	c.missing.life = 6 * time.Minute // longer than the adapter's back-off
	for l, window := range demandWindow {
		c.demand[l].life = window
	}
	return c
}

// lock also forgets what has gone stale, and returns the time.
func (c *cache[S]) lock() time.Time {
	c.mu.Lock()
	now := time.Now()
	if now.After(c.nextAging) {
		// A read that overtakes a list must outlive it, and a list is fresh from its end.
		if c.underWay == 0 {
			c.reads.age(now)
		}
		c.nodes.age(now)
		c.missing.age(now)
		for l := range c.demand {
			c.demand[l].age(now)
		}
		c.nextAging = now.Add(time.Millisecond)
	}
	if c.list != nil && !c.fresh(now, c.listEnd) {
		c.list = nil
	}
	return now
}

func (c *cache[S]) fresh(now, at time.Time) bool { return now.Sub(at) < c.maxStaleness }

// firstSeen returns when the node's UID was first seen, which may be now. Forgetting
// a node is safe: it only makes the answer later.
func (c *cache[S]) firstSeen(uid types.UID, now tick) tick {
	if c == nil || uid == "" { // without a UID, a node cannot be told from its successor
		return now
	}
	c.lock()
	defer c.mu.Unlock()
	s, ok := c.nodes.get(uid)
	if !ok {
		s.first = now
	}
	c.nodes.put(uid, s)
	return s.first
}

// server returns a fresh record from a read that began after the tick, or nil.
func (c *cache[S]) server(key string, after tick) *Server[S] {
	now := c.lock()
	defer c.mu.Unlock()
	return c.newest(now, key, after)
}

func (c *cache[S]) newest(now time.Time, key string, after tick) *Server[S] {
	r, read := c.reads.get(key)
	if list := c.usableList(after); list != nil && r.began <= list.began {
		if server := list.byKey[key]; server != nil {
			return server
		}
	}
	if read && r.began > max(after, c.floor) && c.fresh(now, r.start) {
		return r.server
	}
	return nil
}

func (c *cache[S]) usableList(after tick) *listing[S] {
	if c.list != nil && c.list.began > max(after, c.floor) {
		return c.list
	}
	return nil
}

// candidates returns every server that may match a joining node, or nil if the cache
// cannot vouch for all of them.
func (c *cache[S]) candidates(uid types.UID, matcher Matcher, offered []string, after tick) []*Server[S] {
	now := c.lock()
	defer c.mu.Unlock()
	var keys []string
	if list := c.usableList(after); list != nil {
		for _, server := range list.candidates(matcher, offered) {
			keys = append(keys, server.ID.Key())
		}
	}
	if s, _ := c.nodes.get(uid); s.matcher == matcher && c.fresh(now, s.at) {
		keys = append(keys, s.key)
	}
	servers := make([]*Server[S], len(keys))
	for i, key := range keys {
		if servers[i] = c.newest(now, key, after); servers[i] == nil {
			return nil
		}
	}
	return servers
}

func (c *cache[S]) storeMatch(uid types.UID, matcher Matcher, key string) {
	if c == nil {
		return
	}
	now := c.lock()
	defer c.mu.Unlock()
	if s, ok := c.nodes.get(uid); ok {
		c.nodes.put(uid, sighting{first: s.first, matcher: matcher, key: key, at: now})
	}
}

func (c *cache[S]) store(key string, r reading[S]) {
	if c == nil {
		return
	}
	c.lock()
	defer c.mu.Unlock()
	if old, _ := c.reads.get(key); r.began > old.began {
		c.reads.put(key, r)
	}
}

func (c *cache[S]) invalidate(ids []providerid.ID, now tick) {
	if c == nil {
		return
	}
	c.lock()
	defer c.mu.Unlock()
	if c.invalidated = max(c.invalidated, now); len(ids) == 0 {
		c.floor = max(c.floor, now)
	}
	for _, id := range ids {
		c.reads.put(id.Key(), reading[S]{began: now})
	}
}

func (c *cache[S]) listAfter(after tick) *listing[S] {
	if c == nil {
		return nil
	}
	c.lock()
	defer c.mu.Unlock()
	return c.usableList(after)
}

// lastInvalidated returns the tick after which a list is whole. With no cache, that is now.
func (c *cache[S]) lastInvalidated(now tick) tick {
	if c == nil {
		return now
	}
	c.lock()
	defer c.mu.Unlock()
	return c.invalidated
}

func (c *cache[S]) listBegan(began tick) {
	if c == nil {
		return
	}
	now := c.lock()
	defer c.mu.Unlock()
	c.underWay, c.listStart = began, now
}

// listEnded takes a complete list, or nil.
func (c *cache[S]) listEnded(list *listing[S], failed bool) {
	if c == nil {
		return
	}
	now := c.lock()
	defer c.mu.Unlock()
	if c.underWay = 0; failed {
		c.listFailed = now
	}
	if c.reads.resume(now); list != nil {
		c.list, c.listEnd, c.pages = list, now, list.pages
	}
}

// count notes that a loop asked about a subject, unless the subject is missing: absence
// needs a direct read, so no list saves that one.
func (c *cache[S]) count(l loop, subject string) (missing bool) {
	c.mu.Lock() // not c.lock: the look-up just before has read the clock
	defer c.mu.Unlock()
	if _, missing = c.missing.get(subject); missing {
		return true
	}
	c.addDemand(l, subject)
	if l == pollLoop { // the sweep asks about every node, so it will ask about this one
		c.addDemand(sweepLoop, subject)
	}
	return false
}

// addDemand stops once the count can no longer change the plan.
func (c *cache[S]) addDemand(l loop, subject string) {
	if demand := &c.demand[l]; len(demand.young) <= breakEven(l, c.pages) {
		demand.put(subject, struct{}{})
	}
}

// setMissing notes what a direct read showed of a subject.
func (c *cache[S]) setMissing(subject string, missing bool) {
	if c == nil {
		return
	}
	c.lock()
	defer c.mu.Unlock()
	if c.missing.remove(subject); missing {
		c.missing.put(subject, struct{}{})
	}
}

func (c *cache[S]) outlook(l loop, after tick) outlook {
	now := c.lock()
	defer c.mu.Unlock()
	return outlook{
		loop:         l,
		demand:       max(len(c.demand[l].young), len(c.demand[l].old)),
		pages:        c.pages,
		haveList:     c.usableList(after) != nil,
		listing:      c.underWay > after,
		sinceList:    now.Sub(c.listStart),
		sinceFailure: now.Sub(c.listFailed),
	}
}
