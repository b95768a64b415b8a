package instances_test

// Faults that real CCMs have had. Each runs with the cache on and off, and with and
// without a ServerLister.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
	"github.com/instancekit/instancekit/topology"
)

const sweep = 5*time.Minute + time.Second

func TestCannotSeeIsNotGone(t *testing.T) {
	for name, err := range map[string]error{
		"401": errors.New("401 Unauthorized"), "403": errors.New("403 Forbidden"), "500": errAPI,
		"429": mapper.Throttled(errors.New("429 Too Many Requests"), 0), "reset": syscall.ECONNRESET,
	} {
		everyWay(t, "every request fails with "+name, func(w *world) {
			// The hold is short, so that errors which counted as misses would delete within the story.
			w.options.Deletion.BlindHold = time.Minute
			nodes := w.fleet("n", 4, "")
			w.cloud.Inject(fake.Fault{Err: err})
			w.start()
			w.after(6 * time.Minute)
			w.kept(nodes...)
			w.allThreeFail(w.Node("n0"))
		})
	}
	everyWay(t, "another project's credentials", func(w *world) {
		nodes := slices.Concat(w.fleet("up", 2, "a", ready), w.fleet("a", 2, "a"), w.fleet("b", 2, "b"), w.fleet("c", 1, "c"))
		w.cloud.Inject(fake.Fault{Blind: true})
		w.start()
		w.after(pastHold)
		w.kept(nodes...)
		for _, name := range []string{"a0", "b0", "c0"} {
			w.decides(w.Node(name), instances.ReasonNoWitness, "credentials")
		}
	})
	everyWay(t, "20 nodes cut off while the API answers 404 for 10 min", func(w *world) {
		nodes := w.fleet("n", 20, "")
		w.start()
		w.cloud.Inject(fake.Fault{Blind: true, For: 10 * time.Minute})
		w.after(16 * time.Minute)
		w.kept(nodes...)
		for _, name := range nodes {
			w.answers(w.Node(name), false)
		}
	})
	everyWay(t, "one zone answers 404", func(w *world) {
		w.fleet("other", 5, "a", ready)
		nodes := slices.Concat(w.fleet("up", 1, "b", ready), w.fleet("down", 5, "b"))
		w.start()
		w.cloud.Inject(fake.Fault{Zone: "b", Blind: true})
		w.after(pastHold)
		w.kept(nodes...)
	})
	everyWay(t, "1% of reads falsely answer 404", func(w *world) {
		nodes := w.fleet("n", 5, "")
		for _, name := range nodes {
			w.cloud.Stop(name)
		}
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		w.byID = func(s fake.Server, err error) (fake.Server, error) {
			mu.Lock()
			defer mu.Unlock()
			if random.IntN(100) == 0 {
				return fake.Server{}, mapper.ErrNotFound
			}
			return s, err
		}
		w.start()
		w.after(time.Hour)
		w.kept(nodes...)
	})
	everyWay(t, "only the request for addresses fails", func(w *world) {
		nodes := w.fleet("n", 4, "")
		w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Err: fmt.Errorf("ports: %w", mapper.ErrNotFound)})
		w.start()
		w.after(sweep)
		for _, name := range nodes {
			if _, err := w.ccm.InstanceMetadata(w.Context(), w.Node(name)); err == nil || errors.Is(err, cloudprovider.InstanceNotFound) {
				w.Errorf("InstanceMetadata: %v, want a plain failure", err)
			}
			w.answers(w.Node(name), false)
		}
	})
	for name, server := range map[string]fake.Server{"no server and no error": {}, "another server": {ID: "other", State: mapper.StateTerminated}} {
		everyWay(t, "the backend returns "+name, func(w *world) {
			w.add(oldNode("n"))
			w.byID = func(fake.Server, error) (fake.Server, error) { return server, nil }
			w.start()
			w.after(10 * time.Minute)
			w.kept("n")
			w.decides(w.Node("n"), instances.ReasonLookupFailed, "fake://n", "report this bug")
		})
	}
}

