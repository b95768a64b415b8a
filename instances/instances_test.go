package instances_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/topology"
)

func Example() {
	cloud := fake.New(fake.Server{ID: "1", Name: "worker-1", Zone: "north-a"})
	adapter, _ := instances.New(cloud, fake.IDs, instances.Options{})
	ctx, node := context.Background(), fake.Node("worker-1")

	metadata, _ := adapter.InstanceMetadata(ctx, node)
	fmt.Println(metadata.ProviderID, metadata.Zone)
	cloud.Stop("1")
	fmt.Println(adapter.InstanceShutdown(ctx, node))
	cloud.Remove("1")
	fmt.Println(adapter.InstanceExists(ctx, node))
	// Output:
	// fake://1 north-a
	// true <nil>
	// false <nil>
}

func TestTheMethodsAreViewsOfTheVerdict(t *testing.T) {
	cloud := fake.New(fake.Server{Name: "up"}, fake.Server{Name: "off", State: mapper.StateStopped})
	cloud.Inject(fake.Fault{ID: "failing", Err: errAPI})
	a := newAdapter(t, cloud, instances.Options{ExcludeSelector: "site=edge", Exclude: func(n *v1.Node) bool { return n.Name == "virtual" }})
	show := func(value string, err error) string {
		if errors.Is(err, cloudprovider.InstanceNotFound) {
			return "not found"
		} else if err != nil {
			return "error"
		}
		return value
	}
	for node, want := range map[*v1.Node]string{
		fake.Node("up"):   "present: true, false, <fake://up>",
		fake.Node("off"):  "shutdown: true, true, <fake://off>",
		fake.Node("none"): "gone: false, not found, not found",
		fake.Node("up", fake.Label("site", "edge")): "unmanaged: true, false, <>",
		fake.Node("virtual", fake.Uninitialized()):  "unmanaged: true, false, error",
		oldNode("failing"):                          "unknown: error, error, error",
		nil:                                         "unknown: error, error, error",
	} {
		exists, existsErr := a.InstanceExists(t.Context(), node)
		shutdown, shutdownErr := a.InstanceShutdown(t.Context(), node)
		metadata, metadataErr := a.InstanceMetadata(t.Context(), node)
		if metadataErr != nil {
			metadata = &cloudprovider.InstanceMetadata{}
		}
		got := fmt.Sprintf("%s: %s, %s, %s", a.Decide(t.Context(), node).Verdict,
			show(fmt.Sprint(exists), existsErr), show(fmt.Sprint(shutdown), shutdownErr), show("<"+metadata.ProviderID+">", metadataErr))
		if got != want {
			t.Errorf("%s: got %q, want %q", klog.KObj(node), got, want)
		}
	}
}

func TestErrorsNameTheNodeTheSearchAndTheFix(t *testing.T) {
	for name, tc := range map[string]struct {
		fault   fake.Fault
		options instances.Options
		node    *v1.Node
		words   []string
	}{
		"LookupFailed":     {fault: fake.Fault{Err: errAPI}, node: oldNode("n"), words: []string{"fake://n", "500", "state of the cloud's API"}},
		"Throttled":        {fault: fake.Fault{Throttle: time.Minute}, node: newNode("n"), words: []string{`named "n"`, "1m0s", "maxStaleness"}},
		"Timeout":          {fault: fake.Fault{Hang: true}, node: oldNode("n"), words: []string{"fake://n", "raise the option timeout"}},
		"KubeletReporting": {options: instances.Options{ClusterTags: []string{"k=v"}}, node: newNode("off"), words: []string{`name "off"`, "fake://off lacks the clusterTags", "check that"}},
		"Unmatched":        {node: newNode("off"), words: []string{"fake://off", "stopped", "rename or remove"}},
		"DeletionOff":      {options: instances.Options{Deletion: instances.Deletion{Never: true}}, node: oldNode("ended"), words: []string{"fake://ended", "by hand"}},
		"NodeTooNew":       {node: oldNode("n", fake.Age(0)), words: []string{"fake://n", "wait"}},
		"ConfirmingAbsence": {
			options: instances.Options{Deletion: instances.Deletion{Witnesses: mapper.Off}},
			node:    oldNode("n", func(n *v1.Node) { n.CreationTimestamp.Time = time.Unix(1, 0) }),
			words:   []string{"fake://n", "miss 1 of 3", "wait"},
		},
		"ServerTerminated":  {node: oldNode("ended"), words: []string{"fake://ended", "restart its kubelet"}},
		"ForeignProviderID": {node: newNode("n", fake.ProviderID("k3s://n")), words: []string{"k3s://n", "--provider-id"}},
		"Excluded":          {options: instances.Options{Exclude: func(*v1.Node) bool { panic("oops") }}, node: newNode("n"), words: []string{"oops", "change that"}},
		"MetadataFailed":    {node: oldNode("odd"), words: []string{"fake://odd", `"ten"`, "correct"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := fake.New(fake.Server{Name: "off", State: mapper.StateStopped}, fake.Server{Name: "ended", State: mapper.StateTerminated}, fake.Server{Name: "odd", Addresses: internal("ten")})
				cloud.Inject(tc.fault)
				_, err := newAdapter(t, cloud, tc.options).InstanceMetadata(t.Context(), tc.node)
				mentions(t, fmt.Sprint(err), append(tc.words, `node "`+tc.node.Name+`"`, "["+name+"]")...)
			})
		})
	}
}

