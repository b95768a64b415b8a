package openstack

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// A world is Kubernetes' own controllers and the mock, on a virtual clock.
type world struct {
	*testing.T
	cluster *fakecluster.Cluster
	api     *mock.OpenStackAPI
	ids     map[string]string // of each server, by name
}

func inWorld(t *testing.T, f func(*world)) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
		api := mock.OpenStack()
		for _, service := range []*mock.Service{api.Keystone, api.Nova, api.Neutron} {
			service.SetLatency(20 * time.Millisecond)
		}
		f(&world{T: t, cluster: cluster, api: api, ids: map[string]string{}})
	})
}

// start runs the CCM with its default cache.
func (w *world) start(requestsPerSecond float64) {
	options := instances.Options{RequestsPerSecond: requestsPerSecond}
	must(w.T, w.cluster.Start(open(w.T, w.api, "", options)))
}

// fleet adds the servers n0, n1 and so on, of three flavors, and their initialized Nodes.
func (w *world) fleet(size int) {
	for i := range size {
		name := fmt.Sprint("n", i)
		w.ids[name] = w.api.Add(mock.OpenStackServer{Name: name, Flavor: fmt.Sprint(i%3 + 1)})
		id := fake.ProviderID("openstack:///" + w.ids[name])
		must(w.T, w.cluster.Add(fake.Node(name, id, fake.Age(time.Hour), fake.Ready(v1.ConditionTrue))))
	}
}

func (w *world) join(name string, options ...fake.NodeOption) {
	options = append(options, fake.Uninitialized(), fake.Ready(v1.ConditionTrue))
	must(w.T, w.cluster.Add(fake.Node(name, options...)))
}

func (w *world) stop(name string) {
	must(w.T, w.api.Stop(w.ids[name]))
	must(w.T, w.cluster.UpdateStatus(name, fake.Ready(v1.ConditionUnknown)))
}

func isShutDown(node v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Key == cloudproviderapi.TaintNodeShutdown
	})
}

// expectNodes checks that there are that many Nodes, that each has an address, and how many are shut down.
func (w *world) expectNodes(all, shutDown int) {
	w.Helper()
	nodes := w.cluster.Nodes()
	var withAddress, tainted int
	for _, node := range nodes {
		if len(node.Status.Addresses) > 0 {
			withAddress++
		}
		if isShutDown(node) {
			tainted++
		}
	}
	if len(nodes) != all || withAddress != all || tainted != shutDown {
		w.Errorf("of %d Nodes, %d have an address and %d are shut down; want %d, %[4]d and %d",
			len(nodes), withAddress, tainted, all, shutDown)
	}
}

func (w *world) arrivals() []time.Time { return arrivalsAt(w.api.Keystone, w.api.Nova, w.api.Neutron) }

// arrivalsAt returns the time of every request so far, in order.
func arrivalsAt(services ...*mock.Service) []time.Time {
	var all []time.Time
	for _, service := range services {
		all = append(all, service.Arrivals()...)
	}
	slices.SortFunc(all, time.Time.Compare)
	return all
}

// excess returns the most by which the requests in any span of time outnumber what rate allows in it.
func excess(arrivals []time.Time, rate float64) float64 {
	var most float64
	for first := range arrivals {
		for last := first; last < len(arrivals); last++ {
			allowed := rate * arrivals[last].Sub(arrivals[first]).Seconds()
			most = max(most, float64(last-first+1)-allowed)
		}
	}
	return most
}

func TestTheRequestRateCoversRelatedResources(t *testing.T) {
	const rate, burst = 5, 5

	// Small pages, and a trunk on each joining server, make most requests related ones.
	measure := func(requestsPerSecond float64) (all, withoutLogins float64) {
		inWorld(t, func(w *world) {
			w.api.SetPageSize(5)
			w.fleet(60)
			w.start(requestsPerSecond)
			time.Sleep(time.Minute)

			w.stop("n0")
			for i := range 20 {
				name := fmt.Sprint("joining", i)
				subport := mock.OpenStackPort{Network: name, FixedIPs: []string{"10.2.0.1"}}
				port := mock.OpenStackPort{Network: "private", Subports: []mock.OpenStackPort{subport}}
				w.api.Add(mock.OpenStackServer{Name: name, Ports: []mock.OpenStackPort{port}})
				w.join(name)
			}
			time.Sleep(10 * time.Minute)

			w.expectNodes(80, 1)
			all = excess(w.arrivals(), rate)
			withoutLogins = excess(arrivalsAt(w.api.Nova, w.api.Neutron), rate)
		})
		return all, withoutLogins
	}

	if got, withoutLogins := measure(rate); got > burst+0.001 {
		t.Errorf("the mock saw %.2f requests more than the rate, or %.2f without logins, and the burst is %d",
			got, withoutLogins, burst)
	}
	if got, _ := measure(0); got < 2*burst {
		t.Errorf("without a limit the mock saw only %.2f requests more than the rate, so this proves nothing", got)
	}
}