func TestEarlyOrPartialView(t *testing.T) {
	everyWay(t, "a new node's server shows after 20 s", func(w *world) {
		w.cloud.Add(fake.Server{ID: "1", Name: "n"})
		w.cloud.Inject(fake.Fault{ID: "1", Blind: true, For: 20 * time.Second})
		w.add(newNode("n", fake.Age(5*time.Second), silent))
		w.start()
		w.after(19 * time.Second)
		w.uninitialized("n")
		w.after(time.Minute + 10*time.Second) // the controller's own retries double
		w.initialized("n", "fake://1")
	})
	everyWay(t, "a new node's server never shows", func(w *world) {
		w.fleet("up", 1, "", ready)
		w.add(newNode("n", fake.Age(5*time.Second), silent))
		w.start()
		w.after(2*time.Minute + 50*time.Second)
		w.kept("n")
		w.deletedWithin(30*time.Second, "n")
	})
	everyWay(t, "a server is created after the last list", func(w *world) {
		w.fleet("n", 20, "")
		w.start()
		w.after(6 * time.Second)
		w.cloud.Add(fake.Server{Name: "late"}, fake.Server{Name: "later"})
		w.answers(oldNode("late"), false)
		w.add(newNode("later"))
		w.after(0)
		w.initialized("later", "fake://later")
	})
	everyWay(t, "a slow list ends without a server that was read meanwhile", func(w *world) {
		w.cloud.Add(fake.Server{Name: "old"})
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Latency: 10 * time.Second})
		w.build()
		go w.warm()
		w.after(time.Second)
		w.cloud.Add(fake.Server{Name: "new"})
		w.cloud.Stop("old")
		running, stopped := oldNode("new"), oldNode("old")
		for range 4 {
			w.answers(running, false)
			w.answers(stopped, true)
			w.after(11 * time.Second)
		}
	})
	for name, second := range map[string]error{"page 2 fails": errAPI, "page 2 is not found": mapper.ErrNotFound, "a page token repeats": nil} {
		everyWay(t, name, func(w *world) {
			nodes := w.fleet("n", 20, "")
			w.list = func(o mapper.ListOptions) ([]fake.Server, string, error) {
				if o.Token != "" && second != nil {
					return nil, "", second
				}
				return []fake.Server{{ID: "n0", State: mapper.StateStopped}}, "again", nil
			}
			w.start()
			if all, err := w.ccm.Mapper().All(w.Context()); err == nil || all != nil || errors.Is(err, mapper.ErrNotFound) {
				w.Errorf("All = %v, %v; want a plain failure", all, err)
			}
			w.after(10 * time.Minute)
			w.kept(nodes...)
			w.answers(w.Node("n0"), false)
		})
	}
	everyWay(t, "a server and Node return with the same name and ID", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", Type: "old", State: mapper.StateTerminated})
		w.add(oldNode("n"))
		w.start()
		w.after(6 * time.Second)
		w.deleted("n")
		w.after(30 * time.Second)
		w.cloud.Add(fake.Server{Name: "n", Type: "new"})
		w.add(newNode("n", fake.ProviderID("fake://n")))
		w.after(time.Second)
		node := w.initialized("n", "fake://n")
		if w.answers(node, false); node.Labels[v1.LabelInstanceTypeStable] != "new" {
			w.Errorf("labels %v are the old server's", node.Labels)
		}
	})
	for _, skew := range []time.Duration{-10 * time.Second, 10 * time.Second} {
		everyWay(t, fmt.Sprint("a cached server is replaced by a namesake, clocks differ by ", skew), func(w *world) {
			w.cloud.Add(fake.Server{ID: "1", Name: "n"})
			w.add(newNode("n"))
			w.start()
			w.after(time.Second)
			w.initialized("n", "fake://1")
			must(w, w.Delete("n"))
			w.cloud.Replace("1", fake.Server{ID: "2"})
			w.add(newNode("n", fake.Age(skew)))
			w.after(time.Second)
			w.initialized("n", "fake://2")
		})
	}
	everyWay(t, "the Node is replaced while a read hangs", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", State: mapper.StateTerminated}, fake.Server{Name: "successor"})
		release := w.cloud.Inject(fake.Fault{ID: "n", Hang: true})
		w.add(oldNode("n"))
		w.start()
		w.after(10 * time.Second)
		must(w, w.Delete("n"))
		w.add(oldNode("n", fake.ProviderID("fake://successor")))
		w.after(time.Second)
		release()
		w.after(time.Minute)
		w.kept("n")
	})
}

