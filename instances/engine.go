package instances

// This file holds what the adapter remembers: one entry for each Node, and the indexes over them.
// docs/dev/architecture.md follows a call through the other files.

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/internal/cloud"
)

// An engine answers for the Nodes of one or more parts.
type engine struct {
	parts []*part
	// unboundRules are for the nodes without a provider ID, which any part may have.
	unboundRules Deletion
	cluster      atomic.Pointer[cluster] // nil without an informer or a lister
	watchers     metadataWatchers
	gauge        heldGauge

	// mu protects the following fields, every entry, and the indexes of the parts. No hook and no
	// method of a backend runs while it is held.
	mu      sync.Mutex
	entries map[string]*entry // by Node name
	// These hold the entries that are not refused, and are not Ready, uninitialized, or without a provider ID.
	notReady, joining, unbound entrySet

	// watched holds the entries that have a problem, and addressless those that have lately joined
	// without an IP. Both are nil unless Initialize has been called.
	watched     entrySet
	addressless map[*entry]time.Time

	polls, powerPolls round
	// joinBatch is the last batch of joining nodes, and joinPace spaces the batches out.
	joinBatch *joinBatch
	joinPace  *rate.Limiter
	// joinNews is closed and replaced when a node joins, or when a read for a joining node ends.
	joinNews chan struct{}

	// These are used only without an informer: when Kubernetes last asked about each entry, how long one
	// is kept after that, and when that was last checked.
	asked    map[*entry]*lastAsked
	keepFor  time.Duration
	prunedAt time.Time
}

type entrySet map[*entry]struct{}

func (s entrySet) set(en *entry, isMember bool) {
	if isMember {
		s[en] = struct{}{}
	} else {
		delete(s, en)
	}
}

// A part is one API, with the engine's indexes over its Nodes.
type part struct {
	name string
	*api

	domains map[domainKey]*domain
	// whole is for the question whether the API shows anything at all.
	whole view
	// byServer holds an entry for the key of each provider ID. Any others follow it in sameServer.
	byServer map[string]*entry
	// scopes counts the entries of each list. sweptAt is when the sweep last read them all.
	scopes  map[string]int
	sweptAt time.Time
}

func newEngine(parts ...Part) *engine {
	e := &engine{
		unboundRules: parts[0].api.options.Deletion,
		entries:      map[string]*entry{},
		notReady:     entrySet{},
		joining:      entrySet{},
		unbound:      entrySet{},
		joinPace:     rate.NewLimiter(rate.Every(joinBatchInterval), unbatchedJoins),
		joinNews:     make(chan struct{}),
		asked:        map[*entry]*lastAsked{},
		keepFor:      keepUntilSweepIsKnown,
	}
	for _, p := range parts {
		e.unboundRules = e.unboundRules.strictest(p.api.options.Deletion)
		e.parts = append(e.parts, &part{
			name:     p.name,
			api:      p.api,
			domains:  map[domainKey]*domain{},
			byServer: map[string]*entry{},
			scopes:   map[string]int{},
		})
	}
	return e
}

// An entry is all that is known of one Node, from its creation to its deletion.
type entry struct {
	// node is the latest copy.
	node *v1.Node
	// refusal is set if the Node is not ours to look up, or no longer exists.
	refusal *Decision
	// These are set if the Node has a provider ID of ours.
	part       *part
	domain     *domain
	scope      string
	serverKey  string
	sameServer *entry
	// firstSeen is the Seq of the stamp at which we learned of the Node.
	firstSeen uint64

	// lookup produces the status, and at most one runs at a time.
	lookup job
	status status
	reads  pastReads
	// evidence is nil unless the server was absent when the cloud last answered.
	evidence *evidence
	// power is nil unless the backend reads power states, and Kubernetes has asked for this one.
	power *powerStatus

	// problem is nil unless the background watches the entry.
	problem *problem

	reported  reported
	addresses nodeaddr.History
}

// nodeDeleted is the refusal of an entry whose Node no longer exists.
var nodeDeleted = &Decision{}

func (en *entry) isDeleted() bool { return en.refusal == nodeDeleted }

// A status is the outcome of an entry's last look-up. The zero value is that there has been none.
type status struct {
	// server is set if the node has one: its own, or a confirmed successor. part is where that is.
	server *cloud.Server
	part   *part
	// trouble is nil if the node's own server was found.
	trouble *trouble
	// metadata is read ahead for a node that is not initialized.
	metadata *readMetadata
}

// A trouble is a status that needs explaining.
type trouble struct {
	Decision
	// failingSince is set if the look-up failed. It is the first of the failures in a row.
	failingSince time.Time
	// goesAt is when the Node will be deleted if nothing changes, or zero.
	goesAt time.Time
	// hasSuccessor says that a new kubelet may take the Node over at any moment.
	hasSuccessor bool
	// awaitsOwnAfter is set if that successor lacks only some Node's own server to vouch for it. It is
	// the Seq after which a read of one is news.
	awaitsOwnAfter uint64
	// goneUntil is the end of the time in which the verdict gone may be handed out, and handedOut
	// says that InstanceExists has given it.
	goneUntil time.Time
	handedOut bool
}

// pastReads is what a look-up needs to know of the earlier ones.
type pastReads struct {
	// last is the Seq of the latest read that found or missed the server. An older one is ignored.
	last uint64
	// lastDirect is when a read by ID last gave an answer.
	lastDirect time.Time
	// triedAt is when it was last read out of turn: as another node's peer, or as a joining node.
	triedAt time.Time
	// terminatingSince is nil unless the server was on its way out when it was last found.
	terminatingSince *time.Time
	// found says that the latest attempt returned the node's own server.
	found   bool
	listing listing
	// beatWhileUnlisted says that the kubelet has written a heartbeat after a list lacked its server.
	beatWhileUnlisted bool
}

// A listing says whether the backend's lists show a server.
type listing uint8

const (
	listingUnknown listing = iota
	listed
	omitted // a direct read found it when a list did not
)

func (e *engine) rulesFor(p *part) Deletion {
	if p == nil {
		return e.unboundRules
	}
	return p.options.Deletion
}

// partOrFirst returns the part whose hooks and options apply to a node that may have none.
func (e *engine) partOrFirst(p *part) *part {
	if p == nil {
		return e.parts[0]
	}
	return p
}
