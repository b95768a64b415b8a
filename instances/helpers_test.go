package instances_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

type (
	adapter = instances.Instances[fake.Server]
	backend = instances.Backend[fake.Server]
)

var (
	ready        = fake.Ready(v1.ConditionTrue)
	notReady     = fake.Ready(v1.ConditionFalse) // still reporting
	silent       = fake.Ready(v1.ConditionUnknown)
	errAPI       = errors.New("500 Internal Server Error")
	errForbidden = errors.New("403 Forbidden")
	cached       = instances.Options{}
	uncached     = instances.Options{MaxStaleness: mapper.Off}
)

// oldNode is old, silent and ours, unless the options say otherwise. Its server has its name as ID.
func oldNode(name string, options ...fake.NodeOption) *v1.Node {
	return fake.Node(name, append([]fake.NodeOption{fake.Age(time.Hour), silent, fake.ProviderID("fake://" + name)}, options...)...)
}

// newNode has just been registered by its kubelet.
func newNode(name string, options ...fake.NodeOption) *v1.Node {
	return fake.Node(name, append([]fake.NodeOption{fake.Age(0), notReady, fake.Uninitialized()}, options...)...)
}

func internal(ips ...string) (addresses []v1.NodeAddress) {
	for _, ip := range ips {
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip})
	}
	return addresses
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newAdapter(tb testing.TB, b backend, o instances.Options) *adapter {
	tb.Helper()
	a, err := instances.New(b, fake.IDs, o)
	must(tb, err)
	return a
}

// A world is a cloud and a cluster on a virtual clock.
type world struct {
	*testing.T
	*fakecluster.Cluster
	cloud   *fake.Backend
	options instances.Options
	lists   bool
	ccm     *adapter

	// These, if set, stand between the adapter and the cloud.
	byID     func(server fake.Server, err error) (fake.Server, error)
	list     func(mapper.ListOptions) ([]fake.Server, string, error)
	identify func(fake.Server, *mapper.Identity)
	// unsupported, if set, says which look-ups the backend lacks.
	unsupported func(op mapper.Op, subject string) bool

	// One of these, if set, gives the backend that optional interface.
	replaced replacedFunc
	power    powerFunc

	// ids, if set, stands in for fake.IDs.
	ids *providerid.Codec
}

// everyWay is allWays as a named subtest.
func everyWay(t *testing.T, name string, story func(*world)) {
	t.Run(name, func(t *testing.T) { allWays(t, story) })
}

// withCache runs a story with the cache on, with and without a ServerLister.
func withCache(t *testing.T, story func(*world)) {
	for _, lists := range []bool{false, true} {
		t.Run(fmt.Sprintf("list=%t", lists), func(t *testing.T) { inWorld(t, cached, lists, story) })
	}
}

// withList runs a story with a ServerLister, with the cache on and off.
func withList(t *testing.T, story func(*world)) {
	for _, staleness := range []time.Duration{mapper.Off, 0} {
		t.Run(fmt.Sprintf("reuse=%t", staleness == 0), func(t *testing.T) {
			inWorld(t, instances.Options{MaxStaleness: staleness}, true, story)
		})
	}
}

// allWays runs a story with the cache on and off, with and without a ServerLister.
func allWays(t *testing.T, story func(*world)) {
	for _, staleness := range []time.Duration{mapper.Off, 0} {
		for _, lists := range []bool{false, true} {
			t.Run(fmt.Sprintf("reuse=%t,list=%t", staleness == 0, lists), func(t *testing.T) {
				inWorld(t, instances.Options{MaxStaleness: staleness}, lists, story)
			})
		}
	}
}

func inWorld(t *testing.T, o instances.Options, lists bool, story func(*world)) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
		story(&world{T: t, Cluster: c, cloud: fake.New(), options: o, lists: lists})
	})
}

