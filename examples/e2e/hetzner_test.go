package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
)

func TestHetzner(t *testing.T) {
	c := newCluster(t)
	cloud, robot := mock.HetznerCloud(), mock.HetznerRobot()
	private := map[int]string{mock.HetznerNetworkID: "10.0.0.2"}
	vm := cloud.Add(mock.HetznerServer{Name: "vm", IPv4: "192.0.2.1", PrivateIPs: private})
	cloud.Add(mock.HetznerServer{Name: "vm-by-id", IPv4: "192.0.2.2"})
	metal := robot.Add(mock.HetznerServer{Name: "metal", IPv4: "198.51.100.1"})
	robot.Add(mock.HetznerServer{Name: "old-metal", IPv4: "198.51.100.2"})

	env := []string{
		"HCLOUD_ENDPOINT=" + mock.Serve(t, cloud) + "/v1",
		"HCLOUD_TOKEN_FILE=" + c.write("token", mock.Token),
		"HCLOUD_NETWORK=" + mock.HetznerNetworkName,
		"ROBOT_ENABLED=true",
		"ROBOT_USER=" + mock.RobotUser,
		"ROBOT_PASSWORD_FILE=" + c.write("password", mock.Token),
	}
	config := c.write("config.yaml", "robotEndpoint: "+mock.Serve(t, robot)+"\n"+shortWaits)
	ccm := c.startCCM("hetzner-ccm", "hcloud", config, env...)

	t.Log("all three ID forms are initialized, although the parts' numbers overlap")
	c.join("vm", "")
	c.join("vm-by-id", "hcloud://2")
	c.join("metal", "")
	c.join("old-metal", "hcloud://bm-2")
	for name, want := range map[string]string{
		"vm":        "hcloud://1 cx22 fsn1 fsn1-dc14 [{Hostname vm} {ExternalIP 192.0.2.1} {InternalIP 10.0.0.2}]",
		"vm-by-id":  "hcloud://2 cx22 fsn1 fsn1-dc14 [{Hostname vm-by-id} {ExternalIP 192.0.2.2}]",
		"metal":     "hrobot://1 AX41-NVMe hel1 hel1-dc2 [{Hostname metal} {ExternalIP 198.51.100.1}]",
		"old-metal": "hcloud://bm-2 AX41-NVMe hel1 hel1-dc2 [{Hostname old-metal} {ExternalIP 198.51.100.2}]",
	} {
		c.mentions(summary(c.waitInitialized(name)), want)
	}
	c.mentions(fmt.Sprint(c.kept("vm").Labels), "instance.hetzner.cloud/provided-by:cloud")
	c.mentions(fmt.Sprint(c.kept("metal").Labels), "instance.hetzner.cloud/provided-by:robot")

	t.Log("explain and validate show both parts")
	command := func(name string, wantCode int) string {
		out, errs, code := c.run("hetzner-ccm", env, name, "--cloud-config", config, "--kubeconfig", c.admin)
		if code != wantCode {
			t.Errorf("%s: exit code %d:\n%s\n%s", name, code, out, errs)
		}
		return strings.Join(strings.Fields(out), " ")
	}
	c.mentions(command("explain", 0), "vm cloud present", "metal robot present", "old-metal robot present")
	c.mentions(command("validate", 0), "vm cloud", "metal robot")
	cloud.Add(mock.HetznerServer{Name: "spare-vm"})
	robot.Add(mock.HetznerServer{Name: "spare-metal"})
	c.mentions(command("validate", 2), "Server cloud hcloud://3", "Server robot hrobot://3")

	t.Log("both secrets are rotated")
	const rotated = "r0tated-s3cr3t"
	cloud.Rotate(rotated)
	robot.Rotate(rotated)
	c.eventually("the old secrets are refused", func() bool {
		return strings.Contains(ccm.log(), "(unauthorized") && strings.Contains(ccm.log(), "UNAUTHORIZED")
	})
	c.write("token", rotated)
	c.write("password", rotated)

	t.Log("a node of each part is tainted, and then deleted")
	c.must(cloud.Stop(vm))
	c.must(robot.Stop(metal))
	c.setReady("vm", v1.ConditionUnknown)
	c.setReady("metal", v1.ConditionUnknown)
	c.eventually("both are tainted", func() bool { return c.tainted("vm", shutdown) && c.tainted("metal", shutdown) })

	c.must(cloud.Delete(vm))
	c.waitDeleted("vm")
	c.kept("metal")

	c.must(robot.Delete(metal))
	c.waitDeleted("metal")
	c.kept("vm-by-id")
	c.kept("old-metal")

	if log := ccm.log(); strings.Contains(log, mock.Token) || strings.Contains(log, rotated) {
		t.Errorf("a secret is in the log:\n%s", log)
	}
}
