package openstack

import (
	"testing"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/instances"
)

func TestAServerThatKeepsItsMemoryIsNeverOutOfService(t *testing.T) {
	for status, want := range map[string]ccmtest.Taints{
		"SHUTOFF":   {Shutdown: true, OutOfService: true},
		"PAUSED":    {},
		"SUSPENDED": {},
	} {
		t.Run(status, func(t *testing.T) {
			api := mock.OpenStack()
			id := api.Add(mock.OpenStackServer{Status: status})
			adapter := func(t *testing.T) cloudprovider.InstancesV2 { return open(t, api, "", instances.Options{}) }
			ccmtest.ExpectTaints(t, adapter, "openstack:///"+id, want)
		})
	}
}
