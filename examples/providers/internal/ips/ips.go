// Package ips reads the IP addresses in an API's reply.
package ips

import "net/netip"

// Parse returns the texts that are IP addresses. APIs leave an address empty until it is assigned.
func Parse(texts ...string) []netip.Addr {
	var addresses []netip.Addr
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
