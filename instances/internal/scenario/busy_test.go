package scenario

// An API that tells the truth, but is slow, rationed or failing, delays no node by much.

import (
	"fmt"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

func TestManyNodesJoinWithoutAnInformer(t *testing.T) {
	bothWays(t, besidePlain(t, func(w *world) {
		w.noInformer = true
		w.start()
		w.inTime(initialized(w.join("a", numbered("joiner", 200)...)...))
	}))
}

func TestDeadNodesGoWhileAShareOfCallsFails(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bothWays(t, besidePlain(t, func(w *world) {
				names := w.zone("a", 20)
				w.cloud.Inject(fake.Fault{Err: errAPI, Share: 0.3, Seed: seed})
				w.start()
				w.kill(names[:3]...)
				w.inTime(deleted(names[:3]...))
			}))
		})
	}
}

func TestNodesJoinWhileAShareOfCallsIsThrottled(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withAndWithoutList(t, besidePlain(t, func(w *world) {
				w.zone("a", 20)
				w.cloud.Inject(fake.Fault{Throttle: mapper.Off, Share: 0.3, Seed: seed})
				w.start()
				w.inTime(initialized(w.join("a", numbered("joiner", 20)...)...))
			}))
		})
	}
}

func TestOtherClientsUseUpTheQuota(t *testing.T) {
	bothWays(t, besidePlain(t, func(w *world) {
		names := w.zone("a", 20)
		w.cloud.SetQuota(fake.Quota{Burst: 20, PerSecond: 20, OthersPerSecond: 25})
		w.start()
		w.kill(names[:3]...)
		w.inTime(initialized(w.join("a", numbered("joiner", 20)...)...), deleted(names[:3]...))
	}))
}

func TestHalfTheClusterDiesUnderAQuota(t *testing.T) {
	bothWays(t, besidePlain(t, func(w *world) {
		names := w.zone("a", 600)
		w.cloud.SetQuota(fake.Quota{Burst: 20, PerSecond: 10})
		w.start()
		w.kill(names[:300]...)
		w.after(loopPeriod) // The polls for the dead have begun when the others join.
		w.inTime(initialized(w.join("a", numbered("joiner", 30)...)...), deleted(names[:300]...))
	}))
}

func TestNodesJoinWhileListsAreThrottled(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("a", 50)
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Throttle: time.Minute})
		w.start()

		// The waves meet the sweep's lists, and each other's, at every phase.
		for wave := range 8 {
			w.inTime(initialized(w.join("a", numbered(fmt.Sprint("wave", wave, "-"), 3)...)...))
			w.after(47 * time.Second)
		}
	})
}

func TestANodeJoinsWhileOneServerIsAlwaysThrottled(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		names := w.zone("a", 5)
		w.start()
		w.cloud.Inject(fake.Fault{ID: oldID(names[0]), Throttle: 5 * time.Minute})
		w.silence(names[0])

		for _, name := range numbered("joiner", 4) {
			w.keptFor(3*time.Minute, names[0])
			w.inTime(initialized(w.join("a", name)...))
		}
	})
}

func TestThousandsDieOnASlowAPI(t *testing.T) {
	nodes, dead := 5000, 1500
	if testing.Short() {
		nodes, dead = 600, 500
	}
	run(t, besidePlain(t, func(w *world) {
		names := w.zone("a", nodes)
		w.slowDown(200 * time.Millisecond)
		w.start()
		w.kill(names[:dead]...)
		w.inTime(deleted(names[:dead]...))
	}))
}

func TestTheEndOfAnOutageIsNoticed(t *testing.T) {
	for _, minutes := range []time.Duration{5, 12, 19, 26} {
		t.Run(fmt.Sprint(minutes*time.Minute), func(t *testing.T) {
			withAndWithoutList(t, func(w *world) {
				names := w.zone("a", 5)
				w.start()

				end := w.cloud.Inject(fake.Fault{Err: errAPI})
				w.destroy(names[0])
				w.powerOff(names[1])
				w.keptFor(minutes*time.Minute-grace, names...)
				end()
				w.inTime(deleted(names[0]), tainted(names[1]))
			})
		})
	}
}

func TestJoinsWithoutAnInformerDoNotEachPayForAList(t *testing.T) {
	run(t, func(w *world) {
		w.noInformer = true
		w.start()
		names := numbered("joiner", 100)
		for _, name := range names {
			w.create(fake.Server{ID: newID(name), Name: name})
			w.boot(name, fake.ProviderID(providerID(newID(name))))
		}
		w.inTime(initialized(names...))
		if lists, _ := w.requests(mapper.OpList); lists > 2 {
			w.Errorf("100 nodes took %d lists", lists)
		}
	})
}
