package scenario

// The API denies live servers, and their Nodes are kept.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/mapper"
)

func TestABlindAPIDeletesNothingWithoutAnInformer(t *testing.T) {
	for _, sinceSweep := range []time.Duration{0, 15 * time.Minute, time.Hour} {
		t.Run(fmt.Sprint(sinceSweep, " after the sweep"), func(t *testing.T) {
			bothWaysIn(t, fakecluster.Options{StatusPeriod: 2 * time.Hour}, func(w *world) {
				name := w.zone("a", 5)[0]
				w.noInformer = true
				w.start()
				w.after(sinceSweep)
				w.cloud.Inject(fake.Fault{Blind: true})
				w.silence(name)
				w.keptFor(withinHold, name)
			})
		})
	}
}

func TestAnAnnouncedNodeIsHeldWhileItsPeersCannotBeRead(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		peers := w.zone("a", 3)
		w.member(fake.Server{Name: "disrupted", Zone: "a"}, taint("karpenter.sh/disrupted"))
		w.start()

		w.hide("a")
		for _, name := range peers {
			w.breakServer(name, errAPI)
		}
		w.silence(append(peers, "disrupted")...)
		w.held("disrupted")
		w.keptFor(time.Minute, peers...)
	})
}

func TestAHiddenZoneIsKeptWhileAPeerThereReports(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 3)
		w.start()
		w.hide("a")
		w.silence(names[:2]...)
		w.keptFor(time.Hour, names...)
	})
}

func TestASilentZoneIsKeptWhileNothingAtAllIsVisible(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 1)
		names := slices.Concat(w.zone("a", 3), w.zone("c", 1))
		w.start()
		w.cloud.Inject(fake.Fault{Blind: true})
		w.silence(names...)
		w.keptFor(time.Hour, names...)
	})
}

func TestTheOnlyNodeOfAZoneOutlastsAShortPartition(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 1)
		w.zone("c", 1)
		name := w.zone("a", 1)[0]
		w.start()

		end := w.hide("a")
		w.silence(name)
		w.keptFor(2*time.Minute, name)
		end()
		w.resume(name)
		w.keptFor(10*time.Minute, name)
	})
}

func TestAClustersOnlyNodeOutlastsAShortSilenceUnderWrongCredentials(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		name := w.zone("a", 1)[0]
		w.start()

		w.cloud.Inject(fake.Fault{Blind: true})
		w.silence(name)
		w.keptFor(2*time.Minute, name)
		w.resume(name)
		w.keptFor(10*time.Minute, name)
	})
}

func TestAZoneThatReturnsOneServerAtATimeIsKept(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 20)
		w.start()

		var returns []func()
		for _, name := range names {
			returns = append(returns, w.cloud.Inject(fake.Fault{ID: oldID(name), Blind: true}))
		}
		w.silence(names...)
		w.keptFor(5*time.Minute, names...)
		for _, show := range returns {
			show()
			w.keptFor(15*time.Second, names...)
		}
		w.keptFor(5*time.Minute, names...)
	})
}

func TestErrorsDoNotCountTowardTheHold(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 5)
		w.start()
		w.hide("a")
		w.silence(names...)
		w.keptFor(2*time.Minute, names...)

		w.cloud.Inject(fake.Fault{Zone: "a", Err: errAPI, For: 40 * time.Minute})
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Err: errAPI, For: 40 * time.Minute})
		w.keptFor(40*time.Minute, names...)
		w.keptFor(7*time.Minute, names...)

		// A hidden zone cannot be told from an emptied one, so it goes when the hold has passed.
		w.keptFor(15*time.Minute, names...)
		w.within(11*time.Minute, deleted(names...))
	})
}

func TestErrorsDoNotRestartTheHold(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 5)
		w.start()
		w.kill(names...)
		w.keptFor(20*time.Minute, names...)

		w.cloud.Inject(fake.Fault{Err: errAPI, For: 40 * time.Minute})
		w.keptFor(44*time.Minute, names...)
		w.within(11*time.Minute, deleted(names...))
	})
}

