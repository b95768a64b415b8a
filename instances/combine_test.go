package instances_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

var metalIDs = providerid.MustCompile(providerid.Spec{Format: "metal://{id}"})

// renamed is a fake cloud with another codec.
type renamed struct {
	*fake.Backend
	ids *providerid.Codec
}

func (r renamed) Identify(s fake.Server) mapper.Identity {
	identity := r.Backend.Identify(s)
	identity.ID = r.ids.ID(s.ID)
	return identity
}

func newPart(t testing.TB, name string, cloud *fake.Backend, ids *providerid.Codec, o instances.Options) instances.Part {
	t.Helper()
	a, err := instances.New(renamed{cloud, ids}, ids, o)
	must(t, err)
	return a.Part(name)
}

func combine(t testing.TB, parts ...instances.Part) *instances.Combined {
	t.Helper()
	combined, err := instances.Combine(parts...)
	must(t, err)
	return combined
}

// twoParts is a world whose cloud is the part "vms", beside the part "metal".
type twoParts struct {
	*world
	metal        *fake.Backend
	metalOptions instances.Options
	combined     *instances.Combined
}

func withTwoParts(t *testing.T, name string, story func(*twoParts)) {
	t.Run(name, func(t *testing.T) {
		fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
			w := &world{T: t, Cluster: c, cloud: fake.New(), options: cached}
			story(&twoParts{world: w, metal: fake.New(), metalOptions: cached})
		})
	})
}

func (w *twoParts) start() {
	w.combined = combine(w,
		newPart(w, "vms", w.cloud, fake.IDs, w.options),
		newPart(w, "metal", w.metal, metalIDs, w.metalOptions))
	must(w, w.Start(w.combined))
	w.after(0)
}

func (w *twoParts) metalFleet(prefix string, n int, options ...fake.NodeOption) (names []string) {
	for i := range n {
		name := fmt.Sprint(prefix, i)
		w.metal.Add(fake.Server{Name: name})
		w.add(oldNode(name, append(options, fake.ProviderID("metal://"+name))...))
		names = append(names, name)
	}
	return names
}

func (w *twoParts) decides(name string, reason instances.Reason, part string, words ...string) {
	w.Helper()
	d := w.combined.Decide(w.Context(), w.Node(name))
	if d.Reason != reason || d.Part != part {
		w.Fatalf("got %+v, want %s in the part %q", d, reason, part)
	}
	mentions(w, d.Message, words...)
}

func (w *twoParts) gone(name string) {
	w.Helper()
	if node := w.Node(name); node != nil {
		w.Fatalf("node %s is still there: %+v", name, w.combined.Decide(w.Context(), node))
	}
}

func ExampleCombine() {
	metalIDs := providerid.MustCompile(providerid.Spec{Format: "metal://{id}"})
	vms, _ := instances.New(fake.New(fake.Server{Name: "web"}), fake.IDs, instances.Options{})
	metal, _ := instances.New(renamed{fake.New(), metalIDs}, metalIDs, instances.Options{})

	combined, _ := instances.Combine(vms.Part("vms"), metal.Part("metal"))
	fmt.Println(combined.Owner(fake.Node("db", fake.ProviderID("metal://7"))))
	// Output: metal true
}

func TestOnePartsTroubleStaysWithItsNodes(t *testing.T) {
	for name, tc := range map[string]struct {
		fault fake.Fault
		rate  float64
	}{
		"blind":        {fault: fake.Fault{Blind: true}},
		"failing":      {fault: fake.Fault{Err: errAPI}},
		"throttled":    {fault: fake.Fault{Throttle: 5 * time.Minute}},
		"hanging":      {fault: fake.Fault{Hang: true}},
		"slow":         {fault: fake.Fault{Latency: 20 * time.Second}},
		"rate-limited": {fault: fake.Fault{Op: mapper.OpList, Err: errAPI}, rate: 0.05},
	} {
		withTwoParts(t, name, func(w *twoParts) {
			w.metalOptions.RequestsPerSecond = tc.rate
			w.metalOptions.Deletion.BlindHold = 5 * time.Minute // The story outlasts it.
			metal := slices.Concat(w.metalFleet("up", 1, ready), w.metalFleet("silent", 30))
			w.fleet("vm", 4, "", ready)
			w.metal.Inject(tc.fault)
			w.start()

			for round, wait := range []time.Duration{time.Second, 10 * time.Minute} {
				w.after(wait)
				stopped, removed, joining := fmt.Sprint("vm", 0), fmt.Sprint("vm", round+1), fmt.Sprint("new", round)
				w.cloud.Stop(stopped)
				w.cloud.Remove(removed)
				w.cloud.Add(fake.Server{Name: joining})
				w.add(newNode(joining, ready, fake.ProviderID("fake://"+joining)))
				w.setStatus(silent, stopped, removed)

				w.after(40 * time.Second)
				w.initialized(joining, "fake://"+joining)
				w.taintedWithin(5*time.Second, stopped)
				w.after(80 * time.Second)
				w.gone(removed)

				w.cloud.Start(stopped)
				w.setStatus(ready, stopped)
			}
			w.kept(metal...)
		})
	}
}

