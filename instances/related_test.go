package instances_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// networked gets its addresses from a second API. There, each "server" is a port: its type is the
// server that it belongs to, and its zone is its IP.
type networked struct {
	*fake.Backend
	ports   *mapper.Related[string]
	flavors *mapper.Related[string]
}

func newNetworked(servers, network *fake.Backend) networked {
	page := func(ctx context.Context, o mapper.ListOptions) (map[string][]string, string, error) {
		ports, next, err := network.List(ctx, o)
		byServer := map[string][]string{}
		for _, port := range ports {
			byServer[port.Type] = append(byServer[port.Type], port.Zone)
		}
		return byServer, next, err
	}
	one := func(ctx context.Context, key string) (ips []string, _ error) {
		ports, err := network.LookupByName(ctx, mapper.Query{Name: key + "/"})
		for _, port := range ports {
			ips = append(ips, port.Zone)
		}
		return ips, err
	}
	flavor := func(_ context.Context, key string) ([]string, error) { return []string{"name-of-" + key}, nil }
	return networked{
		Backend: servers,
		ports:   mapper.NewRelated("ports", one, page),
		flavors: mapper.NewRelated("flavors", flavor, nil).Shared(time.Hour),
	}
}

func (n networked) Metadata(ctx context.Context, _ *v1.Node, s fake.Server) (instances.Metadata, error) {
	ips, err := n.ports.Get(ctx, s.ID)
	if err != nil {
		return instances.Metadata{}, err
	}
	flavor, err := n.flavors.Get(ctx, s.Type)
	if err != nil {
		return instances.Metadata{}, err
	}
	return instances.Metadata{Type: flavor[0], Addresses: internal(ips...)}, nil
}

func port(server string, n int, ip string) fake.Server {
	return fake.Server{ID: fmt.Sprint(n, "-", server), Name: server + "/", Type: server, Zone: ip}
}

// requestLog counts requests by operation, and notes when each that is no Metadata call ended.
type requestLog struct {
	mu     sync.Mutex
	counts map[mapper.Op]int
	times  []time.Time
}

func (l *requestLog) add(r mapper.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.Op == mapper.OpMetadata {
		return
	}
	if l.counts == nil {
		l.counts = map[mapper.Op]int{}
	}
	l.counts[r.Op]++
	l.times = append(l.times, time.Now())
}

func (l *requestLog) take() (map[mapper.Op]int, []time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts, times := maps.Clone(l.counts), l.times
	l.counts, l.times = nil, nil
	return counts, times
}

func withPorts(t *testing.T, name string, o instances.Options, story func(*world, *fake.Backend, *requestLog)) {
	t.Run(name, func(t *testing.T) {
		log, network := &requestLog{}, fake.New()
		o.Hooks.OnRequest = log.add
		inWorld(t, o, true, func(w *world) {
			for i, name := range w.fleet("n", 40, "", ready) {
				network.Add(port(name, 1, fmt.Sprint("10.0.1.", i)), port(name, 2, fmt.Sprint("10.0.2.", i)))
			}
			network.SetPageSize(50) // A server's two ports are on different pages.
			w.ccm = newAdapter(w, newNetworked(w.cloud, network), w.options)
			must(w, w.Start(w.ccm))
			w.after(time.Minute)
			story(w, network, log)
		})
	})
}

