package aws

// Comparisons with k8s.io/cloud-provider-aws, over the same mock and the same SDK client.

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	peer "k8s.io/cloud-provider-aws/pkg/providers/v1"
	"k8s.io/cloud-provider-aws/pkg/providers/v1/config"
	"k8s.io/cloud-provider-aws/pkg/providers/v1/iface"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
)

// newPeer never uses the peer's registered factory, which contacts the instance metadata address.
func newPeer(tb testing.TB, api *mock.API, families ...v1.IPFamily) cloudprovider.InstancesV2 {
	tb.Helper()
	var c config.CloudConfig
	c.Global.Region, c.Global.VPC, c.Global.SubnetID, c.Global.KubernetesClusterID = "eu-west-1", "vpc-1", "subnet-1", "prod"
	for _, family := range families {
		c.Global.NodeIPFamilies = append(c.Global.NodeIPFamilies, strings.ToLower(string(family)))
	}
	b, _ := connect(api, false, instances.Options{})
	cloud, err := peer.NewAWSCloud(c, services{client: b.client})
	if err != nil {
		tb.Fatal(err)
	}
	return cloud
}

type services struct{ client *ec2.Client }

type role = *stscreds.AssumeRoleProvider

func (s services) Compute(context.Context, string, role) (iface.EC2, error) {
	return compute{client: s.client}, nil
}
func (services) LoadBalancing(context.Context, string, role) (peer.ELB, error)     { return nil, nil }
func (services) LoadBalancingV2(context.Context, string, role) (peer.ELBV2, error) { return nil, nil }
func (services) KeyManagement(context.Context, string, role) (peer.KMS, error)     { return nil, nil }
func (services) Metadata(context.Context) (config.EC2Metadata, error)              { return nil, nil }

// compute sends DescribeInstances to the mock. The peer's other calls cost it nothing here.
type compute struct {
	iface.EC2
	client *ec2.Client
}

func (c compute) DescribeInstances(ctx context.Context, input *ec2.DescribeInstancesInput, _ ...func(*ec2.Options)) (all []types.Instance, _ error) {
	for pages := ec2.NewDescribeInstancesPaginator(c.client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.Reservations {
			all = append(all, reservation.Instances...)
		}
	}
	return all, nil
}

func (compute) DescribeAvailabilityZones(context.Context, *ec2.DescribeAvailabilityZonesInput, ...func(*ec2.Options)) ([]types.AvailabilityZone, error) {
	return []types.AvailabilityZone{{ZoneName: aws.String("eu-west-1b"), ZoneId: aws.String("euw1-az2")}}, nil
}

func (compute) DescribeInstanceTopology(context.Context, *ec2.DescribeInstanceTopologyInput, ...func(*ec2.Options)) ([]types.InstanceTopology, error) {
	return nil, nil
}

// nodesOf returns a machine's node under both kinds of name, and with a provider ID.
func nodesOf(name, id string) []*v1.Node {
	return []*v1.Node{fake.Node(name), fake.Node(id), fake.Node(id + ".eu-west-1.compute.internal"), fake.Node("n", fake.ProviderID("aws:///eu-west-1b/"+id))}
}

