package observe_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/observe"
	"github.com/instancekit/instancekit/mapper"
)

func Example() {
	recorder := record.NewFakeRecorder(1)
	hooks := observe.WithEvents(observe.WithMetrics(instances.Hooks{}), recorder)
	cloud := fake.New(fake.Server{Name: "worker-1", State: mapper.StateStopped})
	adapter, _ := instances.New(cloud, fake.IDs, instances.Options{Hooks: hooks})

	adapter.Decide(context.Background(), fake.Node("worker-1"))
	fmt.Println(<-recorder.Events)
	// Output: Normal ServerStopped node "worker-1": server fake://worker-1 is stopped
}

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		passedOn := map[string]int{}
		hooks := observe.WithMetrics(instances.Hooks{
			OnRequest:  func(mapper.Request) { passedOn["request"]++ },
			OnCache:    func(bool) { passedOn["cache"]++ },
			OnDecision: func(*v1.Node, instances.Decision, bool) { passedOn["decision"]++ },
			OnHeld:     func(instances.Reason, int) { passedOn["held"]++ },
		})
		legacyregistry.Reset()
		cloud := fake.New(fake.Server{Name: "up"})
		cloud.Inject(fake.Fault{ID: "fails", Err: errors.New("500")})
		cloud.Inject(fake.Fault{ID: "hangs", Hang: true})
		cloud.Inject(fake.Fault{ID: "busy", Throttle: time.Second})
		adapter, _ := instances.New(cloud, fake.IDs, instances.Options{MaxStaleness: time.Minute, Hooks: observe.WithEvents(hooks, nil)})
		node := func(name string) *v1.Node {
			return fake.Node(name, fake.ProviderID("fake://"+name), fake.Age(time.Hour), fake.Ready(v1.ConditionFalse))
		}
		up := node("up")
		for _, node := range []*v1.Node{up, up, node("missing"), node("fails"), node("hangs"), node("busy")} {
			adapter.Decide(t.Context(), node)
		}

		got := gather(t)
		if diff := cmp.Diff(map[string]float64{
			"requests_total lookup_by_name ok": 1, "request_duration_seconds lookup_by_name": 0,
			"requests_total lookup_by_id ok": 1, "requests_total lookup_by_id not_found": 1, "requests_total lookup_by_id error": 1,
			"requests_total lookup_by_id timeout": 1, "requests_total lookup_by_id throttled": 1, "request_duration_seconds lookup_by_id": 30,
			"cache_lookups_total hit": 1, "cache_lookups_total miss": 5, "nodes_held KubeletReporting": 1,
			"decisions_total ServerFound present": 2, "decisions_total KubeletReporting unknown": 1,
			"decisions_total LookupFailed unknown": 1, "decisions_total Timeout unknown": 1, "decisions_total Throttled unknown": 1,
		}, got); diff != "" {
			t.Error(diff)
		}
		if diff := cmp.Diff(map[string]int{"request": 6, "cache": 6, "decision": 6, "held": 1}, passedOn); diff != "" {
			t.Error(diff)
		}
	})
}

// gather returns each series' value, by its name and label values.
func gather(t *testing.T) map[string]float64 {
	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if name, ours := strings.CutPrefix(family.GetName(), "instancekit_"); ours {
				for _, label := range m.GetLabel() {
					name += " " + label.GetValue()
				}
				got[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
			}
		}
	}
	return got
}

func TestEachPartHasItsOwnSeries(t *testing.T) {
	robot := observe.WithPartMetrics(instances.Hooks{}, "robot")
	cloud := observe.WithPartMetrics(instances.Hooks{}, "cloud")
	legacyregistry.Reset()
	robot.OnHeld(instances.ReasonNoWitness, 2)
	cloud.OnHeld(instances.ReasonNoWitness, 1)
	cloud.OnRequest(mapper.Request{Op: mapper.OpList, Duration: time.Second, Skipped: 3})

	want := map[string]float64{
		"nodes_held robot NoWitness":          2,
		"nodes_held cloud NoWitness":          1,
		"requests_total list cloud ok":        1,
		"request_duration_seconds list cloud": 1,
		"skipped_records_total list cloud":    3,
	}
	if diff := cmp.Diff(want, gather(t)); diff != "" {
		t.Error(diff)
	}
}

func TestEventsComeOnlyWithAChange(t *testing.T) { synctest.Test(t, testEventsComeOnlyWithAChange) }

func testEventsComeOnlyWithAChange(t *testing.T) {
	recorder := record.NewFakeRecorder(10)
	cloud := fake.New(fake.Server{Name: "n"})
	adapter, _ := instances.New(cloud, fake.IDs, instances.Options{Hooks: observe.WithEvents(instances.Hooks{}, recorder)})
	cloud.Inject(fake.Fault{Err: errors.New(strings.Repeat("<html>", 1000)), Times: 2})
	node := fake.Node("n", fake.Age(0))
	for range 4 {
		adapter.Decide(t.Context(), node)
		time.Sleep(time.Minute)
	}
	if len(recorder.Events) != 2 {
		t.Fatalf("%d events, want 2", len(recorder.Events))
	}
	if e := <-recorder.Events; !strings.HasPrefix(e, `Warning LookupFailed node "n"`) || !strings.HasSuffix(e, "cloud's API") || len(e) > 1050 {
		t.Errorf("first event: %s", e)
	}
	if e := <-recorder.Events; !strings.HasPrefix(e, "Normal ServerFound") {
		t.Errorf("second event: %s", e)
	}
}