func TestANodeWithoutAnIDIsAskedOfEveryPart(t *testing.T) {
	withTwoParts(t, "each is bound in its own part", func(w *twoParts) {
		w.cloud.Add(fake.Server{Name: "a"})
		w.metal.Add(fake.Server{Name: "b"})
		w.add(newNode("a"), newNode("b"))
		w.start()
		w.after(time.Second)
		w.initialized("a", "fake://a")
		w.initialized("b", "metal://b")
		w.decides("b", instances.ReasonServerFound, "metal")
	})
	withTwoParts(t, "namesakes are ambiguous", func(w *twoParts) {
		w.metalOptions.NamesakeMaxAge = 5 * time.Minute
		w.cloud.Add(fake.Server{ID: "1", Name: "n"})
		w.metal.Add(fake.Server{ID: "2", Name: "n"})
		w.add(newNode("n", silent))
		w.start()
		w.after(time.Hour)
		w.uninitialized("n")
		w.decides("n", instances.ReasonAmbiguousMatch, "", "fake://1 in vms", "metal://2 in metal")
	})
	withTwoParts(t, "a failing part blocks binding by name", func(w *twoParts) {
		w.cloud.Add(fake.Server{Name: "n"})
		end := w.metal.Inject(fake.Fault{Err: errAPI})
		w.add(newNode("n"))
		w.start()
		w.after(time.Minute)
		w.uninitialized("n")
		w.decides("n", instances.ReasonLookupFailed, "metal", "in the part metal", "500")
		end()
		w.after(2 * time.Minute)
		w.initialized("n", "fake://n")
	})
	withTwoParts(t, "a part with nothing to match by does not", func(w *twoParts) {
		w.metalOptions.Matchers = []mapper.Matcher{mapper.ByLabel("rack")}
		w.cloud.Add(fake.Server{Name: "n"})
		w.add(newNode("n"), newNode("dead", silent))
		w.start()
		w.after(10 * time.Minute)
		w.initialized("n", "fake://n")
		w.decides("dead", instances.ReasonUnmatched, "metal")
	})
	withTwoParts(t, "it is gone only when every part's rules say so", func(w *twoParts) {
		w.fleet("vm", 1, "", ready)
		w.metalFleet("up", 1, ready)
		w.add(newNode("n", fake.Age(time.Hour), silent))
		end := w.metal.Inject(fake.Fault{Blind: true})
		w.start()
		w.after(pastHold)
		w.decides("n", instances.ReasonNoWitness, "metal", "up0")

		// The witness comes back, and the time in which the part was blind does not count.
		end()
		w.keptFor(withinHold, "n")
		w.after(pastHold - withinHold)
		w.gone("n")
	})
	withTwoParts(t, "a hit in one part starts the other's misses again", func(w *twoParts) {
		w.options.Deletion.Misses = 1
		w.combined = combine(w,
			newPart(w, "vms", w.cloud, fake.IDs, w.options),
			newPart(w, "metal", w.metal, metalIDs, w.metalOptions))
		for _, peer := range slices.Concat(w.fleet("vm", 1, "", ready), w.metalFleet("up", 1, ready)) {
			w.combined.Decide(w.Context(), w.Node(peer))
		}
		w.add(newNode("n", fake.Age(time.Hour), silent))
		for _, want := range []instances.Reason{confirming, confirming, "", confirming, confirming, notFound} {
			w.cloud.Remove("n")
			if want == "" {
				w.cloud.Add(fake.Server{Name: "n"})
				want = instances.ReasonServerFound
			}
			if d := w.combined.Decide(w.Context(), w.Node("n")); d.Reason != want {
				w.Fatalf("got %+v, want %s", d, want)
			}
			w.after(30 * time.Second)
		}
	})
	withTwoParts(t, "a part that excludes it keeps it", func(w *twoParts) {
		w.metalOptions.ExcludeSelector = "edge"
		w.add(newNode("n", fake.Age(time.Hour), silent, fake.Label("edge", "")))
		w.start()
		w.after(time.Hour)
		w.decides("n", instances.ReasonExcluded, "metal")
	})
}

func TestANodeWithoutAnIDGetsOneBackOffAndOneEvent(t *testing.T) {
	withTwoParts(t, "stuck for 20 minutes", func(w *twoParts) {
		var mu sync.Mutex
		var story []string
		note := func(line string) {
			mu.Lock()
			defer mu.Unlock()
			story = append(story, line)
		}
		w.options.Hooks = instances.Hooks{
			OnHeld: func(reason instances.Reason, n int) { note(fmt.Sprint(reason, "=", n)) },
			OnDecision: func(_ *v1.Node, d instances.Decision, changed bool) {
				if changed {
					note(string(d.Reason))
				}
			},
		}
		w.metalOptions.Hooks = w.options.Hooks
		w.add(newNode("n"))
		w.start()
		w.after(12 * time.Minute)
		w.cloud.ResetCalls()
		w.metal.ResetCalls()
		w.after(8 * time.Minute)

		mu.Lock()
		defer mu.Unlock()
		if want := []string{"KubeletReporting=1", "KubeletReporting"}; !slices.Equal(story, want) {
			w.Errorf("got %v, want %v", story, want)
		}
		if vms, metal := len(w.cloud.Calls()), len(w.metal.Calls()); vms != 8 || metal != 8 {
			w.Errorf("%d and %d requests in the last 8 minutes, want one of each part every minute", vms, metal)
		}
	})
}