func TestMetadataIsAFreshCopy(t *testing.T) {
	cloud := fake.New(fake.Server{Name: "n", Type: "small", Zone: "rma1", Addresses: internal("10.0.0.1"), Labels: map[string]string{"rack": "7"}})
	a := newAdapter(t, cloud, instances.Options{MaxStaleness: time.Hour, Topology: topology.Policy{RegionFromZone: topology.DropDigits}})
	want := &cloudprovider.InstanceMetadata{
		ProviderID: "fake://n", InstanceType: "small", Region: "rma", Zone: "rma1",
		NodeAddresses: internal("10.0.0.1"), AdditionalLabels: map[string]string{"rack": "7"},
	}
	for range 2 {
		got, err := a.InstanceMetadata(t.Context(), oldNode("n"))
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		got.NodeAddresses[0].Address, got.AdditionalLabels["rack"] = "edited", "edited"
	}
}

func TestLogs(t *testing.T) {
	var log strings.Builder
	ctx := klog.NewContext(t.Context(), funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{Verbosity: 4}))
	a := newAdapter(t, fake.New(fake.Server{Name: "n", Labels: map[string]string{"k8s.io/x": "1"}}), instances.Options{})
	_, err := a.InstanceMetadata(ctx, newNode("n"))
	must(t, err)
	mentions(t, log.String(), "direct read by the matchers", "fake://n", "Dropped labels", "k8s.io/x")
}

func TestNewReportsEveryBadOption(t *testing.T) {
	o := instances.Options{
		MaxStaleness: -time.Second, Timeout: -time.Second, RequestsPerSecond: -1, Matchers: []mapper.Matcher{"guess"},
		ClusterTags: []string{"=x"}, ExcludeSelector: "a b",
		Deletion:  instances.Deletion{MinNodeAge: -2, Misses: -2, MissInterval: -2, Witnesses: -2, BlindHold: -2},
		Topology:  topology.Policy{RegionFromZone: "x"},
		Addresses: nodeaddr.Policy{Families: []v1.IPFamily{"IPv5"}},
	}
	names := []string{"maxStaleness", "timeout", "requestsPerSecond", "matchers", "clusterTags", "excludeSelector", "minNodeAge", "misses", "missInterval", "witnesses", "blindHold", "regionFromZone", "families"}
	mentions(t, fmt.Sprint(o.Validate()), names...)
	_, err := instances.New[fake.Server](nil, nil, o)
	mentions(t, fmt.Sprint(err), append(names, "backend is nil", "codec is nil")...)
}

type mistyped struct{ backend }

func (mistyped) PowerState(fake.Server) bool                 { return false }
func (mistyped) List(context.Context) ([]fake.Server, error) { return nil, nil }
func (*mistyped) Replaced(*v1.Node, fake.Server) bool        { return false }

