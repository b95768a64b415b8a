package instances_test

// The request budget: "make budget" prints it, and docs/dev/performance.md explains it.

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

var printBudget = flag.Bool("budget", false, "also run each budget case with no cache, and print the table")

// A measure is a count of requests, and perhaps a time that has a bar too.
type measure struct {
	requests int
	time     time.Duration
}

type budgetCase struct {
	id, what string
	page     int
	bars     []measure
	run      func(*world) []measure
}

var budget = []budgetCase{
	{"A1", "sweep of 5,000 nodes: first, later", 1000, []measure{{requests: 15}, {requests: 5}}, sweeps},
	{"A2", "the same", 50, []measure{{requests: 110}, {requests: 100}}, sweeps},
	{"B1", "50 of 500 nodes stopped, 1 h", 1000, []measure{{requests: 135}}, steady(450, 50, 0)},
	{"B2", "the same", 50, []measure{{requests: 1250}}, steady(450, 50, 0)},
	{"C1", "5 nodes among 10,000 servers, 1 h", 50, []measure{{requests: 65}}, steady(5, 0, 9995)},
	{"C2", "the same, one stopped", 50, []measure{{requests: 185}}, steady(4, 1, 9995)},
	{"D1", "1,000 nodes join in 10 s with provider IDs; longest wait", 1000,
		[]measure{{25, 6 * time.Second}}, joins(1000, 10*time.Second, withProviderID)},
	{"D1n", "the same by name", 1000, []measure{{1025, 6 * time.Second}}, joins(1000, 10*time.Second, byName)},
	{"D2", "1,000 nodes join in 10 min with provider IDs; longest wait", 1000,
		[]measure{{150, 6 * time.Second}}, joins(1000, 10*time.Minute, withProviderID)},
	{"D2n", "the same by name", 1000, []measure{{1150, 6 * time.Second}}, joins(1000, 10*time.Minute, byName)},
	{"D3", "one node joins", 1000, []measure{{2, 20 * time.Millisecond}}, joins(1, 0, byName)},
	{"E", "500 of 1,000 servers vanish; until all Nodes are gone", 1000, []measure{{1100, 150 * time.Second}}, vanish},
	{"F1", "20 silent nodes match no server, 1 h", 1000, []measure{{requests: 800}}, unclaimed},
	{"F2", "20 silent nodes, blind backend, 1 h", 1000, []measure{{requests: 800}}, blinded},
	{"G1", "API fails for 10 min, 200 nodes not Ready", 1000,
		[]measure{{requests: 200}}, outage(fake.Fault{Err: errAPI})},
	{"G2", "API throttles for 10 min", 1000, []measure{{requests: 200}}, outage(fake.Fault{Throttle: 10 * time.Second})},
	{"G3", "API hangs for 10 min; longest pass", 1000,
		[]measure{{200, 100 * time.Second}}, outage(fake.Fault{Hang: true})},
	{"H", "a list takes 50 s, 5,000 nodes, 1 h", 50, []measure{{requests: 1150}}, slowList},
	{"I", "G1 on a backend that has only List", 1000, []measure{{requests: 200}}, listOnlyOutage},
	{"J", "2,000 nodes, and ForNode once a minute, 1 h", 50, []measure{{requests: 600}}, loadBalancerCalls},
	{"K", "10 stopped among 10,000 servers; the last page fails, 1 h", 100,
		[]measure{{requests: 2000}}, lastPageFails},
	{"P", "10 Nodes are gone, but a finalizer keeps them, 1 h", 1000, []measure{{requests: 600}}, finalized},
}

