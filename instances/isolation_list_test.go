package instances_test

// Lists that are long, fail or have unreadable records do not harm healthy nodes.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// longAccount has 10 stopped nodes in an account of 200 pages. Its quota is enough for a plain
// adapter's 4 requests a second, but not for one list.
func (w *world) longAccount() {
	w.addHealthyNodes()
	w.stopServers(w.regionalFleet("off", 10, "west", "a")...)
	w.strangers(385)
	w.cloud.SetPageSize(2)
	w.cloud.Inject(fake.Fault{Latency: 20 * time.Millisecond})
	w.cloud.SetQuota(fake.Quota{Burst: 120, PerSecond: 5, RetryAfter: time.Minute})
}

func TestAListLongerThanTheQuotaDoesNotDelayHealthyNodes(t *testing.T) {
	for _, lead := range []time.Duration{10 * time.Second, 7 * time.Minute} {
		t.Run(fmt.Sprint("after ", lead), func(t *testing.T) {
			inWorld(t, cached, true, func(w *world) {
				w.longAccount()
				w.startCold()
				w.after(lead)

				w.servesHealthyNodes()
			})
		})
	}
}

func TestOurOwnListsNeverCauseAThrottle(t *testing.T) {
	inWorld(t, cached, true, func(w *world) {
		var throttles atomic.Int64
		w.options.Hooks.OnRequest = func(r mapper.Request) {
			if errors.Is(r.Err, mapper.ErrThrottled) {
				throttles.Add(1)
			}
		}
		w.longAccount()
		w.startCold()

		w.after(time.Hour)
		if throttles.Load() > 0 || w.listsBegun() > 20 {
			w.Errorf("in an hour, %d lists were begun and %d requests were throttled; want at most 20, and none",
				w.listsBegun(), throttles.Load())
		}
	})
}

func TestAThrottledListIsNotRepeatedBeforeItsRetryAfter(t *testing.T) {
	const retryAfter = 2 * time.Minute
	inWorld(t, cached, true, func(w *world) {
		var lists requestLog
		w.options.Hooks.OnRequest = func(r mapper.Request) {
			if r.Op == mapper.OpList {
				lists.add(r)
			}
		}
		stopped := w.fleet("off", 20, "")
		w.stopServers(stopped...)
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Throttle: retryAfter})
		w.startCold()

		start := time.Now()
		for _, name := range stopped {
			w.taintedWithin(serveLimit-time.Since(start), name)
		}
		w.after(20 * time.Minute)

		_, sent := lists.take()
		var gaps []time.Duration
		for i := 1; i < len(sent); i++ {
			gaps = append(gaps, sent[i].Sub(sent[i-1]))
		}
		if len(gaps) == 0 || slices.Min(gaps) < retryAfter || gaps[len(gaps)-1] < 2*retryAfter {
			w.Errorf("the lists were %v apart, want at least %s, and twice that in the end", gaps, retryAfter)
		}
	})
}

// addUnreadable adds a server whose record has this name and no ID.
func (w *world) addUnreadable(name string) {
	w.cloud.Add(fake.Server{ID: "unreadable", Name: name})
	w.identify = func(s fake.Server, identity *mapper.Identity) {
		if s.ID == "unreadable" {
			identity.ID = fake.IDs.ID("")
		}
	}
}

func TestAnUnrelatedUnreadableRecordBlocksNoNode(t *testing.T) {
	withList(t, func(w *world) {
		w.onlyList()
		w.addHealthyNodes()
		w.addUnreadable("unrelated")
		w.start()
		w.after(time.Minute)

		w.servesHealthyNodes()
	})
}