func TestNewRejectsMistypedOptionalMethods(t *testing.T) {
	_, err := instances.New(mistyped{fake.New()}, fake.IDs, instances.Options{})
	mentions(t, fmt.Sprint(err), "PowerState method", "List method", "Replaced method", "pass a pointer")
}

// metal has a power switch apart from its servers, and reuses IDs.
type metal struct {
	*fake.Backend
	power func() (mapper.State, error)
}

func (m metal) PowerState(context.Context, fake.Server) (mapper.State, error) { return m.power() }
func (metal) Replaced(node *v1.Node, s fake.Server) bool                      { return s.Name != node.Name }

func TestOnlyShutdownPaysForThePowerState(t *testing.T) {
	var reads int
	var changes []instances.Reason
	state, err := mapper.StateStopped, error(nil)
	o := uncached
	o.Hooks.OnDecision = func(_ *v1.Node, d instances.Decision, changed bool) {
		if changed {
			changes = append(changes, d.Reason)
		}
	}
	power := func() (mapper.State, error) {
		reads++
		return state, err
	}
	a := newAdapter(t, metal{fake.New(fake.Server{Name: "n"}), power}, o)
	if got, want := a.Capabilities(), (instances.Capabilities{ServerLister: true, ReplacementChecker: true, PowerStateReader: true}); got != want {
		t.Errorf("Capabilities = %+v", got)
	}
	node := oldNode("n")
	var answers []string
	for _, state = range []mapper.State{mapper.StateStopped, mapper.StateStopped, mapper.StateTerminated, "fails"} {
		if state == "fails" {
			err = mapper.ErrNotFound
		}
		reads = 0
		exists, existsErr := a.InstanceExists(t.Context(), node)
		_, metadataErr := a.InstanceMetadata(t.Context(), node)
		must(t, errors.Join(existsErr, metadataErr))
		others := reads
		shutdown, shutdownErr := a.InstanceShutdown(t.Context(), node)
		answers = append(answers, fmt.Sprint(exists, shutdown, shutdownErr != nil, errors.Is(shutdownErr, mapper.ErrNotFound)))

		// A read that fails is repeated.
		if others != 0 || err == nil && reads != 1 {
			t.Errorf("the power state was read %d times, %d of them for other calls; want 1 and 0", reads, others)
		}
	}
	want := []string{"true true false false", "true true false false", "true false false false", "true false true false"}
	if diff := cmp.Diff(want, answers); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]instances.Reason{instances.ReasonServerStopped, instances.ReasonServerFound, instances.ReasonLookupFailed}, changes); diff != "" {
		t.Error(diff)
	}
}

func TestAReusedIDCountsAsNotFound(t *testing.T) {
	a := newAdapter(t, metal{Backend: fake.New(fake.Server{ID: "1", Name: "someone-else"})}, instances.Options{})
	d := a.Decide(t.Context(), fake.Node("n", fake.ProviderID("fake://1")))
	if d.Reason != instances.ReasonServerNotFound || !strings.Contains(d.Message, "replaced") {
		t.Errorf("got %+v, want gone because replaced", d)
	}
}

func TestHooksReportNewsAndHeldNodes(t *testing.T) {
	var mu sync.Mutex
	var story []string
	note := func(line string) {
		mu.Lock()
		defer mu.Unlock()
		story = append(story, line)
	}
	o := instances.Options{Hooks: instances.Hooks{
		OnDecision: func(_ *v1.Node, d instances.Decision, changed bool) {
			if changed {
				note(string(d.Reason))
			}
		},
		OnHeld: func(reason instances.Reason, n int) { note(fmt.Sprint(reason, "=", n)) },
	}}
	inWorld(t, o, true, func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", Zone: "Main Hall"})
		w.add(newNode("n"))
		w.start()
		w.after(time.Minute) // Exists works and Metadata fails, in turns
		w.cloud.Add(fake.Server{Name: "n"})
		w.after(2 * time.Minute)
		w.cloud.Remove("n")
		w.after(time.Minute)
		must(w, w.Delete("n"))
		w.after(time.Second)
	})
	if want := []string{"MetadataFailed", "ServerFound", "KubeletReporting=1", "KubeletReporting", "KubeletReporting=0"}; !slices.Equal(story, want) {
		t.Errorf("got %v, want %v", story, want)
	}
}
