package instances_test

// What counts as evidence that a server is gone.

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const contradicted = instances.Reason("Contradicted")

func TestAZoneOfTheSameNameInAnotherRegionIsNoWitness(t *testing.T) {
	allWays(t, func(w *world) {
		w.regionalFleet("west", 10, "west", "pve-1", ready)
		w.regionalFleet("east", 2, "east", "pve-1", ready)
		paused := w.regionalFleet("paused", 1, "east", "pve-1")
		w.cloud.Inject(fake.Fault{Region: "east", Blind: true})
		w.start()

		w.keptFor(pastHold, paused...)
		w.decides(w.Node(paused[0]), instances.ReasonNoWitness)
	})
}

func TestAnotherProjectInTheProviderIDIsNoWitness(t *testing.T) {
	allWays(t, func(w *world) {
		// The fake's region stands for the project. No Node has a region or zone label.
		w.ids = providerid.MustCompile(providerid.Spec{Format: "fake://{project}/{id}"})
		w.identify = func(s fake.Server, identity *mapper.Identity) {
			identity.ID = w.ids.ID(s.Region, s.ID)
		}
		add := func(project, name string, status fake.NodeOption) {
			w.cloud.Add(fake.Server{Name: name, Region: project})
			w.add(oldNode(name, status, fake.ProviderID("fake://"+project+"/"+name)))
		}
		add("open", "a", ready)
		add("open", "b", ready)
		add("open", "dead", silent)
		add("denied", "c", ready)
		add("denied", "paused", silent)
		w.cloud.Remove("dead")
		w.cloud.Inject(fake.Fault{Region: "denied", Blind: true})
		w.start()

		w.deletedWithin(deleteLimit, "dead")
		w.keptFor(pastHold, "paused")
	})
}

func TestWitnessesComeFromTheNearestDomainThatHasAny(t *testing.T) {
	everyWay(t, "alone in its zone, a node has its region's", func(w *world) {
		w.regionalFleet("west", 10, "west", "a", ready)
		w.regionalFleet("east", 1, "east", "b", ready)
		paused := w.regionalFleet("paused", 1, "east", "a")
		w.cloud.Inject(fake.Fault{Region: "east", Blind: true})
		w.start()

		w.keptFor(pastHold, paused...)
	})
	everyWay(t, "alone in its region, a node is held by blindness elsewhere", func(w *world) {
		w.regionalFleet("west", 2, "west", "a", ready)
		paused := w.regionalFleet("paused", 1, "east", "b")
		w.cloud.Inject(fake.Fault{Blind: true})
		w.start()

		w.keptFor(pastHold, paused...)
	})
	everyWay(t, "alone in its region, a node is deleted on a witness from elsewhere", func(w *world) {
		w.regionalFleet("west", 2, "west", "a", ready)
		dead := w.regionalFleet("dead", 1, "east", "b")
		w.removeServers(dead...)
		w.start()

		w.deletedWithin(aboutAMinute, dead...)
	})
	everyWay(t, "blindness in another region holds nothing here", func(w *world) {
		w.regionalFleet("west", 20, "west", "a", ready)
		w.regionalFleet("east", 1, "east", "a", ready)
		dead := w.regionalFleet("dead", 1, "east", "a")
		w.removeServers(dead...)
		w.cloud.Inject(fake.Fault{Region: "west", Blind: true})
		w.start()

		w.deletedWithin(aboutAMinute, dead...)
	})
}

func TestAMessageAboutWitnessesNamesThem(t *testing.T) {
	for name, status := range map[string]fake.NodeOption{"reporting": ready, "silent": silent} {
		everyWay(t, name, func(w *world) {
			witnesses := w.fleet("neighbour", 2, "a", status)
			paused := w.fleet("paused", 1, "a")
			w.cloud.Inject(fake.Fault{Blind: true})
			w.start()

			w.after(time.Minute)
			w.decides(w.Node(paused[0]), instances.ReasonNoWitness, witnesses...)
		})
	}
}

// neverInitialized is an old Node that still waits for its provider ID.
func neverInitialized(name string, options ...fake.NodeOption) *v1.Node {
	return oldNode(name, append([]fake.NodeOption{fake.ProviderID(""), fake.Uninitialized()}, options...)...)
}

func TestBlindFromTheStartKeepsUninitializedNodes(t *testing.T) {
	withCache(t, func(w *world) {
		var paused []string
		for i := range 49 {
			name := fmt.Sprint("paused", i)
			w.cloud.Add(fake.Server{Name: name})
			w.add(neverInitialized(name))
			paused = append(paused, name)
		}
		w.cloud.Add(fake.Server{Name: "alive"})
		w.add(neverInitialized("alive", ready))
		w.cloud.Inject(fake.Fault{Blind: true})
		w.start()

		w.keptFor(pastHold, paused...)
	})
}

