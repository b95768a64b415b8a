package instances_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	clientfake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A rack is a backend that costs next to nothing, so that what is measured is ours. A server
// is its index.
type rack struct{ names []string }

var rackAddresses = []v1.NodeAddress{
	{Type: v1.NodeInternalIP, Address: "10.0.0.1"},
	{Type: v1.NodeExternalIP, Address: "192.0.2.1"},
	{Type: v1.NodeHostName, Address: "n"},
}

func (rack) LookupByID(context.Context, providerid.ID) (int, error) { return 0, errors.ErrUnsupported }
func (rack) LookupByName(context.Context, mapper.Query) ([]int, error) {
	return nil, errors.ErrUnsupported
}
func (rack) State(int) mapper.State { return mapper.StateRunning }
func (r rack) Identify(i int) mapper.Identity {
	return mapper.Identity{ID: fake.IDs.ID(r.names[i]), Name: r.names[i]}
}

func (r rack) List(context.Context, mapper.ListOptions) (all []int, _ string, _ error) {
	for i := range r.names {
		all = append(all, i)
	}
	return all, "", nil
}

func (rack) Metadata(context.Context, *v1.Node, int) (instances.Metadata, error) {
	return instances.Metadata{Type: "m5.large", Region: "north", Zone: "north-a", Addresses: rackAddresses}, nil
}

func rackNode(name string) *v1.Node {
	node := oldNode(name, fake.Label(v1.LabelTopologyZone, "north-a"))
	node.Status.Addresses = rackAddresses
	return node
}

// feed returns informers that hold these Nodes, and the watch to send changes on. Unlike
// fakecluster it keeps nothing itself.
func feed(nodes []*v1.Node) (informers.SharedInformerFactory, *watch.FakeWatcher) {
	list, changes, client := &v1.NodeList{}, watch.NewFake(), &clientfake.Clientset{}
	for _, node := range nodes {
		list.Items = append(list.Items, *node)
	}
	client.AddReactor("list", "nodes", func(clienttesting.Action) (bool, kruntime.Object, error) {
		return true, list, nil
	})
	client.AddWatchReactor("nodes", clienttesting.DefaultWatchReactor(changes, nil))
	return informers.NewSharedInformerFactory(client, time.Hour), changes
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only ages the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// warmRack returns an adapter that has answered for every node, and its bytes for each.
func warmRack(tb testing.TB, size int) (_ *instances.Instances[int], nodes []*v1.Node, bytes int) {
	var r rack
	for i := range size {
		r.names = append(r.names, fmt.Sprintf("server-%012d", i))
		nodes = append(nodes, rackNode(r.names[i]))
	}
	factory, _ := feed(nodes)
	factory.Core().V1().Nodes().Informer()
	factory.Start(tb.Context().Done())
	factory.WaitForCacheSync(tb.Context().Done())

	before := heap()
	a, err := instances.New(r, fake.IDs, instances.Options{MaxStaleness: time.Hour})
	must(tb, err)
	a.SetInformers(factory)
	for a.Decide(tb.Context(), fake.Node("probe")).Reason == instances.ReasonNodesNotSynced {
		time.Sleep(10 * time.Millisecond)
	}
	for _, node := range nodes {
		_, err := a.InstanceMetadata(tb.Context(), node)
		must(tb, err)
	}
	return a, nodes, (heap() - before) / size
}

// BenchmarkCached asks about every node in turn, as the controllers do.
func BenchmarkCached(b *testing.B) {
	for _, size := range []int{500, 5000, 50000} {
		b.Run(fmt.Sprint("servers=", size), func(b *testing.B) {
			a, nodes, bytes := warmRack(b, size)
			b.Run("InstanceExists", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if exists, err := a.InstanceExists(b.Context(), nodes[i%size]); !exists {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(bytes), "B/server")
			})
			b.Run("InstanceMetadata", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if _, err := a.InstanceMetadata(b.Context(), nodes[i%size]); err != nil {
						b.Fatal(err)
					}
				}
			})
		})
	}
}

// A shrinkingRack has look-ups too, and only its first servers are left.
type shrinkingRack struct {
	rack
	index map[string]int // by name, which is also the ID
	left  atomic.Int64
}

func (r *shrinkingRack) LookupByID(_ context.Context, id providerid.ID) (int, error) {
	if i, ok := r.index[id.Value()]; ok && i < int(r.left.Load()) {
		return i, nil
	}
	return 0, mapper.ErrNotFound
}

func (r *shrinkingRack) LookupByName(_ context.Context, q mapper.Query) ([]int, error) {
	if i, ok := r.index[q.Name]; ok && i < int(r.left.Load()) {
		return []int{i}, nil
	}
	return nil, nil
}

func (r *shrinkingRack) List(ctx context.Context, o mapper.ListOptions) ([]int, string, error) {
	return rack{r.names[:r.left.Load()]}.List(ctx, o)
}

// BenchmarkAThirdVanishes reports the CPU time from when a third of the servers vanish until all their
// Nodes are called gone. The time for each Node should not grow with the cluster.
func BenchmarkAThirdVanishes(b *testing.B) {
	for _, c := range []struct {
		size int
		zone string // of the dead; all others are in north-a
	}{{5000, "north-a"}, {50000, "north-a"}, {5000, "whole"}, {50000, "whole"}} {
		b.Run(fmt.Sprintf("zone=%s/nodes=%d", c.zone, c.size), func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				// The virtual clock is only for tests, so it gets an empty one. Failures go to b.
				synctest.Test(&testing.T{}, func(*testing.T) {
					spent, err := loseAThird(c.size, c.zone)
					if err != nil {
						b.Error(err)
					}
					cpu += spent
				})
			}
			b.ReportMetric(0, "ns/op") // The wall time includes the set-up.
			b.ReportMetric(cpu.Seconds()*1e3/float64(b.N), "cpu-ms/op")
			b.ReportMetric(cpu.Seconds()*1e6/float64(b.N*c.size), "cpu-µs/node")
		})
	}
}

