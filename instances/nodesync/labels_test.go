package nodesync_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	cloudprovider "k8s.io/cloud-provider"
	nodehelpers "k8s.io/cloud-provider/node/helpers"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
)

func migrate(s *fake.Server) {
	s.Type, s.Region, s.Zone = "large", "south", "south-b"
	s.Tags["pool"] = "batch"
	s.Labels = nil
}

func untag(s *fake.Server) { s.Tags = nil }

func retag(s *fake.Server) { s.Tags = map[string]string{"pool": "batch"} }

func TestEachSwitchChangesOnlyItsOwnLabels(t *testing.T) {
	for name, c := range map[string]struct {
		options nodesync.Options
		changed map[string]string
		events  map[string]int
	}{
		"off": {},
		"instanceType": {
			nodesync.Options{InstanceType: true},
			map[string]string{v1.LabelInstanceTypeStable: "large", v1.LabelInstanceType: "large"},
			map[string]int{"InstanceTypeChanged": 1},
		},
		"labels": {
			nodesync.Options{Labels: true},
			map[string]string{pool: "batch", rack: ""},
			map[string]int{"LabelChanged": 1, "LabelRemoved": 1},
		},
		"topology": {
			nodesync.Options{Topology: true},
			map[string]string{
				v1.LabelTopologyRegion: "south", v1.LabelFailureDomainBetaRegion: "south",
				v1.LabelTopologyZone: "south-b", v1.LabelFailureDomainBetaZone: "south-b",
			},
			map[string]int{"RegionChanged": 1, "ZoneChanged": 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, c.options, func(w *world) {
				w.start()
				w.join("a", fake.Label("team", "blue"))
				want := w.Node("a").Labels
				maps.Copy(want, c.changed)

				w.cloud.Update("a", migrate)
				w.after(sweep)
				w.hasLabels("a", want)

				version := w.Node("a").ResourceVersion
				w.after(time.Hour)
				if w.Node("a").ResourceVersion != version {
					w.Error("the Node was written again")
				}
				if got := w.events(); !maps.Equal(got, c.events) {
					w.Errorf("the events are %v, want %v", got, c.events)
				}
			})
		})
	}
}

func TestALabelGoesWithItsTagAcrossARestart(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		w.start()
		w.join("from-start")
		w.cloud.Add(fake.Server{Name: "tagged-later", Type: "small"})
		w.must(w.Add(fake.Node("tagged-later", ready, fake.Uninitialized())))
		w.after(time.Second)
		w.cloud.Update("tagged-later", retag)
		w.after(sweep)
		w.hasLabels("tagged-later", map[string]string{pool: "batch"})

		w.Stop()
		w.cloud.Update("from-start", untag)
		w.cloud.Update("tagged-later", untag)
		w.start()

		w.hasLabels("from-start", map[string]string{pool: "", rack: "r1"})
		w.hasLabels("tagged-later", map[string]string{pool: ""})
		if record, ok := w.Node("tagged-later").Annotations[labelsAnnotation]; ok {
			w.Errorf("the record %q is left", record)
		}
	})
}

func TestOtherPeoplesLabelsAreUntouched(t *testing.T) {
	for _, value := range []string{"web", "mine"} { // The first is the tag's value too.
		inWorld(t, everything, func(w *world) {
			w.start()
			w.join("a", fake.Label(pool, value))
			for _, change := range []func(*fake.Server){retag, untag} {
				w.after(sweep)
				w.cloud.Update("a", change)
				w.after(sweep)
				w.hasLabels("a", map[string]string{pool: value})
			}
		})
	}
}

func TestAnEditOfOurLabel(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		w.start()
		w.join("a")

		w.edit("a", fake.Label(pool, "mine"))
		w.after(sweep)
		w.hasLabels("a", map[string]string{pool: "web"})

		// Once the tag has gone, the value is the person's, even if the tag comes back.
		w.edit("a", fake.Label(pool, "mine"))
		for _, change := range []func(*fake.Server){untag, retag} {
			w.cloud.Update("a", change)
			w.after(sweep)
			w.hasLabels("a", map[string]string{pool: "mine"})
		}
	})
}

func TestALabelFromAnEarlierInitializationIsKnownByItsManager(t *testing.T) {
	program, _, _ := strings.Cut(rest.DefaultKubernetesUserAgent(), "/")
	for _, c := range []struct {
		managers []string
		want     string
	}{
		{[]string{program}, "web"},
		{[]string{"kubelet"}, "old"},
		{[]string{program, "kubectl"}, "old"},
	} {
		inWorld(t, everything, func(w *world) {
			node := fake.Node("a", ready, fake.ProviderID("fake://a"), fake.Label(pool, "old"))
			for _, manager := range c.managers {
				entry := metav1.ManagedFieldsEntry{
					Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate,
					FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{},
				}
				w.must(entry.FieldsV1.UnmarshalJSON([]byte(`{"f:metadata":{"f:labels":{".":{},"f:` + pool + `":{}}}}`)))
				node.ManagedFields = append(node.ManagedFields, entry)
			}
			w.cloud.Add(server("a"))
			w.must(w.Add(node))

			w.start()
			w.hasLabels("a", map[string]string{pool: c.want})
		})
	}
}

