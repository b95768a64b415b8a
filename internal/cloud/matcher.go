package cloud

// This file says what each matcher compares.

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/mapper"
)

// CheckMatcher returns an error for text that is no matcher.
func CheckMatcher(m mapper.Matcher) error {
	if compares(m) || m == mapper.ByNameAsID {
		return nil
	}
	kind, key, _ := strings.Cut(string(m), ":")
	if (kind == "label" || kind == "annotation") && len(validation.IsQualifiedName(key)) == 0 {
		return nil
	}
	return fmt.Errorf("matchers: %q is no matcher; "+
		"use name, shortName, nameAsID, systemUUID, ip, label:KEY or annotation:KEY", m)
}

// compares reports whether the matcher compares the node with servers. The others read a server's
// ID from the node.
func compares(m mapper.Matcher) bool {
	return m == mapper.ByName || m == mapper.ByShortName || m == mapper.BySystemUUID || m == mapper.ByIP
}

// nodeValues returns what the node has for a matcher, if anything.
func nodeValues(m mapper.Matcher, node *v1.Node) []string {
	var values []string
	kind, key, _ := strings.Cut(string(m), ":")
	switch {
	case m == mapper.ByName, m == mapper.ByShortName:
		values = []string{nameKey(node.Name)}
	case m == mapper.ByNameAsID:
		values = slices.Compact([]string{node.Name, shortName(node.Name)})
	case m == mapper.BySystemUUID:
		values = uuidSpellings(uuidKey(node.Status.NodeInfo.SystemUUID))
	case m == mapper.ByIP:
		values = nodeIPs(node)
	case kind == "label":
		values = []string{node.Labels[key]}
	default:
		values = []string{node.Annotations[key]}
	}
	return slices.DeleteFunc(values, func(s string) bool { return s == "" })
}

// serverValues returns what the server has for a matcher that compares.
func serverValues(m mapper.Matcher, server mapper.Identity) []string {
	var values []string
	switch m {
	case mapper.BySystemUUID:
		values = []string{uuidKey(server.SystemUUID)}
	case mapper.ByIP:
		for _, ip := range server.IPs {
			values = append(values, ip.Unmap().String())
		}
	default:
		values = []string{nameKey(server.Name)}
		for _, alias := range server.Aliases {
			values = append(values, nameKey(alias))
		}
	}
	return slices.DeleteFunc(values, func(s string) bool { return s == "" })
}

func matches(m mapper.Matcher, nodeValues []string, server mapper.Identity) bool {
	for _, theirs := range serverValues(m, server) {
		for _, ours := range nodeValues {
			// Only one side may be shortened: two FQDNs in different domains are different machines.
			if theirs == ours || m == mapper.ByShortName && (theirs == shortName(ours) || shortName(theirs) == ours) {
				return true
			}
		}
	}
	return false
}

// brokenTerm is what a list finds its broken records by.
const brokenTerm = "broken"

// term returns what a list finds a server by. Any two values that match have the same.
func term(m mapper.Matcher, value string) string {
	if m == mapper.ByName || m == mapper.ByShortName {
		return "name " + shortName(value)
	}
	return string(m) + " " + value
}

func termsOf(server *Server) []string {
	if server.broken != nil {
		return []string{brokenTerm}
	}
	var terms []string
	for _, m := range []mapper.Matcher{mapper.ByName, mapper.BySystemUUID, mapper.ByIP} {
		for _, value := range serverValues(m, server.Identity) {
			terms = append(terms, term(m, value))
		}
	}
	return terms
}

// nameKey ignores letter case, and the dot that ends an absolute DNS name.
func nameKey(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// shortName leaves an IP address whole: 10.0.0.1 is not short for 10.
func shortName(name string) string {
	short, _, hasDot := strings.Cut(name, ".")
	if !hasDot {
		return name
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	return short
}

// nodeIPs returns the kubelet's --node-ip, or else the IPs in the status, or else a name that is an IP.
func nodeIPs(node *v1.Node) []string {
	ips := providedIPs(node)
	if len(ips) == 0 {
		for _, address := range node.Status.Addresses {
			ips = appendIP(ips, address.Address)
		}
	}
	if len(ips) == 0 {
		ips = appendIP(ips, node.Name)
	}
	return ips
}

func providedIPs(node *v1.Node) (ips []string) {
	for text := range strings.SplitSeq(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr], ",") {
		ips = appendIP(ips, text)
	}
	return ips
}

func appendIP(ips []string, text string) []string {
	if ip, err := netip.ParseAddr(text); err == nil && ip.IsGlobalUnicast() {
		return append(ips, ip.Unmap().String())
	}
	return ips
}
