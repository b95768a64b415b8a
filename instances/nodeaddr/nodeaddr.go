// Package nodeaddr decides which addresses a Node gets, and in what order.
//
// The first IP of a node is the one that the cluster uses to reach it, so an API that
// shuffles interfaces must not reorder it.
package nodeaddr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/klog/v2"
)

// Policy filters and orders addresses. The zero value keeps every usable one.
type Policy struct {
	// Families, if set, are the only IP families kept, in this order.
	Families []v1.IPFamily
	// Include, if set, keeps only IPs within these networks.
	Include []netip.Prefix
	// Exclude drops IPs within these networks. It is stronger than Include.
	Exclude []netip.Prefix
	// Trusted are the networks in which a kubelet's --node-ip is added as an
	// InternalIP, even if the cloud does not know it.
	Trusted []netip.Prefix
	// External are the networks whose IPs are ExternalIP, whatever the backend says.
	// That goes for a trusted --node-ip too. A --node-ip that the backend calls internal
	// gets both types.
	External []netip.Prefix
	// Prefer puts the IPs within these networks first, in this order. Families is
	// stronger, and Order is weaker.
	Prefer []netip.Prefix
	// Order is [StableOrder] by default.
	Order Order
}

// Order says how IPs are ordered where no other option does.
type Order string

// The orders.
const (
	// StableOrder keeps the Node's IPs in their places. An IP that replaces another
	// takes its place, and other new ones follow in the backend's order.
	StableOrder Order = "stable"
	// BackendOrder is the backend's order, every time.
	BackendOrder Order = "backend"
)

// Validate reports every problem with the policy.
func (p Policy) Validate() error {
	var errs []error
	for i, family := range p.Families {
		if family != v1.IPv4Protocol && family != v1.IPv6Protocol || slices.Index(p.Families, family) != i {
			errs = append(errs, fmt.Errorf(
				"addresses.families: %q is unknown or repeated; list IPv4, IPv6 or both", family))
		}
	}
	check := func(name string, networks []netip.Prefix) {
		if slices.ContainsFunc(networks, func(n netip.Prefix) bool { return !n.IsValid() || n.Addr().Is4In6() }) {
			errs = append(errs, fmt.Errorf(
				"addresses.%s: a network is empty or invalid; write each like 192.0.2.0/24", name))
		}
	}
	check("include", p.Include)
	check("exclude", p.Exclude)
	check("trusted", p.Trusted)
	check("external", p.External)
	check("prefer", p.Prefer)

	if p.Order != "" && p.Order != StableOrder && p.Order != BackendOrder {
		errs = append(errs, fmt.Errorf("addresses.order: %q is no order; use %s or %s",
			p.Order, StableOrder, BackendOrder))
	}
	return errors.Join(errs...)
}

// An entry is an address with its IP, which is invalid for a name.
type entry struct {
	v1.NodeAddress
	ip netip.Addr
	// position orders the IPs. It is set once they are all known.
	position int
}

func (e entry) isIP() bool { return e.ip.IsValid() }

// Apply returns the addresses for node, given its server's. It changes neither.
//
// IPs are ordered by Families, then Prefer, then Order. Names keep their places, lose a
// trailing dot, and are dropped and logged if they have a space. Empty, repeated, loopback,
// link-local, multicast and unspecified addresses go. With no IP left the result is
// empty, which changes nothing, whereas names alone would wipe the node's IPs.
func (p Policy) Apply(node *v1.Node, server []v1.NodeAddress) ([]v1.NodeAddress, error) {
	if node == nil {
		node = &v1.Node{}
	}
	return p.apply(context.Background(), node, server, placesOf(node))
}

func (p Policy) apply(
	ctx context.Context, node *v1.Node, server []v1.NodeAddress, places []place,
) ([]v1.NodeAddress, error) {
	provided, err := providedIPs(node)
	if err != nil {
		return nil, err
	}
	entries, badNames, err := p.usable(server, provided)
	if len(badNames) > 0 {
		klog.FromContext(ctx).Info("Dropped addresses that are no host names; correct the server's record",
			"node", klog.KObj(node), "names", badNames)
	}
	if err != nil {
		return nil, err
	}
	entries, err = p.withProvided(node, provided, entries)
	if err != nil {
		return nil, err
	}

	if !slices.ContainsFunc(entries, entry.isIP) {
		return nil, nil
	}
	if p.Order == BackendOrder {
		places = nil
	}
	if len(places) > 0 || len(p.Families) > 0 || len(p.Prefer) > 0 {
		p.sortIPs(node, entries, places)
	}

	addresses := make([]v1.NodeAddress, len(entries))
	for i := range entries {
		addresses[i] = entries[i].NodeAddress
	}
	return addresses, nil
}

// sortIPs orders the IPs among entries, and leaves the names where they are.
func (p Policy) sortIPs(node *v1.Node, entries []entry, places []place) {
	ips := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !e.isIP() })
	assignPlaces(node, ips, places)
	slices.SortStableFunc(ips, func(a, b entry) int {
		return cmp.Or(
			cmp.Compare(slices.Index(p.Families, family(a.ip)), slices.Index(p.Families, family(b.ip))),
			cmp.Compare(p.preference(a.ip), p.preference(b.ip)),
			cmp.Compare(a.position, b.position))
	})

	for i := range entries {
		if entries[i].isIP() {
			entries[i] = ips[0]
			ips = ips[1:]
		}
	}
}