func TestNotOurs(t *testing.T) {
	everyWay(t, "a foreign ID, and a server with the node's name", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", State: mapper.StateStopped})
		w.add(oldNode("n", fake.ProviderID("other://abc")))
		w.start()
		w.cloud.ResetCalls()
		w.after(time.Hour)
		w.answers(w.initialized("n", "other://abc"), false)
		w.decides(w.Node("n"), instances.ReasonForeignProviderID, "other://abc")
		if calls := w.cloud.Calls(); len(calls) > 0 {
			w.Errorf("requests: %v", calls)
		}
	})
	everyWay(t, "no ID, no taint and no server", func(w *world) {
		w.add(oldNode("n", fake.ProviderID("")))
		w.start()
		w.after(time.Hour)
		w.kept("n")
		w.decides(w.Node("n"), instances.ReasonUnclaimed, `name "n"`, "deletion.unclaimed")
	})
	everyWay(t, "the ID names another region", func(w *world) {
		ids := providerid.MustCompile(providerid.Spec{Format: "fake://{id}", Accept: []string{"fake://{region}/{id}"}, Pinned: map[string]string{"region": "north"}})
		var err error
		w.ccm, err = instances.New(w.cloud, ids, w.options)
		must(w, err)
		w.decides(oldNode("n", fake.ProviderID("fake://south/1")), instances.ReasonForeignProviderID, "south", "north")
	})
	everyWay(t, "a foreign node has the uninitialized taint", func(w *world) {
		w.add(newNode("n", fake.ProviderID("other://abc")))
		w.start()
		w.after(10 * time.Minute)
		w.uninitialized("n")
	})
}

func TestNames(t *testing.T) {
	everyWay(t, "two running servers have the name", func(w *world) {
		w.cloud.Add(fake.Server{ID: "1", Name: "n1"}, fake.Server{ID: "2", Name: "N1"})
		w.add(newNode("n1", silent))
		w.start()
		w.after(time.Hour)
		w.uninitialized("n1")
		w.decides(w.Node("n1"), instances.ReasonAmbiguousMatch, "fake://1, fake://2", "rename")
	})
	everyWay(t, "the filter returns near matches", func(w *world) {
		w.cloud.Add(fake.Server{Name: "node-1"}, fake.Server{Name: "node-10"}, fake.Server{Name: "node-20"})
		w.add(newNode("node-1"), newNode("node-2"))
		w.start()
		w.after(time.Minute)
		w.initialized("node-1", "fake://node-1")
		w.uninitialized("node-2")
	})
	everyWay(t, "a terminated and a running server have the name", func(w *world) {
		w.cloud.Add(fake.Server{ID: "1", Name: "n1", State: mapper.StateTerminated}, fake.Server{ID: "2", Name: "n1"})
		w.add(newNode("n1"))
		w.start()
		w.after(time.Second)
		w.initialized("n1", "fake://2")
	})
	everyWay(t, "short names", func(w *world) {
		w.options.Matchers = []mapper.Matcher{mapper.ByShortName}
		w.cloud.Add(fake.Server{Name: "w1.a.example"}, fake.Server{Name: "w2.a.example"}, fake.Server{Name: "w2.b.example"})
		w.add(newNode("w1"), newNode("w2"))
		w.start()
		w.after(10 * time.Second)
		w.initialized("w1", "fake://w1.a.example")
		w.decides(w.Node("w2"), instances.ReasonAmbiguousMatch, "w2.a.example", "w2.b.example")
	})
}

