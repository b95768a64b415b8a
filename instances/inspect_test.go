package instances_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestReadOnlyQuestionsAreNoEvidence(t *testing.T) {
	everyWay(t, "they neither count a miss nor start the count again", func(w *world) {
		var decisions int
		w.options.Hooks.OnDecision = func(*v1.Node, instances.Decision, bool) { decisions++ }
		w.build()
		node := oldNode("n")
		for range 5 {
			_, inspectErr := w.ccm.Inspect(w.Context(), node)
			_, stoppedErr := w.ccm.IsStopped(w.Context(), node)
			for _, err := range []error{inspectErr, stoppedErr} {
				if err == nil || errors.Is(err, mapper.ErrNotFound) {
					w.Fatalf("got %v, want a plain error", err)
				}
			}
			w.after(30 * time.Second)
		}
		if decisions > 0 {
			w.Errorf("%d decisions were reported", decisions)
		}

		w.showPeer()
		w.steps(node, confirming, confirming)
		w.cloud.Inject(fake.Fault{Err: errAPI, Times: 1})
		if _, err := w.ccm.Inspect(w.Context(), node); !errors.Is(err, errAPI) {
			w.Fatalf("got %v", err)
		}
		w.steps(node, notFound)
	})
}

func TestInspectSharesTheCacheAndIsStoppedDoesNot(t *testing.T) {
	cloud := fake.New(fake.Server{Name: "n", Type: "small", State: mapper.StateStopped})
	o := instances.Options{MaxStaleness: time.Hour}
	combined := combine(t, newPart(t, "vms", cloud, fake.IDs, o), newPart(t, "metal", fake.New(), metalIDs, o))
	for _, node := range []*v1.Node{oldNode("n"), oldNode("n", fake.ProviderID(""))} {
		cloud.Stop("n")
		if stopped, err := combined.IsStopped(t.Context(), node); !stopped {
			t.Fatalf("it is not stopped: %v", err)
		}
		_, err := combined.InstanceMetadata(t.Context(), node)
		must(t, err)

		cloud.Start("n")
		cloud.ResetCalls()
		metadata, err := combined.Inspect(t.Context(), node)
		if err != nil || metadata.InstanceType != "small" || len(cloud.Calls()) > 0 {
			t.Errorf("got %v, %v after %v", metadata, err, cloud.Calls())
		}
		if stopped, err := combined.IsStopped(t.Context(), node); stopped || err != nil {
			t.Errorf("got %t, %v for a server that has started", stopped, err)
		}
	}
}

func TestWatchMetadata(t *testing.T) {
	a := newAdapter(t, fake.New(fake.Server{Name: "a"}, fake.Server{Name: "b"}), instances.Options{})
	var seen []string
	stop := a.WatchMetadata(func(_ *v1.Node, m *cloudprovider.InstanceMetadata, _ bool) { seen = append(seen, m.ProviderID) })
	for _, name := range []string{"a", "missing", "b"} {
		if name == "b" {
			stop()
		}
		_, _ = a.InstanceMetadata(t.Context(), oldNode(name)) // The missing one fails.
	}
	if want := []string{"fake://a"}; !slices.Equal(seen, want) {
		t.Errorf("got %v, want %v", seen, want)
	}
}

func TestTagLabels(t *testing.T) {
	cloud := fake.New(fake.Server{
		Name:   "n",
		Tags:   map[string]string{"pool": "web", "team": "", "secret": "x"},
		Labels: map[string]string{"example.com/pool": "backend's", "rack": "7"},
	})
	tagLabels := map[string]string{"pool": "example.com/pool", "team": "team", "absent": "absent"}
	metadata, err := newAdapter(t, cloud, instances.Options{TagLabels: tagLabels}).InstanceMetadata(t.Context(), oldNode("n"))
	must(t, err)
	if want := map[string]string{"example.com/pool": "web", "team": "", "rack": "7"}; !maps.Equal(metadata.AdditionalLabels, want) {
		t.Errorf("got %v, want %v", metadata.AdditionalLabels, want)
	}

	bad := map[string]string{"a": "node-role.kubernetes.io/a", "b": "b c", "c": "same", "d": "same"}
	err = instances.Options{TagLabels: bad}.Validate()
	mentions(t, fmt.Sprint(err), `"node-role.kubernetes.io/a"`, `"b c"`, `"c" and "d" both set "same"`)
}

func TestANameWithASpaceIsDroppedAndLogged(t *testing.T) {
	var log strings.Builder
	ctx := klog.NewContext(t.Context(), funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{}))
	addresses := append(internal("10.0.0.1"), v1.NodeAddress{Type: v1.NodeInternalDNS, Address: "my server"})
	a := newAdapter(t, fake.New(fake.Server{Name: "n", Addresses: addresses}), instances.Options{})
	metadata, err := a.InstanceMetadata(ctx, oldNode("n"))
	if must(t, err); !slices.Equal(metadata.NodeAddresses, internal("10.0.0.1")) {
		t.Errorf("got %v", metadata.NodeAddresses)
	}
	mentions(t, log.String(), "Dropped addresses", "my server")
}
