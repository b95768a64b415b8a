package mapper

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
