package mapper_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

var cached = instances.Options{}

// numbered returns a cloud whose servers are "0", "1" and so on.
func numbered(n int) *fake.Backend {
	cloud := fake.New()
	for i := range n {
		cloud.Add(fake.Server{Name: fmt.Sprint(i)})
	}
	return cloud
}

func spent(t *testing.T, cloud *fake.Backend, want int) {
	t.Helper()
	if calls := cloud.ResetCalls(); len(calls) != want {
		t.Fatalf("%d requests, want %d: %v", len(calls), want, calls)
	}
}

func hasState(t *testing.T, m *mapper.Mapper[fake.Server], id string, want mapper.State) {
	t.Helper()
	if s, err := m.ForID(t.Context(), fake.IDs.ID(id)); err != nil || s.State != want {
		t.Errorf("server %s is %s (%v), want %s", id, s.State, err, want)
	}
}

func all(t *testing.T, m *mapper.Mapper[fake.Server], want int) {
	t.Helper()
	if servers, err := m.All(t.Context()); err != nil || len(servers) != want {
		t.Errorf("All gave %d servers and %v, want %d", len(servers), err, want)
	}
}

func TestCache(t *testing.T) {
	virtually(t, "a read is reused for MaxStaleness, and a miss never", func(t *testing.T) {
		cloud := numbered(1)
		m := newMapper(t, cloud, cached)
		for _, requests := range []int{2, 1, 2} {
			expect(t, m, "0", "0")
			expect(t, m, "none", "not found")
			spent(t, cloud, requests)
			time.Sleep(15 * time.Second)
		}
	})
	virtually(t, "a list goes stale", func(t *testing.T) {
		cloud := numbered(1)
		m := newMapper(t, cloud, cached)
		all(t, m, 1)
		cloud.Stop("0")
		hasState(t, m, "0", mapper.StateRunning)
		time.Sleep(30 * time.Second)
		hasState(t, m, "0", mapper.StateStopped)
	})
	virtually(t, "invalidating", func(t *testing.T) {
		cloud := numbered(2)
		m := newMapper(t, cloud, cached)
		all(t, m, 2)
		cloud.Stop("0")
		cloud.Stop("1")
		m.Invalidate(fake.IDs.ID("0"))
		hasState(t, m, "0", mapper.StateStopped)
		hasState(t, m, "1", mapper.StateRunning)
		cloud.Add(fake.Server{Name: "2"})
		all(t, m, 3)
		cloud.Start("0")
		m.Invalidate()
		hasState(t, m, "0", mapper.StateRunning)
	})
	virtually(t, "a slow read does not undo an invalidation", func(t *testing.T) {
		cloud := numbered(1)
		m := newMapper(t, cloud, cached)
		cloud.Inject(fake.Fault{Latency: 2 * time.Second, Times: 1})
		go hasState(t, m, "0", mapper.StateRunning)
		time.Sleep(time.Second)
		cloud.Stop("0")
		m.Invalidate(fake.IDs.ID("0"))
		time.Sleep(2 * time.Second)
		hasState(t, m, "0", mapper.StateStopped)
	})
	virtually(t, "a slow list never overwrites a newer read, even a forgotten one", func(t *testing.T) {
		cloud := numbered(5)
		cloud.SetPageSize(1)
		cloud.Inject(fake.Fault{Op: mapper.OpList, Latency: 25 * time.Second})
		m := newMapper(t, cloud, cached)
		go all(t, m, 5)
		time.Sleep(time.Second)
		cloud.Remove("0")
		expect(t, m, "0", "not found")
		time.Sleep(100 * time.Second)
		expect(t, m, "none", "not found") // any question lets the cache forget
		time.Sleep(50 * time.Second)      // the list ended 26 s ago
		cloud.ResetCalls()
		expect(t, m, "1", "1")
		spent(t, cloud, 0)
		expect(t, m, "0", "not found")
	})
	virtually(t, "a joining node gets only reads that began after it was seen", func(t *testing.T) {
		cloud := fake.New(fake.Server{ID: "1", Name: "n"})
		m := newMapper(t, cloud, cached)
		for i, node := range []*v1.Node{fake.Node("n", fake.Age(0)), fake.Node("n", fake.Age(0)), fake.Node("n"), fake.Node("n")} {
			fake.Uninitialized()(node)
			all(t, m, 1)
			id := fmt.Sprint(i + 2)
			cloud.Replace(fmt.Sprint(i+1), fake.Server{ID: id})
			if s, err := m.ForNode(t.Context(), node); outcome(s, err) != id {
				t.Errorf("node %d got %s, want %s", i, outcome(s, err), id)
			}
		}
	})
	virtually(t, "nodes without a UID never wait for a list", func(t *testing.T) {
		m, start := newMapper(t, numbered(40), cached), time.Now()
		for i := range 40 {
			if _, err := m.ForNode(t.Context(), fake.Node(fmt.Sprint(i))); err != nil || time.Since(start) > 0 {
				t.Fatalf("node %d: %v after %s", i, err, time.Since(start))
			}
		}
	})
	virtually(t, "many nodes without provider IDs share a list", func(t *testing.T) {
		cloud := numbered(100)
		var nodes []*v1.Node
		for i := range 100 {
			nodes = append(nodes, fake.Node(fmt.Sprint(i), fake.Age(0)))
		}
		_, errs := newMapper(t, cloud, cached).ForNodes(t.Context(), nodes)
		if err := errors.Join(errs...); err != nil || len(cloud.Calls()) > 17 {
			t.Errorf("%v after %d requests", err, len(cloud.Calls()))
		}
	})
	virtually(t, "after a failed list, reads are direct for 30 s", func(t *testing.T) {
		cloud := numbered(40)
		cloud.Inject(fake.Fault{Op: mapper.OpList, Err: errAPI, Times: 1})
		m := newMapper(t, cloud, cached)
		for _, requests := range []int{1 + 40, 7 + 1} {
			for i := range 40 {
				expect(t, m, fmt.Sprint(i), fmt.Sprint(i))
			}
			spent(t, cloud, requests)
			time.Sleep(30 * time.Second)
		}
	})
}

