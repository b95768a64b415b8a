package mapper

// This file is one look-up, straight through: the cache, the planner, and then a read.

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/mapper/internal/planner"
	"github.com/instancekit/instancekit/providerid"
)

// A lookup lasts from a caller's call to our answer, and belongs to that caller's goroutine.
type lookup[S any] struct {
	*Mapper[S]
	ctx     context.Context
	node    *v1.Node // or nil
	purpose Purpose

	// began is the start of the look-up. Only a read that began later proves absence.
	began generation
	// joining is set if the node is joining. Only a read that began after its firstSeen then
	// proves presence.
	joining pendingNode

	// The matchers share the direct reads that were made for this look-up.
	list   *listing[S]
	byName map[string][]*Server[S]
}

func (m *Mapper[S]) newLookup(ctx context.Context, node *v1.Node, purpose Purpose) lookup[S] {
	l := lookup[S]{Mapper: m, ctx: ctx, node: node, purpose: purpose, began: m.generations.next()}
	if l.isJoining() && l.mayUseCache() {
		l.joining = m.pending.see(time.Now(), node.UID, l.began)
	}
	return l
}

func (l *lookup[S]) isJoining() bool { return l.node != nil && isJoining(l.node) }

func (l *lookup[S]) mayUseCache() bool {
	// A joining node without a UID cannot be told from its predecessor.
	anonymous := l.isJoining() && l.node.UID == ""
	return l.cache.enabled() && l.purpose != Proof && !anonymous
}

// byID returns the server with this ID, in any state.
func (l *lookup[S]) byID(id providerid.ID) (*Server[S], error) {
	server := l.fromCacheOrList(id.Key(), func(now time.Time) *Server[S] { return l.cachedByID(now, id) })
	if server != nil {
		l.log("cache", server)
		return server, nil
	}

	server, err := l.readByID(id)
	if err == nil {
		err = l.client.checkReplaced(l.ctx, l.node, server)
	}
	l.setMissing(id.Key(), errors.Is(err, ErrNotFound))
	l.log("direct read by ID", server)
	return server, err
}

// cachedByID returns nil for a server that is terminated or replaced. That could get a Node
// deleted, so it takes a direct read.
func (l *lookup[S]) cachedByID(now time.Time, id providerid.ID) *Server[S] {
	server := l.cache.get(now, id.Key(), l.joining.firstSeen)
	if server == nil || server.State == StateTerminated || l.client.checkReplaced(l.ctx, l.node, server) != nil {
		return nil
	}
	return server
}

// fromCacheOrList tries the cache, and then a list if the planner finds that cheaper than a direct
// read. After nil the caller reads directly, because some lists omit servers.
func (l *lookup[S]) fromCacheOrList(subject string, fromCache func(now time.Time) *Server[S]) *Server[S] {
	if !l.mayUseCache() {
		return nil
	}

	now := time.Now()
	l.pending.expire(now)
	l.planner.Asked(now, l.loop(), subject)
	server := fromCache(now)
	if l.options.OnCache != nil {
		l.options.OnCache(server != nil)
	}
	if server != nil {
		return server
	}

	l.listIfCheaper(subject)
	return fromCache(time.Now()) // Another caller's list may have come in, too.
}

func (l *lookup[S]) loop() planner.Loop {
	switch {
	case l.isJoining():
		return planner.Join
	case l.purpose == Poll:
		return planner.Poll
	default:
		return planner.Sweep
	}
}

// listIfCheaper fills the cache with a list, if the planner says so.
func (l *lookup[S]) listIfCheaper(subject string) {
	now, after := time.Now(), l.joining.firstSeen
	if !l.client.canList() || l.client.sender.breaker.IsOpen() || l.cache.getList(now, after) != nil {
		return
	}
	plan := l.planner.Plan(now, l.loop(), subject, l.lists.underWay(after))
	if !plan.List || sleep(l.ctx, plan.Delay) != nil {
		return
	}
	if _, err := l.listAfter(l.ctx, after); err != nil {
		klog.FromContext(l.ctx).V(2).Info("Reading directly, as the list failed", "err", err)
	}
}

func (l *lookup[S]) setMissing(subject string, missing bool) {
	if l.cache.enabled() {
		l.planner.SetMissing(time.Now(), subject, missing)
	}
}

// readByID reads one server directly. A fresh list stands in if the backend cannot.
func (l *lookup[S]) readByID(id providerid.ID) (*Server[S], error) {
	read := record[S]{began: l.generations.next(), started: time.Now()}
	server, err := l.client.lookupByID(l.ctx, id)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		list, err := l.readList()
		if err != nil {
			return nil, fmt.Errorf("looking for %s: %w", id, err)
		}
		server = list.byKey[id.Key()]
		read.began = list.began
	case err != nil && !errors.Is(err, ErrNotFound):
		return nil, err
	}

	read.server = server
	l.cache.put(time.Now(), id.Key(), read)
	if server == nil {
		return nil, absentError(fmt.Sprintf("the cloud has no server %s", id))
	}
	return server, nil
}

// readByName reads the servers that may have a name. The error is errors.ErrUnsupported if the
// backend cannot.
func (l *lookup[S]) readByName(name string) ([]*Server[S], error) {
	if servers, ok := l.byName[name]; ok {
		return servers, nil
	}

	read := record[S]{began: l.generations.next(), started: time.Now()}
	servers, err := l.client.lookupByName(l.ctx, Query{Name: name, Node: l.node})
	if err != nil {
		return nil, err
	}
	for _, server := range servers {
		read.server = server
		l.cache.put(time.Now(), server.ID.Key(), read)
	}

	if l.byName == nil {
		l.byName = map[string][]*Server[S]{}
	}
	l.byName[name] = servers
	return servers, nil
}

// readList returns a complete list that began after the look-up did.
func (l *lookup[S]) readList() (*listing[S], error) {
	if l.list != nil {
		return l.list, nil
	}
	var err error
	l.list, err = l.listAfter(l.ctx, l.began)
	return l.list, err
}

func (l *lookup[S]) log(how string, server *Server[S]) {
	logger := klog.FromContext(l.ctx).V(4)
	if !logger.Enabled() {
		return
	}
	var found Server[S]
	if server != nil {
		found = *server
	}
	logger.Info("Looked up a server",
		"node", klog.KObj(l.node), "how", how, "found", found.ID.String(), "state", found.State)
}

// sleep returns an error if ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
