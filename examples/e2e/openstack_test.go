package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
)

const cloudConf = `[Global]
auth-url = %s/identity/v3
region = RegionOne
username = ccm
password = "%s"
user-domain-name = users
tenant-id = id-prod

[Networking]
address-sort-order = 10.2.0.0/16

[LoadBalancer]
floating-network-id = 1234
`

func TestOpenStack(t *testing.T) {
	c := newCluster(t)
	api := mock.OpenStack()
	worker := api.Add(mock.OpenStackServer{Name: "worker", Ports: []mock.OpenStackPort{
		{Network: "private", FixedIPs: []string{"10.1.0.1"}, FloatingIP: "192.0.2.1"},
		{Network: "storage", FixedIPs: []string{"10.2.0.1"}},
	}})
	witness := api.Add(mock.OpenStackServer{Name: "witness"})

	c.addArgument("--instances-config=" + c.write("instances.yaml", shortWaits))

	t.Log("the CCM starts while Keystone is down")
	restore := api.Keystone.Break(http.StatusServiceUnavailable)
	config := c.write("cloud.conf", fmt.Sprintf(cloudConf, mock.Serve(t, api), mock.Token))
	ccm := c.startCCM("openstack-ccm", "openstack", config)
	c.join("worker", "")
	c.mentions(c.waitEvent("worker", "LookupFailed").Message, "logging in to Keystone", "503")
	restore()

	t.Log("nodes are initialized")
	c.join("witness", "openstack://RegionOne/"+witness)
	c.mentions(summary(c.waitInitialized("worker")), "openstack:///"+worker+" m1.small RegionOne nova "+
		"[{InternalIP 10.2.0.1} {InternalIP 10.1.0.1} {ExternalIP 192.0.2.1}]")
	c.waitInitialized("witness")

	t.Log("a node is tainted and deleted, although the token has ended and Neutron throttles")
	api.Rotate(mock.Token)
	api.Neutron.Break(http.StatusTooManyRequests)
	c.must(api.Stop(worker))
	c.setReady("worker", v1.ConditionUnknown)
	c.eventually("it is tainted", func() bool { return c.tainted("worker", shutdown) })

	c.must(api.Delete(worker))
	c.waitDeleted("worker")
	c.kept("witness")

	if log := ccm.log(); strings.Contains(log, mock.Token) {
		t.Errorf("a secret is in the log:\n%s", log)
	}
}
