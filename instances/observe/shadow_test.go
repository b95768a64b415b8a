package observe_test

import (
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/informers"
	kubefake "k8s.io/client-go/kubernetes/fake"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/observe"
)

// This is the code of docs/migration.md.

type cloud struct {
	instances cloudprovider.InstancesV2
}

func newCloud(present, candidate cloudprovider.InstancesV2) *cloud {
	return &cloud{instances: instances.Shadow(present, candidate, observe.CountComparison)}
}

func (c *cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c.instances, true }

func (c *cloud) SetInformers(factory informers.SharedInformerFactory) {
	if user, ok := c.instances.(cloudprovider.InformerUser); ok {
		user.SetInformers(factory)
	}
}

func TestComparisonsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inZone := func(zone string) cloudprovider.InstancesV2 {
			adapter, err := instances.New(fake.New(fake.Server{Name: "n", Zone: zone}), fake.IDs, instances.Options{})
			if err != nil {
				t.Fatal(err)
			}
			return adapter
		}
		c := newCloud(inZone("a"), inZone("b"))
		c.SetInformers(informers.NewSharedInformerFactory(kubefake.NewClientset(), 0))
		legacyregistry.Reset()

		shadow, _ := c.InstancesV2()
		_, _ = shadow.InstanceExists(t.Context(), fake.Node("n"))
		_, _ = shadow.InstanceMetadata(t.Context(), fake.Node("n"))
		synctest.Wait()

		want := map[string]float64{"shadow_comparisons_total exists Agreed": 1, "shadow_comparisons_total metadata Labels": 1}
		if diff := cmp.Diff(want, gather(t)); diff != "" {
			t.Error(diff)
		}
	})
}