func TestAThrottledNeutronDoesNotDelayAShutdownTaint(t *testing.T) {
	measure := func(throttled bool) (delay time.Duration) {
		inWorld(t, func(w *world) {
			if throttled {
				w.api.Neutron.Break(http.StatusTooManyRequests)
			}
			w.fleet(20)
			w.start(5)

			// The second sweep has just met the throttle, and the cached servers are about to expire.
			time.Sleep(5*time.Minute + 30*time.Second)
			if len(w.api.Neutron.Arrivals()) < 2 {
				w.Fatal("the sweeps did not reach Neutron")
			}

			w.stop("n0")
			for !isShutDown(*w.cluster.Node("n0")) && delay < time.Minute {
				time.Sleep(time.Second)
				delay += time.Second
			}
		})
		return delay
	}

	// The lifecycle loop runs every 5 seconds.
	if usual, got := measure(false), measure(true); got > usual || got > 15*time.Second {
		t.Errorf("the taint took %s, and takes %s while Neutron works", got, usual)
	}
}

func TestAJoiningNodeNeverGetsItsPredecessorsPorts(t *testing.T) {
	ports := []mock.OpenStackPort{{Network: "private", FixedIPs: []string{"10.9.9.9"}}}
	for name, replace := range map[string]func(*world){
		"a rebuilt server keeps its ID": func(w *world) {
			must(w.T, w.api.SetPorts(w.ids["n0"], ports...))
			w.join("n0", fake.ProviderID("openstack:///"+w.ids["n0"]))
		},
		"a rebuilt server is found by name": func(w *world) {
			must(w.T, w.api.SetPorts(w.ids["n0"], ports...))
			w.join("n0")
		},
		"a new server has the name": func(w *world) {
			must(w.T, w.api.Delete(w.ids["n0"]))
			w.api.Add(mock.OpenStackServer{Name: "n0", Ports: ports})
			w.join("n0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				expectAddresses := func(want string) {
					w.Helper()
					if got := fmt.Sprint(w.cluster.Node("n0").Status.Addresses); got != want {
						w.Fatalf("got the addresses %s, want %s", got, want)
					}
				}

				// The sweep leaves the old ports in the cache.
				w.fleet(20)
				w.start(0)
				time.Sleep(5 * time.Second)
				expectAddresses("[{InternalIP 10.0.0.1}]")

				must(w.T, w.cluster.Delete("n0"))
				replace(w)
				time.Sleep(10 * time.Second)
				expectAddresses("[{InternalIP 10.9.9.9}]")
			})
		})
	}
}

func TestAStaleSecretIsTriedTwiceInTenMinutes(t *testing.T) {
	inWorld(t, func(w *world) {
		path, store := ccmtest.SecretFile(w.T, "stale")
		keys := "application-credential-secret = \"\"\napplication-credential-secret-file = " + path
		w.fleet(10)
		w.stop("n0")
		must(w.T, w.cluster.Start(open(w.T, w.api, keys, instances.Options{})))
		time.Sleep(10 * time.Minute)
		if got := len(w.api.Keystone.Arrivals()); got != 2 {
			w.Errorf("Keystone got %d logins, want 2", got)
		}

		store(mock.Token)
		w.api.Add(mock.OpenStackServer{Name: "new"})
		w.join("new")
		time.Sleep(10 * time.Second)
		if mapper.Uninitialized(w.cluster.Node("new")) {
			w.Error("the new secret was not used at once")
		}
	})
}
