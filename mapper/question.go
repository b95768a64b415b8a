package mapper

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/providerid"
)

// A tick orders events within one mapper. "Began after" must be exact, and two
// readings of a clock can be equal.
type tick uint64

type order struct{ last atomic.Uint64 }

func (o *order) next() tick { return tick(o.last.Add(1)) }

// A question is one look-up, from the caller's call to our answer.
type question[S any] struct {
	*Mapper[S]
	ctx     context.Context
	node    *v1.Node // or nil
	purpose Purpose
	asked   tick // absence needs a read that began after this
	seen    tick // presence needs one that began after this; 0 unless the node is joining

	// Reads made for this question, which its matchers share.
	list   *listing[S]
	byName map[string][]*Server[S]
}

func (m *Mapper[S]) ask(ctx context.Context, node *v1.Node, purpose Purpose) *question[S] {
	q := &question[S]{Mapper: m, ctx: ctx, node: node, purpose: purpose, asked: m.order.next()}
	if node != nil && joining(node) {
		// A replaced server's old record must never give a new node its provider ID.
		q.seen = m.cache.firstSeen(node.UID, q.asked)
	}
	return q
}

func (q *question[S]) byID(id providerid.ID) (*Server[S], error) {
	var server *Server[S]
	if q.answeredCheaply(id.Key(), func() bool {
		server = q.cache.server(id.Key(), q.seen)
		return server != nil && server.State != StateTerminated && q.checkReplaced(server) == nil
	}) {
		q.log("cache", server)
		return server, nil
	}
	server, err := q.readID(id)
	if err == nil {
		err = q.checkReplaced(server)
	}
	q.cache.setMissing(id.Key(), errors.Is(err, ErrNotFound))
	q.log("direct read by ID", server)
	return server, err
}

// answeredCheaply tries the cache, and then a list if the planner says that one is
// cheaper than a direct read. If neither does, the caller reads directly: some
// lists omit servers.
func (q *question[S]) answeredCheaply(subject string, fromCache func() bool) bool {
	// A joining node without a UID is new on each question, so no earlier read can serve it.
	if q.cache == nil || q.purpose == Proof || q.seen != 0 && q.node.UID == "" {
		return false
	}
	loop := sweepLoop
	if q.seen != 0 {
		loop = joinLoop
	} else if q.purpose == Poll {
		loop = pollLoop
	}
	hit := fromCache()
	missing := q.lister != nil && q.cache.count(loop, subject)
	if q.options.OnCache != nil {
		q.options.OnCache(hit)
	}
	if hit || missing || q.lister == nil || q.gate.failing() {
		return hit
	}
	if list, wait := plan(q.cache.outlook(loop, q.seen)); list && sleep(q.ctx, wait) {
		// A failed list has been reported to the hook, and a direct read may still work.
		if _, err := q.listAfter(q.ctx, q.seen); err != nil {
			klog.FromContext(q.ctx).V(2).Info("Reading directly, as the list failed", "err", err)
		}
	}
	return fromCache() // another caller's list may have come in, too
}

// readID reads one server directly.
func (q *question[S]) readID(id providerid.ID) (*Server[S], error) {
	began, start := q.order.next(), time.Now()
	var found *Server[S]
	err := q.gate.send(q.ctx, OpLookupByID, id.String(), func(ctx context.Context) error {
		raw, err := q.source.LookupByID(ctx, id)
		if err != nil {
			return err
		}
		if found, err = q.describe(raw); err == nil && !found.ID.Equal(id) {
			return bugError(fmt.Sprintf("returned another server, %q", found.ID))
		}
		return err
	})
	var server *Server[S]
	switch {
	case err == nil:
		server = found
	case errors.Is(err, errors.ErrUnsupported):
		list, err := q.freshList()
		if err != nil {
			return nil, fmt.Errorf("looking for %s: %w", id, err)
		}
		server, began = list.byKey[id.Key()], list.began
	case !errors.Is(err, ErrNotFound):
		return nil, err
	}
	q.cache.store(id.Key(), reading[S]{server: server, began: began, start: start})
	if server == nil {
		return nil, absentError(fmt.Sprintf("the cloud has no server %s", id))
	}
	return server, nil
}

// readName reads the candidates for a name directly. It returns false if the source
// cannot.
func (q *question[S]) readName(name string) (_ []*Server[S], supported bool, _ error) {
	if servers, ok := q.byName[name]; ok {
		return servers, true, nil
	}
	began, start := q.order.next(), time.Now()
	var servers []*Server[S]
	err := q.gate.send(q.ctx, OpLookupByName, name, func(ctx context.Context) error {
		raws, err := q.source.LookupByName(ctx, Query{Name: name, Node: q.node})
		if err == nil {
			servers, err = q.describeAll(raws)
		}
		return err
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, false, nil
	} else if err != nil {
		return nil, true, err
	}
	for _, server := range servers {
		q.cache.store(server.ID.Key(), reading[S]{server: server, began: began, start: start})
	}
	if q.byName == nil {
		q.byName = map[string][]*Server[S]{}
	}
	q.byName[name] = servers
	return servers, true, nil
}

// freshList returns a complete list that began after the question.
func (q *question[S]) freshList() (_ *listing[S], err error) {
	if q.list == nil {
		q.list, err = q.listAfter(q.ctx, q.asked)
	}
	return q.list, err
}

func (q *question[S]) checkReplaced(server *Server[S]) (err error) {
	if q.checker == nil || q.node == nil || q.node.Spec.ProviderID == "" {
		return nil
	}
	defer recoverInto(q.ctx, &err)
	if q.checker.Replaced(q.node, server.Raw) {
		return absentError(fmt.Sprintf("server %s was replaced by another machine with its ID", server.ID))
	}
	return nil
}

func (q *question[S]) log(how string, server *Server[S]) {
	if logger := klog.FromContext(q.ctx).V(4); logger.Enabled() {
		var found Server[S]
		if server != nil {
			found = *server
		}
		logger.Info("Looked up a server", "node", klog.KObj(q.node), "how", how, "found", found.ID.String(), "state", found.State)
	}
}

// describe calls the source, so it runs only within gate.send.
func (m *Mapper[S]) describe(raw S) (*Server[S], error) {
	if isNil(raw) {
		return nil, bugError("returned a nil server and no error")
	}
	server := &Server[S]{Raw: raw, Identity: m.source.Identify(raw), State: m.source.State(raw)}
	if err := server.ID.Err(); err != nil && !errors.Is(err, providerid.ErrForeign) {
		return nil, bugError(fmt.Sprintf("returned a server named %q without a valid ID (%v)", server.Name, err))
	}
	return server, nil
}

// describeAll leaves out foreign servers, such as those of another region.
func (m *Mapper[S]) describeAll(raws []S) ([]*Server[S], error) {
	servers := make([]*Server[S], 0, len(raws))
	for _, raw := range raws {
		server, err := m.describe(raw)
		if err != nil {
			return nil, err
		}
		if server.ID.Err() == nil {
			servers = append(servers, server)
		}
	}
	return servers, nil
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
