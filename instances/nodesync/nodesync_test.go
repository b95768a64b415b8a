package nodesync_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func ExamplePredict() {
	cloud := fake.New(fake.Server{Name: "worker-1", Type: "large"})
	adapter, _ := instances.New(cloud, fake.IDs, instances.Options{})
	node := fake.Node("worker-1", fake.ProviderID("fake://worker-1"), fake.Label(v1.LabelInstanceTypeStable, "small"))

	metadata, _ := adapter.Inspect(context.Background(), node)
	prediction, _ := nodesync.Predict(node, metadata)
	fmt.Printf("%+v\n", prediction.Drift)
	// Output: [{Field:instanceType Node:small Cloud:large}]
}

func TestBadInputIsRefused(t *testing.T) {
	_, nilMetadata := nodesync.Predict(fake.Node("a"), nil)
	_, unknownNodeIP := nodesync.Predict(
		fake.Node("a", fake.Uninitialized(), fake.NodeIP("192.0.2.1")), &cloudprovider.InstanceMetadata{})

	for want, err := range map[string]error{
		"outOfServiceAfter is negative": nodesync.Options{OutOfServiceAfter: -1}.Validate(),
		"period is negative":            nodesync.Start(t.Context(), nil, nil, nil, nodesync.Options{Period: -1}),
		"one of them is nil":            nodesync.Start(t.Context(), nil, nil, nil, everything),
		"metadata is nil":               nilMetadata,
		"--node-ip":                     unknownNodeIP,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}

	inWorld(t, everything, func(w *world) {
		err := w.Start(struct{ cloudprovider.InstancesV2 }{w.newAdapter()})
		if err == nil || !strings.Contains(err.Error(), "nodesync.Adapter") {
			w.Errorf("for a wrapper that hides the adapter, got %v", err)
		}
	})
}

func TestAMissingProviderIDIsSetByTheBindingRules(t *testing.T) {
	for _, isOn := range []bool{true, false} {
		inWorld(t, nodesync.Options{ProviderID: isOn, InstanceType: true}, func(w *world) {
			w.options.ExcludeSelector = "edge"
			for _, name := range []string{"early", "late", "silent", "stopped", "twice", "excluded"} {
				w.cloud.Add(server(name))
			}
			w.cloud.Add(fake.Server{ID: "namesake", Name: "twice"})
			w.cloud.Stop("stopped")

			w.must(w.Add(fake.Node("early", ready)))
			w.start()
			w.must(w.Add(
				fake.Node("late", notReady), fake.Node("silent", silent), fake.Node("stopped", ready),
				fake.Node("twice", ready), fake.Node("excluded", ready, fake.Label("edge", "true")),
			))

			for _, wait := range []time.Duration{10 * time.Second, time.Hour} {
				w.after(wait)
				for _, node := range w.Nodes() {
					var want string
					if isOn && (node.Name == "early" || node.Name == "late") {
						want = "fake://" + node.Name
					}
					if node.Spec.ProviderID != want {
						w.Errorf("on %t: %s has the ID %q, want %q", isOn, node.Name, node.Spec.ProviderID, want)
					}
				}
			}
			w.hasLabels("silent", map[string]string{v1.LabelInstanceTypeStable: ""})
		})
	}
}

func TestAnAnswerDoesNotReachAReplacedNode(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		var isReplaced atomic.Bool
		w.spyWith(&spy{afterInspect: func(context.Context, *v1.Node) {
			if !isReplaced.Swap(true) {
				time.Sleep(10 * time.Second)
			}
		}})
		w.start()
		w.cloud.Add(server("a"))
		w.must(w.Add(fake.Node("a", ready)))

		w.after(5 * time.Second)
		w.cloud.Replace("a", fake.Server{ID: "successor"})
		w.must(w.Delete("a"))
		w.must(w.Add(fake.Node("a", ready)))
		w.after(time.Minute)

		if id := w.Node("a").Spec.ProviderID; id != "fake://successor" {
			w.Errorf("the provider ID is %q", id)
		}
		w.hasLabels("a", map[string]string{pool: ""})
	})
}

func TestTheControllerReadsOnlyWhatTheSweepPassesOver(t *testing.T) {
	for name, c := range map[string]struct {
		skipped string
		latency time.Duration
	}{
		"steady":     {},
		"slow sweep": {latency: 25 * time.Second}, // A sweep takes more than three periods.
		"one node":   {skipped: "n00"},
		"every node": {skipped: "n"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, everything, func(w *world) {
				w.options.MaxStaleness = mapper.Off
				s := w.spyWith(&spy{skips: func(node *v1.Node) bool {
					return c.skipped != "" && strings.HasPrefix(node.Name, c.skipped)
				}})
				for i := range 40 {
					name := fmt.Sprintf("n%02d", i)
					w.cloud.Add(server(name))
					w.must(w.Add(fake.Node(name, ready, fake.ProviderID("fake://"+name))))
				}
				w.cloud.Inject(fake.Fault{Latency: c.latency})
				w.start()

				w.after(30 * time.Minute)
				w.cloud.Update("n00", retag)
				w.after(sweep + 40*c.latency)
				w.hasLabels("n00", map[string]string{pool: "batch"})

				if inspections, _ := s.questions(); (inspections > 0) != (c.skipped != "") {
					w.Errorf("the controller made %d reads of its own", inspections)
				}
			})
		})
	}
}

func TestPartsAreSynced(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		otherIDs := providerid.MustCompile(providerid.Spec{Format: "other://{id}"})
		other, err := instances.New(fake.New(), otherIDs, w.options)
		w.must(err)
		combined, err := instances.Combine(other.Part("other"), w.newAdapter().Part("fake"))
		w.must(err)
		w.must(w.Start(combined))

		w.join("a")
		w.cloud.Update("a", migrate)
		w.powerOff("a")
		w.after(sweep)
		w.hasLabels("a", map[string]string{pool: "batch", v1.LabelInstanceTypeStable: "large"})
		w.isOutOfService("a", true)
	})
}

func TestEachChangeIsCounted(t *testing.T) {
	before := changesByReason(t)
	var events map[string]int
	inWorld(t, everything, func(w *world) {
		w.cloud.Add(server("a"))
		w.must(w.Add(fake.Node("a", ready)))
		w.start()

		w.cloud.Update("a", untag)
		w.powerOff("a")
		w.after(sweep)
		w.must(w.UpdateStatus("a", ready))
		w.after(time.Second)
		events = w.events()
	})

	after := changesByReason(t)
	for reason, want := range map[string]int{
		"ProviderIDSet": 1, "InstanceTypeChanged": 1, "RegionChanged": 1, "ZoneChanged": 1,
		"LabelChanged": 2, "LabelRemoved": 1, "OutOfService": 1, "BackInService": 1,
	} {
		if counted := after[reason] - before[reason]; counted != want || events[reason] != want {
			t.Errorf("%s: the metric rose by %d, with %d events; want %d", reason, counted, events[reason], want)
		}
	}
}

func changesByReason(t *testing.T) map[string]int {
	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}

	counts := map[string]int{}
	for _, family := range families {
		if family.GetName() == "instancekit_node_changes_total" {
			for _, metric := range family.GetMetric() {
				counts[metric.GetLabel()[0].GetValue()] = int(metric.GetCounter().GetValue())
			}
		}
	}
	return counts
}
