package docs_test

// The recipes of provider-ids.md, each against its model.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/docs/internal/azure"
	"github.com/instancekit/instancekit/docs/internal/gce"
	"github.com/instancekit/instancekit/docs/internal/twoforms"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/providerid"
)

// A recipeCluster runs Kubernetes' controllers around a recipe.
type recipeCluster struct {
	*testing.T
	*fakecluster.Cluster
}

func inCluster(t *testing.T, story func(recipeCluster)) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
		story(recipeCluster{t, c})
	})
}

func (c recipeCluster) must(errs ...error) {
	c.Helper()
	if err := errors.Join(errs...); err != nil {
		c.Fatal(err)
	}
}

func (c recipeCluster) serve(adapter cloudprovider.InstancesV2, err error) {
	c.Helper()
	c.must(err)
	c.must(c.Start(adapter))
}

func (c recipeCluster) join(name string, options ...fake.NodeOption) {
	c.Helper()
	c.must(c.Add(fake.Node(name, append(options, fake.Age(time.Hour), fake.Uninitialized(), fake.Ready("True"))...)))
}

// silence makes kubelets go silent, and waits for longer than a deletion with a visible peer takes.
func (c recipeCluster) silence(names ...string) {
	c.Helper()
	for _, name := range names {
		c.must(c.UpdateStatus(name, fake.Ready(v1.ConditionUnknown)))
	}
	time.Sleep(2 * time.Minute)
}

// has checks each Node: that it is "deleted", is "shut down", or has this provider ID.
func (c recipeCluster) has(want map[string]string) {
	c.Helper()
	isShutdown := func(taint v1.Taint) bool { return taint.Key == cloudproviderapi.TaintNodeShutdown }
	for name, want := range want {
		got := "deleted"
		if node := c.Node(name); node != nil && slices.ContainsFunc(node.Spec.Taints, isShutdown) {
			got = "shut down"
		} else if node != nil {
			got = node.Spec.ProviderID
		}
		if got != want {
			c.Errorf("node %s: got %q, want %q", name, got, want)
		}
	}
}

func machineUUID(n int) string { return fmt.Sprintf("1b4e28ba-2fa1-41d2-883f-%012x", n) }

// azureCloud creates VMs in the model, each with a UUID of its own.
type azureCloud struct {
	azure.API
	created int
}

func (a *azureCloud) create(group, set string, instance int) azure.VM {
	a.created++
	vm := azure.VM{
		Group: group, Set: set, InstanceID: strconv.Itoa(instance), PowerState: "running",
		ComputerName: fmt.Sprintf("%s%06d", set, instance), VMID: machineUUID(a.created),
	}
	a.ScaleSets.Put(group+"/"+set, azure.ScaleSet{Group: group, Name: set, ComputerNamePrefix: set})
	a.VMs.Put(vm.Path(), vm)
	a.NICs.Put(vm.Path(), azure.NIC{VM: vm.Path(), PrivateIP: fmt.Sprint("10.0.0.", a.created)})
	return vm
}

func azureID(group, set, instance string) string {
	return "azure:///subscriptions/s1/resourceGroups/" + group + "/providers/Microsoft.Compute" +
		"/virtualMachineScaleSets/" + set + "/virtualMachines/" + instance
}

func TestTheAzureRecipeConforms(t *testing.T) {
	cloud := &azureCloud{API: azure.API{Subscription: "s1"}}
	b, err := azure.New(&cloud.API, "East", "West")
	if err != nil {
		t.Fatal(err)
	}
	backendtest.Run(t, b, b.IDs, backendtest.Harness{
		Create: func(context.Context, string) (providerid.ID, error) {
			group := []string{"East", "West"}[cloud.created%2]
			return b.Identify(cloud.create(group, "web", cloud.created)).ID, nil
		},
		Name: func(ctx context.Context, id providerid.ID) (string, error) {
			vm, err := b.LookupByID(ctx, id)
			return vm.ComputerName, err
		},
		Node: func(ctx context.Context, name string, id providerid.ID) (*v1.Node, error) {
			vm, err := b.LookupByID(ctx, id)
			return fake.Node(name, fake.SystemUUID(vm.VMID)), err
		},
		Reuse: func(_ context.Context, id providerid.ID, _ string) error {
			cloud.create(id.Part("group"), id.Part("set"), int(id.Int()))
			return nil
		},
		Delete: func(_ context.Context, id providerid.ID) error {
			cloud.VMs.Delete(b.ListScope(id) + "/" + id.Value())
			return nil
		},
		MissingID:    b.IDs.ID("s1", "East", "deleted", "0"),
		Capabilities: instances.Capabilities{ServerLister: true},
	})
}

