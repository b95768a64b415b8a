package instances_test

// How witnesses are chosen and read, where some of them fail.

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestAWitnessThatOnlyAListShows(t *testing.T) {
	// The cloud lists the zone's other server once, and refuses to read it.
	story := func(t *testing.T, listAge time.Duration, want instances.Reason) {
		inWorld(t, cached, true, func(w *world) {
			w.fleet("other", 1, "a", ready)
			w.add(oldNode("n"))
			w.cloud.Inject(fake.Fault{ID: "other0", Op: mapper.OpLookupByID, Err: errAPI})
			w.sync(w.watch())
			w.decides(w.Node("n"), blind, "fails to read", "other0")

			w.after(time.Minute)
			w.warm()
			w.cloud.Inject(fake.Fault{Op: mapper.OpList, Err: errAPI})
			w.after(listAge)
			w.decides(w.Node("n"), want)
		})
	}
	t.Run("vouches if the list is recent", func(t *testing.T) { story(t, time.Second, confirming) })
	t.Run("does not if it is older", func(t *testing.T) { story(t, 20*time.Second, blind) })
}

func TestOneWorkingWitnessIsFoundAmongManyThatFail(t *testing.T) {
	for name, fault := range map[string]fake.Fault{"errors": {Err: errAPI}, "hangs": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, instances.Options{}, false, func(w *world) {
				for _, fault.ID = range w.fleet("broken", 10, "", ready) {
					w.cloud.Inject(fault)
				}
				w.fleet("stopped", 1, "")
				w.add(oldNode("n"))
				w.sync(w.watch())

				start := time.Now()
				w.decides(w.Node("n"), confirming)
				if took := time.Since(start); took > 20*time.Second {
					w.Errorf("it took %s of virtual time", took)
				}
			})
		})
	}
}

func TestAReportingWitnessHoldsThoughOnlySilentOnesAreRead(t *testing.T) {
	inWorld(t, instances.Options{Deletion: instances.Deletion{BlindHold: time.Second}}, false, func(w *world) {
		w.fleet("up", 1, "a", ready)
		w.fleet("off", 30, "a")
		w.fleet("elsewhere", 1, "b", ready)
		w.cloud.Inject(fake.Fault{Zone: "a", Blind: true})
		w.sync(w.watch())

		// Once the reporting node's own read has missed, the silent ones are likelier to be found.
		w.decides(w.Node("up0"), instances.ReasonKubeletReporting)
		for range 4 {
			w.steps(w.Node("off0"), blind)
		}
	})
}

func TestAReportingWitnessElsewhereHoldsASilentZone(t *testing.T) {
	everyWay(t, "for longer than the blind hold", func(w *world) {
		nodes := w.fleet("n", 2, "a")
		w.fleet("up", 1, "b", ready)
		w.cloud.Inject(fake.Fault{Blind: true})
		w.start()
		w.after(40 * time.Minute)
		w.kept(nodes...)
	})
}

func TestTheLikeliestWitnessIsReadFirst(t *testing.T) {
	inWorld(t, instances.Options{}, false, func(w *world) {
		w.fleet("off", 200, "")
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())
		w.steps(w.Node("n"), confirming, confirming)

		// The read by name looks for a successor.
		const miss = "{lookup_by_id n} {lookup_by_name n} {lookup_by_id up0}"
		const want = "[" + miss + " " + miss + "]"
		if got := fmt.Sprint(w.cloud.Calls()); got != want {
			w.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestOneSightingOfAWitnessVouchesForOneMiss(t *testing.T) {
	inWorld(t, instances.Options{}, false, func(w *world) {
		w.fleet("other", 1, "a", ready)
		w.fleet("n", 1, "a")
		w.sync(w.watch())
		w.cloud.Inject(fake.Fault{Blind: true, For: time.Minute})
		w.decides(w.Node("n0"), blind)

		// The backend can see for a moment. Then it is blind again, and the witness's reads fail.
		w.after(2 * time.Minute)
		w.decides(w.Node("other0"), instances.ReasonServerFound)
		w.cloud.Inject(fake.Fault{ID: "other0", Err: errAPI})
		w.cloud.Inject(fake.Fault{ID: "n0", Blind: true})
		w.steps(w.Node("n0"), confirming, blind, blind, blind)
	})
}

func TestAWitnessThatWasSeenAgainComesBeforeThoseThatStayMissing(t *testing.T) {
	inWorld(t, instances.Options{}, false, func(w *world) {
		w.fleet("up", 1, "a", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())
		w.cloud.Inject(fake.Fault{Blind: true, For: time.Minute})
		w.decides(w.Node("n"), blind, "up0")

		// Other machines have taken these Nodes over, so their provider IDs are stale.
		stale := w.fleet("stale", 300, "a", ready)
		w.removeServers(stale...)
		w.after(time.Minute)
		for _, name := range stale {
			w.decides(w.Node(name), instances.ReasonKubeletReporting)
		}
		w.decides(w.Node("up0"), instances.ReasonServerFound)
		w.steps(w.Node("n"), confirming, confirming, notFound)
	})
}

func TestNodesThatAreAboutToGoAreTheLastWitnesses(t *testing.T) {
	inWorld(t, instances.Options{}, false, func(w *world) {
		// The autoscaler has just removed these, so their kubelets still count as reporting.
		leaving := func(n *v1.Node) { n.Spec.Taints = []v1.Taint{{Key: "karpenter.sh/disrupted"}} }
		w.removeServers(w.fleet("leaving", 200, "a", ready, leaving)...)
		w.fleet("staying", 1, "a", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())

		w.decides(w.Node("n"), confirming)
	})
}

func TestSilentWitnessesAreReadIfTheReportingOnesAreMissing(t *testing.T) {
	inWorld(t, instances.Options{}, false, func(w *world) {
		// These have just been removed, with no warning, so their kubelets still count as reporting.
		w.removeServers(w.fleet("removed", 20, "a", ready)...)
		w.fleet("cut-off", 1, "a")
		w.add(oldNode("n"))
		w.sync(w.watch())

		w.decides(w.Node("n"), confirming)
	})
}
