package cloudscale

import (
	"testing"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper/restapi"
)

func TestAPausedServerIsNeverOutOfService(t *testing.T) {
	for status, want := range map[string]ccmtest.Taints{
		"stopped": {Shutdown: true, OutOfService: true},
		"paused":  {},
	} {
		t.Run(status, func(t *testing.T) {
			api := mock.Cloudscale(t)
			id := api.Add(mock.Machine{Status: status})
			client := restapi.Client{Endpoint: api.URL, Token: mock.Token, Transport: api.InMemory()}
			open := func(t *testing.T) cloudprovider.InstancesV2 {
				adapter, err := instances.New(backend{client}, ids, instances.Options{})
				if err != nil {
					t.Fatal(err)
				}
				return adapter
			}
			ccmtest.ExpectTaints(t, open, "cloudscale://"+id, want)
		})
	}
}