func TestASmallQuotaRulesOutNamesakesFromAnOldList(t *testing.T) {
	withTwoParts(t, "a node joins every 15 s for 10 minutes", func(w *twoParts) {
		w.metalOptions.NamesakeMaxAge = 5 * time.Minute
		w.start()
		for i := range 40 {
			name := fmt.Sprint("n", i)
			w.cloud.Add(fake.Server{Name: name})
			w.add(newNode(name, ready))
			w.after(15 * time.Second)
			w.initialized(name, "fake://"+name)
		}
		if calls := w.metal.Calls(); len(calls) != 2 {
			w.Errorf("the part got %v, want two lists", calls)
		}

		// The second list has just expired, so this node has a third made.
		w.cloud.Add(fake.Server{Name: "last"})
		w.add(newNode("last", ready))
		w.after(15 * time.Second)

		// The old list neither hides a new server, nor proves that there is none.
		w.metal.Add(fake.Server{Name: "late"})
		w.add(newNode("late", fake.Age(time.Hour), silent))
		w.after(time.Second)
		w.initialized("late", "metal://late")
	})
}

func TestAnOldListIsNoEvidence(t *testing.T) {
	withTwoParts(t, "a silent node's server appears while it is held", func(w *twoParts) {
		w.options.Deletion.MinNodeAge = 20 * time.Minute
		w.metalOptions = w.options
		w.metalOptions.NamesakeMaxAge = time.Hour
		w.add(newNode("n", silent))
		w.start()
		w.after(20*time.Minute - time.Second)
		w.metal.Add(fake.Server{Name: "n"})
		w.after(5 * time.Minute)
		w.kept("n")
	})
}

func TestWhichPartOwnsAProviderID(t *testing.T) {
	codec := func(format string) *providerid.Codec { return providerid.MustCompile(providerid.Spec{Format: format}) }
	cloud := fake.New(fake.Server{ID: "1", Name: "n"})
	combined := combine(t,
		newPart(t, "vms", cloud, codec("h://{id:int}"), instances.Options{}),
		newPart(t, "metal", cloud, codec("h://bm-{id:int}"), instances.Options{}),
		newPart(t, "x1", cloud, codec("x://{id}"), instances.Options{}),
		newPart(t, "x2", cloud, codec("x://{id:int}"), instances.Options{}))
	for providerID, want := range map[string]string{
		"h://1":    `ServerFound in "vms", owned by "vms"`,
		"h://bm-1": `ServerFound in "metal", owned by "metal"`,
		"h://bm-":  `MalformedProviderID in "metal", owned by ""`,
		"x://":     `MalformedProviderID in "x1", owned by ""`,
		"x://1":    `AmbiguousMatch in "", owned by ""`,
		"other://": `ForeignProviderID in "", owned by ""`,
	} {
		node := fake.Node("n", fake.ProviderID(providerID))
		d := combined.Decide(t.Context(), node)
		owner, _ := combined.Owner(node)
		if got := fmt.Sprintf("%s in %q, owned by %q", d.Reason, d.Part, owner); got != want {
			t.Errorf("%s: got %s, want %s", providerID, got, want)
		}
	}
	if _, err := combined.InstanceExists(t.Context(), nil); err == nil {
		t.Error("a nil node is no error")
	}
}

func TestNoNodeIsBoundToAnIDThatTwoPartsClaim(t *testing.T) {
	combined := combine(t,
		newPart(t, "a", fake.New(fake.Server{Name: "n"}), fake.IDs, instances.Options{}),
		newPart(t, "b", fake.New(), fake.IDs, instances.Options{}))
	_, err := combined.InstanceMetadata(t.Context(), newNode("n"))
	mentions(t, fmt.Sprint(err), "parts a and b", "fake://n", "[AmbiguousMatch]")
}

func TestCombineReportsEveryBadPart(t *testing.T) {
	a, b := newAdapter(t, fake.New(), instances.Options{}), newAdapter(t, fake.New(), instances.Options{})
	var none *adapter
	_, err := instances.Combine(a.Part("a"), b.Part("a"), a.Part("again"), b.Part("b c"), none.Part("none"))
	mentions(t, fmt.Sprint(err), `two parts are named "a"`, `"again" has the adapter`, `"b c" is no name`, `"none" has no adapter`)
	_, err = instances.Combine()
	mentions(t, fmt.Sprint(err), "no parts")
}