func TestAHiddenZoneKeepsItsUnlabelledAndAnnouncedNodes(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		names := append(w.zone("a", 3), "announced")
		w.member(fake.Server{Name: "announced", Zone: "a"}, taint("ToBeDeletedByClusterAutoscaler"))
		w.start()

		// This node registers as the zone is cut off, so it is never initialized.
		w.hide("a")
		w.create(fake.Server{ID: newID("unlabelled"), Name: "unlabelled", Zone: "a"})
		w.boot("unlabelled", fake.ProviderID(providerID(newID("unlabelled"))))
		names = append(names, "unlabelled")
		w.silence(names...)
		w.keptFor(withinHold-time.Minute, names...) // Its first miss was a grace period earlier.
	})
}

func TestAHiddenRackIsKeptIfTheBackendNamesItAsTheDomain(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("a", 3, fake.Label("rack", "1"))
		rack := numbered("racked", 3)
		for _, name := range rack {
			w.member(fake.Server{Name: name, Zone: "a"}, fake.Label("rack", "2"))
		}
		w.backend = w.cloud.With(fake.Methods{FailureDomain: func(node *v1.Node) string { return node.Labels["rack"] }})
		w.start()

		for _, name := range rack {
			w.cloud.Inject(fake.Fault{ID: oldID(name), Blind: true})
		}
		w.silence(rack...)
		w.held(rack...)
	})
}

// The story writes this Node's status itself, to choose when the heartbeats come.
func TestAKubeletThatContradictsTheCloudIsHeld(t *testing.T) {
	for name, contradict := range map[string]func(*world){
		"by a heartbeat": func(w *world) {
			w.must(w.UpdateStatus("denied", fake.Ready(v1.ConditionFalse))) // The polls begin, and miss.
			w.after(40 * time.Second)
			w.must(w.UpdateStatus("denied", fake.Ready(v1.ConditionFalse)))
			w.after(grace)
		},
		"by counting as reporting": func(w *world) { w.after(sweepPeriod + 7*time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.zone("a", 3)
				w.must(w.Add(nodeOf(w.create(fake.Server{ID: "denied", Name: "denied", Zone: "a"}))))
				w.start()

				w.cloud.Inject(fake.Fault{ID: "denied", Blind: true})
				contradict(w)
				w.must(w.UpdateStatus("denied", fake.Ready(v1.ConditionUnknown)))
				w.held("denied")
			})
		})
	}
}

func TestAReadForSomeoneElseThatFindsTheServerStartsTheMissesAgain(t *testing.T) {
	bothWays(t, func(w *world) {
		name := w.zone("a", 3)[0]
		adapter := w.adapter()
		w.serve(adapter)
		hide := func() func() { return w.cloud.Inject(fake.Fault{ID: oldID(name), Blind: true}) }
		end := hide()
		w.silence(name)

		// Only load balancer code, between two polls, ever sees it.
		for range 10 {
			w.keptFor(41*time.Second, name)
			end()
			adapter.Mapper().Invalidate()
			_, err := adapter.Mapper().All(w.Context())
			w.must(err)
			end = hide()
		}
		w.inTime(deleted(name))
	})
}

func TestAHeartbeatAfterAListHasLackedTheServerContradictsTheCloud(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 12)[0]
		adapter := w.adapter()
		w.serve(adapter)

		w.cloud.Inject(fake.Fault{ID: oldID(name), Blind: true})
		w.listWithout(adapter, name)
		w.beat(name)
		w.silence(name)
		w.held(name)
	})
}

func TestAListThatNeverHadAServerAddsLittleToItsWait(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", 12)
		w.hide("a")
		w.silence(names...)
		w.start()

		end := w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByID, Err: errAPI})
		w.after(10 * time.Minute)
		end()
		w.keptFor(withinHold-5*time.Minute, names...)
	})
}

func TestAListForOthersIsTheFirstMissOfAPeerThatComesBack(t *testing.T) {
	run(t, func(w *world) {
		w.zone("b", 10)
		names := w.zone("a", 2)
		adapter := w.adapter()
		w.serve(adapter)

		w.cloud.Inject(fake.Fault{ID: oldID(names[0]), Blind: true})
		showPeer := w.cloud.Inject(fake.Fault{ID: oldID(names[1]), Blind: true})
		w.listWithout(adapter, names[1])
		w.silence(names...)
		w.after(2 * loopPeriod)
		showPeer()
		w.held(names[0])
	})
}
