package scenario

// The API lists by scale set. A set is listed, cached, throttled and fails by itself.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// scaleSet adds members to a scale set, which is a zone too, and returns their names. The scope of
// their servers is oldID(set), and that of servers which are created later is newID(set).
func (w *world) scaleSet(set string, n int) []string {
	w.Helper()
	w.backend = fake.ScaleSets{Backend: w.cloud}
	names := numbered(set+".", n)
	for _, name := range names {
		w.member(fake.Server{Name: name, Zone: set})
	}
	return names
}

// listOf is the request for the first page of a scale set.
func listOf(set string) fake.Call { return fake.Call{Op: mapper.OpList, Subject: oldID(set) + "/"} }

// sent checks the requests since the log was last reset, in any order, and resets it.
func sent(w *world, cloud *fake.Backend, want ...fake.Call) {
	w.Helper()
	if got := cloud.ResetCalls(); !maps.Equal(tally(got), tally(want)) {
		w.Errorf("got the requests %v, want %v", got, want)
	}
}

func tally(calls []fake.Call) map[fake.Call]int {
	counts := map[fake.Call]int{}
	for _, call := range calls {
		counts[call]++
	}
	return counts
}

func TestAScopeIsListedAndCachedByItself(t *testing.T) {
	run(t, func(w *world) {
		stopped := w.scaleSet("a", 20)
		w.scaleSet("b", 20)
		w.start()
		sent(w, w.cloud, listOf("a"), listOf("b"))

		w.powerOff(stopped...)
		w.inTime(tainted(stopped...))
		w.cloud.ResetCalls()
		w.after(2 * time.Minute)
		if got := tally(w.cloud.Calls()); len(got) != 1 || got[listOf("a")] < 3 || got[listOf("a")] > 4 {
			w.Errorf("got the requests %v, want a list of the stopped set every 30 seconds", got)
		}
	})
}

func TestASmallScopeIsListedToo(t *testing.T) {
	run(t, func(w *world) {
		w.scaleSet("a", 3)
		w.scaleSet("b", 5)
		w.start()
		sent(w, w.cloud, listOf("a"), listOf("b"))
	})
}

func TestScopesAreListedSideBySide(t *testing.T) {
	run(t, func(w *world) {
		var names []string
		var lists []fake.Call
		for _, set := range numbered("set", 6) {
			names = append(names, w.scaleSet(set, 10)...)
			lists = append(lists, listOf(set))
		}
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Latency: time.Second})

		// Each time, all lists have begun before the first can have ended.
		w.launch(w.adapter())
		w.after(900 * time.Millisecond)
		sent(w, w.cloud, lists...)

		w.powerOff(names...)
		for start := time.Now(); len(w.cloud.Calls()) == 0 && time.Since(start) < time.Minute; {
			w.after(100 * time.Millisecond)
		}
		w.after(500 * time.Millisecond)
		sent(w, w.cloud, lists...)
	})
}

func TestAScopeFailsByItself(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"its list is forbidden":   {Op: mapper.OpList, Err: errForbidden},
		"its list hangs":          {Op: mapper.OpList, Hang: true},
		"its list is throttled":   {Op: mapper.OpList, Throttle: time.Hour},
		"every call fails":        {Err: errAPI},
		"every call hangs":        {Hang: true},
		"every call is throttled": {Throttle: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				troubled, stopped, mixed := w.scaleSet("a", 20), w.scaleSet("b", 20), w.scaleSet("c", 3)
				w.start()

				w.cloud.ResetCalls()
				fault.Scope = oldID("a")
				w.cloud.Inject(fault)
				w.powerOff(troubled...)
				if fault.Op == mapper.OpList {
					w.inTime(tainted(troubled...))
				}
				w.after(time.Minute)

				w.destroy(mixed[0])
				w.powerOff(stopped...)
				w.inTime(tainted(stopped...), deleted(mixed[0]), initialized(w.join("c", "c.joiner")...))
				w.keptFor(5*time.Minute, troubled...)

				_, direct := w.requests(mapper.OpLookupByID)
				if slices.ContainsFunc(stopped, func(name string) bool { return direct[oldID(name)] > 0 }) {
					w.Errorf("a healthy scope was read server by server: %v", direct)
				}
				if lists := tally(w.cloud.Calls())[listOf("a")]; fault.Throttle > 0 && lists != 1 {
					w.Errorf("the throttled list was sent %d times within its Retry-After", lists)
				}
			})
		})
	}
}