func TestUninitializedNodesAreWitnessesOfLastResort(t *testing.T) {
	everyWay(t, "one whose server is matched shows that the backend sees", func(w *world) {
		w.cloud.Add(fake.Server{Name: "stuck"})
		w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Err: errAPI})
		w.add(neverInitialized("stuck", ready), oldNode("dead"))
		w.start()

		w.deletedWithin(aboutAMinute, "dead")
		w.uninitialized("stuck")
	})
	everyWay(t, "silent ones hold each other for the blind hold", func(w *world) {
		w.add(neverInitialized("x"), neverInitialized("y"))
		w.start()

		w.keptFor(withinHold, "x", "y")
		w.deletedWithin(pastHold-withinHold, "x", "y")
	})
	everyWay(t, "unmatched ones do not outvote an initialized node", func(w *world) {
		w.fleet("up", 1, "", ready)
		for i := range 10 {
			w.add(neverInitialized(fmt.Sprint("misnamed", i), ready))
		}
		w.add(oldNode("dead"))
		w.start()

		w.deletedWithin(aboutAMinute, "dead")
	})
	everyWay(t, "the only node needs no witness", func(w *world) {
		w.add(neverInitialized("only"))
		w.start()

		w.deletedWithin(aboutAMinute, "only")
	})
}

func TestAFoundWitnessStartsTheBlindHoldAgain(t *testing.T) {
	allWays(t, func(w *world) {
		w.fleet("n", 2, "a")
		w.cloud.Inject(fake.Fault{ID: "n0", Blind: true})
		endBlindness := w.cloud.Inject(fake.Fault{Blind: true})
		w.start()
		w.keptFor(withinHold, "n0", "n1")

		endBlindness()
		witnessFound := func() bool {
			return w.ccm.Decide(w.Context(), w.Node("n1")).Verdict == instances.Present &&
				w.ccm.Decide(w.Context(), w.Node("n0")).Reason == instances.ReasonConfirmingAbsence
		}
		if !w.waitFor(6*time.Minute, witnessFound) {
			w.Fatalf("the witness was not found: %s", w.explain("n0"))
		}

		w.cloud.Inject(fake.Fault{Blind: true})
		w.keptFor(withinHold, "n0", "n1")
		w.deletedWithin(pastHold-withinHold, "n0", "n1")
	})
}

func TestAnErrorNeitherResetsNorEndsTheBlindHold(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"of every read": {Err: errAPI},
		"of one server": {Err: errAPI, ID: "n1"},
	} {
		everyWay(t, name, func(w *world) {
			dead := w.fleet("n", 2, "a")
			w.removeServers(dead...)
			w.start()
			w.keptFor(10*time.Minute, dead...)

			// The errors outlast the longest back-off, so each node meets one.
			end := w.cloud.Inject(fault)
			w.keptFor(6*time.Minute, dead...)
			end()

			w.keptFor(withinHold-16*time.Minute, dead...)
			w.deletedWithin(pastHold-withinHold, dead...)
		})
	}
}

func TestServersDeniedWhileTheirKubeletsReportAreHeld(t *testing.T) {
	inWorld(t, cached, true, func(w *world) {
		w.fleet("visible", 1, "a", ready)
		denied := w.fleet("denied", 299, "a", ready)
		w.start()

		// To the adapter, a server that the API denies looks the same as a removed one.
		w.removeServers(denied...)
		w.after(time.Hour)
		w.setStatus(silent, denied...)

		w.keptFor(withinHold, denied...)
		w.decides(w.Node(denied[0]), contradicted)
		w.deletedWithin(pastHold-withinHold, denied...)
	})
}

func TestANodeTakenOverByANewMachineIsHeld(t *testing.T) {
	withCache(t, func(w *world) {
		w.fleet("up", 1, "", ready)
		w.cloud.Add(fake.Server{ID: "first-machine", Name: "worker"})
		w.add(oldNode("worker", ready, fake.ProviderID("fake://first-machine")))
		w.start()

		w.cloud.Replace("first-machine", fake.Server{ID: "second-machine"})
		w.after(24 * time.Hour)
		w.setStatus(silent, "worker")

		w.keptFor(withinHold, "worker")
		w.decides(w.Node("worker"), contradicted, "second-machine")
	})
}

func TestContradictionNeedsTwoMinutesOfReports(t *testing.T) {
	// A node that is not Ready is asked about every 5 seconds, so the adapter sees all of it.
	reportsFor := func(w *world, d time.Duration) {
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n", notReady))
		w.start()
		w.after(d)
		w.setStatus(silent, "n")
	}
	everyWay(t, "a kubelet that seems to outlive its server briefly is usual", func(w *world) {
		reportsFor(w, 100*time.Second)
		w.deletedWithin(aboutAMinute, "n")
	})
	everyWay(t, "one that goes on for minutes is held, from when it falls silent", func(w *world) {
		reportsFor(w, 4*time.Minute)
		w.keptFor(withinHold, "n")
		w.decides(w.Node("n"), contradicted)
		w.deletedWithin(pastHold-withinHold, "n")
	})
}

func TestAContradictionEndsWhenTheServerIsSeenAgain(t *testing.T) {
	allWays(t, func(w *world) {
		w.fleet("n", 2, "", ready)
		w.cloud.Inject(fake.Fault{ID: "n0", Blind: true, For: 12 * time.Minute})
		w.start()
		w.after(time.Hour)

		w.cloud.Remove("n0")
		w.setStatus(silent, "n0")
		w.deletedWithin(aboutAMinute, "n0")
	})
}

func TestReadyWithoutAHeartbeatTimeIsAReportingKubelet(t *testing.T) {
	noHeartbeat := func(node *v1.Node) {
		node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
	}
	allWays(t, func(w *world) {
		w.options.Deletion.Misses = 1
		w.build()

		w.decides(fake.Node("hand-built", noHeartbeat), instances.ReasonServerNotFound)
		w.decides(oldNode("denied", noHeartbeat), instances.ReasonKubeletReporting)
	})
}
