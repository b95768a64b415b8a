package openstack

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/trunk_details"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

type port struct {
	ports.Port
	trunk_details.TrunkDetailsExt
}

// network works out a server's addresses, with Neutron's help.
type network struct {
	settings      Networking
	portsByServer *mapper.Related[port]
	portsByID     *mapper.Related[port]
	networkNames  *mapper.Related[string]
}

func newNetwork(c *client, settings Networking) network {
	readName := func(ctx context.Context, id string) ([]string, error) {
		var named struct{ Name string }
		err := c.do(ctx, func(s *session) error { return networks.Get(ctx, s.neutron, id).ExtractInto(&named) })
		return []string{named.Name}, err
	}

	return network{
		settings: settings,
		portsByServer: relatedPorts(c, "ports",
			func(p port) string { return p.DeviceID },
			func(server string) ports.ListOpts { return ports.ListOpts{DeviceID: server} }),
		portsByID: relatedPorts(c, "subports",
			func(p port) string { return p.ID },
			func(id string) ports.ListOpts { return ports.ListOpts{ID: id} }),
		networkNames: mapper.NewRelated("networks", readName, nil).Shared(time.Hour),
	}
}

// relatedPorts declares ports under a key. filter selects the ports that have one key.
func relatedPorts(
	c *client, name string, keyOf func(port) string, filter func(key string) ports.ListOpts,
) *mapper.Related[port] {
	read := func(ctx context.Context, o ports.ListOpts, marker string) (page []port, next string, err error) {
		o.Marker, o.Limit = marker, pageSize
		err = c.do(ctx, func(s *session) (err error) {
			page, next, err = firstPage[port](ctx, ports.List(s.neutron, o), ports.ExtractPortsInto)
			return err
		})
		return page, next, err
	}

	one := func(ctx context.Context, key string) ([]port, error) {
		return mapper.AllPages(func(marker string) ([]port, string, error) { return read(ctx, filter(key), marker) })
	}

	all := func(ctx context.Context, o mapper.ListOptions) (map[string][]port, string, error) {
		page, next, err := read(ctx, ports.ListOpts{}, o.Token)
		byKey := map[string][]port{}
		for _, p := range page {
			byKey[keyOf(p)] = append(byKey[keyOf(p)], p)
		}
		return byKey, next, err
	}
	return mapper.NewRelated(name, one, all)
}

// addresses may return empty and repeated addresses, which the adapter drops.
func (n network) addresses(ctx context.Context, s *Server) ([]v1.NodeAddress, error) {
	attached, err := n.portsByServer.Get(ctx, s.ID)
	if err != nil {
		return nil, err
	}
	trunked, err := n.subportAddresses(ctx, attached)
	if err != nil {
		return nil, err
	}

	var addresses []v1.NodeAddress
	add := func(kind v1.NodeAddressType, text string) {
		addresses = append(addresses, v1.NodeAddress{Type: kind, Address: text})
	}
	remove := func(ip string) {
		addresses = slices.DeleteFunc(addresses, func(a v1.NodeAddress) bool { return a.Address == ip })
	}

	for _, p := range attached {
		for _, fixed := range p.FixedIPs {
			if p.Status == "ACTIVE" {
				add(v1.NodeInternalIP, fixed.IPAddress)
			}
		}
	}
	add(v1.NodeExternalIP, s.AccessIPv4)
	add(v1.NodeExternalIP, s.AccessIPv6)
	add(v1.NodeHostName, s.Metadata["hostname"])

	// A port does not name its network, so the settings can only now correct what the ports gave.
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Addresses)), maps.Keys(trunked))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		for _, a := range slices.Concat(s.Addresses[name], trunked[name]) {
			switch {
			case a.Type == "floating":
				add(v1.NodeExternalIP, a.IP)
			case slices.Contains(n.settings.PublicNetworks, name):
				remove(a.IP)
				add(v1.NodeExternalIP, a.IP)
			case len(n.settings.InternalNetworks) == 0 || slices.Contains(n.settings.InternalNetworks, name):
				add(v1.NodeInternalIP, a.IP)
			default:
				remove(a.IP)
			}
		}
	}
	slices.SortStableFunc(addresses, n.bySortOrder)
	return addresses, nil
}

// bySortOrder puts the IPs of each network of address-sort-order together, in ascending order. All
// other addresses are equal, and follow.
func (n network) bySortOrder(a, b v1.NodeAddress) int {
	place := func(address v1.NodeAddress) (int, netip.Addr) {
		ip, _ := netip.ParseAddr(address.Address) // A name is in no network.
		for i, prefix := range n.settings.sortOrder {
			if prefix.Contains(ip) {
				return i, ip
			}
		}
		return len(n.settings.sortOrder), netip.Addr{}
	}

	groupA, ipA := place(a)
	groupB, ipB := place(b)
	return cmp.Or(cmp.Compare(groupA, groupB), ipA.Compare(ipB))
}

// subportAddresses returns the IPs on the ports' trunks, by network name. Nova does not know them.
func (n network) subportAddresses(ctx context.Context, attached []port) (map[string][]address, error) {
	var subports []port
	for _, parent := range attached {
		for _, link := range parent.SubPorts {
			found, err := n.portsByID.Get(ctx, link.PortID)
			if err != nil {
				return nil, err
			}
			subports = append(subports, found...)
		}
	}

	byNetwork := map[string][]address{}
	for _, subport := range subports {
		names, err := n.networkNames.Get(ctx, subport.NetworkID)
		if err != nil {
			return nil, err
		}
		name := cmp.Or(names...)
		for _, fixed := range subport.FixedIPs {
			byNetwork[name] = append(byNetwork[name], address{IP: fixed.IPAddress})
		}
	}
	return byNetwork, nil
}
