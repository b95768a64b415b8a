package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const (
	// idKey is the label or annotation in which a kubelet gives its server's ID.
	idKey     = "example.com/server"
	dnsSuffix = ".example.com"
)

var (
	byLabel      = mapper.ByLabel(idKey)
	byAnnotation = mapper.ByAnnotation(idKey)
)

// A check is how a ReplacementChecker tells that an ID was reused.
type check string

const (
	noCheck   check = "none"
	nameCheck check = "name"
	uuidCheck check = "UUID"
	// thinCheck compares UUIDs too, but the records of a list have none.
	thinCheck check = "UUID, not in lists"
)

// A part is one cloud API, and the backend and options that a provider wrote for it.
type part struct {
	// name is also the scheme of its provider IDs.
	name string
	ids  *providerid.Codec
	// firstNumber keeps the servers of two parts from matching by ID.
	firstNumber int

	hasByID, hasByName, hasList, hasPowerState bool

	check   check
	matcher mapper.Matcher
	// longNames gives Nodes a DNS suffix that their servers lack.
	longNames bool
	// regionInID makes the region an identifying part of the provider ID.
	regionInID bool

	latency  time.Duration
	pageSize int
	// strangers is the number of the account's servers that are not in the cluster.
	strangers int
	// quota applies until the schedule is calm.
	quota fake.Quota
}

func (p *part) String() string {
	return fmt.Sprintf("%s: by ID %t, by name %t, list %t, power state %t, checker %q, matcher %s, region in ID %t\n"+
		"latency %s, page size %d, %d other servers, quota %+v",
		p.name, p.hasByID, p.hasByName, p.hasList, p.hasPowerState, p.check, p.matcher, p.regionInID,
		p.latency, p.pageSize, p.strangers, p.quota)
}

// providerID converts the fake's key for a server, such as "east-101". Numbers repeat across regions.
func (p *part) providerID(key string) providerid.ID {
	if p.regionInID {
		region, number, _ := strings.Cut(key, "-")
		return p.ids.ID(region, number)
	}
	return p.ids.ID(key)
}

// key is the reverse of providerID.
func (p *part) key(id providerid.ID) string {
	if p.regionInID {
		return id.Part("region") + "-" + id.Value()
	}
	return id.Value()
}

func (p *part) matchesByID() bool {
	return p.matcher == mapper.ByNameAsID || p.matcher == byLabel || p.matcher == byAnnotation
}

// serverName gives a server another name than its Node's wherever the matcher can do without it.
func (p *part) serverName(nodeName string) string {
	switch {
	case p.matcher == mapper.ByShortName && p.longNames:
		return strings.TrimSuffix(nodeName, dnsSuffix)
	case p.matcher == mapper.ByShortName:
		return nodeName + dnsSuffix
	case p.matcher == mapper.ByName || !p.hasList:
		return nodeName
	default:
		return "vm-" + nodeName
	}
}

// readOps returns the requests that a direct read of a node's server cannot do without.
func (p *part) readOps(hasProviderID bool) []mapper.Op {
	byID := hasProviderID || p.matchesByID()
	switch {
	case byID && p.hasByID:
		return []mapper.Op{mapper.OpLookupByID}
	case byID || !p.hasByName:
		return []mapper.Op{mapper.OpList}
	case p.matcher == mapper.ByName || !p.hasList:
		return []mapper.Op{mapper.OpLookupByName}
	default:
		return []mapper.Op{mapper.OpLookupByName, mapper.OpList}
	}
}

// needsList reports whether some direct read is a list. Otherwise lists only save requests.
func (p *part) needsList() bool {
	return !p.hasByID || slices.Contains(p.readOps(false), mapper.OpList)
}
