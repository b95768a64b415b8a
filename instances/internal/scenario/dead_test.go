package scenario

// The Node of a dead server goes as soon as the evidence allows.

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestATerminatedServersNodeGoesAtOnce(t *testing.T) {
	bothWays(t, func(w *world) {
		names := w.zone("a", 3)
		w.start()
		for _, name := range names {
			w.cloud.Terminate(oldID(name))
		}
		w.silence(names...)
		w.within(2*loopPeriod, deleted(names...))
	})
}

func TestANodeWithAVisiblePeerGoesAfterItsMisses(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		name := w.zone("a", 2)[0]
		w.start()
		w.kill(name)
		w.keptFor(55*time.Second, name)
		w.within(35*time.Second, deleted(name))
	})
}

func TestAZoneGoesInTimeIfEveryRemovalWasAnnounced(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 5, taint("ToBeDeletedByClusterAutoscaler"))
		w.start()
		w.kill(names...)
		w.inTime(deleted(names...))
	})
}

func TestTheOnlyNodeOfADomainWaitsFiveMinutes(t *testing.T) {
	for blindHold, wait := range map[time.Duration]time.Duration{0: 5 * time.Minute, 3 * time.Minute: 3 * time.Minute} {
		t.Run(fmt.Sprint("blindHold ", blindHold), func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.zone("b", 3)
				name := w.zone("a", 1)[0]
				w.options.Deletion.BlindHold = blindHold
				w.start()
				w.kill(name)
				w.keptFor(wait-loopPeriod, name)
				w.within(90*time.Second, deleted(name))
			})
		})
	}
}

func TestAnEmptiedZoneGoesAfterTheHold(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 5)
		w.start()
		w.kill(names...)
		w.held(names...)
	})
}

func TestAPoolGoesInTimeIfTheBackendNamesAWiderDomain(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("hypervisor-b", 3)
		pool := w.zone("hypervisor-a", 2)
		w.backend = w.cloud.With(fake.Methods{FailureDomain: func(*v1.Node) string { return "the site" }})
		w.start()
		w.kill(pool...)
		w.inTime(deleted(pool...))
	})
}

func TestNewNodesReleaseTheOldOnes(t *testing.T) {
	for name, elsewhere := range map[string]int{"all nodes were deleted": 0, "a zone was emptied": 3} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutList(t, func(w *world) {
				w.zone("b", elsewhere)
				old := w.zone("a", 10)
				w.start()
				w.destroy(old...)
				w.keptFor(10*time.Minute, old...)
				w.join("a", numbered("joiner", 3)...)
				w.within(2*time.Minute, deleted(old...))
			})
		})
	}
}

func TestShortLivedNodesDoNotRestartTheWait(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		old := w.zone("a", 20)
		w.start()
		w.kill(old...)

		deadline := time.Now().Add(pastHold)
		for _, name := range numbered("visitor", 3) {
			w.after(10*time.Minute - 30*time.Second)
			w.join("a", name)
			w.after(30 * time.Second)
			w.cloud.Remove(newID(name))
			w.cut(name)
		}
		w.within(time.Until(deadline), deleted(old...))
	})
}

func TestALongGracePeriodIsNoContradiction(t *testing.T) {
	const longGrace = 5 * time.Minute
	for minutes := range time.Duration(5) { // The sweep sees the server missing at a different point in each.
		t.Run(fmt.Sprint("after ", minutes*time.Minute), func(t *testing.T) {
			bothWaysIn(t, fakecluster.Options{GracePeriod: longGrace}, func(w *world) {
				name := w.zone("a", 3)[0]
				w.start()
				w.after(minutes*time.Minute + 45*time.Second)
				w.destroy(name)
				w.keptFor(longGrace, name)
				w.inTime(deleted(name))
			})
		})
	}
}

func TestAnUnreadableZoneMateDoesNotKeepANodeForGood(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 2)
		w.breakServer(names[1], errForbidden)
		w.start()
		w.kill(names[0])
		w.held(names[0])
	})
}

func TestANodeWithoutLabelsGoesInTimeIfNoDomainIsOutOfSight(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("b", 3)
		w.member(fake.Server{Name: "bare", Zone: "a"}, func(node *v1.Node) { node.Labels = nil })
		w.start()
		w.kill("bare")
		w.inTime(deleted("bare"))
	})
}

func TestAPeerThatCameBackDoesNotProtectALaterDeath(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 5)
		w.start()
		end := w.cloud.Inject(fake.Fault{ID: oldID(names[0]), Blind: true})
		w.silence(names[0])
		w.after(45 * time.Second) // That is two misses.
		end()
		w.keptFor(2*time.Minute, names[0])

		w.kill(names[1])
		w.inTime(deleted(names[1]))
	})
}

// listWithout has load balancer code list the servers, and the list skip one.
func (w *world) listWithout(adapter *instances.Instances[fake.Server], name string) {
	w.Helper()
	end := w.cloud.Inject(fake.Fault{ID: oldID(name), Op: mapper.OpList, Blind: true})
	_, err := adapter.Mapper().All(w.Context())
	w.must(err)
	end()
}

// beat has a kubelet write its status now.
func (w *world) beat(name string) {
	w.Helper()
	w.after(2 * time.Second)
	w.cut(name)
	w.resume(name)
	w.after(2 * time.Second)
}

func TestAListThatHasSkippedAServerDoesNotHoldItsNode(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 12)[0]
		adapter := w.adapter()
		w.serve(adapter)
		w.listWithout(adapter, name)
		w.beat(name)

		// The sweep reads the server directly, so that the last list remains the one that skipped it.
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Err: errAPI})
		w.after(sweepPeriod)
		w.beat(name)
		w.kill(name)
		w.inTime(deleted(name))
	})
}

func TestAHeartbeatFromBeforeAListContradictsNothing(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 12)[0]
		w.noInformer = true
		adapter := w.adapter()
		w.serve(adapter)

		// The adapter sees that heartbeat only when it is asked about the silent Node.
		w.beat(name)
		w.destroy(name)
		w.listWithout(adapter, name)
		w.after(grace)
		w.inTime(deleted(name))
	})
}
