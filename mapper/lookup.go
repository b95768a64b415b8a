package mapper

// This file is one look-up, straight through: the cache, the planner, and then a read.

import (
	"cmp"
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
	ownList *listing[S]
	byName  map[string]page[S]
	// nextSearch is the direct read for the next search, if that has been started early.
	nextSearch *readAhead[S]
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

func (l *lookup[S]) isPoll() bool { return l.purpose == Poll || l.purpose == Cached }

// freshness is what a cached answer needs to prove presence.
func (l *lookup[S]) freshness() freshness {
	return freshness{
		after: l.joining.firstSeen,
		// A slow list must not delay a shutdown taint, if a direct read can do better.
		fromStart: l.loop() == planner.Poll && l.client.sender.supports(OpLookupByID),
	}
}

func (l *lookup[S]) loop() planner.Loop {
	switch {
	case l.isJoining():
		return planner.Join
	case l.isPoll():
		return planner.Poll
	case l.purpose == onDemand:
		return planner.OnDemand
	default:
		return planner.Sweep
	}
}

// origin takes the ID of the server that is read, or the zero ID.
func (l *lookup[S]) origin(id providerid.ID) origin {
	o := origin{node: l.node, scope: id.Scope()}
	switch {
	case l.purpose == Proof:
		o.urgency = proving
	case l.isJoining():
		o.urgency = joining
	case l.isPoll() && l.planner.IsMissing(time.Now(), id.Key()):
		o.urgency = confirming
	case l.isPoll():
		o.urgency = polling
	}
	return o
}

// byID returns the server with this ID, in any state.
func (l *lookup[S]) byID(id providerid.ID) (*Server[S], error) {
	if !l.needsConfirmation(id) {
		fromCache := func(now time.Time) *Server[S] { return l.cachedByID(now, id) }
		if server := l.fromCacheOrList(id.Key(), OpLookupByID, fromCache); server != nil {
			if l.purpose != Cached { // Those come every 5 seconds.
				l.log("cache", server)
			}
			return server, nil
		}
	}
	if l.purpose == Cached {
		return nil, errNotCached
	}

	server, err := l.readOwnServer(l.node, id)
	if err == nil || errors.Is(err, ErrNotFound) {
		l.setMissing(id.Key(), err != nil)
	}
	l.log("direct read by ID", server)
	return server, err
}

// cachedByID returns nil for a server that is terminated or replaced. That could get a Node
// deleted, so it takes a direct read.
func (l *lookup[S]) cachedByID(now time.Time, id providerid.ID) *Server[S] {
	server := l.cache.get(now, id.Key(), l.freshness())
	if server == nil || server.State == StateTerminated || l.client.checkReplaced(l.ctx, l.node, server) != nil {
		return nil
	}
	return server
}

// fromCacheOrList tries the cache, and then a list if that is cheaper than the direct read, which
// would be op. After nil the caller reads directly, because some lists omit servers.
func (l *lookup[S]) fromCacheOrList(subject string, op Op, fromCache func(now time.Time) *Server[S]) *Server[S] {
	if !l.mayUseCache() {
		return nil
	}

	now := time.Now()
	server := fromCache(now)
	if server == nil && l.purpose == Cached {
		return nil // The caller asks again with Poll, and that is the look-up to count.
	}
	l.pending.prune(now)
	l.planner.Asked(now, l.loop(), subject)
	if l.options.OnCache != nil {
		l.options.OnCache(server != nil)
	}
	if server != nil {
		return server
	}

	if err := l.listIfCheaper(subject, op); err != nil {
		klog.FromContext(l.ctx).V(2).Info("Reading directly, as the list failed", "err", err)
	}
	return fromCache(time.Now()) // Another caller's list may have come in, too.
}

// listIfCheaper fills the cache with a list, unless a direct read is better.
func (l *lookup[S]) listIfCheaper(subject string, op Op) error {
	r := listRequest{freshness: l.freshness()}
	if !l.client.canList() || l.cache.getList(time.Now(), r.freshness) != nil {
		return nil
	}

	underWay := l.lists.underWay(r.after)
	if op == OpList || !l.client.sender.supports(op) {
		// The direct read is a list too. One that is under way is too old to prove absence, but it may
		// show the server, and then no second list is needed.
		if underWay {
			_, err := l.list(l.ctx, r)
			return err
		}
		if l.loop() != planner.Join {
			return nil
		}
	}

	plan := l.planner.Plan(time.Now(), l.loop(), subject, underWay)
	if !plan.List {
		return nil
	}
	if err := sleep(l.ctx, plan.Delay); err != nil {
		return err
	}
	r.maxPages = l.planner.MaxPages(l.cluster.size())
	return l.listWithin(plan.MaxWait, r)
}

// listWithin does not let a slow list hold up a node that a direct read would serve at once.
func (l *lookup[S]) listWithin(maxWait time.Duration, r listRequest) error {
	ctx := l.ctx
	if maxWait > 0 && !waitsOutThrottles(ctx) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxWait)
		defer cancel()
	}

	_, err := l.list(ctx, r)
	if ctx.Err() != nil && l.ctx.Err() == nil {
		l.planner.ListTookLonger(time.Now(), maxWait)
	}
	return err
}

func (l *lookup[S]) setMissing(subject string, missing bool) {
	if l.cache.enabled() {
		l.planner.SetMissing(time.Now(), subject, missing)
	}
}

// readByID reads one server directly. A fresh list stands in if the backend cannot.
func (l *lookup[S]) readByID(id providerid.ID) (*Server[S], error) {
	read := record[S]{began: l.generations.next(), started: time.Now()}
	server, err := l.client.lookupByID(l.ctx, l.origin(id), id)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		list, err := l.readList()
		if err == nil && list.byKey[id.Key()] == nil {
			err = blocksAbsence(list.skipped, l.node)
		}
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
		return nil, absentError(fmt.Sprintf("the cloud has no %s %s", cmp.Or(l.client.sender.resource, "server"), id))
	}
	return server, nil
}

// readByName reads the servers that may have a name. The error is errors.ErrUnsupported if the
// backend cannot.
func (l *lookup[S]) readByName(name string) (page[S], error) {
	if result, ok := l.byName[name]; ok {
		return result, nil
	}

	read := record[S]{began: l.generations.next(), started: time.Now()}
	result, err := l.client.lookupByName(l.ctx, l.origin(providerid.ID{}), Query{Name: name, Node: l.node})
	if err != nil {
		return page[S]{}, err
	}
	for _, server := range result.servers {
		read.server = server
		l.cache.put(time.Now(), server.ID.Key(), read)
	}
	l.keepByName(name, result)
	return result, nil
}

func (l *lookup[S]) keepByName(name string, result page[S]) {
	if l.byName == nil {
		l.byName = map[string]page[S]{}
	}
	l.byName[name] = result
}

// readList returns a complete list that began after the look-up did.
func (l *lookup[S]) readList() (*listing[S], error) {
	if l.ownList != nil {
		return l.ownList, nil
	}

	r := listRequest{freshness: freshness{after: l.began}, resumes: true}
	if l.isJoining() && l.purpose != Proof {
		r.joiningNode = l.node.Name
	}
	var err error
	l.ownList, err = l.list(l.ctx, r)
	return l.ownList, err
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
