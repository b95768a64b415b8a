package scenario

// This file has what a story expects of Nodes.

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

const (
	// A plain adapter on a healthy API acts within one period of the lifecycle loop.
	loopPeriod  = 5 * time.Second
	sweepPeriod = 5 * time.Minute

	serveSlack  = 40 * time.Second
	deleteSlack = 120 * time.Second

	// A Node under the default blind hold is still there at withinHold, and gone by pastHold.
	withinHold = 29 * time.Minute
	pastHold   = 35 * time.Minute
)

// A goal is a state that some Nodes should reach.
type goal struct {
	what    string
	names   []string
	reached func(*v1.Node) bool // The Node is nil if there is none.
	slack   time.Duration       // how much later than under a plain adapter is in time
}

func deleted(names ...string) goal {
	return goal{"deleted", names, func(node *v1.Node) bool { return node == nil }, deleteSlack}
}

func tainted(names ...string) goal {
	isShutdown := func(taint v1.Taint) bool { return taint.Key == cloudproviderapi.TaintNodeShutdown }
	return goal{"tainted as shut down", names, func(node *v1.Node) bool {
		return node != nil && slices.ContainsFunc(node.Spec.Taints, isShutdown)
	}, serveSlack}
}

// initialized is reached by a Node that is bound to the new server of its name.
func initialized(names ...string) goal {
	return goal{"initialized with its new server", names, func(node *v1.Node) bool {
		return node != nil && !mapper.Uninitialized(node) && node.Spec.ProviderID == providerID(newID(node.Name))
	}, serveSlack}
}

// addressed is reached by a Node whose only IP is that of the server.
func addressed(name string, s fake.Server) goal {
	isHostName := func(address v1.NodeAddress) bool { return address.Type == v1.NodeHostName }
	return goal{"at " + ipOf(s), []string{name}, func(node *v1.Node) bool {
		return node != nil && slices.Equal(slices.DeleteFunc(node.Status.Addresses, isHostName), s.Addresses)
	}, serveSlack}
}

// await lets time pass until every goal is reached, and returns how long each took. It fails as soon
// as a goal is past its limit.
func (w *world) await(goals []goal, limits []time.Duration) []time.Duration {
	w.Helper()
	goals = slices.Clone(goals)
	took := make([]time.Duration, len(goals))
	for start := time.Now(); ; w.after(time.Second) {
		done := true
		for i := range goals {
			g := &goals[i]
			if len(g.names) > 0 {
				took[i] = time.Since(start)
			}
			for len(g.names) > 0 && g.reached(w.Node(g.names[0])) {
				g.names = g.names[1:]
			}
			if len(g.names) > 0 && took[i] >= limits[i] {
				w.Fatalf("node %s is not %s after %s; %s", g.names[0], g.what, limits[i], w.describe(g.names[0]))
			}
			done = done && len(g.names) == 0
		}
		if done {
			return took
		}
	}
}

func (w *world) within(limit time.Duration, g goal) {
	w.Helper()
	w.await([]goal{g}, []time.Duration{limit})
}

// inTime awaits goals that all count from now. Unless the story is compared with a plain adapter,
// that is taken to need one period of the lifecycle loop.
func (w *world) inTime(goals ...goal) {
	w.Helper()
	if w.plain != nil && w.plain.recording {
		w.plain.took = append(w.plain.took, w.await(goals, slices.Repeat([]time.Duration{time.Hour}, len(goals)))...)
		return
	}

	var limits []time.Duration
	for _, g := range goals {
		plain := loopPeriod
		if w.plain != nil {
			plain, w.plain.took = w.plain.took[0], w.plain.took[1:]
		}
		limits = append(limits, plain+g.slack)
	}
	w.Logf("it took %v, and the limits are %v", w.await(goals, limits), limits)
}

// keptFor lets time pass, and fails soon after the first of the Nodes is deleted.
func (w *world) keptFor(d time.Duration, names ...string) {
	w.Helper()
	for start := time.Now(); time.Since(start) < d; {
		w.after(min(d-time.Since(start), max(d/30, loopPeriod)))
		for _, name := range names {
			if w.Node(name) == nil {
				w.Fatalf("node %s was deleted within %s, and should be kept for %s; %s",
					name, time.Since(start), d, w.describe(name))
			}
		}
	}
}

// held checks that Nodes which have just gone silent are deleted after the blind hold, and no sooner.
func (w *world) held(names ...string) {
	w.Helper()
	w.keptFor(withinHold, names...)
	w.within(pastHold-withinHold, deleted(names...))
}

// stuckFor checks that a joining node is kept, and not initialized.
func (w *world) stuckFor(d time.Duration, name string) {
	w.Helper()
	w.keptFor(d, name)
	if !mapper.Uninitialized(w.Node(name)) {
		w.Fatalf("node %s was initialized; %s", name, w.describe(name))
	}
}

func (w *world) hasReason(name string, reason instances.Reason) {
	w.Helper()
	if w.decision(name).Reason != reason {
		w.Errorf("node %s lacks the reason %s; %s", name, reason, w.describe(name))
	}
}

func (w *world) messageNames(name, word string) {
	w.Helper()
	if !strings.Contains(w.decision(name).Message, word) {
		w.Errorf("the message for node %s does not name %q; %s", name, word, w.describe(name))
	}
}

func (w *world) describe(name string) string {
	d := w.decision(name)
	text := "the last decision was: " + d.Message + " [" + string(d.Reason) + "]"
	if node := w.Node(name); node != nil {
		return "its provider ID is " + node.Spec.ProviderID + ", and " + text
	}
	return text
}
