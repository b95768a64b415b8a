package instances_test

// Steps and waits for stories that run under the controllers.

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

const (
	// A plain adapter acts within one period of the lifecycle loop. Isolation allows 40
	// seconds more to initialize or taint a node, and 120 more to delete one.
	loopPeriod  = 5 * time.Second
	serveLimit  = loopPeriod + 40*time.Second
	deleteLimit = loopPeriod + 120*time.Second

	// aboutAMinute is three misses, after a cached record has gone stale.
	aboutAMinute = 100 * time.Second

	// The only Node of a domain is still there at withinLoneWait, and gone a minute later.
	withinLoneWait = 5*time.Minute - 10*time.Second

	// A Node under the default blind hold is still there at withinHold, and gone by pastHold.
	withinHold = 29 * time.Minute
	pastHold   = 38 * time.Minute
)

// regionalFleet is fleet for servers and Nodes that also have a region.
func (w *world) regionalFleet(prefix string, n int, region, zone string, options ...fake.NodeOption) []string {
	w.Helper()
	names := w.fleet(prefix, n, zone, append(options, fake.Label(v1.LabelTopologyRegion, region))...)
	for _, name := range names {
		w.cloud.Update(name, func(s *fake.Server) { s.Region = region })
	}
	return names
}

// showPeer gives an adapter that has no informer a peer whose server is visible.
func (w *world) showPeer() {
	w.Helper()
	w.cloud.Add(fake.Server{Name: "peer"})
	w.decides(oldNode("peer", ready), instances.ReasonServerFound)
}

// strangers adds servers that have no Node.
func (w *world) strangers(n int) {
	for i := range n {
		w.cloud.Add(fake.Server{Name: fmt.Sprint("stranger", i)})
	}
}

func (w *world) setStatus(status fake.NodeOption, names ...string) {
	w.Helper()
	for _, name := range names {
		must(w, w.UpdateStatus(name, status))
	}
}

func (w *world) stopServers(ids ...string) {
	for _, id := range ids {
		w.cloud.Stop(id)
	}
}

func (w *world) removeServers(ids ...string) {
	for _, id := range ids {
		w.cloud.Remove(id)
	}
}

// waitFor lets time pass until done, and reports whether that came within the limit.
func (w *world) waitFor(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for !done() {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		w.after(min(left, loopPeriod))
	}
	return true
}

func (w *world) deletedWithin(limit time.Duration, names ...string) {
	w.Helper()
	left := slices.Clone(names)
	allGone := func() bool {
		for len(left) > 0 && w.Node(left[0]) == nil {
			left = left[1:]
		}
		return len(left) == 0
	}
	if !w.waitFor(limit, allGone) {
		w.Fatalf("node %s is still there after %s: %s", left[0], limit, w.explain(left[0]))
	}
}

// keptFor lets the time pass, and fails soon after the first of the Nodes is deleted.
func (w *world) keptFor(d time.Duration, names ...string) {
	w.Helper()
	for start := time.Now(); time.Since(start) < d; {
		w.after(min(d-time.Since(start), max(d/10, loopPeriod)))
		for _, name := range names {
			if w.Node(name) == nil {
				w.Fatalf("node %s was deleted within %s, and should be kept for %s", name, time.Since(start), d)
			}
		}
	}
}

// waitsAlone checks that a Node without peers goes after its wait of 5 minutes, and not before.
func (w *world) waitsAlone(name string) {
	w.Helper()
	w.keptFor(withinLoneWait, name)
	w.deletedWithin(time.Minute, name)
}

func (w *world) initializedWithin(limit time.Duration, name, providerID string) {
	w.Helper()
	if !w.waitFor(limit, func() bool { return w.isInitialized(name) }) {
		w.Fatalf("node %s is not initialized after %s: %s", name, limit, w.explain(name))
	}
	w.initialized(name, providerID)
}

func (w *world) taintedWithin(limit time.Duration, name string) {
	w.Helper()
	if !w.waitFor(limit, func() bool { return w.hasShutdownTaint(name) }) {
		w.Fatalf("node %s has no shutdown taint after %s: %s", name, limit, w.explain(name))
	}
}

func (w *world) isInitialized(name string) bool {
	node := w.Node(name)
	return node != nil && !mapper.Uninitialized(node)
}

func (w *world) hasShutdownTaint(name string) bool {
	node := w.Node(name)
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Key == cloudproviderapi.TaintNodeShutdown
	})
}

// explain says what the adapter makes of a node, for a failure's message.
func (w *world) explain(name string) string {
	node := w.Node(name)
	if node == nil {
		return "it was deleted"
	}
	d := w.ccm.Decide(w.Context(), node)
	return fmt.Sprintf("%s [%s]", d.Message, d.Reason)
}
