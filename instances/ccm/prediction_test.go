package ccm_test

// For random servers, options and Nodes, explain's prediction is compared with what the controllers write.

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
)

type drawer struct{ *rand.Rand }

func (d drawer) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d drawer) options() string {
	return fmt.Sprintf(`{maxStaleness: %s, tagLabels: %s, topology: %s,
  addresses: {families: %s, exclude: %s, trusted: %s, external: %s, prefer: %s, order: %s}}`,
		d.oneOf("0s", "30s"),
		d.oneOf("{}", "{pool: example.com/pool}", "{pool: rack}"),
		d.oneOf("{}", "{regionFromZone: dropDashPart}", "{zones: {north-a: renamed}}"),
		d.oneOf("[]", "[]", "[IPv4]", "[IPv6, IPv4]"),
		d.oneOf("[]", "[]", "[10.0.0.2/32]"),
		d.oneOf("[]", "[10.0.0.0/8]", "[0.0.0.0/0, '::/0']"),
		d.oneOf("[]", "[192.0.2.0/24]"),
		d.oneOf("[]", "[10.1.0.0/16]"),
		d.oneOf("stable", "backend"))
}

// addresses draws each at most once, as a Node's status demands.
func (d drawer) addresses() []v1.NodeAddress {
	all := []v1.NodeAddress{
		{Type: v1.NodeInternalIP, Address: "10.0.0.1"},
		{Type: v1.NodeInternalIP, Address: "10.0.0.2"},
		{Type: v1.NodeInternalIP, Address: "10.1.0.1"},
		{Type: v1.NodeInternalIP, Address: "fd00::1"},
		{Type: v1.NodeInternalIP, Address: "192.0.2.1"},
		{Type: v1.NodeExternalIP, Address: "192.0.2.1"},
		{Type: v1.NodeExternalIP, Address: "2001:db8::1"},
		{Type: v1.NodeHostName, Address: d.oneOf("host", "other-host")},
		{Type: v1.NodeInternalDNS, Address: "host.example"},
	}
	return d.shuffled(all)[:d.IntN(7)]
}

func (d drawer) shuffled(addresses []v1.NodeAddress) []v1.NodeAddress {
	addresses = slices.Clone(addresses)
	d.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	return addresses
}

func (d drawer) labels(keys ...string) map[string]string {
	labels := map[string]string{}
	for _, key := range keys {
		if d.IntN(3) == 0 {
			labels[key] = d.oneOf("a", "b", "")
		}
	}
	return labels
}

func (d drawer) server(name string) fake.Server {
	return fake.Server{
		Name:      name,
		Type:      d.oneOf("", "small", "Big Box 2"),
		Region:    d.oneOf("", "north"),
		Zone:      d.oneOf("", "north-a", "north-b"),
		Addresses: d.addresses(),
		Tags:      d.labels("pool"),
		Labels:    d.labels("rack", "kubernetes.io/reserved"),
	}
}

func (d drawer) node(server fake.Server) *v1.Node {
	node := fake.Node(server.Name, fake.Ready(v1.ConditionTrue))
	node.Labels = d.labels("rack", "example.com/pool", v1.LabelInstanceTypeStable, v1.LabelTopologyZone)
	node.Spec.ProviderID = d.oneOf("", "fake://"+server.Name)
	if d.IntN(2) == 0 {
		fake.Uninitialized()(node)
	}

	node.Status.Addresses = d.addresses()
	if d.IntN(4) == 0 {
		node.Status.Addresses = d.shuffled(server.Addresses)
	}
	if ips := d.oneOf("", "", "", "10.0.0.1", "192.0.2.1", "fd00::1", "10.0.0.1,fd00::1", "10.9.9.9"); ips != "" {
		fake.NodeIP(ips)(node)
	}
	return node
}

