package instances_test

// One test for each deletion rule, and for each way to turn one off.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// steps asks about a node every 30 s, and checks each reason.
func (w *world) steps(node *v1.Node, reasons ...instances.Reason) {
	w.Helper()
	for _, reason := range reasons {
		w.decides(node, reason)
		w.after(30 * time.Second)
	}
}

// judgedGoneWithin asks about a node until the verdict is gone.
func (w *world) judgedGoneWithin(limit time.Duration, node *v1.Node) {
	w.Helper()
	var d instances.Decision
	isGone := func() bool {
		d = w.ccm.Decide(w.Context(), node)
		return d.Verdict == instances.Gone
	}
	if !w.waitFor(limit, isGone) {
		w.Fatalf("after %s: %s [%s]", limit, d.Message, d.Reason)
	}
}

// watch gives the adapter the informers, without the controllers.
func (w *world) watch() informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactory(w.Client(), time.Hour)
	w.build()
	w.ccm.SetInformers(factory)
	return factory
}

func (w *world) sync(factory informers.SharedInformerFactory) {
	factory.Start(w.Context().Done())
	w.after(time.Second)
}

const (
	confirming = instances.ReasonConfirmingAbsence
	notFound   = instances.ReasonServerNotFound
	blind      = instances.ReasonNoWitness
)

func TestKubeletRule(t *testing.T) {
	everyWay(t, "a reporting kubelet keeps its Node, however old the heartbeat", func(w *world) {
		w.cloud.Add(fake.Server{Name: "ended", State: mapper.StateTerminated})
		w.build()
		nodes := []*v1.Node{oldNode("ended", notReady), oldNode("missing", ready), fake.Node("hand-built", ready)}
		for range 4 {
			w.after(time.Hour)
			for _, node := range nodes {
				w.decides(node, instances.ReasonKubeletReporting)
			}
		}
	})
	everyWay(t, "Ready without a heartbeat is not a kubelet's word", func(w *world) {
		w.build()
		node := fake.Node("n")
		node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionFalse}}
		w.decides(node, notFound)
	})
	everyWay(t, "the Node goes as soon as the kubelet is silent", func(w *world) {
		w.fleet("n", 1, "", notReady)
		w.cloud.Terminate("n0")
		w.start()
		w.after(20 * time.Minute)
		must(w, w.UpdateStatus("n0", silent))
		w.after(5 * time.Second)
		w.deleted("n0")
	})
}

func TestDirectReadRule(t *testing.T) {
	everyWay(t, "a cached terminated server proves nothing", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", State: mapper.StateTerminated})
		w.build()
		w.warm()
		w.cloud.Add(fake.Server{Name: "n"})
		w.decides(oldNode("n"), instances.ReasonServerFound)
	})
}

func TestWitnessRule(t *testing.T) {
	everyWay(t, "without an informer, witnesses are the nodes that the sweep asks about", func(w *world) {
		w.build()
		node, witness := oldNode("n"), oldNode("up", ready)
		// sweep asks about the nodes every 5 minutes and about the silent one every minute, which stays held.
		sweep := func(d time.Duration, nodes ...*v1.Node) {
			for minute := range int(d.Minutes()) {
				for _, each := range nodes {
					if minute%5 == 0 {
						_, _ = w.ccm.InstanceMetadata(w.Context(), each) // Every server is missing.
					}
				}
				w.decides(node, blind)
				w.after(time.Minute)
			}
		}
		sweep(40*time.Minute, witness, node)

		// The witness's Node is deleted. The hold begins when two sweeps have passed it over.
		sweep(35*time.Minute, node)
		w.judgedGoneWithin(5*time.Minute, node)
	})
	everyWay(t, "a failing read of the only witness holds for the blind hold", func(w *world) {
		nodes := w.fleet("n", 2, "")
		w.forbid("n1")
		w.cloud.Remove("n0")
		w.start()
		w.keptFor(withinHold, nodes...)
		w.deletedWithin(pastHold-withinHold, "n0")
		w.kept("n1")
	})
	everyWay(t, "a node alone in its zone has witnesses elsewhere", func(w *world) {
		w.fleet("a", 1, "a")
		w.fleet("b", 1, "b")
		w.cloud.Inject(fake.Fault{Blind: true})
		w.sync(w.watch())
		w.steps(w.Node("a0"), blind, blind, blind, blind)
	})
	everyWay(t, "foreign, excluded and unclaimed nodes are no witnesses", func(w *world) {
		w.options.ExcludeSelector = "edge"
		w.add(oldNode("n"), oldNode("a", ready, fake.ProviderID("other://a")), oldNode("b", ready, fake.Label("edge", "")))
		w.add(oldNode("c", ready, fake.ProviderID("")))
		w.start()
		w.waitsAlone("n")
	})
	everyWay(t, "one live server among many dead ones is found", func(w *world) {
		dead := w.fleet("dead", 30, "")
		w.fleet("off", 1, "")
		for _, name := range dead {
			w.cloud.Remove(name)
		}
		w.start()
		w.after(3 * time.Minute)
		w.deleted(dead...)
		w.kept("off0")
	})
	everyWay(t, "dead Nodes without a zone do not hold each other", func(w *world) {
		w.fleet("up", 1, "a", ready)
		w.add(oldNode("x", fake.Uninitialized()), oldNode("y", fake.Uninitialized()))
		w.start()
		w.after(2 * time.Minute)
		w.deleted("x", "y")
	})
	everyWay(t, "one answer never vouches for two misses", func(w *world) {
		w.options.Deletion.MissInterval = time.Second
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())
		w.decides(w.Node("n"), confirming)
		w.cloud.Inject(fake.Fault{Blind: true})
		w.after(2 * time.Second)
		w.decides(w.Node("n"), blind)
	})
}

