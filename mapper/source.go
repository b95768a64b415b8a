// Package mapper is the contract between a backend and the library, as database/sql/driver is for
// databases.
//
// A provider implements [Source] over its own server type S, and ideally [ServerLister] too. Package
// instances adds the rest: matching, deadlines, paging, the cache and back-off. Its [Mapper] gives load
// balancer and route code the same look-ups.
package mapper

import (
	"context"
	"net/netip"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// Source reads servers from a cloud. Its methods are called concurrently. Values
// of S are shared, so nobody may change one.
//
// Either look-up may return [errors.ErrUnsupported], if the source is a
// [ServerLister]: a fresh, complete list then stands in for it.
type Source[S any] interface {
	// LookupByID returns the server with this ID. [ErrNotFound], wrapped or not,
	// says that there is none, and leads to the deletion of its Node: never return
	// it for a 401, a 403 or any other failure.
	LookupByID(ctx context.Context, id providerid.ID) (S, error)
	// LookupByName returns every server that may have this name. Extras are fine,
	// as the mapper compares again. No match is an empty slice, not an error.
	LookupByName(ctx context.Context, q Query) ([]S, error)
	// State returns the server's state, without I/O.
	State(server S) State
	// Identify says what a node can match the server by, without I/O.
	Identify(server S) Identity
}

// ServerLister is an optional interface of a [Source]. It lets one request answer
// for a page of nodes.
type ServerLister[S any] interface {
	// List returns one page, and the token of the next or "" after the last. The
	// mapper turns the pages, so a list is complete or it is an error.
	List(ctx context.Context, o ListOptions) (page []S, next string, err error)
}

// ListScoper is an optional interface of a [ServerLister] whose API lists by scale set, zone or
// resource group. Each scope is then listed, cached and throttled by itself.
type ListScoper interface {
	// ListScope names, without I/O, the list that has the server with this ID. IDs that are equal must
	// give the same text, so fold its letter case where the codec does.
	ListScope(id providerid.ID) string
}

// ReplacementChecker is an optional interface of a [Source] whose IDs get reused.
type ReplacementChecker[S any] interface {
	// Replaced reports, without I/O, that the server found under the node's
	// provider ID is a different machine. That counts as not found, and leads to the
	// deletion of the Node: soon if the system UUIDs differ too, and else after the option
	// blindHold. In doubt, return false. It is also asked before a node is bound, with the
	// provider ID that the node would get, and about a made-up Node, to learn whether a list's
	// records have what it compares.
	Replaced(node *v1.Node, server S) bool
}

// PowerStateReader is an optional interface of a [Source] whose cloud needs a request of
// its own to tell whether a server is on. Only InstanceShutdown pays for it.
type PowerStateReader[S any] interface {
	// PowerState returns the server's state. Only [StateStopped] and [StateSuspended] have an
	// effect: the Node gets the shutdown taint.
	PowerState(ctx context.Context, server S) (State, error)
}

// FailureDomainer is an optional interface of a [Source] whose API loses sight of servers in other
// sets than the library assumes: the zone, with whatever else the provider ID names.
type FailureDomainer interface {
	// FailureDomain names, without I/O, the servers that the API can lose sight of together with the
	// node's. It returns "" if the Node does not say. A wider domain frees dead Nodes sooner, and one
	// that is too wide gets live ones deleted.
	FailureDomain(node *v1.Node) string
}

// Query is a look-up by name.
type Query struct {
	// Name is literal text: escape it for the API's filter.
	Name string
	// Node is the node being matched, for a source that can also search by its
	// system UUID or addresses. It is read-only.
	Node *v1.Node
}

// ListOptions selects a page.
type ListOptions struct {
	// Scope is a result of [ListScoper.ListScope]. If it is empty, the list is of all servers.
	Scope string
	// Token is "" for the first page, and then what the last call returned.
	Token string
}

// Identity is what a node can match a server by. Only ID is required.
type Identity struct {
	ID         providerid.ID     // from [providerid.Codec.ID]
	Name       string            // for [ByName] and [ByShortName]
	Aliases    []string          // other names, such as a DNS name
	Tags       map[string]string // for the option ClusterTags and node groups
	SystemUUID string            // exactly what the kubelet reads; a server with another is another machine
	IPs        []netip.Addr      // for [ByIP]
	Created    time.Time         // tells a server that replaces a Node's own from an older namesake
}

// ParseIPs returns those of the texts that are IP addresses, for [Identity.IPs]. APIs leave
// an address empty until it is assigned.
func ParseIPs(texts ...string) []netip.Addr {
	var ips []netip.Addr
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil {
			ips = append(ips, ip)
		}
	}
	return ips
}

// SplitTags turns a cloud's plain string tags into [Identity.Tags], cutting each at
// its first separator. Each tag is also kept whole, as a key with an empty value,
// so that several tags with one prefix can still be told apart. The value for such
// a prefix is the least of them, whatever order the API gave.
func SplitTags(tags []string, separator string) map[string]string {
	split := make(map[string]string, len(tags))
	for _, tag := range tags {
		key, value, ok := strings.Cut(tag, separator)
		isLeast := split[key] == "" || value != "" && value < split[key]
		if ok && isLeast {
			split[key] = value
		}
		if _, ok := split[tag]; !ok {
			split[tag] = ""
		}
	}
	return split
}

// Server is one answer of the mapper.
type Server[S any] struct {
	// Raw is the source's own value.
	Raw S
	Identity
	State State
}

// State is a server's place in its life cycle. Later releases may add states.
//
// Stopped can run again; terminated never can. Go by that meaning and not by the
// cloud's word: one large cloud calls a stopped server TERMINATED.
type State string

// The states.
const (
	StateUnknown     State = ""            // anything the source does not know; the server exists
	StateStarting    State = "starting"    // exists
	StateRunning     State = "running"     // exists
	StateStopping    State = "stopping"    // exists
	StateStopped     State = "stopped"     // exists; its Node gets the shutdown taint
	StateSuspended   State = "suspended"   // as stopped, but it keeps its memory, so it is never out of service
	StateTerminating State = "terminating" // exists, but no new node is bound to it
	StateTerminated  State = "terminated"  // its Node is deleted once the kubelet is silent
)

// String returns the state's name.
func (s State) String() string {
	if s == StateUnknown {
		return "unknown"
	}
	return string(s)
}

// Halted reports whether the server is stopped or suspended, and so runs no kubelet.
func (s State) Halted() bool { return s == StateStopped || s == StateSuspended }

// Ending reports whether the server is terminating or terminated.
func (s State) Ending() bool { return s == StateTerminating || s == StateTerminated }
