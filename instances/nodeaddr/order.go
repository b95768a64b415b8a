package nodeaddr

// This file keeps a node's IPs in a stable order.

import (
	"math/bits"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// A place is the position of an IP that the Node has, or had lately.
type place struct {
	kind v1.NodeAddressType
	ip   netip.Addr
	// lost says that the Node no longer has the IP.
	lost bool
	// kept says that the server has the IP now, and replaced that another has taken its place.
	kept, replaced bool
}

func placesOf(node *v1.Node) []place {
	places := make([]place, 0, len(node.Status.Addresses))
	for _, address := range node.Status.Addresses {
		if !isIP(address.Type) {
			continue
		}
		if ip, err := netip.ParseAddr(address.Address); err == nil {
			places = append(places, place{kind: address.Type, ip: ip.Unmap()})
		}
	}
	return places
}

// assignPlaces sets the position of each IP: its own place, or that of an IP that it replaces, or
// else the end. It marks the places that are taken.
func assignPlaces(node *v1.Node, ips []entry, places []place) {
	for i := range places {
		places[i].kept = slices.ContainsFunc(ips, func(e entry) bool { return e.ip == places[i].ip })
	}
	for i := range ips {
		ips[i].position = ownPlace(ips[i], places)
	}

	// The addresses of an uninitialized Node are its kubelet's guess, so nothing replaces them.
	isUninitialized := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool {
		return t.Key == cloudproviderapi.TaintExternalCloudProvider
	})
	for !isUninitialized {
		newcomer, position := closestReplacement(ips, places)
		if newcomer == nil {
			break
		}
		newcomer.position = position
		places[position].replaced = true
	}
}

// ownPlace prefers a place of the same type, since one IP can be both internal and external.
func ownPlace(e entry, places []place) int {
	position := len(places)
	for i, p := range places {
		if p.ip == e.ip && p.kind == e.Type {
			return i
		}
		if p.ip == e.ip {
			position = min(position, i)
		}
	}
	return position
}

// closestReplacement pairs a new IP with a free place. Those with the longest prefix in common are
// the likeliest to be on one interface.
func closestReplacement(ips []entry, places []place) (newcomer *entry, position int) {
	longest := -1
	for i := range ips {
		if ips[i].position < len(places) {
			continue
		}
		for at, p := range places {
			if p.kept || p.replaced || p.kind != ips[i].Type || p.ip.Is4() != ips[i].ip.Is4() {
				continue
			}
			// An IP that went earlier is replaced only from its own network. Otherwise an interface
			// that is added later could become the first.
			shared := sharedBits(p.ip, ips[i].ip)
			if shared > longest && (!p.lost || shared >= p.ip.BitLen()/2) {
				longest, newcomer, position = shared, &ips[i], at
			}
		}
	}
	return newcomer, position
}

// sharedBits returns the length of the common prefix of two IPs of one family.
func sharedBits(a, b netip.Addr) int {
	x, y := a.AsSlice(), b.AsSlice()
	for i := range x {
		if x[i] != y[i] {
			return 8*i + bits.LeadingZeros8(x[i]^y[i])
		}
	}
	return a.BitLen()
}