func TestExplainPredictsWhatTheControllersWrite(t *testing.T) {
	const seeds, nodesPerSeed, rounds = 20, 20, 2
	var compared, withNodeIP int

	for seed := range uint64(seeds) {
		d := drawer{rand.New(rand.NewPCG(seed, 0))}
		options := d.options()
		cloud := fake.New()
		var nodes []*v1.Node
		for i := range nodesPerSeed {
			server := d.server(fmt.Sprintf("n%02d", i))
			cloud.Add(server)
			nodes = append(nodes, d.node(server))
		}

		// The second round starts from what the first has written.
		for round := range rounds {
			all, _ := predictions(t, cloud, "instances: "+options, nodes)
			written := runControllers(t, cloud, options, nodes)

			for i, p := range all {
				if diff := mismatch(p, nodes[i], written[i]); diff != "" {
					t.Fatalf("seed %d, round %d, node %s, options %s (-predicted +written):\n%s",
						seed, round, p.Node, options, diff)
				}
				if p.MetadataError == "" {
					compared++
				}
				if p.MetadataError == "" && nodes[i].Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr] != "" {
					withNodeIP++
				}
			}
			nodes = written
		}
	}

	t.Logf("%d of %d Nodes had a prediction, %d with a --node-ip", compared, seeds*nodesPerSeed*rounds, withNodeIP)
	if withNodeIP < seeds || compared < seeds*nodesPerSeed*rounds/2 {
		t.Error("too few Nodes had a prediction")
	}
}

// runControllers returns the Nodes after one sweep, or after their initialization.
func runControllers(t *testing.T, cloud *fake.Backend, options string, nodes []*v1.Node) (written []*v1.Node) {
	sync := nodesync.Options{InstanceType: true, Labels: true, Topology: true, ProviderID: true}
	fakecluster.Test(t, fakecluster.Options{Sync: sync}, func(t *testing.T, c *fakecluster.Cluster) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		config, err := ccm.Decode[ccm.Config]("options", []byte(options))
		must(err)
		adapter, err := instances.New(cloud, ids, config.Options())
		must(err)

		// The others join after the sweep, so that no Node's addresses are written twice.
		must(c.Add(slices.DeleteFunc(slices.Clone(nodes), mapper.Uninitialized)...))
		must(c.Start(adapter))
		time.Sleep(20 * time.Second)
		for _, node := range nodes {
			if mapper.Uninitialized(node) {
				must(c.Add(node))
			}
		}

		time.Sleep(20 * time.Second)
		synctest.Wait()
		for _, node := range nodes {
			written = append(written, c.Node(node.Name))
		}
	})
	return written
}

// A shape is all that the controllers write to a Node.
type shape struct {
	Uninitialized bool
	ProviderID    string
	Labels        map[string]string
	Addresses     []v1.NodeAddress
}

func shapeOf(node *v1.Node) shape {
	s := shape{mapper.Uninitialized(node), node.Spec.ProviderID, map[string]string{}, node.Status.Addresses}
	for key, value := range node.Labels {
		if !strings.Contains(key, "beta.kubernetes.io") {
			s.Labels[key] = value
		}
	}
	return s
}

// mismatch returns a diff if the prediction is wrong. A Node without one must stay as it was.
func mismatch(p predicted, before, after *v1.Node) string {
	want := shapeOf(before)
	if p.MetadataError != "" {
		return cmp.Diff(want, shapeOf(after), cmpopts.EquateEmpty())
	}

	want.Uninitialized = false
	want.ProviderID = p.ProviderID
	want.Addresses = p.Addresses
	maps.Copy(want.Labels, p.Labels)
	for key, value := range map[string]string{
		v1.LabelInstanceTypeStable: p.InstanceType, v1.LabelTopologyRegion: p.Region, v1.LabelTopologyZone: p.Zone,
	} {
		if value != "" {
			want.Labels[key] = value
		}
	}

	// Someone else's label stays, and then explain must have shown it as drift.
	for _, d := range p.Drift {
		key, isLabel := strings.CutPrefix(d.Field, "label:")
		if _, isTheirs := before.Labels[key]; isLabel && isTheirs {
			want.Labels[key] = d.Node
		}
	}
	return cmp.Diff(want, shapeOf(after), cmpopts.EquateEmpty())
}
