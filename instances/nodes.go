package instances

// This file keeps the entries in step with the cluster's Nodes.

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

// A cluster is the source of all Nodes. Without one, the entries come from Kubernetes' calls.
type cluster struct {
	nodes     corelisters.NodeLister
	hasSynced func() bool
}

// SetInformers implements [cloudprovider.InformerUser]. Call it once, before the factory starts. With
// it, the adapter knows every Node: it reads many at once, has more witnesses, and checks that a Node
// is unchanged before it calls it gone.
func (e *engine) SetInformers(factory informers.SharedInformerFactory) {
	nodes := factory.Core().V1().Nodes()
	changed := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			e.syncEntry(name.Name)
		}
	}

	c := &cluster{nodes: nodes.Lister(), hasSynced: func() bool { return false }}
	e.cluster.Store(c)
	handler, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, object any) { changed(object) },
		DeleteFunc: changed,
	})
	if err != nil {
		klog.ErrorS(err, "Cannot watch Nodes, so none will be deleted; "+
			"call SetInformers before the informer factory starts")
		return
	}
	e.cluster.Store(&cluster{nodes: c.nodes, hasSynced: handler.HasSynced})
}

// SetNodeLister is SetInformers for a program that has read the Nodes once, such as a command. The
// lister must already hold all of them.
func (e *engine) SetNodeLister(lister corelisters.NodeLister) {
	if lister == nil {
		return
	}
	nodes, err := lister.List(labels.Everything())
	e.cluster.Store(&cluster{nodes: lister, hasSynced: func() bool { return err == nil }})
	for _, node := range nodes {
		e.syncEntry(node.Name)
	}
}

func (e *engine) hasSynced() bool {
	c := e.cluster.Load()
	return c == nil || c.hasSynced()
}

// entryFor returns the up-to-date entry of a Node that Kubernetes asks about. It returns nil if no API
// server made the Node, or if it has been deleted or replaced since.
func (e *engine) entryFor(node *v1.Node, r route, q question) *entry {
	switch {
	case node.UID == "":
		return nil
	case e.cluster.Load() == nil:
		return e.entryFromCall(node, r, q)
	}
	if en, current := e.syncEntry(node.Name); en != nil && current.UID == node.UID {
		return en
	}
	return nil
}

// syncEntry brings an entry up to the lister's copy of its Node, which may be ahead of the informer's
// handler. It returns nil if there is no such Node.
func (e *engine) syncEntry(name string) (*entry, *v1.Node) {
	lister := e.cluster.Load().nodes
	var routed *v1.Node
	var r route
	var at placement
	for {
		e.mu.Lock()
		node, _ := lister.Get(name) // It is nil after any error.
		en := e.entries[name]
		switch {
		case node == nil || node.UID == "":
			e.removeLocked(en)
			en = nil
		case en != nil && en.node == node:
		case routed != nil && routed.ResourceVersion == node.ResourceVersion && routed.UID == node.UID:
			en = e.updateLocked(node, r, at)
		default:
			// Routing runs the provider's code, so it happens outside the lock. The Node may change meanwhile.
			e.mu.Unlock()
			routed = node
			r = e.routeOf(node)
			at = placementOf(node, r)
			continue
		}
		e.mu.Unlock()
		e.gauge.flush()
		return en, node
	}
}

// updateLocked stores a copy of a Node, and returns its entry.
func (e *engine) updateLocked(node *v1.Node, r route, at placement) *entry {
	en := e.entries[node.Name]
	if en != nil && en.node.UID != node.UID {
		e.removeLocked(en)
		en = nil
	}
	isNew := en == nil
	if isNew {
		en = &entry{node: node, firstSeen: store.Now().Seq}
		e.entries[node.Name] = en
		if mapper.Uninitialized(node) {
			e.signalJoinNewsLocked()
		}
	}

	old := en.node
	en.node = node
	if (en.refusal == nil) != (r.refusal == nil) || old.Spec.ProviderID != node.Spec.ProviderID {
		e.forgetLocked(en, r)
	}
	e.indexLocked(en, r, at)
	if isNew || e.cluster.Load() != nil {
		e.adoptLocked(en, isNew)
	}
	if r.refusal != nil && (r.refusal.Verdict == Unknown || mapper.Uninitialized(node)) {
		e.watchLocked(en)
	}

	if en.evidence != nil {
		*en.evidence = en.evidence.afterNodeUpdate(node, time.Now())
	} else if beat := heartbeatOf(node); beat.After(heartbeatOf(old)) {
		if list, ok := en.droppedAt(); ok && list.Time.Before(beat) {
			en.reads.beatWhileUnlisted = true
		}
	}
	if en.status.isOutdatedBy(old, node) {
		en.withdrawStatus()
	}
	if mapper.Reporting(old) != mapper.Reporting(node) && en.domain != nil {
		en.domain.changed()
		en.part.whole.changed()
	}
	if isReady(node) || mapper.Reporting(old) != mapper.Reporting(node) {
		en.forgetPower() // A machine that shuts down goes from not Ready to silent.
	}
	if isReady(node) {
		en.reported.becameReady()
	}
	return en
}

