package aws

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestTheServerNarrowsTheList(t *testing.T) {
	api := mock.EC2(t)
	api.Harness(ids, nil) // Its pages are small, and some are empty.
	for name, tags := range map[string]map[string]string{
		"new":      {"kubernetes.io/cluster/prod": "shared"},
		"old":      {"KubernetesCluster": "prod"},
		"both":     {"kubernetes.io/cluster/prod": "owned", "KubernetesCluster": "prod"},
		"stranger": {"kubernetes.io/cluster/test": "owned", "KubernetesCluster": "test"},
		"untagged": nil,
		"web":      {"env": "prod", "web": ""},
		"db":       {"env": "prod", "db": "a=b"},
		"test-web": {"env": "test", "web": ""},
		"wild":     {"env": `p*\?`, "w*": "1"},
	} {
		api.Add(mock.Machine{Name: name, Tags: tags})
	}

	for _, c := range []struct {
		tags []string
		any  bool
		want string
	}{
		{nil, false, "both new old"},
		{[]string{}, false, "both db new old stranger test-web untagged web wild"},
		{[]string{}, true, "both db new old stranger test-web untagged web wild"},
		{[]string{"env=prod", "web"}, false, "web"},
		{[]string{"env=prod", "web"}, true, "db test-web web"},
		{[]string{"db", "env"}, false, "db"},
		{[]string{"db", "web"}, true, "db test-web web"},
		{[]string{"env=prod", "env=test"}, true, "db test-web web"},
		{[]string{"db=a=b"}, false, "db"},
		{[]string{"web="}, false, "test-web web"},
		{[]string{`env=p*\?`}, false, "wild"},
		{[]string{"env=p*"}, false, ""},
		{[]string{"w*"}, true, "wild"},
	} {
		t.Run(fmt.Sprint(c.tags, c.any), func(t *testing.T) {
			b, o := connect(api, false, instances.Options{ClusterTags: c.tags, AnyClusterTag: c.any})
			sent, err := mapper.AllPages(func(token string) ([]*types.Instance, string, error) {
				return b.List(t.Context(), mapper.ListOptions{Token: token})
			})
			must(t, err)

			var names []string
			for _, instance := range sent {
				names = append(names, aws.ToString(instance.PrivateDnsName))
			}
			slices.Sort(names)
			if got := strings.Join(slices.Compact(names), " "); got != c.want {
				t.Errorf("the server sent %q, want %q", got, c.want)
			}

			adapter, err := instances.New(b, ids, o)
			must(t, err)
			servers, err := adapter.Mapper().All(t.Context())
			if err != nil || len(servers) != len(strings.Fields(c.want)) {
				t.Errorf("got %d servers and %v, want each of %q once", len(servers), err, c.want)
			}
		})
	}
}

func TestUntaggedInstancesAreFoundByID(t *testing.T) {
	for _, staleness := range []time.Duration{mapper.Off, 30 * time.Second} {
		t.Run(fmt.Sprint("maxStaleness ", staleness), func(t *testing.T) {
			api := mock.EC2(t)
			fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
				// There are enough silent nodes for a list to pay, and only untagged ones can be witnesses.
				for i := range 20 {
					off := mock.Machine{Name: fmt.Sprint("off-", i), Status: "stopped"}
					must(t, cluster.Add(oldNode(off.Name, api.Add(off), v1.ConditionUnknown)))
				}
				must(t, cluster.Add(oldNode("up", api.Add(mock.Machine{Name: "up"}), v1.ConditionTrue)))
				must(t, cluster.Add(oldNode("vanished", "i-dead", v1.ConditionUnknown)))

				must(t, cluster.Start(openInProcess(t, api, staleness)))
				time.Sleep(3 * time.Minute)
				if cluster.Node("vanished") != nil {
					t.Error("no untagged instance was a witness for the vanished one")
				}

				time.Sleep(5 * time.Minute)
				nodes := cluster.Nodes()
				if len(nodes) != 21 {
					t.Errorf("%d Nodes are left, want 21", len(nodes))
				}
				for _, node := range nodes {
					tainted := len(node.Spec.Taints) == 1
					if tainted != (node.Name != "up") || len(node.Status.Addresses) == 0 {
						t.Errorf("node %s has %v and %v", node.Name, node.Spec.Taints, node.Status.Addresses)
					}
				}
			})
		})
	}
}