func TestDeadNodesGo(t *testing.T) {
	everyWay(t, "not-found is wrapped three times, and the CCM has just started", func(w *world) {
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n"))
		w.byID = func(s fake.Server, err error) (fake.Server, error) {
			if err != nil {
				err = fmt.Errorf("a: %w", fmt.Errorf("b: %w", fmt.Errorf("c: %w", cloudprovider.InstanceNotFound)))
			}
			return s, err
		}
		w.start()
		w.after(59 * time.Second)
		w.kept("n")
		w.after(10 * time.Second)
		w.deleted("n")
	})
	everyWay(t, "an hour-old uninitialized node has no server", func(w *world) {
		w.fleet("up", 1, "", ready)
		w.add(newNode("n", fake.Age(time.Hour), silent))
		w.start()
		w.after(70 * time.Second)
		w.deleted("n")
	})
	everyWay(t, "the server is listed as terminated", func(w *world) {
		w.fleet("n", 1, "")
		w.cloud.Terminate("n0")
		w.start()
		w.after(5 * time.Second)
		w.deleted("n0")
	})
	everyWay(t, "every worker is removed at once", func(w *world) {
		nodes := slices.Concat(w.fleet("a", 6, "a"), w.fleet("b", 4, "b"))
		w.start()
		for _, name := range nodes {
			w.cloud.Remove(name)
		}
		w.after(29 * time.Minute)
		w.kept(nodes...)
		w.after(6 * time.Minute)
		w.deleted(nodes...)
	})
}

func TestStates(t *testing.T) {
	everyWay(t, "running, stopped, running", func(w *world) {
		w.fleet("n", 1, "")
		w.start()
		for _, stopped := range []bool{false, true, false} {
			if w.cloud.Start("n0"); stopped {
				w.cloud.Stop("n0")
			}
			w.after(40 * time.Second)
			w.answers(w.Node("n0"), stopped)
			if taints := w.Node("n0").Spec.Taints; stopped && len(taints) != 1 {
				w.Errorf("taints %v, want the shutdown taint", taints)
			}
		}
	})
	for _, state := range []mapper.State{mapper.StateStarting, mapper.StateStopping, mapper.StateTerminating, mapper.StateUnknown, "hibernating"} {
		everyWay(t, state.String(), func(w *world) {
			w.fleet("n", 1, "")
			w.cloud.SetState("n0", state)
			w.build()
			w.answers(w.Node("n0"), false)
		})
	}
}

func TestAddresses(t *testing.T) {
	// Each story is the server's IPs at each sweep, and the Node's after the last.
	for name, story := range map[string][][]string{
		"the API shuffles two interfaces":  {{"10.0.0.1", "10.0.0.2"}, {"10.0.0.2", "10.0.0.1"}, {"10.0.0.1", "10.0.0.2"}},
		"a new interface is listed first":  {{"10.0.0.1"}, {"10.0.0.2", "10.0.0.1"}, {"10.0.0.1", "10.0.0.2"}},
		"the server reports no interfaces": {{"10.0.0.1"}, {}, {"10.0.0.1"}},
	} {
		everyWay(t, name, func(w *world) {
			hostname := v1.NodeAddress{Type: v1.NodeHostName, Address: "n"}
			w.cloud.Add(fake.Server{Name: "n", Addresses: append(internal(story[0]...), hostname)})
			w.add(newNode("n", ready))
			w.start()
			w.after(time.Second)
			w.cloud.Add(fake.Server{Name: "n", Addresses: append(internal(story[1]...), hostname)})
			w.after(sweep)
			if diff := cmp.Diff(append(internal(story[2]...), hostname), w.Node("n").Status.Addresses); diff != "" {
				w.Error(diff)
			}
		})
	}
	everyWay(t, "a provided IP is unknown to the API", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", Addresses: internal("10.0.0.1")})
		w.add(newNode("n", fake.NodeIP("172.16.0.5")))
		w.start()
		w.after(time.Second)
		w.uninitialized("n")
		_, err := w.ccm.InstanceMetadata(w.Context(), w.Node("n"))
		mentions(w, fmt.Sprint(err), `node "n"`, "172.16.0.5", "addresses.trusted")

		w.options.Addresses.Trusted = []netip.Prefix{netip.MustParsePrefix("172.16.0.0/12")}
		w.start()
		w.after(time.Second)
		if diff := cmp.Diff(internal("172.16.0.5"), w.initialized("n", "fake://n").Status.Addresses); diff != "" {
			w.Error(diff)
		}
	})
	everyWay(t, "dual-stack provided IPs", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", Addresses: internal("2001:DB8:0::1", "192.0.2.5")})
		w.add(newNode("n", fake.NodeIP("192.0.2.5,2001:db8::1")))
		w.start()
		w.after(time.Second)
		if diff := cmp.Diff(internal("192.0.2.5", "2001:db8::1"), w.initialized("n", "fake://n").Status.Addresses); diff != "" {
			w.Error(diff)
		}
	})
}