func TestABadRecordRemovesNothing(t *testing.T) {
	const restricted = "node-restriction.kubernetes.io/tenant"
	for _, record := range []string{"team=blue,{", restricted + "=blue"} {
		inWorld(t, everything, func(w *world) {
			w.start()
			w.join("a", fake.Label("team", "blue"), fake.Label(restricted, "blue"))
			w.edit("a", func(node *v1.Node) { node.Annotations[labelsAnnotation] = record })
			w.after(sweep)
			w.hasLabels("a", map[string]string{"team": "blue", restricted: "blue", pool: "web"})
		})
	}
}

func TestAnEmptyOrFailedAnswerRemovesNothing(t *testing.T) {
	for name, breakCloud := range map[string]func(*fake.Backend){
		"empty":    func(b *fake.Backend) { b.Add(fake.Server{Name: "a"}) },
		"error":    func(b *fake.Backend) { b.Inject(fake.Fault{Err: errors.New("500")}) },
		"metadata": func(b *fake.Backend) { b.Inject(fake.Fault{Op: mapper.OpMetadata, Err: errors.New("500")}) },
		"missing":  func(b *fake.Backend) { b.Remove("a") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, everything, func(w *world) {
				w.start()
				w.join("a")
				before := w.Node("a")

				breakCloud(w.cloud)
				w.after(time.Hour)
				if after := w.Node("a"); !maps.Equal(after.Labels, before.Labels) || after.Annotations[labelsAnnotation] != before.Annotations[labelsAnnotation] {
					w.Errorf("the Node was changed: %v", after)
				}
			})
		})
	}
}

func TestALabelWithAnEmptyValueComesAndGoes(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		w.start()
		w.join("a")
		for _, labels := range []map[string]string{{"spot": ""}, nil} {
			w.cloud.Update("a", func(s *fake.Server) { s.Labels = labels })
			w.after(sweep)
			if _, exists := w.Node("a").Labels["spot"]; exists != (labels != nil) {
				w.Errorf("the server has %v, and the Node %v", labels, w.Node("a").Labels)
			}
		}
	})
}

func TestAFailedPatchIsTriedAgain(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		var isDown atomic.Bool
		w.onPatch(func(string) error {
			if isDown.Load() {
				return errors.New("503")
			}
			return nil
		})
		w.start()
		isDown.Store(true)
		w.join("a")

		// The label from the initialization was never recorded, and is still known to be ours.
		w.cloud.Update("a", retag)
		w.after(sweep)
		isDown.Store(false)
		w.after(time.Minute)
		w.hasLabels("a", map[string]string{pool: "batch"})
	})
}

// reconciling does in each sweep what the node controller of k8s.io v0.38 does behind the feature
// gate CloudNodeAdditionalLabelsReconciliation: it adds or overwrites each label, and removes none.
type reconciling struct {
	*adapter
	w *world
	// delay lets our controller write first.
	delay time.Duration
}

func (r reconciling) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	metadata, err := r.adapter.InstanceMetadata(ctx, node)
	if err != nil || mapper.Uninitialized(node) {
		return metadata, err
	}

	time.Sleep(r.delay)
	for key, value := range metadata.AdditionalLabels {
		if node.Labels[key] != value {
			nodehelpers.AddOrUpdateLabelsOnNode(r.w.Client(), map[string]string{key: value}, node)
		}
	}
	return metadata, nil
}

func TestKubernetesOwnReconcilingIsNotFought(t *testing.T) {
	t.Run("we write first", func(t *testing.T) { checkReconciling(t, time.Millisecond, false) })
	t.Run("Kubernetes writes first", func(t *testing.T) { checkReconciling(t, 0, true) })
}

func checkReconciling(t *testing.T, theirDelay time.Duration, ourFirstTryFails bool) {
	inWorld(t, everything, func(w *world) {
		var tries atomic.Int64
		w.onPatch(func(patch string) error {
			if ourFirstTryFails && strings.Contains(patch, `"uid"`) && tries.Add(1)%2 == 1 {
				return errors.New("503")
			}
			return nil
		})
		w.wrap = func(a *adapter) cloudprovider.InstancesV2 { return reconciling{a, w, theirDelay} }
		w.start()
		w.join("a")

		for _, value := range []string{"batch", "", "web", ""} {
			w.cloud.Update("a", func(s *fake.Server) {
				s.Tags = nil
				if value != "" {
					s.Tags = map[string]string{"pool": value}
				}
			})
			w.after(sweep)
			w.hasLabels("a", map[string]string{pool: value})

			version := w.Node("a").ResourceVersion
			w.after(4 * sweep)
			if w.Node("a").ResourceVersion != version {
				w.Errorf("with the tag %q, the Node is still being written", value)
			}
		}
	})
}
