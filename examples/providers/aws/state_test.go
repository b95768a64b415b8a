package aws

import (
	"testing"
	"time"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
)

func TestAHibernatedInstanceIsNeverOutOfService(t *testing.T) {
	const hibernate, shutdown = "Client.UserInitiatedHibernate", "Client.UserInitiatedShutdown"
	suspended := ccmtest.Taints{Shutdown: true}

	for name, c := range map[string]struct {
		machine mock.Machine
		want    ccmtest.Taints
	}{
		"hibernated":         {mock.Machine{Status: "stopped", Hibernation: true, StateReason: hibernate}, suspended},
		"without a reason":   {mock.Machine{Status: "stopped", Hibernation: true}, suspended},
		"only the reason":    {mock.Machine{Status: "stopped", StateReason: hibernate}, suspended},
		"able to, but is on": {mock.Machine{Hibernation: true}, ccmtest.Taints{}},
		"powered off": {
			mock.Machine{Status: "stopped", StateReason: shutdown},
			ccmtest.Taints{Shutdown: true, OutOfService: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			api := mock.EC2(t)
			open := func(t *testing.T) cloudprovider.InstancesV2 { return openInProcess(t, api, 30*time.Second) }
			ccmtest.ExpectTaints(t, open, "aws:///eu-west-1b/"+api.Add(c.machine), c.want)
		})
	}
}