func TestTheAzureRecipeInACluster(t *testing.T) {
	inCluster(t, func(c recipeCluster) {
		cloud := &azureCloud{API: azure.API{Subscription: "s1"}}
		b, err := azure.New(&cloud.API, "East", "West")
		c.must(err)
		c.serve(instances.New(b, b.IDs, instances.Options{}))

		for i := range 10 {
			vm := cloud.create("East", "web", i)
			c.join(vm.ComputerName, fake.SystemUUID(vm.VMID))
		}
		for i := range 2 {
			c.join(cloud.create("East", "batch", i).ComputerName)
			c.join(cloud.create("West", "db", i).ComputerName, fake.ProviderID(azureID("WEST", "db", strconv.Itoa(i))))
		}
		time.Sleep(time.Minute)
		c.has(map[string]string{"web000000": azureID("East", "web", "0"), "batch000000": azureID("East", "batch", "0")})
		if got := fmt.Sprint(c.Node("web000003").Status.Addresses); got != "[{InternalIP 10.0.0.4}]" {
			c.Errorf("the addresses are %s", got)
		}

		before := cloud.VMs.Requests() + cloud.NICs.Requests() + cloud.ScaleSets.Requests()
		time.Sleep(5 * time.Minute)
		if got := cloud.VMs.Requests() + cloud.NICs.Requests() + cloud.ScaleSets.Requests() - before; got > 2+2*4 {
			c.Errorf("a sweep took %d requests, want two for the large set, and at most two for each other VM", got)
		}

		// An instance ID is reused, a scale set is deleted, and the API loses sight of a resource group.
		cloud.create("East", "web", 1)
		for _, path := range []string{"East/batch/0", "East/batch/1", "West/db/0", "West/db/1"} {
			cloud.VMs.Delete(path)
		}
		c.silence("web000001", "batch000000", "batch000001", "db000000", "db000001")
		c.has(map[string]string{
			"web000001": "deleted", "batch000000": "deleted", "batch000001": "deleted",
			"db000000": azureID("WEST", "db", "0"),
		})
	})
}

func TestTheGCERecipeInACluster(t *testing.T) {
	inCluster(t, func(c recipeCluster) {
		api := &gce.API{Project: "p"}
		b, err := gce.New(api)
		c.must(err)
		c.serve(instances.New(b, b.IDs, instances.Options{}))

		for _, zone := range []string{"a", "b"} {
			for i := range 12 {
				name := fmt.Sprint(zone, i)
				instance := gce.Instance{Zone: "north-" + zone, Name: name, Status: "RUNNING", NetworkIP: "10.0.0.1"}
				api.Instances.Put(instance.Zone+"/"+name, instance)
				c.join(name)
			}
		}
		time.Sleep(time.Minute)
		before := api.Instances.Requests()
		time.Sleep(5 * time.Minute)
		if got := api.Instances.Requests() - before; got != 2 {
			c.Errorf("a sweep took %d requests, want one for each zone", got)
		}

		// One instance is stopped, one is deleted, and the API loses sight of a zone.
		api.Instances.Put("north-a/a0", gce.Instance{Zone: "north-a", Name: "a0", Status: "TERMINATED"})
		api.Instances.Delete("north-a/a1")
		for i := range 12 {
			api.Instances.Delete(fmt.Sprint("north-b/b", i))
		}
		c.silence("a0", "a1", "b0")
		c.has(map[string]string{
			"a0": "shut down", "a1": "deleted", "a2": "gce://p/north-a/a2", "b0": "gce://p/north-b/b0",
		})
	})
}

func TestTheRecipeForTwoFormsInACluster(t *testing.T) {
	inCluster(t, func(c recipeCluster) {
		north, south := &twoforms.Region{Name: "north"}, &twoforms.Region{Name: "south"}
		c.serve(twoforms.New(north, south))

		// Each VM has a host to itself. The first two of a region join by name, and the others by UUID.
		for r, region := range []*twoforms.Region{north, south} {
			for i := 1; i <= 4; i++ {
				name := fmt.Sprint(region.Name, i)
				vm := twoforms.VM{
					Region: region.Name, Number: strconv.Itoa(i), UUID: machineUUID(10*r + i), Name: name, Host: name,
				}
				region.VMs.Put(vm.Number, vm)
				if i <= 2 {
					c.join(name)
				} else {
					c.join(name, fake.ProviderID("x://"+vm.UUID))
				}
			}
		}
		time.Sleep(time.Minute)
		if zone := c.Node("south3").Labels[v1.LabelTopologyZone]; zone != "south3" {
			c.Errorf("a Node with a UUID has the zone %q", zone)
		}

		// A VM of each form is deleted, and the API loses sight of a region.
		north.VMs.Delete("1")
		north.VMs.Delete("3")
		for i := 1; i <= 4; i++ {
			south.VMs.Delete(strconv.Itoa(i))
		}
		c.silence("north1", "north3", "south1", "south3")
		c.has(map[string]string{
			"north1": "deleted", "north3": "deleted", "north2": "x://north/2",
			"south1": "x://south/1", "south3": "x://" + machineUUID(13),
		})
	})
}

func TestAnUnknownRegionIsLeftAlone(t *testing.T) {
	combined, err := twoforms.New(&twoforms.Region{Name: "north"})
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]instances.Reason{
		"x://west/100": instances.ReasonForeignProviderID,
		"x://north/1x": instances.ReasonMalformedProviderID,
	} {
		if d := combined.Decide(t.Context(), fake.Node("n", fake.ProviderID(id))); d.Reason != want {
			t.Errorf("%s: got %+v, want %s", id, d, want)
		}
	}
}
