package instances_test

// A failure stays with its node.

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// addHealthyNodes adds the nodes that servesHealthyNodes needs, in the region west.
func (w *world) addHealthyNodes() {
	w.regionalFleet("healthy", 5, "west", "a", ready)
}

// servesHealthyNodes has one node join, one stop and one lose its server, all at once. Each
// must be dealt with as soon as isolation promises.
func (w *world) servesHealthyNodes() {
	w.Helper()
	w.cloud.Add(fake.Server{Name: "joins", Region: "west", Zone: "a"})
	w.add(newNode("joins"))
	w.cloud.Stop("healthy0")
	w.cloud.Remove("healthy1")
	w.setStatus(silent, "healthy0", "healthy1")

	start := time.Now()
	w.initializedWithin(serveLimit, "joins", "fake://joins")
	w.taintedWithin(serveLimit-time.Since(start), "healthy0")
	w.deletedWithin(deleteLimit-time.Since(start), "healthy1")
}

// countRequests counts the backend calls of one kind. Call it before the adapter is built.
func (w *world) countRequests(op mapper.Op) *atomic.Int64 {
	var count atomic.Int64
	w.options.Hooks.OnRequest = func(r mapper.Request) {
		if r.Op == op {
			count.Add(1)
		}
	}
	return &count
}

func TestForbiddenServersDoNotDelayHealthyNodes(t *testing.T) {
	for _, lead := range []time.Duration{10 * time.Second, 7 * time.Minute} {
		t.Run(fmt.Sprint("after ", lead), func(t *testing.T) {
			withCache(t, func(w *world) {
				w.addHealthyNodes()
				forbidden := w.regionalFleet("forbidden", 50, "west", "a")
				w.forbid(forbidden...)
				w.start()
				w.after(lead)

				w.servesHealthyNodes()
				w.kept(forbidden...)
			})
		})
	}
}

func TestAFailingRegionDoesNotDelayAnother(t *testing.T) {
	withCache(t, func(w *world) {
		w.addHealthyNodes()
		failing := w.regionalFleet("east", 60, "east", "a")
		w.cloud.Inject(fake.Fault{Region: "east", Err: errAPI})
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Err: errAPI})
		w.start()
		w.after(7 * time.Minute)

		w.servesHealthyNodes()
		w.kept(failing...)
	})
}

func TestAFailingRegionIsSparedAndRecovers(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		// Reads in the west go on working, and must not end the east's outage.
		w.stopServers(w.regionalFleet("west", 5, "west", "a")...)
		failing := w.regionalFleet("east", 100, "east", "a")
		w.start()
		w.after(time.Minute)

		w.cloud.ResetCalls()
		end := w.cloud.Inject(fake.Fault{Region: "east", Err: errAPI})
		w.after(10 * time.Minute)
		sent := 0
		for _, call := range w.cloud.Calls() {
			if strings.HasPrefix(call.Subject, "east") {
				sent++
			}
		}
		// Without a list, only a node's own read shows that it fails. It gets one every 5 minutes.
		if most := 2*len(failing) + 30; sent == 0 || sent > most {
			w.Errorf("the failing region got %d requests in 10 minutes, want 1 to %d", sent, most)
		}

		end()
		w.cloud.Stop(failing[0])
		w.taintedWithin(6*time.Minute, failing[0])
	})
}

func TestAJoiningNodesFirstReadIsNeverRefused(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		w.fleet("up", 2, "", ready)
		w.fleet("n", 20, "")
		w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByID, Err: errAPI})
		w.start()
		w.after(5 * time.Minute)

		for i := range 3 {
			name := fmt.Sprint("joins", i)
			w.cloud.Add(fake.Server{Name: name})
			w.add(newNode(name, ready))
			w.initializedWithin(time.Second, name, "fake://"+name)
		}
	})
}

