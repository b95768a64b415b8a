package nodeaddr_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/cloud-provider/node/helpers"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/nodeaddr"
)

// parse reads "10.0.0.1 ExternalIP=192.0.2.1 Hostname=n".
func parse(text string) (addresses []v1.NodeAddress) {
	for _, word := range strings.Fields(text) {
		kind, address, ok := strings.Cut(word, "=")
		if !ok {
			kind, address = "InternalIP", word
		}
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeAddressType(kind), Address: address})
	}
	return addresses
}

func networks(cidr string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(cidr)} }

func node(has, provided string) *v1.Node {
	n := fake.Node("n")
	if n.Status.Addresses = parse(has); provided != "" {
		fake.NodeIP(provided)(n)
	}
	return n
}

func TestApply(t *testing.T) {
	type policy = nodeaddr.Policy
	v6First, v4Only := policy{Families: []v1.IPFamily{"IPv6", "IPv4"}}, policy{Families: []v1.IPFamily{"IPv4"}}
	preferring := policy{Prefer: append(networks("172.16.0.0/12"), networks("10.0.0.0/8")...)}
	trusting := policy{Trusted: networks("172.16.0.0/12")}
	for name, tc := range map[string]struct {
		policy                           policy
		has, provided, server, want, err string
	}{
		"a new node takes the server's order": {server: "Hostname=n 10.0.0.2 ExternalIP=192.0.2.1 10.0.0.1", want: "Hostname=n 10.0.0.2 ExternalIP=192.0.2.1 10.0.0.1"},
		"known IPs come first":                {has: "10.0.0.1 2001:DB8::1", server: "10.0.0.3 Hostname=n 2001:db8::1 10.0.0.1", want: "10.0.0.1 Hostname=n 2001:db8::1 10.0.0.3"},
		"a replacement takes the place":       {has: "10.0.0.9 10.0.0.1", server: "10.0.0.1 10.0.0.3", want: "10.0.0.3 10.0.0.1"},
		"the closest one does":                {has: "10.0.0.9 172.16.0.1", server: "192.0.2.1 172.16.0.1 10.0.0.3", want: "10.0.0.3 172.16.0.1 192.0.2.1"},
		"of the same type":                    {has: "10.0.0.9 10.0.0.1", server: "ExternalIP=10.0.0.3 10.0.0.1", want: "10.0.0.1 ExternalIP=10.0.0.3"},
		"the backend's order":                 {policy: policy{Order: nodeaddr.BackendOrder}, has: "10.0.0.100 10.0.0.1", server: "10.0.0.1 10.0.0.100", want: "10.0.0.1 10.0.0.100"},
		"prefer beats the node's order":       {policy: preferring, has: "192.0.2.1 10.0.0.1 172.16.0.1", server: "192.0.2.1 10.0.0.1 172.16.0.1", want: "172.16.0.1 10.0.0.1 192.0.2.1"},
		"families beat prefer":                {policy: policy{Families: v6First.Families, Prefer: preferring.Prefer}, server: "10.0.0.1 2001:db8::1", want: "2001:db8::1 10.0.0.1"},
		"external changes the type":           {policy: policy{External: networks("192.0.2.0/24")}, server: "10.0.0.1 192.0.2.1 ExternalIP=192.0.2.1", want: "10.0.0.1 ExternalIP=192.0.2.1"},
		"a trusted IP can be external":        {policy: policy{Trusted: networks("2001:db8::/32"), External: networks("2001:db8::/32")}, provided: "2001:db8::5", server: "10.0.0.1", want: "10.0.0.1 ExternalIP=2001:db8::5"},
		"a name loses its trailing dot":       {server: "10.0.0.1 InternalDNS=n.example. InternalDNS=n.example", want: "10.0.0.1 InternalDNS=n.example"},
		"junk goes":                           {server: "InternalIP= 127.0.0.1 ::1 169.254.0.1 fe80::1%eth0 0.0.0.0 :: 10.0.0.1 ::ffff:10.0.0.1 Hostname=n Hostname=n", want: "10.0.0.1 Hostname=n"},
		"one IP can have two types":           {server: "192.0.2.1 ExternalIP=192.0.2.1", want: "192.0.2.1 ExternalIP=192.0.2.1"},
		"names alone are nothing":             {has: "10.0.0.1", server: "Hostname=n 127.0.0.1"},
		"families beat the node's order":      {policy: v6First, has: "10.0.0.1", server: "10.0.0.1 2001:db8::1", want: "2001:db8::1 10.0.0.1"},
		"families filter":                     {policy: v4Only, server: "2001:db8::1 10.0.0.1", want: "10.0.0.1"},
		"exclude beats include":               {policy: policy{Include: networks("10.0.0.0/8"), Exclude: networks("10.1.0.0/16")}, server: "10.1.0.1 10.0.0.1 192.0.2.1", want: "10.0.0.1"},
		"a trusted IP is added":               {policy: trusting, provided: "172.16.0.5", server: "10.0.0.1", want: "10.0.0.1 172.16.0.5"},
		"a trusted IP does not wipe the rest": {policy: trusting, provided: "172.16.0.5", has: "172.16.0.5 ExternalIP=192.0.2.1", want: "172.16.0.5 ExternalIP=192.0.2.1"},
		"an untrusted IP":                     {policy: trusting, provided: "10.9.9.9", server: "10.0.0.1", err: "addresses.trusted"},
		"a provided IP of another family":     {policy: v4Only, provided: "2001:db8::1", server: "2001:db8::1", err: "addresses.families"},
		"an excluded provided IP":             {policy: policy{Exclude: networks("10.0.0.0/8")}, provided: "10.0.0.1", server: "10.0.0.1", err: "addresses.exclude"},
		"a provided IP that is not included":  {policy: policy{Include: networks("192.0.2.0/24")}, provided: "10.0.0.1", server: "10.0.0.1", err: "addresses.include"},
		"an unreadable provided IP":           {provided: "ten", server: "10.0.0.1", err: "--node-ip"},
		"a CIDR for an IP":                    {server: "10.0.0.1/24", err: "not an IP address"},
		"an unknown type":                     {server: "PublicIP=192.0.2.1", err: "unknown type"},
	} {
		got, err := tc.policy.Apply(node(tc.has, tc.provided), parse(tc.server))
		if !slices.Equal(got, parse(tc.want)) || (err != nil) != (tc.err != "") || !strings.Contains(fmt.Sprint(err), tc.err) {
			t.Errorf("%s: got %v, %v; want %q, %q", name, got, err, tc.want, tc.err)
		}
	}
}

