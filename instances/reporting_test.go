package instances_test

// What operators are told, and what is sent while the cloud throttles.

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/observe"
	"github.com/instancekit/instancekit/mapper"
)

// countHeld returns a function that adds up the held nodes of all reasons.
func (w *world) countHeld() func() int {
	var mu sync.Mutex
	byReason := map[instances.Reason]int{}
	w.options.Hooks.OnHeld = func(reason instances.Reason, nodes int) {
		mu.Lock()
		defer mu.Unlock()
		byReason[reason] = nodes
	}

	return func() int {
		mu.Lock()
		defer mu.Unlock()
		total := 0
		for _, nodes := range byReason {
			total += nodes
		}
		return total
	}
}

func TestANodeDeletedByHandIsNotCountedAsHeld(t *testing.T) {
	allWays(t, func(w *world) {
		held := w.countHeld()
		w.options.Deletion.Never = true
		w.add(oldNode("n"))
		w.start()
		w.after(time.Minute)
		if got := held(); got != 1 {
			w.Fatalf("%d nodes are held before the deletion, want 1", got)
		}

		// The lifecycle loop lists the Nodes at the start of a pass, and asks about each later.
		loopsCopy := w.Node("n")
		must(w, w.Delete("n"))
		w.after(time.Second)
		w.ccm.Decide(w.Context(), loopsCopy)

		if got := held(); got != 0 {
			w.Errorf("%d nodes are held after the deletion, want 0", got)
		}
	})
}

// recordEvents returns a function that counts the events since its last call that start with a
// prefix, such as "Warning" or "Normal ServerStopped".
func (w *world) recordEvents() func(prefix string) int {
	recorder := record.NewFakeRecorder(10_000)
	w.options.Hooks = observe.WithEvents(w.options.Hooks, recorder)

	return func(prefix string) int {
		count := 0
		for len(recorder.Events) > 0 {
			if strings.HasPrefix(<-recorder.Events, prefix) {
				count++
			}
		}
		return count
	}
}

func TestEachStopByPowerStateIsOneEvent(t *testing.T) {
	// A Ready node is asked about only by the sweep, which the shorter run falls between.
	for _, running := range []time.Duration{time.Minute, 12 * time.Minute} {
		everyWay(t, fmt.Sprint("running for ", running), func(w *world) {
			var off atomic.Bool
			w.power = func(context.Context, fake.Server) (mapper.State, error) {
				if off.Load() {
					return mapper.StateStopped, nil
				}
				return mapper.StateRunning, nil
			}
			newEvents := w.recordEvents()
			w.fleet("n", 1, "", ready)
			w.start()

			for stop := 1; stop <= 2; stop++ {
				off.Store(true)
				w.setStatus(silent, "n0")
				w.after(11 * time.Minute)
				if got := newEvents("Normal ServerStopped"); got != 1 {
					w.Errorf("stop %d made %d events, want 1", stop, got)
				}

				off.Store(false)
				w.setStatus(ready, "n0")
				w.after(running)
			}
		})
	}
}

func TestAStuckNodesWarningIsRepeated(t *testing.T) {
	// A warning is due after 30 minutes, and comes with the next question about the node.
	const due = 30 * time.Minute
	for name, tc := range map[string]struct {
		setUp      func(*world)
		askedEvery time.Duration
	}{
		"silent and held": {
			func(w *world) { w.add(oldNode("n", fake.ProviderID(""))) },
			time.Minute,
		},
		"Ready and denied": {
			func(w *world) { w.add(oldNode("n", ready)) },
			5 * time.Minute,
		},
		"Ready and never initialized": {
			func(w *world) { w.add(newNode("n", ready)) },
			17 * time.Minute,
		},
		"a failing look-up": {
			func(w *world) { w.forbid(w.fleet("n", 1, "")...) },
			time.Minute,
		},
		"failing metadata": {
			func(w *world) {
				w.fleet("n", 1, "", notReady)
				w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Err: errAPI})
			},
			5 * time.Minute,
		},
	} {
		everyWay(t, name, func(w *world) {
			newEvents := w.recordEvents()
			tc.setUp(w)
			w.start()
			w.after(time.Minute)
			if newEvents(v1.EventTypeWarning) == 0 {
				w.Fatal("there was no first warning")
			}

			last := time.Now()
			for range 3 * 60 {
				w.after(time.Minute)
				warnings, gap := newEvents(v1.EventTypeWarning), time.Since(last)
				switch {
				case warnings > 1, warnings == 1 && gap < due-time.Minute:
					w.Fatalf("%d warnings came only %s after the last", warnings, gap)
				case warnings == 1:
					last = time.Now()
				case gap > due+tc.askedEvery:
					w.Fatalf("there has been no warning for %s", gap)
				}
			}
		})
	}
}

func TestOnlyWarningsAreRepeated(t *testing.T) {
	withCache(t, func(w *world) {
		newEvents := w.recordEvents()
		w.fleet("up", 1, "", ready)
		w.stopServers(w.fleet("off", 1, "")...)
		w.add(oldNode("foreign", fake.ProviderID("other://1")))
		w.start()

		w.after(2 * time.Hour)
		if got := newEvents(""); got != 2 {
			w.Errorf("got %d events, want one for the stopped node and one for the foreign one", got)
		}
	})
}

func TestAThrottleAlsoStopsALookUpThatWasLastUnsupported(t *testing.T) {
	withList(t, func(w *world) {
		// The API's filter cannot express one name, and works for the others.
		w.unsupported = func(op mapper.Op, name string) bool { return op == mapper.OpLookupByName && name == "odd" }
		w.cloud.Add(fake.Server{Name: "odd"}, fake.Server{Name: "usual"})
		w.build()
		w.cloud.Inject(fake.Fault{Throttle: time.Minute, Times: 1})
		w.decides(newNode("usual"), instances.ReasonThrottled)
		w.decides(newNode("odd"), instances.ReasonServerFound)

		w.cloud.ResetCalls()
		d := w.ccm.Decide(w.Context(), newNode("usual"))
		if calls := w.cloud.Calls(); len(calls) > 0 || d.Reason != instances.ReasonThrottled {
			w.Errorf("while throttled, %v was sent and the reason is %s", calls, d.Reason)
		}
	})
}