func TestRelatedResources(t *testing.T) {
	withPorts(t, "a sweep costs pages", cached, func(w *world, _ *fake.Backend, log *requestLog) {
		first, _ := log.take()
		w.after(5 * time.Minute)
		later, _ := log.take()
		want := []map[mapper.Op]int{
			{"list": 1, "ports_list": 2, "flavors": 1},
			{"list": 1, "ports_list": 2},
		}
		if diff := cmp.Diff(want, []map[mapper.Op]int{first, later}); diff != "" {
			w.Error(diff)
		}
		for i := range 40 {
			want := internal(fmt.Sprint("10.0.1.", i), fmt.Sprint("10.0.2.", i))
			if got := w.Node(fmt.Sprint("n", i)).Status.Addresses; !slices.Equal(got, want) {
				w.Errorf("node %d has %v, want %v", i, got, want)
			}
		}
	})
	withPorts(t, "without the cache every read is fresh", uncached, func(w *world, _ *fake.Backend, log *requestLog) {
		got, _ := log.take()
		if diff := cmp.Diff(map[mapper.Op]int{"lookup_by_id": 40, "ports": 40, "flavors": 40}, got); diff != "" {
			w.Error(diff)
		}
	})
	withPorts(t, "a joining node never gets its predecessor's", cached, func(w *world, network *fake.Backend, log *requestLog) {
		w.after(4*time.Minute + time.Second) // The sweep has just filled the cache.
		log.take()
		network.Add(port("n0", 1, "10.9.9.9"))
		network.Remove("2-n0")
		must(w, w.Delete("n0"))
		w.add(newNode("n0", ready))
		w.after(time.Second)
		if got := w.initialized("n0", "fake://n0").Status.Addresses; !slices.Equal(got, internal("10.9.9.9")) {
			w.Errorf("got %v", got)
		}
		if got, _ := log.take(); got["flavors"] > 0 {
			w.Errorf("a shared resource was read again: %v", got)
		}
	})
	withPorts(t, "their throttle stops only themselves", cached, func(w *world, network *fake.Backend, _ *requestLog) {
		network.Inject(fake.Fault{Throttle: 5 * time.Minute})
		network.ResetCalls()
		w.after(4*time.Minute + 40*time.Second)
		// One refusal stops the list, and two stop the reads by key.
		if calls := network.Calls(); len(calls) != 3 {
			w.Errorf("the throttled API got %v, want a list and two reads", calls)
		}
		_, err := w.ccm.InstanceMetadata(w.Context(), w.Node("n1"))
		if mentions(w, fmt.Sprint(err), `the ports of "n1"`); !errors.Is(err, mapper.ErrThrottled) {
			w.Errorf("got %v, want it throttled", err)
		}

		w.cloud.Stop("n2")
		w.setStatus(silent, "n2")
		w.taintedWithin(35*time.Second, "n2") // Its record is cached for 30 s.
	})
	withPorts(t, "a list that hangs leaves time for a direct read", cached, func(w *world, network *fake.Backend, _ *requestLog) {
		network.Inject(fake.Fault{Op: mapper.OpList, Hang: true})
		for i := range 40 {
			network.Add(port(fmt.Sprint("n", i), 1, fmt.Sprint("10.0.3.", i)))
		}
		w.after(4*time.Minute + 20*time.Second)
		for i := range 40 {
			if got := w.Node(fmt.Sprint("n", i)).Status.Addresses[0].Address; got != fmt.Sprint("10.0.3.", i) {
				w.Errorf("node %d has %s", i, got)
			}
		}
	})
	limited := instances.Options{MaxStaleness: mapper.Off, RequestsPerSecond: 5}
	withPorts(t, "they share the request rate", limited, func(w *world, _ *fake.Backend, log *requestLog) {
		_, times := log.take()
		if took := times[len(times)-1].Sub(times[0]).Round(time.Second); len(times) != 120 || took != 23*time.Second {
			w.Errorf("%d requests took %s of virtual time, want 120 in 23s", len(times), took)
		}
	})
}

func TestARelatedKeyIsAnyText(t *testing.T) {
	echo := mapper.NewRelated("echo", func(_ context.Context, key string) ([]string, error) { return []string{key}, nil }, nil)
	keys := []string{"", ".", "a/b", `"a" b%20`, "é\x00"}
	var got []string
	a := newAdapter(t, describedBy{fake.New(fake.Server{Name: "n"}), func(ctx context.Context) error {
		for _, key := range keys {
			items, err := echo.Get(ctx, key)
			if err != nil {
				return err
			}
			got = append(got, items...)
		}
		return nil
	}}, cached)
	_, err := a.InstanceMetadata(t.Context(), oldNode("n"))
	if must(t, err); !slices.Equal(got, keys) {
		t.Errorf("got %q, want %q", got, keys)
	}
	if items, err := echo.Get(t.Context(), "outside"); err != nil || items[0] != "outside" {
		t.Errorf("outside Metadata: %v, %v", items, err)
	}
}

// describedBy has a Metadata that only runs a function.
type describedBy struct {
	*fake.Backend
	metadata func(context.Context) error
}

func (d describedBy) Metadata(ctx context.Context, _ *v1.Node, _ fake.Server) (instances.Metadata, error) {
	return instances.Metadata{}, d.metadata(ctx)
}

func TestAPlainMetadataCanWaitForTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := instances.Options{MaxStaleness: time.Hour, RequestsPerSecond: 1}
		a := newAdapter(t, describedBy{fake.New(fake.Server{Name: "n"}), mapper.WaitForRate}, o)
		start := time.Now()
		for range 10 {
			_, err := a.InstanceMetadata(t.Context(), oldNode("n"))
			must(t, err)
		}
		if took := time.Since(start); took != 10*time.Second {
			t.Errorf("one look-up and ten calls took %s of virtual time", took)
		}
	})
}

// annotated keeps the rest of a server's address on its Node.
type annotated struct {
	*fake.Backend
	asked *[]string
}

func (a annotated) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	project := "none"
	if node := mapper.NodeFrom(ctx); node != nil {
		project = node.Labels["project"]
	}
	*a.asked = append(*a.asked, project)
	return a.Backend.LookupByID(ctx, id)
}

func TestLookupByIDLearnsItsNode(t *testing.T) {
	var asked []string
	a := newAdapter(t, annotated{fake.New(fake.Server{Name: "w"}), &asked}, uncached)
	a.Decide(t.Context(), oldNode("w", fake.Label("project", "witness's")))
	a.Decide(t.Context(), oldNode("n", fake.Label("project", "node's")))
	_, err := a.Mapper().ForID(t.Context(), fake.IDs.ID("w"))
	must(t, err)
	if want := []string{"witness's", "node's", "witness's", "none"}; !slices.Equal(asked, want) {
		t.Errorf("got %q, want %q", asked, want)
	}
}
