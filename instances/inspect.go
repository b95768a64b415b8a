package instances

// This file has the calls that do not come from Kubernetes' controllers: those of the command explain,
// and of package nodesync.

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

// Decide returns the decision behind the three methods. It is a call like theirs, so a miss counts as
// evidence, but it reads no other node ahead and always waits for the cloud.
func (e *engine) Decide(ctx context.Context, node *v1.Node) Decision {
	return e.decide(ctx, node).Decision
}

func (e *engine) decide(ctx context.Context, node *v1.Node) answer {
	r := reading{began: store.Now(), class: request.OnDemand}
	a, isDone := e.begin(ctx, node, askShutdown)
	if !isDone {
		a = e.handOut(a.entry, node, e.readAlone(ctx, a.entry, e.lookups(), r))
	}
	switch {
	case !a.needsPower():
	case a.entry == nil:
		a = a.withPower(a.part.reader.PowerState(ctx, a.part.reader.NewQuery(node), a.server))
	default:
		a = e.handOutPower(a, e.readAlone(ctx, a.entry, e.powerReads(), r))
	}
	e.report(ctx, a, askShutdown)
	return a
}

// Explain returns the decision about a node together with its metadata, for a command that shows
// them. The error says why a server that was found has no metadata.
func (e *engine) Explain(ctx context.Context, node *v1.Node) (Decision, *cloudprovider.InstanceMetadata, error) {
	a := e.decide(ctx, node)
	if !a.found() {
		return a.Decision, nil, nil
	}
	described := e.withMetadata(ctx, a, reading{began: store.Now(), class: request.OnDemand})
	a.Warnings = described.Warnings
	metadata, err := described.instanceMetadata()
	return a.Decision, metadata, err
}

// Inspect returns what InstanceMetadata would, and is no evidence for a deletion. It shares the
// cache and the history of the node's addresses. A missing server is a plain error, and so are a node
// that is left alone and metadata that is incomplete.
func (e *engine) Inspect(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	r := reading{began: store.Now(), class: request.OnDemand, direct: node == nil || node.UID == "" || mapper.Uninitialized(node)}
	a := e.withMetadata(ctx, e.peek(ctx, node, r), r)
	if a.metadata == nil {
		return nil, decisionError{a.Decision}
	}
	if a.readAhead.Incomplete {
		return nil, decisionError{metadataFailed(a, errors.New("the backend could read only a part of its metadata"))}
	}
	return a.metadata, nil
}

// IsStopped reports whether a direct read, begun now, shows the node's server stopped. It
// changes nothing. A suspended server is not stopped, and a missing one is an error.
func (e *engine) IsStopped(ctx context.Context, node *v1.Node) (bool, error) {
	r := reading{began: store.Now(), class: request.OnDemand, direct: true}
	a := e.peek(ctx, node, r)
	if a.needsPower() {
		a = a.withPower(a.part.reader.PowerState(ctx, r.query(a.part, subject{node: node}), a.server))
	}
	shutDown, err := a.isShutDown()
	return shutDown && a.state == mapper.StateStopped, err
}

// peek looks a node up without recording or reporting anything.
func (e *engine) peek(ctx context.Context, node *v1.Node, r reading) answer {
	if node == nil {
		return nilNodeAnswer
	}
	route := e.routeOf(node)
	if route.refusal != nil {
		return answer{Decision: *route.refusal, node: node}
	}

	s := subject{node: node, part: route.part}
	var l lookup
	e.mu.Lock()
	en := e.entries[node.Name]
	if en == nil || en.node.UID != node.UID || en.part != route.part {
		en = nil
	} else if found := en.status; found.server != nil && found.trouble == nil && !r.direct && en.isFresh(time.Now()) {
		l = lookup{node: node, finding: serverFound, server: found.server, part: found.part}
	} else {
		s = en.subject()
		s.node = node
	}
	e.mu.Unlock()

	if l.server == nil {
		l = e.lookUp(ctx, s, r)
	}
	a := answerFor(l)
	a.entry = en
	return a
}

func (en *entry) isFresh(now time.Time) bool {
	return now.Before(en.lookup.due) && en.lookup.isFresh(now, en.status.part)
}

// A metadataWatcher is called with each answer of InstanceMetadata.
type metadataWatcher = func(node *v1.Node, metadata *cloudprovider.InstanceMetadata, incomplete bool)

// WatchMetadata has f called with each node and its metadata, just before InstanceMetadata
// returns that, until stop is called. A controller can so follow Kubernetes' own sweep at no
// cost to the cloud. f must not block, and must copy what it keeps.
func (e *engine) WatchMetadata(
	f func(node *v1.Node, metadata *cloudprovider.InstanceMetadata, incomplete bool),
) (stop func()) {
	if f == nil {
		return func() {}
	}
	e.watchers.update(func(list []*metadataWatcher) []*metadataWatcher { return append(list, &f) })
	return func() {
		e.watchers.update(func(list []*metadataWatcher) []*metadataWatcher {
			return slices.DeleteFunc(list, func(other *metadataWatcher) bool { return other == &f })
		})
	}
}

// metadataWatchers is a list that is replaced and never changed, so it is read without a lock.
type metadataWatchers struct {
	list atomic.Pointer[[]*metadataWatcher]
}

func (w *metadataWatchers) update(change func([]*metadataWatcher) []*metadataWatcher) {
	for {
		var list []*metadataWatcher
		old := w.list.Load()
		if old != nil {
			list = slices.Clone(*old)
		}
		list = change(list)
		if w.list.CompareAndSwap(old, &list) {
			return
		}
	}
}

func (w *metadataWatchers) notify(a answer) {
	if list := w.list.Load(); list != nil && a.metadata != nil {
		for _, f := range *list {
			(*f)(a.node, a.metadata, a.readAhead.Incomplete)
		}
	}
}
