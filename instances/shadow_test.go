package instances_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
)

// A scripted adapter gives the same answers about every node.
type scripted struct {
	gone, stopped bool
	metadata      cloudprovider.InstanceMetadata
	err           error
	// before, if set, runs at the start of each call.
	before func(context.Context, *v1.Node)
	told   []string
}

func (s *scripted) begin(ctx context.Context, node *v1.Node) error {
	if s.before != nil {
		s.before(ctx, node)
	}
	return s.err
}

func (s *scripted) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	return !s.gone, s.begin(ctx, node)
}

func (s *scripted) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	return s.stopped, s.begin(ctx, node)
}

func (s *scripted) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return &s.metadata, s.begin(ctx, node)
}

func (s *scripted) SetInformers(informers.SharedInformerFactory) {
	s.told = append(s.told, "SetInformers")
}

func (s *scripted) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {
	s.told = append(s.told, "Initialize")
}

// A shadowTally counts comparisons by "call outcome".
type shadowTally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (s *shadowTally) add(c instances.Comparison) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	s.counts[fmt.Sprint(c.Call, " ", c.Outcome)]++
}

// take returns the counts since it was last called.
func (s *shadowTally) take() map[string]int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := s.counts
	s.counts = nil
	return counts
}

// differences is take without the agreements and the numbers.
func (s *shadowTally) differences() []string {
	isAgreement := func(key string) bool { return strings.HasSuffix(key, " Agreed") }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.take())), isAgreement)
}

func askAllThree(ctx context.Context, adapter cloudprovider.InstancesV2, node *v1.Node) string {
	exists, existsErr := adapter.InstanceExists(ctx, node)
	stopped, stoppedErr := adapter.InstanceShutdown(ctx, node)
	metadata, metadataErr := adapter.InstanceMetadata(ctx, node)
	return fmt.Sprint(exists, existsErr, stopped, stoppedErr, metadata, metadataErr)
}

func TestShadowReportsEachKindOfDifference(t *testing.T) {
	a := v1.NodeAddress{Type: v1.NodeInternalIP, Address: "192.0.2.1"}
	b := v1.NodeAddress{Type: v1.NodeInternalIP, Address: "192.0.2.2"}
	host := v1.NodeAddress{Type: v1.NodeHostName, Address: "n"}
	addresses := func(list ...v1.NodeAddress) func(_, c *scripted) {
		return func(_, c *scripted) { c.metadata.NodeAddresses = list }
	}
	inEveryCall := func(outcome string) []string {
		return []string{"exists " + outcome, "metadata " + outcome, "shutdown " + outcome}
	}
	labels := []string{"metadata Labels"}

	for name, c := range map[string]struct {
		plant func(present, candidate *scripted)
		want  []string
	}{
		"the order of types": {addresses(host, a, b, a), nil},
		"the ID is repeated": {func(_, c *scripted) { c.metadata.ProviderID = "fake://n" }, nil},
		"another ID":         {func(_, c *scripted) { c.metadata.ProviderID = "fake:///n" }, []string{"metadata ProviderID"}},
		"type":               {func(_, c *scripted) { c.metadata.InstanceType = "x" }, labels},
		"region":             {func(_, c *scripted) { c.metadata.Region = "x" }, labels},
		"zone":               {func(_, c *scripted) { c.metadata.Zone = "x" }, labels},
		"a label":            {func(p, _ *scripted) { p.metadata.AdditionalLabels = map[string]string{"x": ""} }, labels},
		"an address":         {addresses(a, host), []string{"metadata Addresses"}},
		"the first address":  {addresses(b, a, host), []string{"metadata Addresses"}},
		"shutdown":           {func(_, c *scripted) { c.stopped = true }, []string{"shutdown Shutdown"}},
		"kept":               {func(p, _ *scripted) { p.gone = true }, []string{"exists WouldHaveKept"}},
		"deleted":            {func(_, c *scripted) { c.gone = true }, []string{"exists WouldHaveDeleted"}},
		"present fails":      {func(p, _ *scripted) { p.err = errors.New("500") }, inEveryCall("PresentFailed")},
		"candidate fails":    {func(_, c *scripted) { c.err = errors.New("500") }, inEveryCall("CandidateFailed")},
		"candidate panics": {
			func(_, c *scripted) { c.before = func(context.Context, *v1.Node) { panic("oops") } },
			inEveryCall("CandidateFailed"),
		},
		"candidate changes the Node": {
			func(_, c *scripted) { c.before = func(_ context.Context, node *v1.Node) { node.Labels["k"] = "other" } },
			nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				same := cloudprovider.InstanceMetadata{NodeAddresses: []v1.NodeAddress{a, b, host}}
				present, candidate := &scripted{metadata: same}, &scripted{metadata: same}
				c.plant(present, candidate)

				var tally shadowTally
				shadow := instances.Shadow(present, candidate, tally.add)
				node := fake.Node("n", fake.ProviderID("fake://n"), fake.Label("k", "v"))
				if got, want := askAllThree(t.Context(), shadow, node), askAllThree(t.Context(), present, node); got != want {
					t.Errorf("the answers are %s, want %s", got, want)
				}
				if got := tally.differences(); !slices.Equal(got, c.want) || node.Labels["k"] != "v" {
					t.Errorf("got %q and the labels %v, want %q", got, node.Labels, c.want)
				}
			})
		})
	}
}

func TestShadowLogsOnceForEachNodeAndOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines := make(chan string, 100)
		ctx := klog.NewContext(t.Context(), funcr.New(func(_, line string) { lines <- line }, funcr.Options{}))
		shadow := instances.Shadow(&scripted{}, &scripted{gone: true, stopped: true})
		for _, name := range []string{"a", "b", "a", "b"} {
			askAllThree(ctx, shadow, fake.Node(name))
			synctest.Wait()
		}
		if len(lines) != 4 {
			t.Errorf("%d lines, want 2 for each of 2 nodes", len(lines))
		}
	})
}

func TestShadowBoundsACandidateThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging atomic.Int32
		release := make(chan struct{})
		defer close(release)
		candidate := &scripted{before: func(_ context.Context, node *v1.Node) {
			if len(node.Spec.Taints) > 0 {
				hanging.Add(1)
				<-release
			}
		}}
		var tally shadowTally
		shadow := instances.Shadow(&scripted{}, candidate, tally.add)

		start := time.Now()
		for i := range 1000 {
			if _, err := shadow.InstanceMetadata(t.Context(), fake.Node(fmt.Sprint(i/2), fake.Uninitialized())); err != nil {
				t.Fatal(err)
			}
		}
		askAllThree(t.Context(), shadow, fake.Node("old"))

		want := map[string]int{"join Skipped": 900, "exists Agreed": 1, "shutdown Agreed": 1, "metadata Agreed": 1}
		if diff := cmp.Diff(want, tally.take()); diff != "" || hanging.Load() != 100 || time.Since(start) != 0 {
			t.Errorf("%d calls hang after %s (-want +got):\n%s", hanging.Load(), time.Since(start), diff)
		}
	})
}

func TestShadowGivesTheCandidateItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan time.Time, 1)
		shadow := instances.Shadow(&scripted{}, &scripted{before: func(ctx context.Context, _ *v1.Node) {
			<-ctx.Done()
			ended <- time.Now()
		}})

		start := time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		_, err := shadow.InstanceExists(ctx, fake.Node("n"))
		cancel()
		if took := (<-ended).Sub(start); took != 2*time.Minute || err != nil {
			t.Errorf("the candidate's call ended after %s; the error is %v", took, err)
		}
	})
}

func TestShadowGivesClientsOnlyToThePresentAdapter(t *testing.T) {
	present, candidate := &scripted{}, &scripted{}
	shadow, ok := instances.Shadow(present, candidate).(interface {
		cloudprovider.InformerUser
		Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{})
	})
	if !ok {
		t.Fatal("the shadow lacks Initialize or SetInformers")
	}
	shadow.Initialize(nil, nil)
	shadow.SetInformers(nil)
	if got := fmt.Sprint(present.told, candidate.told); got != "[Initialize SetInformers] [SetInformers]" {
		t.Errorf("they were told %s", got)
	}
}