// withNICs gets a server's addresses from a second API, which has a record under each server's ID.
type withNICs struct {
	fake.ScaleSets
	nics *mapper.Related[v1.NodeAddress]
}

func newWithNICs(servers, network *fake.Backend) withNICs {
	one := func(ctx context.Context, id string) ([]v1.NodeAddress, error) {
		nic, err := network.LookupByID(ctx, fake.IDs.ID(id))
		return nic.Addresses, err
	}
	page := func(ctx context.Context, o mapper.ListOptions) (map[string][]v1.NodeAddress, string, error) {
		nics, next, err := network.List(ctx, o)
		byServer := map[string][]v1.NodeAddress{}
		for _, nic := range nics {
			byServer[nic.ID] = nic.Addresses
		}
		return byServer, next, err
	}
	return withNICs{fake.ScaleSets{Backend: servers}, mapper.NewRelated("nics", one, page)}
}

func (b withNICs) Metadata(ctx context.Context, _ *v1.Node, s fake.Server) (instances.Metadata, error) {
	addresses, err := b.nics.Get(ctx, s.ID)
	return instances.Metadata{Zone: s.Zone, Addresses: addresses}, err
}

func TestARelatedResourceIsListedByScope(t *testing.T) {
	run(t, func(w *world) {
		network := fake.New()
		nics := map[string]fake.Server{}
		for i, name := range slices.Concat(w.scaleSet("a", 20), w.scaleSet("b", 20)) {
			address := v1.NodeAddress{Type: v1.NodeInternalIP, Address: fmt.Sprint("10.9.0.", i+1)}
			nics[name] = fake.Server{ID: oldID(name), Addresses: []v1.NodeAddress{address}}
			network.Add(nics[name])
		}
		w.backend = newWithNICs(w.cloud, network)
		w.start()
		sent(w, network, listOf("a"), listOf("b"))
		for name, nic := range nics {
			w.within(0, addressed(name, nic))
		}

		network.Inject(fake.Fault{Op: mapper.OpList, Scope: oldID("a"), Err: errForbidden})
		w.after(sweepPeriod)
		if got := tally(network.Calls()); got[listOf("b")] != 1 || len(got) != 2+20 {
			w.Errorf("got the requests %v, want both lists and a read for each server of the forbidden one", got)
		}
		w.gaveNoError()
	})
}

func TestLoadBalancerLookupsListByScope(t *testing.T) {
	run(t, func(w *world) {
		var nodes []*v1.Node
		for _, name := range slices.Concat(w.scaleSet("a", 20), w.scaleSet("b", 20)) {
			nodes = append(nodes, w.Node(name))
		}
		lone := w.scaleSet("c", 20)[0]
		finder := w.adapter().Mapper()

		servers, errs := finder.ForNodes(w.Context(), nodes)
		w.must(errors.Join(errs...))
		for i, server := range servers {
			if server.Name != nodes[i].Name {
				w.Errorf("node %s got the server %s", nodes[i].Name, server.Name)
			}
		}
		sent(w, w.cloud, listOf("a"), listOf("b"))

		for _, node := range []*v1.Node{nodes[0], w.Node(lone)} {
			_, err := finder.ForNode(w.Context(), node)
			w.must(err)
		}
		sent(w, w.cloud, fake.Call{Op: mapper.OpLookupByID, Subject: oldID(lone)})

		if all, err := finder.All(w.Context()); err != nil || len(all) != 60 {
			w.Errorf("All gave %d servers and %v, want those of every scope", len(all), err)
		}
	})
}

func TestASuccessorInAnotherScopeIsFound(t *testing.T) {
	for _, size := range []int{2, 15, 120} {
		t.Run(fmt.Sprint(size, " servers"), func(t *testing.T) {
			run(t, func(w *world) {
				w.scaleSet("b", 3)
				workers := w.scaleSet("a", size)
				w.start()

				w.destroy(workers...)
				w.keptFor(5*time.Minute, workers...)
				successors := w.recreate("a", workers...)
				w.after(40 * time.Second)
				w.bootAll(successors)
			})
		})
	}
}