func TestAnUnreadableRecordBlocksTheNodeOfItsName(t *testing.T) {
	t.Run("from deletion", func(t *testing.T) {
		withList(t, func(w *world) {
			w.onlyList()
			w.addHealthyNodes()
			w.addUnreadable("paused")
			w.add(oldNode("paused"))
			w.start()

			w.keptFor(pastHold, "paused")
		})
	})
	everyWay(t, "from being bound to a namesake", func(w *world) {
		w.addUnreadable("w")
		w.cloud.Add(fake.Server{ID: "namesake", Name: "w"})
		w.start()

		w.add(newNode("w"))
		for range 12 {
			w.after(10 * time.Second)
			w.warm()
		}
		w.uninitialized("w")
	})
}

func TestANamelessUnreadableRecordBlocksOnlyAbsenceByList(t *testing.T) {
	t.Run("with only a list", func(t *testing.T) {
		withList(t, func(w *world) {
			w.onlyList()
			w.addHealthyNodes()
			w.addUnreadable("")
			w.add(oldNode("paused"))
			w.start()

			w.cloud.Add(fake.Server{Name: "joins"})
			w.add(newNode("joins", ready))
			w.initializedWithin(serveLimit, "joins", "fake://joins")

			w.cloud.Stop("healthy0")
			w.setStatus(silent, "healthy0")
			w.taintedWithin(serveLimit, "healthy0")

			w.keptFor(pastHold, "paused")
		})
	})
	t.Run("with look-ups", func(t *testing.T) {
		withList(t, func(w *world) {
			w.addHealthyNodes()
			w.addUnreadable("")
			w.start()

			w.servesHealthyNodes()
		})
	})
}

// slowController takes time over each node that it initializes, as with a real API server.
type slowController struct {
	*adapter
	perNode time.Duration
}

func (s slowController) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	metadata, err := s.adapter.InstanceMetadata(ctx, node)
	if err == nil && mapper.Uninitialized(node) {
		time.Sleep(s.perNode)
	}
	return metadata, err
}

// joinAtOnce creates servers, has their Ready nodes join, and waits until all are initialized.
func (w *world) joinAtOnce(n int, limit time.Duration) {
	w.Helper()
	var waiting []string
	for i := range n {
		name := fmt.Sprintf("joins%04d", i)
		w.cloud.Add(fake.Server{Name: name})
		waiting = append(waiting, name)
	}
	for _, name := range waiting {
		w.add(newNode(name, ready))
	}

	allInitialized := func() bool {
		waiting = slices.DeleteFunc(waiting, w.isInitialized)
		return len(waiting) == 0
	}
	if !w.waitFor(limit, allInitialized) {
		w.Fatalf("%d of %d nodes still wait after %s and %d lists", len(waiting), n, limit, w.listsBegun())
	}
}

func TestLargeJoinQueueKeepsPaceWithAPlainAdapter(t *testing.T) {
	const (
		nodes   = 1000
		perNode = 150 * time.Millisecond
		latency = 20 * time.Millisecond
	)
	inWorld(t, cached, true, func(w *world) {
		w.cloud.SetPageSize(nodes)
		w.cloud.Inject(fake.Fault{Latency: latency})
		w.build()
		must(w, w.Start(slowController{w.ccm, perNode}))
		w.after(time.Second)

		w.joinAtOnce(nodes, nodes*(perNode+latency)+serveLimit)
	})
}

func TestNodesThatJoinTogetherShareASlowList(t *testing.T) {
	const pages = 126
	inWorld(t, cached, true, func(w *world) {
		w.options.RequestsPerSecond = 1
		w.unsupported = func(op mapper.Op, _ string) bool { return op == mapper.OpLookupByName }
		w.cloud.SetPageSize(1)
		w.strangers(pages - 30)
		w.startCold()
		w.after(time.Second)

		// Each match from a list is confirmed by a direct read, which takes its second of the rate too.
		w.joinAtOnce(30, (2*pages+30)*time.Second+serveLimit)
		if lists := w.listsBegun(); lists > 2 {
			w.Errorf("30 nodes took %d lists, want 2 at most", lists)
		}
	})
}
