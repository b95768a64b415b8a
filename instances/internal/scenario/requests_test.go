package scenario

// Which requests are sent, in what order, and which are held back.

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func TestJoinsGoFirstAndTheSweepDoesNotStarve(t *testing.T) {
	bothWays(t, func(w *world) {
		stopped := w.zone("a", 150)
		moved := w.member(fake.Server{Name: "moved", Zone: "a"})
		w.backend = w.cloud.WithoutList()
		w.options.RequestsPerSecond = 2 // The polls alone could use more.
		w.start()
		w.powerOff(stopped...)
		w.after(loopPeriod)

		w.inTime(initialized(w.join("a", numbered("joiner", 10)...)...))
		w.within(4*sweepPeriod, addressed("moved", w.create(moved)))
		w.within(sweepPeriod, tainted(stopped...))
	})
}

// A gauge is a backend without List, which knows the most look-ups that were in flight at once.
type gauge struct {
	instances.Backend[fake.Server]

	mu        sync.Mutex
	now, peak int
}

func (g *gauge) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	g.add(1)
	defer g.add(-1)
	return g.Backend.LookupByID(ctx, id)
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	const nodes = 400
	g := &gauge{}
	run(t, besidePlain(t, func(w *world) {
		names := w.zone("a", nodes)
		g.Backend = w.cloud
		w.backend = g
		w.slowDown(time.Second)
		w.start()
		w.powerOff(names...)
		w.inTime(tainted(names...))
	}))
	if g.peak == 0 || g.peak > nodes/4 {
		t.Errorf("%d look-ups were in flight at once, for %d nodes", g.peak, nodes)
	}
}

func TestRetryAfterIsObeyedUpToAnHour(t *testing.T) {
	for retryAfter, wait := range map[time.Duration]time.Duration{
		20 * time.Minute: 20 * time.Minute,
		24 * time.Hour:   time.Hour,
	} {
		t.Run(retryAfter.String(), func(t *testing.T) {
			bothWays(t, func(w *world) {
				name := w.zone("a", 3)[0]
				w.backend = w.cloud.WithoutList()
				w.start()
				w.cloud.ResetCalls()
				w.cloud.Inject(fake.Fault{ID: oldID(name), Throttle: retryAfter, Times: 1})
				w.powerOff(name)

				w.after(wait - time.Second)
				if _, reads := w.requests(mapper.OpLookupByID); reads[oldID(name)] != 1 {
					w.Fatalf("the server was read %d times, want only the read that was refused", reads[oldID(name)])
				}
				w.after(loopPeriod)
				w.inTime(tainted(name))
			})
		})
	}
}

func TestTwoRefusedSubjectsStopOnlyTheirOperation(t *testing.T) {
	bothWays(t, func(w *world) {
		names := w.zone("a", 10)
		w.backend = w.cloud.WithoutList()
		w.start()
		w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByID, Throttle: 10 * time.Minute})
		w.silence(names[:2]...)
		w.after(2 * loopPeriod)

		w.cloud.ResetCalls()
		w.silence(names[2:]...)
		w.inTime(initialized(w.join("a", "joiner")...))
		w.after(7 * time.Minute)
		if reads, _ := w.requests(mapper.OpLookupByID); reads > 0 {
			w.Errorf("%d more look-ups by ID were sent", reads)
		}
	})
}

func TestTwoRefusedOperationsStopThePart(t *testing.T) {
	bothWays(t, func(w *world) {
		names := w.zone("a", 50)
		w.start()
		w.cloud.Inject(fake.Fault{Throttle: 10 * time.Minute, For: 5 * time.Minute})
		w.silence(names[:2]...)
		early := w.join("a", numbered("early", 2)...)
		w.after(time.Minute)

		w.cloud.ResetCalls()
		late := w.join("a", numbered("late", 20)...)
		w.powerOff(names[2:]...)
		w.after(7 * time.Minute)
		if calls := w.cloud.Calls(); len(calls) > 0 {
			w.Errorf("%d more requests were sent, the first %v", len(calls), calls[0])
		}

		// Kubernetes may have backed off from the joining nodes, for up to 17 minutes.
		w.within(4*time.Minute, tainted(names[2:]...))
		w.within(17*time.Minute, initialized(slices.Concat(early, late)...))
	})
}

func TestThrottlingWithoutRetryAfterSlowsRequestsDown(t *testing.T) {
	bothWays(t, func(w *world) {
		names := w.zone("a", 100)
		w.backend = w.cloud.WithoutList()
		w.start()
		end := w.cloud.Inject(fake.Fault{Throttle: mapper.Off})
		w.powerOff(names...)
		w.after(time.Minute)

		// A plain adapter sends about 850 a minute.
		for minute := range 10 {
			w.cloud.ResetCalls()
			w.after(time.Minute)
			if sent := len(w.cloud.Calls()); sent == 0 || sent > 200 {
				w.Fatalf("%d requests were sent in minute %d", sent, minute)
			}
		}
		end()
		w.inTime(tainted(names...))
	})
}