func TestSameAnswersAsThePeer(t *testing.T) {
	api := mock.EC2(t)
	nodes := nodesOf("ip-none.eu-west-1.compute.internal", "i-0000000000000dead")
	add := func(m mock.Machine) []*v1.Node {
		m.Name, m.Tags = fmt.Sprintf("ip-%d.eu-west-1.compute.internal", len(nodes)), clusterTag
		return nodesOf(m.Name, api.Add(m))
	}
	dualStack := []mock.NIC{{IPv4: []string{"10.1.0.1"}, IPv6: []string{"2001:db8::1"}}}
	for _, state := range []string{"pending", "running", "stopping", "stopped", "terminated"} {
		nodes = append(nodes, add(mock.Machine{Status: state, NICs: dualStack, PublicIPv4: "192.0.2.1"})...)
	}
	nodes = append(nodes, add(mock.Machine{Status: "shutting-down", NICs: dualStack})[3]) // by name, see below
	nodes = append(nodes, add(mock.Machine{NICs: []mock.NIC{
		{Index: 2, IPv4: []string{"10.2.0.1"}},
		{Index: 0, IPv4: []string{"10.1.0.1", "10.1.0.2"}, IPv6: []string{"2001:db8::1", "2001:db8::2"}},
		{Index: 3, IPv4: []string{"10.3.0.1"}, IPv6: []string{"2001:db8:3::1"}, Detaching: true},
		{Index: 1, IPv4: []string{"10.4.0.1"}, IPv6: []string{"2001:db8:4::1"}},
	}})...)
	id := api.Add(mock.Machine{Name: "untagged", NICs: dualStack})
	nodes = append(nodes, fake.Node("untagged"))
	for _, form := range []string{"aws:////%s", "aws:///%s", "%s", "aws://acct/eu-west-1b/%s", "aws:///eu-west-1b/%s/"} {
		nodes = append(nodes, fake.Node("n", fake.ProviderID(fmt.Sprintf(form, id))))
	}

	for _, families := range [][]v1.IPFamily{nil, {"IPv6"}, {"IPv4", "IPv6"}, {"IPv6", "IPv4"}} {
		var o instances.Options
		o.Addresses.Families = families
		ours := open(t, api, false, o)
		// The peer waits 100 ms to batch each request, so ask about all nodes at once. Each gets
		// a peer of its own: callers in one batch share a record, which the peer sorts in place.
		var group sync.WaitGroup
		for _, node := range nodes {
			theirs := newPeer(t, api, families...)
			group.Go(func() {
				if got, want := mock.Summary(t.Context(), ours, node), mock.Summary(t.Context(), theirs, node); got != want || strings.HasPrefix(got, "error") {
					t.Errorf("families %v, node %s %s:\n  ours %s\ntheirs %s", families, node.Name, node.Spec.ProviderID, got, want)
				}
			})
		}
		group.Wait()
	}
}

// Each of these is listed in ../README.md.
func TestDeliberateDifferencesFromThePeer(t *testing.T) {
	api := mock.EC2(t)
	api.Add(mock.Machine{Name: "ending", Status: "shutting-down", Tags: clusterTag})
	api.Add(mock.Machine{Name: "off", Status: "stopped", Tags: clusterTag})
	api.Add(mock.Machine{Name: "v4", Tags: clusterTag, NICs: []mock.NIC{{IPv4: []string{"169.254.1.1"}}}})
	api.Add(mock.Machine{Name: "v6", Tags: clusterTag, NICs: []mock.NIC{{Index: 1, IPv6: []string{"2001:db8::2"}}, {IPv6: []string{"2001:db8::1"}}}})
	api.Add(mock.Machine{Name: "two", Tags: clusterTag, NICs: []mock.NIC{{IPv4: []string{"10.0.0.1", "10.0.0.2"}}}})
	untagged := api.Add(mock.Machine{Name: "untagged"})
	terminated := api.Add(mock.Machine{Status: "terminated"})
	reporting := fake.Ready(v1.ConditionFalse)
	has := func(n *v1.Node) {
		n.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.2"}}
	}

	var o instances.Options
	o.Addresses.Families = []v1.IPFamily{"IPv6", "IPv4"}
	ours, theirs := open(t, api, false, o), newPeer(t, api, o.Addresses.Families...)
	for node, want := range map[*v1.Node][2]string{
		fake.Node("n", fake.ProviderID("i-dead"), fake.Age(1e13)): {"the Node is kept", "gone"},
		fake.Node("n", fake.ProviderID(terminated), reporting):    {"KubeletReporting", "gone"},
		fake.Node("n", fake.ProviderID("gce://p/z/n")):            {"shutdown=false id= ", "error"},
		fake.Node("ending"):         {"gone", "shutdown=false"},
		fake.Node(untagged):         {"gone", "shutdown=false"},
		fake.Node("off", reporting): {"Unmatched", "shutdown=true"},
		fake.Node("v4"):             {" [] ", "169.254.1.1"},
		fake.Node("v6"):             {"[{InternalIP 2001:db8::1}", "[{InternalIP 2001:db8::2}"},
		fake.Node("two", has):       {"[{InternalIP 10.0.0.2}", "[{InternalIP 10.0.0.1}"},
	} {
		mock.Expect(t, ours, map[*v1.Node]string{node: want[0]})
		mock.Expect(t, theirs, map[*v1.Node]string{node: want[1]})
	}
}