// build makes the adapter without running the controllers.
func (w *world) build() {
	w.Helper()
	ccm, err := instances.New(w.backend(), cmp.Or(w.ids, fake.IDs), w.options)
	must(w, err)
	w.ccm = ccm
}

// start runs the controllers. With the cache on it first fills it with a list, which
// is the state in which a cache can mislead.
func (w *world) start() {
	w.Helper()
	w.build()
	w.warm()
	must(w, w.Start(w.ccm))
	synctest.Wait()
}

func (w *world) warm() {
	if w.options.MaxStaleness != mapper.Off {
		_, _ = w.ccm.Mapper().All(w.Context()) // the story may have broken the list
	}
}

// fleet adds servers and their Nodes, named prefix0 and so on.
func (w *world) fleet(prefix string, n int, zone string, options ...fake.NodeOption) (names []string) {
	w.Helper()
	for i := range n {
		name := fmt.Sprint(prefix, i)
		w.cloud.Add(fake.Server{Name: name, Zone: zone})
		w.add(oldNode(name, append(options, fake.Label(v1.LabelTopologyZone, zone))...))
		names = append(names, name)
	}
	return names
}

func (w *world) add(nodes ...*v1.Node) {
	w.Helper()
	must(w, w.Add(nodes...))
}

func (w *world) after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) kept(names ...string) {
	w.Helper()
	for _, name := range names {
		if w.Node(name) == nil {
			w.Fatalf("node %s was deleted", name)
		}
	}
}

func (w *world) deleted(names ...string) {
	w.Helper()
	for _, name := range names {
		if node := w.Node(name); node != nil {
			w.Fatalf("node %s is still there: %+v", name, w.ccm.Decide(w.Context(), node))
		}
	}
}

func (w *world) initialized(name, providerID string) *v1.Node {
	w.Helper()
	w.kept(name)
	node := w.Node(name)
	if mapper.Uninitialized(node) || node.Spec.ProviderID != providerID {
		w.Fatalf("node %s has the provider ID %q and the taints %v, want %s and none", name, node.Spec.ProviderID, node.Spec.Taints, providerID)
	}
	return node
}

func (w *world) uninitialized(name string) {
	w.Helper()
	if w.kept(name); !mapper.Uninitialized(w.Node(name)) {
		w.Fatalf("node %s was initialized, as %q", name, w.Node(name).Spec.ProviderID)
	}
}

// decides checks the reason for a node, and that the message has its name and the words.
func (w *world) decides(node *v1.Node, reason instances.Reason, words ...string) {
	w.Helper()
	d := w.ccm.Decide(w.Context(), node)
	if d.Reason != reason {
		w.Fatalf("got %+v, want %s", d, reason)
	}
	mentions(w, d.Message, append(words, `node "`+node.Name+`"`)...)
}

func (w *world) allThreeFail(node *v1.Node) {
	w.Helper()
	_, exists := w.ccm.InstanceExists(w.Context(), node)
	_, shutdown := w.ccm.InstanceShutdown(w.Context(), node)
	_, metadata := w.ccm.InstanceMetadata(w.Context(), node)
	for _, err := range []error{exists, shutdown, metadata} {
		if err == nil || errors.Is(err, mapper.ErrNotFound) {
			w.Fatalf("errors: %v; %v; %v; want three failures", exists, shutdown, metadata)
		}
	}
}

func (w *world) answers(node *v1.Node, wantShutdown bool) {
	w.Helper()
	exists, err := w.ccm.InstanceExists(w.Context(), node)
	must(w, err)
	shutdown, err := w.ccm.InstanceShutdown(w.Context(), node)
	must(w, err)
	if !exists || shutdown != wantShutdown {
		w.Fatalf("exists %t, shutdown %t; want true, %t", exists, shutdown, wantShutdown)
	}
}

func mentions(tb testing.TB, text string, words ...string) {
	tb.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			tb.Errorf("%q does not mention %q", text, word)
		}
	}
}
