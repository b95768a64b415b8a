package instances_test

// How long the controllers wait for a slow look-up, and what becomes of its answer.

import (
	"fmt"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// polls asks as the lifecycle loop does, and checks the answer and how long it took.
func (w *world) polls(name, want string) {
	w.Helper()
	start := time.Now()
	exists, err := w.ccm.InstanceExists(w.Context(), w.Node(name))
	took := time.Since(start).Round(time.Millisecond)
	got := fmt.Sprint(exists, " after ", took)
	if err != nil {
		got = fmt.Sprint("an error after ", took)
	}
	if got != want {
		w.Fatalf("node %s: %s (%v), want %s", name, got, err, want)
	}
}

func TestTheLifecycleLoopDoesNotWaitForSlowLookUps(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		w.fleet("n", 2, "")
		w.cloud.Inject(fake.Fault{Latency: 20 * time.Second})
		w.sync(w.watch())

		// The nodes of a round share one wait.
		w.polls("n0", "an error after 5s")
		w.polls("n1", "an error after 0s")
		w.polls("n0", "an error after 0s")
		w.after(20 * time.Second)
		w.polls("n0", "true after 0s")

		// An answer that is a minute old is not given.
		w.after(time.Minute)
		w.polls("n1", "an error after 5s")
	})
}

func TestALateDeletion(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*world)
		readAgain bool
	}{
		"is given in the next pass":    {func(*world) {}, false},
		"is read again once it is old": {func(w *world) { w.after(30 * time.Second) }, true},
		"is read again if the kubelet has reported": {func(w *world) {
			w.setStatus(ready, "n0")
			w.setStatus(silent, "n0")
			w.after(time.Second)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, instances.Options{}, false, func(w *world) {
				w.fleet("n", 1, "")
				w.cloud.Terminate("n0")
				w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByID, Latency: 20 * time.Second})
				w.sync(w.watch())

				w.polls("n0", "an error after 5s")
				w.after(20 * time.Second)
				tc.meanwhile(w)
				if tc.readAgain {
					w.polls("n0", "an error after 1s")
					w.after(20 * time.Second)
				}
				w.polls("n0", "false after 0s")
			})
		})
	}
}

func TestManyDeletionsOnASlowAPIKeepUpWithAPlainAdapter(t *testing.T) {
	withCache(t, func(w *world) {
		w.fleet("up", 3, "", ready)
		dead := w.fleet("dead", 100, "")
		w.removeServers(dead...)
		w.cloud.Inject(fake.Fault{Latency: 2 * time.Second})
		w.startCold()

		// A plain adapter takes 2 s for each.
		w.deletedWithin(200*time.Second+120*time.Second, dead...)
	})
}

func TestAScaleDownLeavesRoomInTheRequestRate(t *testing.T) {
	inWorld(t, instances.Options{MaxStaleness: 30 * time.Second, RequestsPerSecond: 1}, false, func(w *world) {
		w.fleet("up", 3, "a", ready)
		dead := w.fleet("dead", 100, "a")
		w.removeServers(dead...)
		w.startCold()

		// By now each has been missed once, and they all wait for the rate.
		w.after(4 * time.Minute)
		w.stopServers("up0")
		w.setStatus(silent, "up0")

		// The order of the reads is random. Mostly these take 20 seconds and 11 minutes.
		w.taintedWithin(time.Minute, "up0")
		w.deletedWithin(time.Hour, dead...)
	})
}

func TestAFallbackListThatIsLongerThanTheQuotaEnds(t *testing.T) {
	inWorld(t, cached, true, func(w *world) {
		w.fleet("n", 11, "", ready)
		w.cloud.Add(fake.Server{Name: "new"})
		w.cloud.SetPageSize(1)
		w.cloud.SetQuota(fake.Quota{Burst: 5, PerSecond: 1, RetryAfter: 5 * time.Second})
		w.add(newNode("new", ready))
		w.unsupported = func(mapper.Op, string) bool { return true }
		w.startCold()
		w.after(40 * time.Second)
		w.initialized("new", "fake://new")
	})
}

func TestASearchByIPWithoutAListProvesNothingIfTheBackendGivesNone(t *testing.T) {
	inWorld(t, instances.Options{Matchers: []mapper.Matcher{mapper.ByIP}}, false, func(w *world) {
		w.cloud.Add(fake.Server{Name: "vm-1"})
		w.build()
		w.decides(newNode("n", fake.Age(time.Hour), silent, fake.NodeIP("10.0.0.1")), instances.ReasonUnmatched, "gives none")
	})
}

func TestWithoutAnInformerTheLoopDoesNotWaitEither(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		w.fleet("n", 2, "")
		w.cloud.Inject(fake.Fault{ID: "n0", Latency: 20 * time.Second})
		w.cloud.Inject(fake.Fault{ID: "n1", Hang: true})
		w.build()

		w.polls("n0", "an error after 5s")
		w.polls("n1", "an error after 5s")
		w.after(10 * time.Second)
		w.polls("n0", "true after 0s")
		w.polls("n1", "an error after 0s")
	})
}

func TestANewNodePassesJoiningNodesThatHang(t *testing.T) {
	withCache(t, func(w *world) {
		w.start()
		for i := range 10 {
			name := fmt.Sprint("hung", i)
			w.cloud.Add(fake.Server{Name: name})
			w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, ID: name, Hang: true})
			w.add(newNode(name, ready))
		}

		for i, wait := range []time.Duration{time.Second, 10 * time.Minute} {
			w.after(wait)
			name := fmt.Sprint("healthy", i)
			w.cloud.Add(fake.Server{Name: name})
			w.add(newNode(name, ready))
			w.after(40 * time.Second)
			w.initialized(name, "fake://"+name)
		}
	})
}

func TestAJoiningNodeThatIsAloneIsWaitedFor(t *testing.T) {
	withCache(t, func(w *world) {
		w.start()
		w.cloud.Add(fake.Server{Name: "n"})
		w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Latency: 25 * time.Second})
		w.add(newNode("n", ready))
		w.after(25 * time.Second)
		w.initialized("n", "fake://n")
	})
}

func TestAListThatHangsDoesNotDelayATaint(t *testing.T) {
	inWorld(t, cached, true, func(w *world) {
		stopped := w.fleet("n", 20, "")
		w.stopServers(stopped...)
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Hang: true})
		w.startCold()
		w.after(25 * time.Second)
		for _, name := range stopped {
			w.taintedWithin(0, name)
		}
	})
}

func TestOnlyInstanceExistsUsesUpTheVerdictGone(t *testing.T) {
	inWorld(t, instances.Options{}, false, func(w *world) {
		w.fleet("n", 1, "")
		w.cloud.Terminate("n0")
		w.sync(w.watch())

		// Only the sweep asks for some minutes, so that the verdict is read ever more seldom.
		for range 10 {
			if _, err := w.ccm.InstanceMetadata(w.Context(), w.Node("n0")); err == nil {
				w.Fatal("a terminated server has metadata")
			}
			w.after(time.Minute)
		}
		w.polls("n0", "false after 0s")
	})
}