// preference is lower for an IP that Prefer puts earlier.
func (p Policy) preference(ip netip.Addr) int {
	if at := slices.IndexFunc(p.Prefer, func(n netip.Prefix) bool { return n.Contains(ip) }); at >= 0 {
		return at
	}
	return len(p.Prefer)
}

func (p Policy) typeOf(ip netip.Addr, given v1.NodeAddressType) v1.NodeAddressType {
	if within(p.External, ip) {
		return v1.NodeExternalIP
	}
	return given
}

// usable returns the addresses that are kept, each once and in its canonical spelling.
func (p Policy) usable(
	addresses []v1.NodeAddress, provided []netip.Addr,
) (entries []entry, badNames []string, err error) {
	entries = make([]entry, 0, len(addresses))
	for _, address := range addresses {
		e := entry{NodeAddress: address}
		switch {
		case address.Address == "":
			continue
		case isIP(address.Type):
			ip, err := netip.ParseAddr(address.Address)
			if err != nil {
				return nil, nil, fmt.Errorf(
					"its %s %q is not an IP address; correct the server's record or the backend",
					address.Type, address.Address)
			}
			e.ip = ip.Unmap().WithZone("")
			if p.refusal(e.ip) != "" {
				continue
			}
			if !ip.Is4() { // IPv4 parses in one spelling only.
				e.Address = e.ip.String()
			}
			// The cluster reaches a node by its --node-ip, so that keeps the backend's type too.
			if slices.Contains(provided, e.ip) {
				entries = appendNew(entries, e)
			}
			e.Type = p.typeOf(e.ip, e.Type)
		case isName(address.Type):
			e.Address = strings.TrimSuffix(strings.TrimSpace(address.Address), ".")
			if e.Address == "" || strings.ContainsFunc(e.Address, isSpaceOrControl) {
				badNames = append(badNames, address.Address)
				continue
			}
		default:
			return nil, nil, fmt.Errorf("its address %q has the unknown type %q; "+
				"use InternalIP, ExternalIP, Hostname, InternalDNS or ExternalDNS", address.Address, address.Type)
		}
		entries = appendNew(entries, e)
	}
	return entries, badNames, nil
}

func appendNew(entries []entry, e entry) []entry {
	if slices.Contains(entries, e) {
		return entries
	}
	return append(entries, e)
}

func isName(kind v1.NodeAddressType) bool {
	return kind == v1.NodeHostName || kind == v1.NodeInternalDNS || kind == v1.NodeExternalDNS
}

func isSpaceOrControl(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

// refusal says why an IP is not kept, or is empty.
func (p Policy) refusal(ip netip.Addr) string {
	switch {
	case !ip.IsGlobalUnicast():
		return "is not an address that other machines can reach"
	case len(p.Families) > 0 && !slices.Contains(p.Families, family(ip)):
		return "is of a family that the option addresses.families leaves out"
	case within(p.Exclude, ip):
		return "is within the option addresses.exclude"
	case len(p.Include) > 0 && !within(p.Include, ip):
		return "is outside the option addresses.include"
	default:
		return ""
	}
}

// providedIPs returns the kubelet's --node-ip.
func providedIPs(node *v1.Node) (ips []netip.Addr, _ error) {
	text, ok := node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr]
	if !ok {
		return nil, nil
	}
	provided, err := nodeutil.ParseNodeIPAnnotation(text)
	if err != nil {
		return nil, fmt.Errorf("the kubelet's --node-ip %q is invalid (%w); correct it and restart the kubelet",
			text, err)
	}
	for _, raw := range provided {
		ip, _ := netip.AddrFromSlice(raw)
		ips = append(ips, ip.Unmap())
	}
	return ips, nil
}

// withProvided makes sure that the kubelet's --node-ip is listed, as the node
// controller demands.
func (p Policy) withProvided(node *v1.Node, provided []netip.Addr, entries []entry) ([]entry, error) {
	noIPs := !slices.ContainsFunc(entries, entry.isIP)
	for _, ip := range provided {
		switch refusal := p.refusal(ip); {
		case slices.ContainsFunc(entries, func(e entry) bool { return e.ip == ip }):
		case refusal != "":
			return nil, fmt.Errorf("the kubelet's --node-ip %s %s; change one of them", ip, refusal)
		case !within(p.Trusted, ip):
			return nil, fmt.Errorf("the kubelet's --node-ip %s is not among the server's addresses; "+
				"correct it, or add its network to the option addresses.trusted", ip)
		default:
			address := v1.NodeAddress{Type: p.typeOf(ip, v1.NodeInternalIP), Address: ip.String()}
			entries = append(entries, entry{NodeAddress: address, ip: ip})
		}
	}
	if noIPs && len(provided) > 0 {
		// The provided IP alone would wipe the others while the cloud reports none.
		current, _, _ := p.usable(node.Status.Addresses, provided) // An unreadable status has nothing to keep.
		for _, e := range current {
			if e.isIP() {
				entries = appendNew(entries, e)
			}
		}
	}
	return entries, nil
}

func isIP(kind v1.NodeAddressType) bool {
	return kind == v1.NodeInternalIP || kind == v1.NodeExternalIP
}

func family(ip netip.Addr) v1.IPFamily {
	if ip.Is4() {
		return v1.IPv4Protocol
	}
	return v1.IPv6Protocol
}

func within(networks []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(ip) })
}