func TestAHungServerHoldsUpTheLifecycleLoopOnlyOnce(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		w.addHealthyNodes()
		for _, name := range w.regionalFleet("hung", 2, "west", "a") {
			w.cloud.Inject(fake.Fault{ID: name, Hang: true})
		}
		var longest atomic.Int64
		w.build()
		must(w, w.Start(passes{w.ccm, func(begin, end time.Time) {
			longest.Store(max(longest.Load(), int64(end.Sub(begin))))
		}}))

		// By now each hung server has timed out once.
		w.after(3 * time.Minute)
		longest.Store(0)
		w.after(20 * time.Minute)
		if wait := time.Duration(longest.Load()); wait > loopPeriod {
			w.Errorf("the loop waited %s for a server that had timed out before", wait)
		}
		w.servesHealthyNodes()
	})
}

func TestASlowServerIsServedAfterATimeout(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		w.addHealthyNodes()
		w.stopServers(w.regionalFleet("slow", 1, "west", "a")...)
		w.cloud.Inject(fake.Fault{ID: "slow0", Hang: true, For: 2 * time.Minute})
		w.cloud.Inject(fake.Fault{ID: "slow0", Latency: 20 * time.Second})
		w.start()

		w.taintedWithin(10*time.Minute, "slow0")
	})
}

func TestAHungPowerStateDoesNotDelayADeletion(t *testing.T) {
	withCache(t, func(w *world) {
		w.power = func(ctx context.Context, _ fake.Server) (mapper.State, error) {
			<-ctx.Done()
			return mapper.StateUnknown, ctx.Err()
		}
		w.fleet("up", 3, "a", ready)
		hung := w.fleet("hung", 50, "a")
		w.start()
		w.after(time.Second)

		w.cloud.Remove("up0")
		w.setStatus(silent, "up0")
		w.deletedWithin(5*time.Minute, "up0")
		w.kept(hung...)
	})
}

func TestAFailingPowerStateStopsOnlyItself(t *testing.T) {
	withCache(t, func(w *world) {
		w.power = func(context.Context, fake.Server) (mapper.State, error) { return mapper.StateUnknown, errAPI }
		sent := w.countRequests(mapper.OpPowerState)
		w.addHealthyNodes()
		w.regionalFleet("n", 50, "west", "a")
		w.start()

		// A plain adapter asks 6,000 times.
		w.after(10 * time.Minute)
		if got := sent.Load(); got == 0 || got > 600 {
			w.Errorf("PowerState was called %d times in 10 minutes, want 1 to 600", got)
		}
		w.servesHealthyNodes()
	})
}

func TestSomeServersPowerStateDoesNotDelayAnothers(t *testing.T) {
	withCache(t, func(w *world) {
		w.power = func(_ context.Context, s fake.Server) (mapper.State, error) {
			if s.Name == "healthy0" {
				return mapper.StateStopped, nil
			}
			return mapper.StateUnknown, errAPI
		}
		w.addHealthyNodes()
		w.regionalFleet("n", 50, "west", "a")
		w.start()
		w.after(7 * time.Minute)

		w.setStatus(silent, "healthy0")
		w.taintedWithin(serveLimit, "healthy0")
	})
}

func TestAFailingMetadataStopsOnlyItself(t *testing.T) {
	withCache(t, func(w *world) {
		sent := w.countRequests(mapper.OpMetadata)
		names := w.fleet("n", 200, "a", ready)
		w.start()
		w.after(time.Minute)

		sent.Store(0)
		w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Err: errAPI})
		w.after(5 * time.Minute)
		if got := sent.Load(); got == 0 || got > 100 {
			w.Errorf("a sweep of 200 nodes called a failing Metadata %d times, want 1 to 100", got)
		}

		w.cloud.Stop(names[0])
		w.cloud.Remove(names[1])
		w.setStatus(silent, names[:2]...)
		w.taintedWithin(serveLimit, names[0])
		w.deletedWithin(aboutAMinute, names[1])
	})
}

func TestSomeServersMetadataDoesNotDelayAnothers(t *testing.T) {
	withCache(t, func(w *world) {
		w.addHealthyNodes()
		for i := range 20 {
			name := fmt.Sprint("stuck", i)
			w.cloud.Add(fake.Server{Name: name})
			w.cloud.Inject(fake.Fault{ID: name, Op: mapper.OpMetadata, Err: errAPI})
			w.add(newNode(name, ready))
		}
		w.start()
		w.after(7 * time.Minute)

		w.servesHealthyNodes()
	})
}