func TestListerRule(t *testing.T) {
	everyWay(t, "a Node that has got its provider ID since is not looked for by name", func(w *world) {
		w.options.Deletion.Misses = 1
		w.cloud.Add(fake.Server{ID: "1", Name: "renamed"})
		w.add(oldNode("n", fake.ProviderID("fake://1")))
		w.sync(w.watch())
		asked := w.Node("n")
		asked.Spec.ProviderID = ""
		fake.Uninitialized()(asked)
		w.decides(asked, instances.ReasonServerFound, "fake://1")
	})
	everyWay(t, "a Node that is replaced during its initialization does not pass its server on", func(w *world) {
		w.cloud.Add(fake.Server{ID: "old", Name: "n"})
		w.start()
		w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Latency: 10 * time.Second})
		w.add(newNode("n"))
		w.after(5 * time.Second)
		w.cloud.Replace("old", fake.Server{ID: "new"})
		must(w, w.Delete("n"))
		w.add(newNode("n"))
		w.after(time.Minute)
		w.initialized("n", "fake://new")
	})
	everyWay(t, "a Node that is excluded during the check is kept, and no longer counts as held", func(w *world) {
		held := w.countHeld()
		w.options.ExcludeSelector = "edge"
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())
		asked := w.Node("n")
		w.steps(asked, confirming, confirming)
		heldBefore := held()
		must(w, w.UpdateStatus("n", fake.Label("edge", "")))
		w.after(time.Second)

		w.decides(asked, instances.ReasonNodeChanged)
		w.decides(w.Node("n"), instances.ReasonExcluded)
		if heldBefore != 1 || held() != 0 {
			w.Errorf("%d Nodes were held, and then %d; want 1 and 0", heldBefore, held())
		}
	})
	everyWay(t, "nothing is gone until the lister has synced", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", State: mapper.StateTerminated})
		w.add(oldNode("n"))
		factory := w.watch()
		w.decides(w.Node("n"), instances.ReasonNodesNotSynced, "list and watch")
		w.sync(factory)
		w.decides(w.Node("n"), instances.ReasonServerTerminated)
	})
	for name, tc := range map[string]struct {
		change func(*world)
		reason instances.Reason
	}{
		"is deleted":  {func(w *world) { must(w, w.Delete("n")) }, instances.ReasonNodeChanged},
		"is replaced": {func(w *world) { must(w, w.Delete("n")); w.add(oldNode("n")) }, instances.ReasonNodeChanged},
		"reports":     {func(w *world) { must(w, w.UpdateStatus("n", ready)) }, instances.ReasonKubeletReporting},
	} {
		everyWay(t, "the Node "+name+" during the check", func(w *world) {
			w.cloud.Add(fake.Server{Name: "n", State: mapper.StateTerminated})
			w.add(oldNode("n"))
			w.sync(w.watch())
			asked := w.Node("n")
			tc.change(w)
			w.after(time.Second)
			w.decides(asked, tc.reason)
		})
	}
}

func TestRulesCanBeTurnedOff(t *testing.T) {
	everyWay(t, "all at once", func(w *world) {
		w.options.Deletion = instances.Deletion{MinNodeAge: mapper.Off, Misses: 1, Witnesses: mapper.Off, Unclaimed: true}
		w.add(oldNode("n", fake.Age(-time.Minute), fake.ProviderID("")), oldNode("up", ready))
		w.sync(w.watch())
		w.decides(w.Node("n"), notFound)
	})
	everyWay(t, "the hold and the interval", func(w *world) {
		w.options.Deletion = instances.Deletion{BlindHold: mapper.Off, MissInterval: mapper.Off}
		w.add(oldNode("n"), oldNode("m"))
		w.sync(w.watch())
		for _, reason := range []instances.Reason{confirming, confirming, notFound} {
			w.decides(w.Node("n"), reason)
			w.after(time.Millisecond)
		}
	})
}

func TestBackOff(t *testing.T) {
	t.Run("the wait is half the time that the node has been failing, up to 20 seconds", func(t *testing.T) {
		allWays(t, func(w *world) {
			w.cloud.Inject(fake.Fault{Err: errAPI})
			w.build()
			node := oldNode("n")
			var asked []int
			for second := range 130 {
				if w.decides(node, instances.ReasonLookupFailed); len(w.cloud.ResetCalls()) > 0 {
					asked = append(asked, second)
				}
				time.Sleep(time.Second)
			}
			if want := []int{0, 1, 2, 3, 5, 8, 12, 18, 27, 41, 61, 81, 101, 121}; !slices.Equal(asked, want) {
				w.Errorf("asked the cloud at %v, want %v", asked, want)
			}
		})
	})
	t.Run("two loops that ask at once pay once", func(t *testing.T) {
		inWorld(t, cached, false, func(w *world) {
			w.cloud.Inject(fake.Fault{Latency: time.Second})
			w.add(oldNode("n"))
			w.sync(w.watch())
			go w.ccm.Decide(w.Context(), w.Node("n"))
			w.after(0)
			w.decides(w.Node("n"), blind)

			const want = "[{lookup_by_id n} {lookup_by_name n}]"
			if got := fmt.Sprint(w.cloud.Calls()); got != want {
				w.Errorf("got the requests %s, want %s", got, want)
			}
		})
	})
}