func TestMergedLists(t *testing.T) {
	virtually(t, "one caller's cancellation does not fail the others", func(t *testing.T) {
		cloud := numbered(20)
		cloud.Inject(fake.Fault{Op: mapper.OpList, Latency: 10 * time.Second})
		m := newMapper(t, cloud, cached)
		for i := range 7 {
			expect(t, m, fmt.Sprint(i), fmt.Sprint(i))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var group sync.WaitGroup
		group.Go(func() {
			if _, err := m.ForID(ctx, fake.IDs.ID("8")); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the first caller got %v", err)
			}
		})
		synctest.Wait()
		for i := 9; i < 20; i++ {
			group.Go(func() { hasState(t, m, fmt.Sprint(i), mapper.StateRunning) })
		}
		group.Wait()
		spent(t, cloud, 7+2) // The others begin the list again.
	})
	virtually(t, "callers of All share one", func(t *testing.T) {
		cloud := numbered(3)
		cloud.Inject(fake.Fault{Latency: time.Second})
		m := newMapper(t, cloud, cached)
		var group sync.WaitGroup
		for range 5 {
			group.Go(func() { all(t, m, 3) })
			synctest.Wait()
		}
		group.Wait()
		spent(t, cloud, 1)
	})
	virtually(t, "the last caller to leave stops the list", func(t *testing.T) {
		cloud := numbered(10)
		cloud.SetPageSize(1)
		cloud.Inject(fake.Fault{Latency: time.Second})
		m := newMapper(t, cloud, cached)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		if _, err := m.All(ctx); err == nil {
			t.Error("a partial list was returned")
		}
		all(t, m, 10)
		spent(t, cloud, 12)
	})
	virtually(t, "a list that began before the question proves no absence", func(t *testing.T) {
		cloud := numbered(1)
		cloud.Inject(fake.Fault{Latency: 10 * time.Second})
		m := newMapper(t, unsupported{cloud}, cached)
		go all(t, m, 1)
		time.Sleep(time.Second)
		cloud.Add(fake.Server{Name: "new"})
		expect(t, m, "new", "new")
	})
}

func TestPauses(t *testing.T) {
	for wait, want := range map[time.Duration]time.Duration{time.Minute: time.Minute, 24 * time.Hour: time.Hour} {
		virtually(t, fmt.Sprint("throttled for ", wait), func(t *testing.T) {
			cloud := numbered(2)
			cloud.Inject(fake.Fault{Throttle: wait, Times: 1})
			m := newMapper(t, cloud, instances.Options{})
			expect(t, m, "0", "error")
			time.Sleep(want - time.Second)
			expect(t, m, "0", "paused")
			expect(t, m, "1", "1")
			spent(t, cloud, 2)
			time.Sleep(time.Second)
			expect(t, m, "0", "0")
		})
	}
	virtually(t, "an API that only fails gets trials, until one succeeds", func(t *testing.T) {
		cloud := numbered(100)
		end := cloud.Inject(fake.Fault{Err: errAPI})
		m := newMapper(t, cloud.WithoutList(), cached)
		for i := range 99 {
			if _, err := m.ForID(t.Context(), fake.IDs.ID(fmt.Sprint(i))); err == nil {
				t.Fatal("the fault ended")
			}
		}
		expect(t, m, "99", "paused")
		if sent := len(cloud.Calls()); sent > 40 {
			t.Errorf("%d of 100 look-ups were sent", sent)
		}

		end()
		time.Sleep(time.Second)
		for _, id := range []string{"0", "1", "10"} {
			expect(t, m, id, id)
		}
	})
	virtually(t, "servers that always fail do not starve the rest", func(t *testing.T) {
		cloud := numbered(100)
		for i := range 5 {
			cloud.Inject(fake.Fault{ID: fmt.Sprint(i), Err: errAPI})
		}
		m := newMapper(t, cloud.WithoutList(), cached)
		for good := 5; good < 20; good++ {
			for range 60 {
				time.Sleep(5 * time.Second)
				for i := range 5 {
					if _, err := m.ForID(t.Context(), fake.IDs.ID(fmt.Sprint(i))); err == nil {
						t.Fatal("the fault ended")
					}
				}
			}
			expect(t, m, fmt.Sprint(good), fmt.Sprint(good))
		}
	})
	virtually(t, "the request rate", func(t *testing.T) {
		m := newMapper(t, numbered(1), instances.Options{RequestsPerSecond: 2, MaxStaleness: mapper.Off})
		start := time.Now()
		for range 10 {
			expect(t, m, "0", "0")
		}
		if took := time.Since(start).Round(time.Millisecond); took != 4*time.Second {
			t.Errorf("10 requests took %s of virtual time", took)
		}
	})
}
