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

const contradicted = instances.ReasonContradicted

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
	everyWay(t, "alone in its region, a node is deleted after its wait if others are visible", func(w *world) {
		w.regionalFleet("west", 2, "west", "a", ready)
		dead := w.regionalFleet("dead", 1, "east", "b")
		w.removeServers(dead...)
		w.start()

		w.waitsAlone(dead[0])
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
		for i := range 12 {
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
	everyWay(t, "the only node waits 5 minutes", func(w *world) {
		w.add(neverInitialized("only"))
		w.start()

		w.waitsAlone("only")
	})
}

func TestAFoundWitnessDoesNotStartTheBlindHoldAgain(t *testing.T) {
	allWays(t, func(w *world) {
		w.fleet("n", 3, "a")
		w.cloud.Remove("n0")
		endBlindness := w.cloud.Inject(fake.Fault{Blind: true})
		w.start()
		w.keptFor(10*time.Minute, "n0", "n1")

		// The witnesses have come back, so the other server may as well.
		endBlindness()
		w.keptFor(2*time.Minute, "n0", "n1")
		w.decides(w.Node("n1"), instances.ReasonServerFound)
		w.decides(w.Node("n0"), contradicted, "has come back")

		// Only the servers that were found begin a new wait.
		w.cloud.Inject(fake.Fault{Blind: true})
		w.keptFor(withinHold-12*time.Minute, "n0", "n1")
		w.deletedWithin(2*time.Minute, "n0")
		w.keptFor(10*time.Minute, "n1", "n2")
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
		denied := w.fleet("denied", 30, "a", ready)
		w.start()

		// To the adapter, a server that the API denies looks the same as a removed one.
		w.removeServers(denied...)
		w.after(15 * time.Minute)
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
		w.after(20 * time.Minute)
		w.setStatus(silent, "worker")

		w.keptFor(pastHold, "worker")
		w.decides(w.Node("worker"), instances.ReasonTakenOver, "second-machine")
	})
}

func TestContradictionNeedsAHeartbeatOrSixMinutesOfReports(t *testing.T) {
	// A node that is not Ready is asked about every 5 seconds, so the adapter sees all of it.
	reportsFor := func(w *world, d time.Duration) {
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n", notReady))
		w.start()
		w.after(d)
		w.setStatus(silent, "n")
	}
	everyWay(t, "a kubelet that seems to outlive its server for the grace period is usual", func(w *world) {
		reportsFor(w, 5*time.Minute+30*time.Second)
		w.deletedWithin(aboutAMinute, "n")
	})
	everyWay(t, "one that goes on for longer is held, from when it falls silent", func(w *world) {
		reportsFor(w, 6*time.Minute+30*time.Second)
		w.keptFor(withinHold, "n")
		w.decides(w.Node("n"), contradicted)
		w.deletedWithin(pastHold-withinHold, "n")
	})
	everyWay(t, "one new heartbeat after a miss is enough", func(w *world) {
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n", notReady))
		w.start()
		w.after(10 * time.Second)
		w.setStatus(notReady, "n")
		w.after(10 * time.Second)
		w.setStatus(silent, "n")

		w.keptFor(5*time.Minute, "n")
		w.decides(w.Node("n"), contradicted)
	})
}

func TestAContradictionEndsWhenTheServerIsSeenAgain(t *testing.T) {
	allWays(t, func(w *world) {
		w.fleet("n", 2, "", ready)
		w.cloud.Inject(fake.Fault{ID: "n0", Blind: true, For: 12 * time.Minute})
		w.start()
		w.after(20 * time.Minute)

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