func TestAJoiningNodeIsRetriedWithinTheCall(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"errors":              {Err: errAPI, Times: 2},
		"429":                 {Throttle: mapper.Off, Times: 2},
		"a short Retry-After": {Throttle: 2 * time.Second, Times: 1},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.start()
				w.cloud.Inject(fault)
				w.inTime(initialized(w.join("a", "joiner")...))
				w.gaveNoError()
			})
		})
	}
}

func TestAnOutageGetsTrialsForDifferentNodes(t *testing.T) {
	bothWays(t, func(w *world) {
		names := w.zone("a", 100)
		w.backend = w.cloud.WithoutList()
		w.start()
		end := w.cloud.Inject(fake.Fault{Err: errAPI})
		w.powerOff(names...)
		w.after(2 * time.Minute)

		w.cloud.ResetCalls()
		w.after(5 * time.Minute)
		trials, subjects := w.requests(mapper.OpLookupByID)
		if trials < 30 || trials > 150 || len(subjects) < trials/2 {
			w.Errorf("%d trials for %d nodes in 5 minutes, want one every 2 to 10 seconds", trials, len(subjects))
		}

		end()
		w.inTime(tainted(names...))
	})
}

func TestAnErrorNeitherCountsAsAMissNorResetsTheCount(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.options.Deletion = instances.Deletion{Misses: 5, MissInterval: 2 * time.Minute}
		w.start()
		w.kill(name)
		w.keptFor(7*time.Minute, name) // That is four misses.

		end := w.cloud.Inject(fake.Fault{Err: errAPI})
		w.keptFor(20*time.Minute, name)
		end()
		w.within(3*time.Minute, deleted(name))
	})
}

func TestListsCountAsMissesButTheLastMissIsADirectRead(t *testing.T) {
	bothWays(t, func(w *world) {
		names := w.zone("a", 200)
		dead, unlisted := names[:100], names[100:110]
		w.start()
		w.cloud.ResetCalls()
		for _, name := range unlisted {
			w.cloud.Inject(fake.Fault{ID: oldID(name), Op: mapper.OpList, Blind: true})
		}
		w.cut(unlisted...)
		w.kill(dead...)
		w.inTime(deleted(dead...))

		_, reads := w.requests(mapper.OpLookupByID)
		total := 0
		for _, name := range dead {
			if reads[oldID(name)] == 0 {
				w.Errorf("node %s was deleted without a direct read", name)
			}
			total += reads[oldID(name)]
		}
		if total > 2*len(dead)+10 {
			w.Errorf("%d dead servers took %d direct reads", len(dead), total)
		}
		w.keptFor(pastHold, unlisted...)
	})
}

// A powerMeter is a backend that needs a request to tell that a server is off.
type powerMeter struct {
	*fake.Backend
	reads atomic.Int64
}

func (*powerMeter) State(fake.Server) mapper.State { return mapper.StateUnknown }

func (p *powerMeter) PowerState(_ context.Context, s fake.Server) (mapper.State, error) {
	p.reads.Add(1)
	return s.State, nil
}

func TestThePowerStateIsReused(t *testing.T) {
	run(t, func(w *world) {
		stopped := w.zone("a", 13)[:10]
		meter := &powerMeter{Backend: w.cloud}
		w.backend = meter
		w.start()
		w.powerOff(stopped...)
		w.inTime(tainted(stopped...))

		meter.reads.Store(0)
		w.after(10 * time.Minute)
		if reads := meter.reads.Load(); reads == 0 || reads > 10*21 {
			w.Errorf("10 nodes took %d reads in 10 minutes, want one for each every 30 seconds", reads)
		}
	})
}

func TestAVerdictOfGoneBacksOff(t *testing.T) {
	run(t, func(w *world) {
		w.zone("a", 3)
		w.member(fake.Server{Name: "drained", Zone: "a"}, func(node *v1.Node) {
			node.Finalizers = []string{"example.com/drain"}
		})
		w.start()
		w.kill("drained")
		w.after(30 * time.Minute)
		w.hasReason("drained", instances.ReasonServerNotFound)

		w.cloud.ResetCalls()
		w.after(30 * time.Minute)
		if _, reads := w.requests(mapper.OpLookupByID); reads[oldID("drained")] > 30 {
			w.Errorf("its server was read %d times in 30 minutes", reads[oldID("drained")])
		}
	})
}