// loseAThird polls as the lifecycle loop does. A fake API server would cost more than the adapter.
func loseAThird(size int, zone string) (cpu time.Duration, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	r := &shrinkingRack{index: map[string]int{}}
	var nodes []*v1.Node
	for i := range size {
		name := fmt.Sprintf("server-%012d", i)
		r.names, r.index[name] = append(r.names, name), i
		nodes = append(nodes, rackNode(name))
		ready(nodes[i])
	}
	r.left.Store(int64(size))
	left := size - size/3
	for _, node := range nodes[left:] {
		node.Labels[v1.LabelTopologyZone] = zone
	}

	// A whole zone waits for the hold, and a short one keeps the run short.
	a, err := instances.New(r, fake.IDs, instances.Options{Deletion: instances.Deletion{BlindHold: 2 * time.Minute}})
	if err != nil {
		return 0, err
	}
	factory, changes := feed(nodes)
	a.SetInformers(factory)
	factory.Start(ctx.Done())
	time.Sleep(time.Second)
	for _, node := range nodes {
		if _, err := a.InstanceMetadata(ctx, node); err != nil {
			return 0, err
		}
	}
	time.Sleep(time.Minute)

	runtime.GC()
	before := cpuTime()
	r.left.Store(int64(left))
	var dead []*v1.Node
	for _, node := range nodes[left:] {
		node = node.DeepCopy()
		silent(node)
		changes.Modify(node)
		dead = append(dead, node)
	}
	for start := time.Now(); len(dead) > 0; {
		if time.Since(start) > 10*time.Minute {
			return 0, fmt.Errorf("%d Nodes are left after 10 minutes", len(dead))
		}
		time.Sleep(5 * time.Second)
		dead = slices.DeleteFunc(dead, func(node *v1.Node) bool {
			exists, err := a.InstanceExists(ctx, node)
			gone := err == nil && !exists
			if gone {
				changes.Delete(node)
			}
			return gone
		})
	}
	synctest.Wait()
	return cpuTime() - before, nil
}

// cpuTime returns the CPU time that the process has used, which the virtual clock does not affect.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestOverheadIsUnder1KiBAServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, _, bytes := warmRack(t, 5000); bytes < 100 || bytes >= 1024 {
			t.Errorf("%d bytes a server", bytes)
		}
	})
}

func TestMemoryFollowsLiveNodes(t *testing.T) {
	const wave, waves = 1000, 30
	for name, informed := range map[string]bool{"with a lister": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := fake.New(fake.Server{Name: "resident"})
				cloud.SetPageSize(1000)
				a := newAdapter(t, cloud, instances.Options{})
				resident := oldNode("resident", ready)
				factory, changes := feed([]*v1.Node{resident})
				factory.Core().V1().Nodes().Informer()
				factory.Start(t.Context().Done())
				if informed {
					a.SetInformers(factory)
				}
				each := func(nodes []*v1.Node, do func(*v1.Node)) {
					for _, node := range nodes {
						do(node)
					}
					synctest.Wait()
				}
				// A wave joins, and half its servers end and half vanish.
				churn := func(round int) {
					var nodes []*v1.Node
					for i := range wave {
						name := fmt.Sprint("n", round, "-", i)
						cloud.Add(fake.Server{Name: name})
						nodes = append(nodes, oldNode(name, fake.Uninitialized()))
					}
					decides := func(want ...instances.Reason) func(*v1.Node) {
						return func(n *v1.Node) {
							if !slices.Contains(want, a.Decide(t.Context(), n).Reason) {
								t.Fatalf("%+v, want %s", a.Decide(t.Context(), n), want)
							}
						}
					}
					each(nodes, func(n *v1.Node) { changes.Add(n) })
					each(nodes, decides(instances.ReasonServerFound))
					each(nodes[:wave/2], func(n *v1.Node) { cloud.Terminate(n.Name) })
					each(nodes[wave/2:], func(n *v1.Node) { cloud.Remove(n.Name) })
					time.Sleep(time.Minute)
					a.Decide(t.Context(), resident)
					each(nodes, decides(
						instances.ReasonServerTerminated, instances.ReasonConfirmingAbsence, instances.ReasonNoWitness))
					each(nodes, func(n *v1.Node) { cloud.Remove(n.Name); changes.Delete(n) })
				}
				level := func() (bytes, goroutines int) {
					for range 6 { // the sweep goes on
						time.Sleep(5 * time.Minute)
						_, err := a.InstanceMetadata(t.Context(), resident)
						must(t, err)
					}
					cloud.ResetCalls()
					synctest.Wait()
					return heap(), runtime.NumGoroutine()
				}
				// Go's maps do not shrink, and take some waves to reach their size.
				for round := range waves / 2 {
					churn(-1 - round)
					level()
				}
				bytes, goroutines := level()
				for round := range waves {
					churn(round)
					if !informed {
						level() // Only sweeps show that a wave has gone.
					}
				}
				busy := heap()
				bytesAfter, goroutinesAfter := level()
				t.Logf("heap %d KiB, then %d, then %d; goroutines %d, then %d",
					bytes>>10, busy>>10, bytesAfter>>10, goroutines, goroutinesAfter)
				// The slack is for the informer's own buffers, and is 10 bytes for each node.
				if bytesAfter > bytes+10*wave*waves || goroutinesAfter > goroutines {
					t.Error("they did not return to their level")
				}
				runtime.KeepAlive(a)
			})
		})
	}
}
