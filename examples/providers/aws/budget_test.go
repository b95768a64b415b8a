package aws

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

var printBudget = flag.Bool("budget", false, "also run the budget case with no cache, and print its row")

// TestBudget is case N of docs/dev/performance.md.
func TestBudget(t *testing.T) {
	const what, bar = "AWS: a later sweep of 500 tagged nodes in an account of 50,000", 2
	got := laterSweep(t, 30*time.Second)
	if got == 0 || got > bar {
		t.Errorf("%s: measured %d, and the bar is %d", what, got, bar)
	}

	if *printBudget {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "CASE\t\tPAGE\tREQUESTS\tBAR\tNO CACHE")
		fmt.Fprintf(table, "N\t%s\t1000\t%d\t%d\t%d\n", what, got, bar, laterSweep(t, mapper.Off))
		must(t, table.Flush())
	}
}

// laterSweep counts the requests of the second sweep. The rest of the account is another cluster's,
// so a filter on the tags' keys alone would not do.
func laterSweep(t *testing.T, staleness time.Duration) (requests int) {
	ours := []map[string]string{clusterTag, {"KubernetesCluster": "prod"}}
	theirs := map[string]string{"KubernetesCluster": "test"}
	api := mock.EC2(t)
	api.SetLatency(20 * time.Millisecond)

	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
		for i := range 500 {
			machine := mock.Machine{Name: fmt.Sprint("ip-", i), Tags: ours[i%2]}
			must(t, cluster.Add(oldNode(machine.Name, api.Add(machine), v1.ConditionTrue)))
			for range 99 {
				api.Add(mock.Machine{Name: "stranger", Tags: theirs})
			}
		}

		must(t, cluster.Start(openInProcess(t, api, staleness)))
		time.Sleep(4 * time.Minute)
		api.Requests()
		time.Sleep(5 * time.Minute)
		requests = api.Requests()

		for _, node := range cluster.Nodes() {
			if len(node.Status.Addresses) == 0 {
				t.Fatalf("node %s was not swept", node.Name)
			}
		}
	})
	return requests
}

// openInProcess returns an adapter that works on a virtual clock.
func openInProcess(t *testing.T, api *mock.API, staleness time.Duration) *instances.Instances[*types.Instance] {
	t.Helper()
	sdk := mockSDK()
	sdk.HTTPClient = api

	config := Config{Region: sdk.Region, ClusterID: "prod", Endpoint: api.URL}
	b, o := newBackend(sdk, config, instances.Options{MaxStaleness: staleness})
	adapter, err := instances.New(b, ids, o)
	must(t, err)
	return adapter
}

func oldNode(name, id string, ready v1.ConditionStatus) *v1.Node {
	return fake.Node(name, fake.ProviderID("aws:///eu-west-1b/"+id), fake.Age(time.Hour), fake.Ready(ready))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