func TestBudget(t *testing.T) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CASE\t\tPAGE\tREQUESTS\tBAR\tNO CACHE")
	cases := slices.Concat(budget, scopesBudget)
	if testing.Short() {
		// The rest take minutes under the race detector. "make test" runs them without it.
		quick := []string{"C1", "C2", "D1", "D3", "E", "F1", "F2", "G1", "K", "P", "Q3", "Q4"}
		cases = slices.DeleteFunc(cases, func(c budgetCase) bool { return !slices.Contains(quick, c.id) })
	}
	for _, c := range cases {
		t.Run(c.id, func(t *testing.T) {
			if !*printBudget {
				t.Parallel() // The table needs them in order.
			}
			run := func(o instances.Options) (got []measure) {
				inWorld(t, o, true, func(w *world) {
					w.cloud.SetPageSize(c.page)
					w.cloud.Inject(fake.Fault{Latency: 20 * time.Millisecond})
					got = c.run(w)
				})
				return got
			}
			got := run(instances.Options{})
			for i, bar := range c.bars {
				if got[i].requests == 0 || got[i].requests > bar.requests || bar.time > 0 && got[i].time > bar.time {
					t.Errorf("%s: measured %s, and the bar is %s", c.what, c.show(got), c.show(c.bars))
				}
			}
			if *printBudget {
				noCache := run(instances.Options{MaxStaleness: mapper.Off})
				fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\n",
					c.id, c.what, c.page, c.show(got), c.show(c.bars), c.show(noCache))
			}
		})
	}
	if *printBudget {
		must(t, table.Flush())
	}
}

func (c budgetCase) show(measures []measure) string {
	var parts []string
	for _, m := range measures {
		if parts = append(parts, fmt.Sprint(m.requests)); c.bars[0].time > 0 {
			parts = append(parts, fmt.Sprintf("%.4g s", m.time.Seconds()))
		}
	}
	return strings.Join(parts, ", ")
}

// startCold starts the CCM with nothing cached.
func (w *world) startCold() {
	w.build()
	must(w, w.Start(w.ccm))
}

func (w *world) spent(d time.Duration) []measure {
	w.after(d)
	return []measure{{requests: len(w.cloud.ResetCalls())}}
}

func sweeps(w *world) []measure {
	w.fleet("n", 5000, "", ready)
	w.startCold()
	return append(w.spent(4*time.Minute), w.spent(5*time.Minute)...)
}

func steady(up, stopped, strangers int) func(*world) []measure {
	return func(w *world) []measure {
		w.fleet("up", up, "", ready)
		for _, name := range w.fleet("off", stopped, "") {
			w.cloud.Stop(name)
		}
		for i := range strangers {
			w.cloud.Add(fake.Server{Name: fmt.Sprint("stranger", i)})
		}
		w.startCold()
		got := w.spent(time.Hour)
		for _, node := range w.Nodes() {
			if tainted := len(node.Spec.Taints) == 1; tainted != strings.HasPrefix(node.Name, "off") {
				w.Errorf("node %s has the taints %v", node.Name, node.Spec.Taints)
			}
		}
		return got
	}
}

// timed tells when each node first got its metadata.
type timed struct {
	*adapter
	answered func(name string)
}

func (t timed) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	metadata, err := t.adapter.InstanceMetadata(ctx, node)
	if err == nil && mapper.Uninitialized(node) {
		t.answered(node.Name)
	}
	return metadata, err
}

func byName(name string) *v1.Node { return newNode(name) }

func withProviderID(name string) *v1.Node { return newNode(name, fake.ProviderID("fake://"+name)) }

// joins creates each server just before its node registers, so that no list is early enough.
func joins(n int, over time.Duration, node func(name string) *v1.Node) func(*world) []measure {
	return func(w *world) []measure {
		var mu sync.Mutex
		var longest time.Duration
		joined := map[string]time.Time{}
		w.build()
		must(w, w.Start(timed{w.ccm, func(name string) {
			mu.Lock()
			defer mu.Unlock()
			longest = max(longest, time.Since(joined[name]))
		}}))
		w.after(time.Second)
		for i := range n {
			name := fmt.Sprintf("n%04d", i)
			w.cloud.Add(fake.Server{Name: name})
			mu.Lock()
			joined[name] = time.Now()
			mu.Unlock()
			w.add(node(name))
			// A kubelet turns Ready once its network is up.
			time.AfterFunc(20*time.Second, func() { _ = w.UpdateStatus(name, ready) })
			time.Sleep(over / time.Duration(n+1)) // an odd step, so that no join ties with a timer
		}
		w.after(25 * time.Second)
		for name := range joined {
			w.initialized(name, "fake://"+name)
		}
		mu.Lock()
		defer mu.Unlock()
		return []measure{{len(w.cloud.Calls()), longest}}
	}
}

