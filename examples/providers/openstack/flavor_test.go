package openstack

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodesync"
)

func TestARetiredFlavorChangesNoLabel(t *testing.T) {
	for name, c := range map[string]struct {
		microversion    int
		flavor, newName string
		// want is the type of a Node from before the change, and wantJoining that of one which joins after it.
		want, wantJoining string
	}{
		"deleted":                   {47, "1", "", "m1.small", "m1.small"},
		"its ID is reused":          {47, "1", "c2.huge", "m1.small", "m1.small"},
		"no label value":            {47, "4", "", "4", "4"},
		"before 2.47":               {46, "1", "", "m1.small", "1"},
		"before 2.47, and the same": {46, "1", "m1.small", "m1.small", "m1.small"},
		"before 2.47, and no label": {46, "4", "8 vCPU (GPU)", "4", "4"},
	} {
		t.Run(name, func(t *testing.T) {
			options := fakecluster.Options{Sync: nodesync.Options{InstanceType: true}}
			fakecluster.Test(t, options, func(t *testing.T, cluster *fakecluster.Cluster) {
				api := mock.OpenStack()
				api.SetMicroversion(c.microversion)
				api.Add(mock.OpenStackServer{Name: "early", Flavor: c.flavor})
				api.Add(mock.OpenStackServer{Name: "late", Flavor: c.flavor})
				must(t, cluster.Start(open(t, api, "", instances.Options{})))
				join := func(name string) {
					must(t, cluster.Add(fake.Node(name, fake.Uninitialized(), fake.Ready(v1.ConditionTrue))))
					time.Sleep(time.Minute)
				}

				join("early")
				api.SetFlavor(c.flavor, c.newName)
				time.Sleep(90 * time.Minute)
				join("late")

				for node, want := range map[string]string{"early": c.want, "late": c.wantJoining} {
					if got := cluster.Node(node).Labels[v1.LabelInstanceTypeStable]; got != want {
						t.Errorf("the node %s has the type %q, want %q", node, got, want)
					}
				}
			})
		})
	}
}
