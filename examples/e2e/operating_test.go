package e2e

// This file follows docs/operating.md.

import (
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

// problem returns the Node's condition InstanceProblem, or the zero value.
func (c *cluster) problem(name string) v1.NodeCondition {
	c.Helper()
	for _, condition := range c.kept(name).Status.Conditions {
		if condition.Type == "InstanceProblem" {
			return condition
		}
	}
	return v1.NodeCondition{}
}

func (c *cluster) waitProblem(name, reason string) (found v1.NodeCondition) {
	c.Helper()
	c.eventually(name+" has the problem "+reason, func() bool {
		found = c.problem(name)
		return found.Reason == reason
	})
	return found
}

// waitDeadline waits until the Node's condition says when it will go.
func (c *cluster) waitDeadline(name string) (deadline time.Time) {
	c.Helper()
	c.eventually(name+" has a deadline", func() bool {
		_, text, _ := strings.Cut(c.waitProblem(name, "NoWitness").Message, "it is deleted at about ")
		var err error
		deadline, err = time.Parse(time.RFC3339, text)
		return err == nil
	})
	return deadline
}

// twoZones runs a CCM with these deletion options. The node "other" is in north-a, and web-1 and web-2 in north-b.
func (c *cluster) twoZones(deletion string) (*inventory, process) {
	inv := c.inventory("other", "web-1", "web-2")
	inv.edit("web-1", "north-a", "north-b")
	inv.edit("web-2", "north-a", "north-b")
	c.write("config.yaml", "inventory: servers.yaml\ninstances: {maxStaleness: 500ms, deletion: {minNodeAge: 1s, "+deletion+"}}")

	ccm := inv.start()
	for name := range inv.servers {
		c.join(name, "")
		c.waitInitialized(name)
	}
	return inv, ccm
}

// emptyZone deletes both servers of north-b at once.
func (inv *inventory) emptyZone() {
	for _, name := range []string{"web-1", "web-2"} {
		inv.c.setReady(name, v1.ConditionUnknown)
		delete(inv.servers, name)
	}
	inv.save()
}

func TestAnEmptiedZoneIsHeldAndThenDeleted(t *testing.T) {
	c := newCluster(t)
	inv, _ := c.twoZones("missInterval: 500ms, blindHold: 20s")
	emptied := time.Now()
	inv.emptyZone()

	c.mentions(c.waitProblem("web-1", "NoWitness").Message, "north-b", "others are visible", "delete these Nodes")
	c.eventually("a Node is deleted", func() bool { return c.node("web-1") == nil || c.node("web-2") == nil })
	if took := time.Since(emptied); took < 20*time.Second {
		t.Errorf("the zone was held for only %s", took)
	}
	c.waitDeleted("web-1")
	c.waitDeleted("web-2")
	if problem := c.problem("other"); problem.Reason != "" {
		t.Errorf("the healthy Node has the condition %+v", problem)
	}
}

func TestABlindCloudIsExplainedUntilItEnds(t *testing.T) {
	c := newCluster(t)
	inv, _ := c.twoZones("missInterval: 500ms, blindHold: 1s")
	c.write("servers.yaml", "servers: [{id: stranger, name: stranger, state: running}]")
	c.setReady("web-1", v1.ConditionUnknown)

	c.waitProblem("web-1", "NoWitness")
	c.mentions(c.waitProblem("web-2", "KubeletReporting").Message, "credentials")
	c.mentions(c.follow("docs/operating.md", "custom-columns"), "NoWitness", "KubeletReporting")

	inv.save()
	for name := range inv.servers {
		c.waitProblem(name, "")
	}
}

func TestAWaitKeepsItsDeadlineAcrossAChangeOfLeader(t *testing.T) {
	c := newCluster(t)
	inv, leader := c.twoZones("missInterval: 500ms")
	inv.start()
	inv.emptyZone()
	before := c.waitDeadline("web-1")

	// A new leader that began the wait again would move the deadline by more than this.
	const waited = 20 * time.Second
	time.Sleep(waited)
	leader.kill()
	written := c.problem("web-1").LastHeartbeatTime
	c.kubectl("", "delete", "-n", "kube-system", "lease", ourLease) // The test need not wait for it to expire.
	c.eventually("the new leader writes", func() bool { return c.problem("web-1").LastHeartbeatTime.After(written.Time) })

	after := c.waitDeadline("web-1")
	t.Logf("the deadline was %s, and is %s", before, after)
	if after.Sub(before).Abs() >= waited {
		t.Error("the wait has begun again")
	}

	deadline := after.Format(time.RFC3339)
	c.mentions(c.kubectl("", "describe", "node", "web-1"), "InstanceProblem", "NoWitness", deadline)
	out, _, _ := c.run("ccm", nil, "explain", "--cloud-config", inv.config, "--kubeconfig", c.admin, "web-1")
	c.mentions(out, "the running CCM says NoWitness", deadline)
}

func TestWithServiceAccountCredentials(t *testing.T) {
	c := newCluster(t)
	c.addArgument("--use-service-account-credentials")
	inv := c.inventory("stays", "goes")
	c.write("config.yaml", "inventory: servers.yaml\n"+strings.Replace(shortWaits, "{", "{sync: {instanceType: true}, ", 1))
	ccm := inv.start()
	c.eventually("its controllers start or it stops", func() bool {
		return strings.Contains(ccm.log(), "Started ") || strings.Contains(ccm.log(), "forbidden")
	})
	if log := ccm.log(); strings.Contains(log, "forbidden") {
		t.FailNow()
	}

	for name := range inv.servers {
		c.join(name, "")
		c.waitInitialized(name)
	}
	inv.edit("stays", "small", "large")
	c.eventually("sync relabels it", func() bool { return strings.Contains(summary(c.kept("stays")), "large") })

	inv.remove("goes")
	c.waitProblem("goes", "KubeletReporting")
	c.setReady("goes", v1.ConditionUnknown)
	c.waitDeleted("goes")
}

func TestVersion(t *testing.T) {
	c := &cluster{TB: t, dir: t.TempDir()}
	out, _, code := c.run("ccm", nil, "--version")
	if want := regexp.MustCompile(`^example \S+, instancekit \S+, k8s.io/cloud-provider v0\.34\.`); !want.MatchString(out) || code != 0 {
		t.Errorf("got %q, and the exit code %d", out, code)
	}
}