// droppedAt returns the list from which on the server has been lacking, if no read has found it since.
// That is a miss, though the list may have been read for other nodes.
func (en *entry) droppedAt() (list store.Stamp, ok bool) {
	if en.part != nil {
		list = en.part.reader.DroppedAt(en.scope, en.serverKey)
	}
	return list, list.Seq > en.reads.last
}

func (en *entry) withdrawStatus() {
	en.lookup.makeDue()
	if en.status.trouble != nil {
		en.status.trouble.goneUntil = time.Time{}
	}
}

// forgetLocked drops what was learned of a Node that has got its provider ID, or has become or ceased
// to be ours. A Node that was initialized with the server that we found keeps its status.
func (e *engine) forgetLocked(en *entry, r route) {
	en.evidence = nil
	if en.problem != nil {
		en.problem.inherited, en.problem.metadata = nil, nil
	}
	e.setHeldLocked(en, "")
	if server := en.status.server; server == nil || !server.ID.Equal(r.id) {
		en.status = status{}
		en.reads = pastReads{}
		en.lookup.makeDue()
	}
}

// isOutdatedBy reports whether a change of the Node can change the outcome of a look-up.
func (s status) isOutdatedBy(old, node *v1.Node) bool {
	const nodeIP = cloudproviderapi.AnnotationAlphaProvidedIPAddr
	switch {
	case old.Status.NodeInfo.SystemUUID != node.Status.NodeInfo.SystemUUID:
		return true
	case old.Annotations[nodeIP] != node.Annotations[nodeIP]:
		return true
	case s.trouble == nil:
		isTerminating := s.server != nil && s.server.State == mapper.StateTerminating
		return isTerminating && mapper.Reporting(old) != mapper.Reporting(node)
	case s.trouble.Verdict == Gone && !heartbeatOf(old).Equal(heartbeatOf(node)):
		return true
	default:
		return mapper.Reporting(old) != mapper.Reporting(node)
	}
}

// indexLocked puts an entry into the indexes that its Node belongs in, and takes it out of the others.
func (e *engine) indexLocked(en *entry, r route, at placement) {
	en.refusal = r.refusal
	e.notReady.set(en, r.refusal == nil && !isReady(en.node))
	e.joining.set(en, r.refusal == nil && mapper.Uninitialized(en.node))
	e.unbound.set(en, r.refusal == nil && r.part == nil)
	if !mapper.Uninitialized(en.node) {
		en.status.metadata = nil
	}
	if en.part == r.part && en.serverKey == r.id.Key() && (r.part == nil || en.domain.key == at.domain) {
		return
	}

	if p := en.part; p != nil {
		p.leaveDomain(en)
		if p.scopes[en.scope]--; p.scopes[en.scope] == 0 {
			delete(p.scopes, en.scope)
		}
		p.releaseServer(en)
	}
	en.part = r.part
	en.serverKey = r.id.Key()
	en.scope = at.scope
	if p := en.part; p != nil {
		p.enterDomain(en, at.domain)
		p.scopes[at.scope]++
		en.sameServer, p.byServer[en.serverKey] = p.byServer[en.serverKey], en
	}
}

// releaseServer takes an entry out of those that have its provider ID.
func (p *part) releaseServer(en *entry) {
	first := p.byServer[en.serverKey]
	for link := &first; *link != nil; link = &(*link).sameServer {
		if *link == en {
			*link, en.sameServer = en.sameServer, nil
			break
		}
	}
	if p.byServer[en.serverKey] = first; first == nil {
		delete(p.byServer, en.serverKey)
	}
}

// removeLocked takes nil for a Node that has no entry.
func (e *engine) removeLocked(en *entry) {
	if en == nil {
		return
	}
	if mapper.Uninitialized(en.node) {
		e.signalJoinNewsLocked()
	}
	e.setHeldLocked(en, "")
	e.indexLocked(en, route{refusal: nodeDeleted}, placement{})
	delete(e.asked, en)
	e.watched.set(en, false)
	if task := en.lookup.task; task != nil {
		task.cancel()
	}
	en.forgetPower()
	delete(e.entries, en.node.Name)
}

func isReady(node *v1.Node) bool {
	_, ready := nodeutil.GetNodeCondition(&node.Status, v1.NodeReady)
	return ready != nil && ready.Status == v1.ConditionTrue
}

// heartbeatOf returns when the kubelet last wrote its status, by its own clock.
func heartbeatOf(node *v1.Node) time.Time {
	if _, ready := nodeutil.GetNodeCondition(&node.Status, v1.NodeReady); ready != nil {
		return ready.LastHeartbeatTime.Time
	}
	return time.Time{}
}
