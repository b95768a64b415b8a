package scenario

// One slow or stuck read must not cost another node, or a later step, its turn.

import (
	"fmt"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// atEveryPhase runs a story once for each second of a period, by which the story delays its events.
func atEveryPhase(t *testing.T, period time.Duration, s func(w *world, delay time.Duration)) {
	for delay := time.Duration(0); delay < period; delay += time.Second {
		t.Run(fmt.Sprint("after ", delay), func(t *testing.T) { run(t, func(w *world) { s(w, delay) }) })
	}
}

func TestANodeThatFallsSilentDuringItsReadIsReadAgainAtOnce(t *testing.T) {
	atEveryPhase(t, 10*time.Second, func(w *world, delay time.Duration) {
		name := w.zone("a", 3)[0]
		w.slowDown(time.Second)
		w.start()

		// The sweep at 5 minutes misses the server, and the background reads it again until the silence.
		w.after(200*time.Second + delay)
		w.destroy(name)
		w.create(fake.Server{ID: newID(name), Name: name, Created: time.Now()})
		w.after(grace)
		w.within(2*loopPeriod, deleted(name))
	})
}

func TestAYoungNodeWithASuccessorGoesSoonAfterItIsOldEnough(t *testing.T) {
	atEveryPhase(t, loopPeriod, func(w *world, delay time.Duration) {
		w.zone("a", 2)
		w.start()
		w.after(delay)
		w.join("a", "young")
		w.after(10 * time.Second)

		w.slowDown(time.Second)
		w.cloud.Remove(newID("young"))
		w.cut("young")
		w.create(fake.Server{ID: "successor", Name: "young", Created: time.Now()})
		w.keptFor(109*time.Second, "young")
		w.within(time.Second+loopPeriod+2*time.Second, deleted("young"))
	})
}

func TestANewPeerCountsWhileTheOldOnesHang(t *testing.T) {
	atEveryPhase(t, 20*time.Second, func(w *world, delay time.Duration) {
		w.backend = w.cloud.WithoutList()
		names := w.zone("a", 2)
		w.start()
		w.cloud.Inject(fake.Fault{ID: oldID(names[1]), Hang: true})
		w.kill(names[0])

		w.keptFor(5*time.Minute+3*delay, names[0])
		w.join("a", "new")
		w.within(deleteSlack-10*time.Second, deleted(names[0]))
	})
}

func TestAPeerThatCanBeReadAgainReleasesANodeInTime(t *testing.T) {
	atEveryPhase(t, 20*time.Second, func(w *world, delay time.Duration) {
		w.backend = w.cloud.WithoutList()
		names := w.zone("a", 2)
		w.slowDown(500 * time.Millisecond)
		w.start()
		end := w.cloud.Inject(fake.Fault{ID: oldID(names[1]), Err: errAPI})
		w.kill(names[0])

		w.keptFor(5*time.Minute+3*delay, names[0])
		end()
		w.within(deleteSlack, deleted(names[0]))
	})
}

func TestAnAnnouncedZoneGoesInTimeThoughOneOfItsServersHangs(t *testing.T) {
	run(t, func(w *world) {
		w.backend = w.cloud.WithoutList()
		names := w.zone("a", 4, taint("ToBeDeletedByClusterAutoscaler"))
		w.start()
		w.cloud.Inject(fake.Fault{ID: oldID(names[0]), Hang: true})
		w.kill(names...)
		w.within(deleteSlack-20*time.Second, deleted(names[1:]...))
	})
}

func TestAPeerThatIsSlowToReadStillCounts(t *testing.T) {
	run(t, func(w *world) {
		w.backend = w.cloud.WithoutList()
		names := w.zone("a", 2)
		w.start()
		w.cloud.Inject(fake.Fault{ID: oldID(names[1]), Latency: 15 * time.Second})
		w.kill(names[0])
		w.inTime(deleted(names[0]))
	})
}

func TestWithoutAnInformerThrottledJoinsDoNotHoldUpAnother(t *testing.T) {
	atEveryPhase(t, loopPeriod, func(w *world, delay time.Duration) {
		w.noInformer = true
		w.start()
		for _, name := range w.join("a", numbered("throttled", 4)...) {
			w.cloud.Inject(fake.Fault{ID: newID(name), Throttle: mapper.Off})
		}
		w.after(time.Minute + 6*delay)
		w.inTime(initialized(w.join("a", "healthy")...))
	})
}

func TestThrottledServersDoNotHoldUpTheSweep(t *testing.T) {
	run(t, func(w *world) {
		w.backend = w.cloud.WithoutList()
		throttled, healthy := w.zone("a", 6), w.zone("b", 6)
		for _, name := range throttled {
			w.cloud.Inject(fake.Fault{ID: oldID(name), Throttle: mapper.Off})
		}
		w.launch(w.adapter())

		w.after(serveSlack)
		for _, name := range append(throttled, healthy...) {
			if w.decision(name).Reason == "" {
				w.Errorf("the first sweep has not got to node %s", name)
			}
		}
	})
}

func TestAListThatHangsIsWaitedForOnlyOnce(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", 10)
		w.start()
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Hang: true})
		w.cloud.ResetCalls()
		w.kill(names[:2]...)
		w.inTime(deleted(names[:2]...))
		if lists, _ := w.requests(mapper.OpList); lists > 1 {
			w.Errorf("%d lists were begun", lists)
		}
	})
}

