package mapper

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// Matcher is one way to find the server of a node that has no provider ID. Its
// text is also its spelling in a config file.
//
// A kubelet chooses the values that matchers read. Each matcher beyond [ByName]
// therefore lets a node claim any server within the cluster's tags.
type Matcher string

// The matchers without an argument. ByShortName, BySystemUUID and ByIP search a
// list. Without a [ServerLister] they see only what LookupByName returns.
const (
	// ByName matches the server's whole name or an alias, ignoring case.
	ByName Matcher = "name"
	// ByShortName also matches w1 with w1.a.example, either way round.
	ByShortName Matcher = "shortName"
	// ByNameAsID reads the node's name, or else its first label, as the server's ID.
	ByNameAsID Matcher = "nameAsID"
	// BySystemUUID matches status.nodeInfo.systemUUID, in either of the byte orders that
	// firmware uses.
	BySystemUUID Matcher = "systemUUID"
	// ByIP matches the kubelet's --node-ip, or else the IPs in the node's status, or else
	// its name if that is an IP.
	ByIP Matcher = "ip"
)

// ByLabel reads the server's ID from a label of the node.
func ByLabel(key string) Matcher { return Matcher("label:" + key) }

// ByAnnotation reads the server's ID, or its provider ID, from an annotation.
func ByAnnotation(key string) Matcher { return Matcher("annotation:" + key) }

func (m Matcher) validate() error {
	if m.searches() || m == ByNameAsID {
		return nil
	}
	kind, key, _ := strings.Cut(string(m), ":")
	if (kind == "label" || kind == "annotation") && len(validation.IsQualifiedName(key)) == 0 {
		return nil
	}
	return fmt.Errorf("matchers: %q is no matcher; "+
		"use name, shortName, nameAsID, systemUUID, ip, label:KEY or annotation:KEY", m)
}

// searches reports whether the matcher compares the node with servers. The others read a server's
// ID from the node.
func (m Matcher) searches() bool {
	return m == ByName || m == ByShortName || m == BySystemUUID || m == ByIP
}

// nodeValues returns what the node has for this matcher, if anything.
func (m Matcher) nodeValues(node *v1.Node) []string {
	var values []string
	kind, key, _ := strings.Cut(string(m), ":")
	switch {
	case m == ByName, m == ByShortName:
		values = []string{nameKey(node.Name)}
	case m == ByNameAsID:
		values = slices.Compact([]string{node.Name, shortName(node.Name)})
	case m == BySystemUUID:
		values = uuidSpellings(uuidKey(node.Status.NodeInfo.SystemUUID))
	case m == ByIP:
		values = nodeIPs(node)
	case kind == "label":
		values = []string{node.Labels[key]}
	default:
		values = []string{node.Annotations[key]}
	}
	return slices.DeleteFunc(values, func(s string) bool { return s == "" })
}

// serverValues returns what the server has for a matcher that searches.
func (m Matcher) serverValues(server Identity) (values []string) {
	switch m {
	case BySystemUUID:
		return []string{uuidKey(server.SystemUUID)}
	case ByIP:
		for _, ip := range server.IPs {
			values = append(values, ip.Unmap().String())
		}
		return values
	default:
		values = append(values, nameKey(server.Name))
		for _, alias := range server.Aliases {
			values = append(values, nameKey(alias))
		}
		return values
	}
}

// indexKey returns a key that any two matching values share.
func (m Matcher) indexKey(value string) string {
	if m == ByShortName {
		return shortName(value)
	}
	return value
}

func (m Matcher) matches(nodeValues []string, server Identity) bool {
	for _, theirs := range m.serverValues(server) {
		for _, ours := range nodeValues {
			// Only one side may be shortened: two FQDNs in different domains are different machines.
			if theirs == ours || theirs == m.indexKey(ours) || m.indexKey(theirs) == ours {
				return true
			}
		}
	}
	return false
}

// nameKey ignores letter case, and the dot that ends an absolute DNS name.
func nameKey(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// shortName leaves an IP address whole: 10.0.0.1 is not short for 10.
func shortName(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}

// uuidKey drops the placeholders that firmware reports when it has no UUID.
func uuidKey(uuid string) string {
	key := strings.ToLower(strings.ReplaceAll(uuid, "-", ""))
	if strings.Trim(key, "0") == "" || strings.Trim(key, "f") == "" {
		return ""
	}
	return key
}

// uuidSpellings adds the form of firmware that swaps the bytes within each of the first three groups.
func uuidSpellings(key string) []string {
	raw, err := hex.DecodeString(key)
	if err != nil || len(raw) != 16 {
		return []string{key}
	}
	slices.Reverse(raw[0:4])
	slices.Reverse(raw[4:6])
	slices.Reverse(raw[6:8])
	return slices.Compact([]string{key, hex.EncodeToString(raw)})
}

func nodeIPs(node *v1.Node) (ips []string) {
	add := func(text string) {
		if ip, err := netip.ParseAddr(text); err == nil && ip.IsGlobalUnicast() {
			ips = append(ips, ip.Unmap().String())
		}
	}
	for text := range strings.SplitSeq(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr], ",") {
		add(text)
	}
	if len(ips) == 0 {
		for _, address := range node.Status.Addresses {
			add(address.Address)
		}
	}
	if len(ips) == 0 {
		add(node.Name)
	}
	return ips
}