func vanish(w *world) []measure {
	w.fleet("up", 500, "", ready)
	dead := w.fleet("dead", 500, "")
	for _, name := range dead {
		w.cloud.Remove(name)
	}
	start := time.Now()
	for w.startCold(); len(w.Nodes()) > 500 && time.Since(start) < 10*time.Minute; {
		w.after(5 * time.Second)
	}
	w.deleted(dead...)
	return []measure{{len(w.cloud.Calls()), time.Since(start)}}
}

func unclaimed(w *world) []measure {
	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprint("n", i))
		w.add(oldNode(names[i], fake.ProviderID("")))
	}
	w.fleet("up", 3, "", ready)
	w.startCold()
	defer w.kept(names...)
	return w.spent(time.Hour)
}

func blinded(w *world) []measure {
	w.fleet("up", 3, "", ready)
	defer w.kept(w.fleet("n", 20, "")...)
	w.cloud.Inject(fake.Fault{Blind: true})
	w.startCold()
	return w.spent(time.Hour)
}

// passes tells when the lifecycle loop asks about a node, and when it has its answer.
type passes struct {
	*adapter
	asked func(begin, end time.Time)
}

func (p passes) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	defer func(begin time.Time) { p.asked(begin, time.Now()) }(time.Now())
	return p.adapter.InstanceExists(ctx, node)
}

func outage(f fake.Fault) func(*world) []measure {
	return func(w *world) []measure {
		names := w.fleet("n", 200, "")
		var mu sync.Mutex
		var passBegin, lastEnd time.Time
		var longest time.Duration
		f.For = 10 * time.Minute
		w.cloud.Inject(f)
		w.build()
		must(w, w.Start(passes{w.ccm, func(begin, end time.Time) {
			mu.Lock()
			defer mu.Unlock()
			if begin.Sub(lastEnd) > time.Second { // the loop rests for 5 s between passes
				passBegin = begin
			}
			lastEnd, longest = end, max(longest, end.Sub(passBegin))
		}}))
		got := w.spent(f.For - time.Millisecond)
		w.after(6 * time.Minute)
		w.answers(w.Node(names[0]), false)
		w.kept(names...)
		mu.Lock()
		defer mu.Unlock()
		got[0].time = longest
		return got
	}
}

func slowList(w *world) []measure {
	w.fleet("n", 5000, "", ready)
	w.cloud.Inject(fake.Fault{Op: mapper.OpList, Latency: 480 * time.Millisecond}) // 100 pages of 500 ms
	w.startCold()
	return w.spent(time.Hour)
}

func listOnlyOutage(w *world) []measure {
	w.onlyList()
	return outage(fake.Fault{Err: errAPI})(w)
}

func loadBalancerCalls(w *world) []measure {
	names := w.fleet("n", 2000, "", ready)
	w.startCold()

	// The calls come at half past each minute, so that none ties with a sweep.
	for _, name := range names[:60] {
		w.after(30 * time.Second)
		_, err := w.ccm.Mapper().ForNode(w.Context(), w.Node(name))
		must(w, err)
		w.after(30 * time.Second)
	}
	return w.spent(0)
}

func lastPageFails(w *world) []measure {
	w.list = func(o mapper.ListOptions) ([]fake.Server, string, error) {
		page, next, err := w.cloud.List(w.Context(), o)
		if err == nil && next == "" {
			return nil, "", errAPI
		}
		return page, next, err
	}
	return steady(0, 10, 9990)(w)
}

func finalized(w *world) []measure {
	w.fleet("up", 3, "", ready)
	dead := w.fleet("dead", 10, "", func(node *v1.Node) { node.Finalizers = []string{"example.com/drain"} })
	for _, name := range dead {
		w.cloud.Remove(name)
	}
	w.startCold()
	got := w.spent(time.Hour)

	w.kept(dead...)
	for _, name := range dead {
		if w.Node(name).DeletionTimestamp == nil {
			w.Errorf("node %s was never called gone", name)
		}
	}
	return got
}