func TestAListThatBeginsToHangDoesNotHideSuccessors(t *testing.T) {
	atEveryPhase(t, 20*time.Second, func(w *world, delay time.Duration) {
		w.zone("b", 3)
		names := w.zone("a", 10)
		w.start()
		w.kill(names...)
		w.after(time.Minute + delay)

		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Hang: true})
		w.recreate("a", names...)
		w.within(30*time.Second, deleted(names...))
	})
}

func TestTheEndOfATerminatingServerIsNoticedAtOnce(t *testing.T) {
	atEveryPhase(t, 30*time.Second, func(w *world, delay time.Duration) {
		name := w.zone("a", 3)[0]
		w.start()
		w.cloud.Update(oldID(name), func(s *fake.Server) { s.State = mapper.StateTerminating })
		w.silence(name)
		w.keptFor(time.Minute+delay, name)

		w.cloud.Terminate(oldID(name))
		w.within(loopPeriod+time.Second, deleted(name))
	})
}

func TestAServerThatIsStuckTerminatingIsReadLikeAnyOther(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.start()
		w.cloud.Update(oldID(name), func(s *fake.Server) { s.State = mapper.StateTerminating })
		w.silence(name)
		w.after(5 * time.Minute)

		w.cloud.ResetCalls()
		w.keptFor(time.Hour, name)
		if _, reads := w.requests(mapper.OpLookupByID); reads[oldID(name)] == 0 || reads[oldID(name)] > 130 {
			w.Errorf("the reads of an hour were %v", reads)
		}
	})
}

func TestAJoiningNodeDoesNotFailWithAListThatHungBeforeItCame(t *testing.T) {
	run(t, func(w *world) {
		w.noInformer = true
		w.options.Matchers = []mapper.Matcher{mapper.ByShortName}
		adapter := w.adapter()
		w.serve(adapter)

		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Latency: time.Hour, Times: 1})
		go func() { _, _ = adapter.Mapper().All(w.Context()) }() // This is the list that fails.
		w.after(10 * time.Second)
		w.inTime(initialized(w.join("a", "joiner")...))
		w.gaveNoError()
	})
}

func TestAHangingListDoesNotHideThePeers(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", 8)
		w.options.Matchers = []mapper.Matcher{mapper.ByShortName}
		w.start()
		w.kill(names[:2]...)
		w.after(10 * time.Second)
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Hang: true})
		w.within(80*time.Second, deleted(names[:2]...))
	})
}

func TestAStoppedServerIsBoundAsSoonAsItsKubeletIsSilent(t *testing.T) {
	atEveryPhase(t, 30*time.Second, func(w *world, delay time.Duration) {
		w.slowDown(2 * time.Second)
		w.start()
		w.create(fake.Server{ID: newID("joiner"), Name: "joiner", State: mapper.StateStopped})
		w.boot("joiner")
		w.after(delay)
		w.silence("joiner")
		w.within(5*time.Second, initialized("joiner"))
	})
}

func TestATerminatedServerWithTheNodesUUIDNeedsNoSearch(t *testing.T) {
	run(t, func(w *world) {
		w.member(fake.Server{Name: "worker", SystemUUID: oldUUID})
		w.start()
		w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByName, Hang: true})
		w.cloud.Terminate(oldID("worker"))
		w.silence("worker")
		w.within(loopPeriod, deleted("worker"))
	})
}

func TestAJoiningNodeVouchesForSuccessorsAtOnce(t *testing.T) {
	atEveryPhase(t, 20*time.Second, func(w *world, delay time.Duration) {
		names := w.zone("a", 3)
		w.start()
		w.destroy(names...)
		w.recreate("a", names...)
		w.keptFor(2*time.Minute+delay, names...)

		w.join("b", "new")
		w.within(2*loopPeriod+time.Second, deleted(names...))
	})
}

func TestWithoutAnInformerAnOldReportContradictsNothing(t *testing.T) {
	run(t, func(w *world) {
		w.noInformer = true
		w.backend = w.cloud.WithoutList()
		w.zone("b", 1)
		names := w.zone("a", 2)
		w.start()

		// The adapter's copy stays silent, since Kubernetes does not ask about a Node that is Ready again.
		w.silence(names[0])
		w.after(loopPeriod)
		w.resume(names[0])
		w.after(2 * time.Minute)

		// It is missed as a peer, and the sweep then brings the report from before that.
		w.cut(names[1])
		w.cloud.Remove(oldID(names[1]))
		w.after(40 * time.Second)
		w.destroy(names[0])
		w.after(time.Minute)
		w.recreate("a", names[0])
		w.within(30*time.Second, deleted(names[0]))
	})
}

func TestWithoutAnInformerADeletedNodeIsSoonForgotten(t *testing.T) {
	atEveryPhase(t, 15*time.Second, func(w *world, delay time.Duration) {
		w.noInformer = true
		stopped, ended := w.zone("a", 2)[0], w.zone("b", 1)[0]
		w.start()

		// The polls for the stopped node start rounds, which read the deleted one again.
		w.powerOff(stopped)
		w.after(delay)
		w.cloud.Terminate(oldID(ended))
		w.silence(ended)
		w.inTime(deleted(ended))
		w.cloud.Remove(oldID(ended))

		// This node may be in any zone, so an empty one would hold it.
		w.boot("serverless")
		w.silence("serverless")
		w.within(2*time.Minute+deleteSlack, deleted("serverless"))
	})
}
