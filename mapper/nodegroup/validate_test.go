package nodegroup_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

func TestUninitializedNodesFail(t *testing.T) {
	t.Run("with a server", func(t *testing.T) {
		checkStory(t, func(c *cluster) {
			c.nodes = []*v1.Node{node("a", "", fake.Uninitialized()), node("b", "fake://b", fake.Uninitialized())}
		}, []string{"failure Node a: not initialized", "failure Node b: not initialized"})
	})

	t.Run("without one", func(t *testing.T) {
		checkStory(t, func(c *cluster) {
			c.nodes = append(c.nodes, node("c", "", fake.Uninitialized()))
		}, []string{"failure Node c: not initialized", "warning Node c: has no server"})
	})

	t.Run("unless they are another CCM's", func(t *testing.T) {
		checkStory(t, func(c *cluster) {
			c.nodes = append(c.nodes, node("c", "other://c", fake.Uninitialized()))
		}, nil)
	})
}

func TestAGroupThatNobodyScalesHasNoMax(t *testing.T) {
	checkStory(t, func(c *cluster) {
		c.layout.Groups[0] = nodegroup.Group{Name: "web", Target: 1}
	}, nil)
}

func TestAStoppedServerWithoutANodeIsNoMember(t *testing.T) {
	const spare = "warning Server fake://c: does not count"
	for _, state := range []mapper.State{mapper.StateStopped, mapper.StateStopping} {
		t.Run(state.String(), func(t *testing.T) {
			withSpare := func(target int) func(*cluster) {
				return func(c *cluster) {
					c.layout.Groups[0].Target = target
					c.boot("c", "web")
					c.SetState("c", state)
				}
			}
			checkStory(t, withSpare(2), []string{spare})
			checkStory(t, withSpare(3), []string{"failure Group web: has 2 members", spare})
		})
	}

	t.Run("without groups, nothing says that it is spare", func(t *testing.T) {
		checkStory(t, func(c *cluster) {
			c.layout = nodegroup.Layout{}
			c.boot("c", "")
			c.Stop("c")
		}, []string{"failure Server fake://c: start it"})
	})
}

func TestTheNodeOfALeavingServerFailsNothing(t *testing.T) {
	for name, leave := range map[string]func(*cluster){
		"terminating": func(c *cluster) { c.SetState("c", mapper.StateTerminating) },
		"terminated":  func(c *cluster) { c.Terminate("c") },
		"detached":    func(c *cluster) { c.tag("c", "detached", "") },
	} {
		t.Run(name, func(t *testing.T) {
			for _, problem := range []fake.NodeOption{fake.Ready(v1.ConditionUnknown), fake.Uninitialized()} {
				checkStory(t, func(c *cluster) {
					c.join("c", "web")
					problem(c.nodes[2])
					leave(c)
				}, []string{"warning Node c: is " + name})
			}
		})
	}
}

func TestANamesakeNodeWithAnotherProviderID(t *testing.T) {
	advice := func(id string) string {
		return `failure Server fake://b: the Node "b" is another machine's, with the provider ID "` + id +
			`"; if its kubelet runs on this server, correct any --provider-id, delete the Node and restart the kubelet`
	}

	t.Run("of ours", func(t *testing.T) {
		checkStory(t, func(c *cluster) {
			c.nodes[1] = node("b", "fake://old")
		}, []string{advice("fake://old"), "warning Node b: fake://old is not in the list"})
	})

	t.Run("foreign, and without groups", func(t *testing.T) {
		checkStory(t, func(c *cluster) {
			c.layout = nodegroup.Layout{}
			c.nodes[1] = node("b", "k3s://b")
		}, []string{advice("k3s://b")})
	})

	t.Run("by an alias", func(t *testing.T) {
		checkStory(t, func(c *cluster) {
			c.Update("b", func(s *fake.Server) { s.Name, s.Aliases = "other", []string{"B."} })
			c.nodes[1] = node("b", "k3s://b")
		}, []string{advice("k3s://b")})
	})
}

func TestAKubeletWithoutTheExternalFlag(t *testing.T) {
	const want = "failure Node b: --cloud-provider=external"
	checkStory(t, func(c *cluster) { c.nodes[1] = node("b", "") }, []string{want})

	c := newCluster()
	m, servers := c.read(t)
	report := nodegroup.Validate(m, c.layout, servers, []*v1.Node{node("a", "", fake.Uninitialized()), node("b", "")})
	for _, status := range report.Nodes {
		if status.ProviderID != "" || status.Group != "web" {
			t.Errorf("got %+v, want the group and no provider ID", status)
		}
	}
}
