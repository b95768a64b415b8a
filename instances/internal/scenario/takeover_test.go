package scenario

// A successor's kubelet starts before the old Node has gone silent, and takes it over.

import (
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// takeOver starts the CCM, re-creates the server of a new member "worker" of zone a, and starts its
// kubelet 40 seconds later. It returns the old server and its successor.
func (w *world) takeOver(kubelet func(successor fake.Server) fake.NodeOption) (old, successor fake.Server) {
	w.Helper()
	old = w.member(fake.Server{Name: "worker", Zone: "a", SystemUUID: oldUUID})
	w.start()

	w.destroy("worker")
	successor = w.create(fake.Server{ID: newID("worker"), Name: "worker", Zone: "a", SystemUUID: newUUID})
	w.after(40 * time.Second)
	w.boot("worker", kubelet(successor))
	return old, successor
}

func itsSystemUUID(s fake.Server) fake.NodeOption { return fake.SystemUUID(s.SystemUUID) }
func itsNodeIP(s fake.Server) fake.NodeOption     { return fake.NodeIP(ipOf(s)) }
func nothingToGoBy(fake.Server) fake.NodeOption   { return fake.SystemUUID("") }

func TestATakenOverNodeFollowsTheSuccessor(t *testing.T) {
	for name, c := range map[string]struct {
		peers   int
		kubelet func(fake.Server) fake.NodeOption
	}{
		"by its system UUID":         {3, itsSystemUUID},
		"as the cluster's only node": {0, itsSystemUUID},
		"by its node IP":             {3, itsNodeIP},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutList(t, func(w *world) {
				w.zone("a", c.peers)
				_, successor := w.takeOver(c.kubelet)

				// Without the system UUID it takes a heartbeat after the first sweep's miss.
				w.within(3*sweepPeriod, addressed("worker", successor))
				w.hasReason("worker", instances.ReasonTakenOver)
				w.messageNames("worker", successor.ID)
			})
		})
	}
}

func TestATakenOverNodeIsKeptAndTaintedWhileItsMachineIsOff(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("a", 3)
		_, successor := w.takeOver(itsSystemUUID)
		w.after(2 * sweepPeriod)

		w.cloud.Stop(successor.ID)
		w.silence("worker")
		w.inTime(tainted("worker"))
		w.keptFor(time.Hour, "worker")
	})
}

func TestASuccessorsSystemUUIDKeepsTheNodeBeforeAnySweep(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("a", 3)
		w.takeOver(itsSystemUUID)
		w.silence("worker")
		w.keptFor(time.Hour, "worker")
		w.hasReason("worker", instances.ReasonTakenOver)
	})
}

func TestAnUnconfirmedSuccessorKeepsTheNodeButGivesItNothing(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("a", 3)
		old, successor := w.takeOver(nothingToGoBy)
		w.after(3 * sweepPeriod)
		w.hasReason("worker", instances.ReasonTakenOver)
		w.messageNames("worker", successor.ID)

		w.cloud.Stop(successor.ID)
		w.silence("worker")
		w.keptFor(time.Hour, "worker")
		w.within(0, addressed("worker", old))
		if tainted().reached(w.Node("worker")) {
			w.Error("the Node has the shutdown taint of a server that may not be its own")
		}
	})
}

func TestATakenOverNodeGoesWithItsSuccessor(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("a", 3)
		_, successor := w.takeOver(itsSystemUUID)
		w.after(2 * sweepPeriod)

		w.cloud.Remove(successor.ID)
		w.silence("worker")
		w.within(pastHold, deleted("worker"))
	})
}

func TestATakenOverNodeDoesNotKeepItsDeadZoneMate(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		mate := w.zone("a", 1)[0]
		w.takeOver(itsSystemUUID)
		w.after(2 * sweepPeriod)

		// Nor does it show that the zone is in sight, so the mate does not go after its misses.
		w.kill(mate)
		w.keptFor(4*time.Minute, mate)
		w.within(pastHold-4*time.Minute, deleted(mate))
		w.keptFor(time.Minute, "worker")
	})
}

func TestATakeoverDuringTheFirstSearchIsNoticed(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.start()
		w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByName, Latency: 25 * time.Second, Times: 1})
		w.kill(name)
		w.recreate("a", name)

		w.after(2 * loopPeriod)
		w.boot(name)
		w.powerOff(name)
		w.keptFor(time.Hour, name)
	})
}

func TestTheEndOfAnUnconfirmedSuccessorIsNoticedInTime(t *testing.T) {
	atEveryPhase(t, 4*time.Second, func(w *world, delay time.Duration) {
		name := w.zone("a", 3)[0]
		w.start()
		w.kill(name)
		w.after(2 * loopPeriod)
		w.recreate("a", name)
		w.boot(name)
		w.silence(name)
		w.keptFor(20*time.Minute+60*delay, name)

		w.cloud.Remove(newID(name))
		w.within(30*time.Minute+deleteSlack, deleted(name))
	})
}