func TestIDs(t *testing.T) {
	everyWay(t, "broken IDs", func(w *world) {
		w.cloud.Add(fake.Server{Name: "good"})
		w.add(newNode("good"))
		for i, id := range []string{"fake://", "fake:////", "fake://" + strings.Repeat("/", 1<<20)} {
			w.add(oldNode(fmt.Sprint("n", i), fake.ProviderID(id)))
		}
		w.start()
		w.after(4 * time.Minute)
		w.initialized("good", "fake://good")
		for _, name := range []string{"n0", "n1", "n2"} {
			w.allThreeFail(w.Node(name))
			w.decides(w.Node(name), instances.ReasonMalformedProviderID, "fake://{id}", "--provider-id")
		}
	})
	everyWay(t, "the server is gone and a namesake runs", func(w *world) {
		w.cloud.Add(fake.Server{ID: "2", Name: "n"})
		w.add(newNode("n", fake.ProviderID("fake://1")))
		w.start()
		w.after(10 * time.Minute)
		w.uninitialized("n")
		must(w, w.UpdateStatus("n", silent))
		w.after(withinHold) // Its kubelet has contradicted the cloud.
		w.uninitialized("n")
		w.deletedWithin(70*time.Second, "n")
	})
}

func TestLabels(t *testing.T) {
	everyWay(t, "types that are not label values", func(w *world) {
		w.start()
		for i, kind := range []string{"Big Box™ 2", "(x)", strings.Repeat("x", 80)} {
			name := fmt.Sprint("n", i)
			w.cloud.Add(fake.Server{Name: name, Type: kind, Labels: map[string]string{"kind": kind, "bad key": "a"}})
			w.add(newNode(name))
			w.after(10 * time.Second)
			labels := w.initialized(name, "fake://"+name).Labels
			if want := topology.LabelValue(kind); labels[v1.LabelInstanceTypeStable] != want || labels["kind"] != want {
				w.Errorf("labels %v, want %s twice", labels, want)
			}
		}
	})
	everyWay(t, "a zone that is not a label value", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", Zone: "Main Hall"})
		w.add(newNode("n"))
		w.start()
		_, err := w.ccm.InstanceMetadata(w.Context(), w.Node("n"))
		mentions(w, fmt.Sprint(err), `node "n"`, "Main Hall", "topology.zones")

		w.options.Topology.Zones = map[string]string{"Main Hall": "main"}
		w.start()
		w.after(time.Second)
		if zone := w.initialized("n", "fake://n").Labels[v1.LabelTopologyZone]; zone != "main" {
			w.Errorf("zone %q, want main", zone)
		}
	})
}

func TestHangs(t *testing.T) {
	everyWay(t, "one server's read never returns", func(w *world) {
		w.add(oldNode("stuck"), oldNode("dead"))
		w.fleet("up", 1, "", ready)
		defer w.cloud.Inject(fake.Fault{ID: "stuck", Hang: true, IgnoreContext: true})()
		w.build()
		start := time.Now()
		w.decides(w.Node("stuck"), instances.ReasonTimeout, "fake://stuck", "30s")
		if took := time.Since(start); took != 30*time.Second {
			w.Errorf("the error came after %s of virtual time", took)
		}
		must(w, w.Start(w.ccm))
		w.after(time.Hour)
		w.kept("stuck")
		w.deleted("dead")
		if stuck := slices.DeleteFunc(w.cloud.Calls(), func(c fake.Call) bool { return c.Subject != "stuck" }); len(stuck) > 5 {
			w.Errorf("%d calls are stuck", len(stuck))
		}
	})
	everyWay(t, "the backend panics", func(w *world) {
		w.fleet("n", 1, "")
		w.cloud.Inject(fake.Fault{Panic: true})
		w.start()
		w.after(sweep)
		w.allThreeFail(w.Node("n0"))
		w.decides(w.Node("n0"), instances.ReasonLookupFailed, "panicked")
	})
}