func TestAnInternalNodeIPStaysInternalWithinExternal(t *testing.T) {
	public := append(networks("192.0.2.0/24"), networks("2001:db8::/32")...)
	const both = "192.0.2.1 ExternalIP=192.0.2.1"
	policy := nodeaddr.Policy{External: public, Trusted: public}
	for name, c := range map[string]struct{ has, provided, server, want string }{
		"a new node":                  {"", "192.0.2.1", "192.0.2.1", both},
		"the cloud gives both":        {"", "192.0.2.1", both, both},
		"the cloud gives none":        {both, "192.0.2.1", "", both},
		"the cloud calls it external": {"", "192.0.2.1", "ExternalIP=192.0.2.1", "ExternalIP=192.0.2.1"},
		"another IP is the node's":    {"", "10.0.0.1", "10.0.0.1 192.0.2.1", "10.0.0.1 ExternalIP=192.0.2.1"},
		"two families": {
			"", "192.0.2.1,2001:db8::1", "192.0.2.1 2001:DB8::1", both + " 2001:db8::1 ExternalIP=2001:db8::1",
		},
	} {
		n := node(c.has, c.provided)
		for sweep := range 2 {
			got, err := policy.Apply(n, parse(c.server))
			if err == nil {
				// The node controller has the last word.
				got, err = helpers.GetNodeAddressesFromNodeIP(c.provided, got)
			}
			if err != nil || !slices.Equal(got, parse(c.want)) {
				t.Errorf("%s, sweep %d: got %v, %v; want %s", name, sweep, got, err, c.want)
			}
			n.Status.Addresses = got
		}
	}
}

func TestValidate(t *testing.T) {
	err := nodeaddr.Policy{Families: []v1.IPFamily{"IPv4", "IPv4"}, Trusted: []netip.Prefix{{}}}.Validate()
	if text := fmt.Sprint(err); !strings.Contains(text, "addresses.families") || !strings.Contains(text, "addresses.trusted") {
		t.Errorf("got %v, want both options named", err)
	}
}

func FuzzApply(f *testing.F) {
	f.Add("10.0.0.2", "10.0.0.1,2001:db8::1", "10.0.0.1 ExternalIP=192.0.2.1 2001:DB8::1 Hostname=n 10.0.0.2")
	f.Add("", "172.16.0.5", "")
	policy := nodeaddr.Policy{Trusted: networks("172.16.0.0/12")}
	f.Fuzz(func(t *testing.T, has, provided, server string) {
		n := node(has, provided)
		got, err := policy.Apply(n, parse(server))
		if err != nil {
			return
		}
		for i, address := range got {
			if address.Address == "" || slices.Index(got, address) != i {
				t.Errorf("%v has an empty or repeated address", got)
			}
		}
		if provided != "" {
			if _, err := helpers.GetNodeAddressesFromNodeIP(provided, got); err != nil {
				t.Errorf("the node controller would refuse %v: %v", got, err)
			}
		}
		n.Status.Addresses = got
		if again, err := policy.Apply(n, parse(server)); err != nil || !slices.Equal(again, got) {
			t.Errorf("the next sweep turns %v into %v, %v", got, again, err)
		}
	})
}

func Example() {
	node := &v1.Node{Status: v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}}}
	fmt.Println(nodeaddr.Policy{}.Apply(node, []v1.NodeAddress{
		{Type: v1.NodeInternalIP, Address: "10.0.0.2"},
		{Type: v1.NodeInternalIP, Address: "169.254.0.7"},
		{Type: v1.NodeInternalIP, Address: "10.0.0.1"},
	}))
	// Output: [{InternalIP 10.0.0.1} {InternalIP 10.0.0.2}] <nil>
}
