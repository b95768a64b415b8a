package scenario

// What the lifecycle loop gets from its polls, and what they cost.

import (
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/mapper"
)

// byHand leaves the polls to the story.
var byHand = fakecluster.Options{MonitorPeriod: never}

func TestNoPollFailsOnASlowAPIWithoutList(t *testing.T) {
	bothWays(t, besidePlain(t, func(w *world) {
		names := w.zone("a", 53)
		w.backend = w.cloud.WithoutList()
		w.slowDown(500 * time.Millisecond)
		w.start()
		w.powerOff(names[:50]...)
		w.inTime(tainted(names[:50]...))
		w.after(10 * time.Minute)
		if !w.plain.recording {
			w.gaveNoError()
		}
	}))
}

// From v0.37 on, the lifecycle loop can have several workers.
func TestNoPollFailsWithTenWorkers(t *testing.T) {
	for _, perRequest := range []time.Duration{500 * time.Millisecond, 2 * time.Second} {
		t.Run(perRequest.String(), func(t *testing.T) {
			bothWaysIn(t, byHand, func(w *world) {
				stopped := w.zone("a", 53)[:50]
				w.backend = w.cloud.WithoutList()
				w.slowDown(perRequest)
				w.start()
				w.powerOff(stopped...)

				poll := func(i int) {
					node := w.Node(stopped[i])
					exists, err := w.ccm.InstanceExists(w.Context(), node)
					if err != nil {
						return
					}
					if shutdown, err := w.ccm.InstanceShutdown(w.Context(), node); !exists || err == nil && !shutdown {
						w.Errorf("node %s: exists is %t, and shutdown %t", node.Name, exists, shutdown)
					}
				}
				for start := time.Now(); time.Since(start) < 10*time.Minute; time.Sleep(loopPeriod) {
					workqueue.ParallelizeUntil(w.Context(), 10, len(stopped), poll)
				}
				w.gaveNoError()
			})
		})
	}
}

// The work is counted in calls of the provider's functions of a Node. BenchmarkAThirdVanishes in
// package instances has the CPU time.
func TestWorkIsLinearWhenAZoneVanishes(t *testing.T) {
	work := func(nodes int) int64 {
		var calls atomic.Int64
		run(t, func(w *world) {
			w.options.Exclude = func(*v1.Node) bool {
				calls.Add(1)
				return false
			}
			w.backend = w.cloud.With(fake.Methods{FailureDomain: func(node *v1.Node) string {
				calls.Add(1)
				return node.Labels[v1.LabelTopologyZone]
			}})
			w.cloud.SetPageSize(1000)
			w.zone("b", 3)
			names := w.zone("a", nodes)
			w.start()
			w.kill(names...)

			calls.Store(0)
			w.keptFor(2*time.Minute, names[0])
		})
		return calls.Load()
	}

	nodes := 5000
	if testing.Short() {
		nodes = 500
	}
	small, large := work(nodes/10), work(nodes)
	if small == 0 || large > 15*small {
		t.Errorf("%d Nodes took %d calls, and ten times as many took %d", nodes/10, small, large)
	}
}

// A look-up that outlasts its poll may find a server gone. By the next poll that can be out of date.
func TestGoneIsCheckedWhenItIsHandedOut(t *testing.T) {
	const slow = 20 * time.Second
	for name, c := range map[string]struct {
		change   func(w *world, name string)
		wantGone bool
	}{
		"nothing changes": {func(*world, string) {}, true},
		"it is excluded":  {func(w *world, name string) { w.edit(name, fake.Label("site", "edge")) }, false},
		"it reports":      {func(w *world, name string) { w.resume(name) }, false},
		"it is another Node": {func(w *world, name string) {
			w.must(w.Delete(name))
			w.must(w.Add(nodeOf(w.recreate("a", name)[0], fake.Ready(v1.ConditionUnknown))))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			bothWaysIn(t, byHand, func(w *world) {
				name := w.zone("a", 3)[0]
				w.options.ExcludeSelector = "site=edge"
				w.backend = w.cloud.WithoutList()
				w.start()
				w.cloud.Terminate(oldID(name))
				w.silence(name)

				w.cloud.Inject(fake.Fault{ID: oldID(name), Op: mapper.OpLookupByID, Latency: slow, Times: 1})
				lookUpEnds := time.Now().Add(slow + latency)
				_, _ = w.ccm.InstanceExists(w.Context(), w.Node(name)) // It may or may not wait for the look-up.
				w.after(time.Until(lookUpEnds) + time.Second)

				// The loop's copy of a Node is as old as its pass.
				before := w.Node(name)
				c.change(w, name)
				w.after(time.Second)
				for _, node := range []*v1.Node{before, w.Node(name)} {
					exists, err := w.ccm.InstanceExists(w.Context(), node)
					if gone := err == nil && !exists; gone != c.wantGone {
						w.Errorf("exists is %t, with the error %v", exists, err)
					}
				}
			})
		})
	}
}
