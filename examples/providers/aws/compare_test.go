package aws

import (
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
)

var fleetSize = flag.Int("nodes", 500, "the size of the cluster in BenchmarkCompare")

// BenchmarkCompare is "make compare". Each run starts with a new CCM, so our cache is cold.
func BenchmarkCompare(b *testing.B) {
	api := mock.EC2(b)
	var nodes []*v1.Node
	for i := range max(*fleetSize, 51) {
		m := mock.Machine{Name: fmt.Sprint("ip-", i), Tags: clusterTag}
		if i < 50 {
			m.Status = "stopped"
		}
		nodes = append(nodes, fake.Node(m.Name, fake.Age(time.Hour), fake.ProviderID("aws:///eu-west-1b/"+api.Add(m))))
	}
	api.SetLatency(20 * time.Millisecond)

	metadata := func(ccm cloudprovider.InstancesV2, node *v1.Node) error {
		_, err := ccm.InstanceMetadata(b.Context(), node)
		return err
	}
	lifecycle := func(ccm cloudprovider.InstancesV2, node *v1.Node) error {
		exists, _ := ccm.InstanceExists(b.Context(), node)
		if shutdown, err := ccm.InstanceShutdown(b.Context(), node); !exists || !shutdown {
			return errors.Join(err, fmt.Errorf("%s: exists %t, shutdown %t", node.Name, exists, shutdown))
		}
		return nil
	}
	for _, work := range []struct {
		name    string
		nodes   []*v1.Node
		workers int
		ask     func(cloudprovider.InstancesV2, *v1.Node) error
	}{
		{"sweep,workers=1", nodes, 1, metadata},
		{"sweep,workers=10", nodes, 10, metadata},
		{"lifecycle,stopped=50", nodes[:50], 1, lifecycle},
		{"join", []*v1.Node{fake.Node("ip-50", fake.Age(0), fake.Uninitialized())}, 1, metadata},
	} {
		for _, who := range []string{"instancekit", "cloud-provider-aws"} {
			b.Run(work.name+"/"+who, func(b *testing.B) {
				api.Requests()
				for b.Loop() {
					var ccm cloudprovider.InstancesV2
					if who == "instancekit" {
						ccm = open(b, api, false, instances.Options{})
					} else {
						ccm = newPeer(b, api)
					}
					var group errgroup.Group
					group.SetLimit(work.workers)
					for _, node := range work.nodes {
						group.Go(func() error { return work.ask(ccm, node) })
					}
					if err := group.Wait(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(api.Requests())/float64(b.N), "requests")
				b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "seconds")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
