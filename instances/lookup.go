package instances

// This file reads one node's server. It changes no entry.

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const (
	// recentRead is the age up to which a read still counts as evidence of how things are now.
	recentRead = 10 * time.Second
	// thinRecordTrust is how long a direct read vouches for list records that cannot tell machines apart.
	thinRecordTrust = 3 * time.Minute
	// Lists stand in for direct reads of a missing server for listMissTrust after the first miss, and
	// for directMissTrust after each direct one. Lists that have never shown it may just omit it, so
	// they bridge only a gap that could count toward a wait anyway.
	listMissTrust     = 70 * time.Second
	directMissTrust   = 10 * time.Minute
	unlistedMissTrust = 150 * time.Second
	// busyBacklog is the length of the queue from which a search for a successor is not repeated.
	busyBacklog = 64
)

// A finding is what a look-up showed of a node's server.
type finding uint8

const (
	readFailed finding = iota
	serverFound
	// The rest are the ways for a server to be absent.
	serverMissing
	serverTerminated
	serverReplaced // another machine has its ID, as the system UUIDs show
	serverRejected // the backend's Replaced says so, and no system UUID confirms it
)

func (f finding) isAbsence() bool        { return f > serverFound }
func (f finding) isAnotherMachine() bool { return f == serverReplaced || f == serverRejected }

// A lookup is the result of reading one node's server.
type lookup struct {
	// node is the copy that it was read for, and nodeAtMiss the one from before the search, or nil.
	node, nodeAtMiss *v1.Node
	finding          finding
	// server is what the cloud returned, if anything, and part is where. err says the rest in words.
	server *cloud.Server
	part   *part
	err    error
	// began is when the look-up did.
	began time.Time
	// read is when the read began. direct says that it was made for this look-up and this node, and
	// ended is then set.
	read    store.Stamp
	ended   time.Time
	direct  bool
	listing listing
	// wasSeen says that some other read has found the server since the last miss.
	wasSeen bool

	// namesakes are the live servers that the matchers find in place of an absent one. searched says
	// that this is known.
	namesakes []*cloud.Server
	searched  bool
	// searchedOneScope says that the search may have covered only the scope of the node's own server.
	searchedOneScope bool
	// staysDirect says that the next read will be a direct one too, behind many that are waiting.
	staysDirect bool
}

// missedAt returns the latest time at which the cloud may have missed the server. A second is ignored,
// so that a usual read does not put the next one off by a whole pass of the lifecycle loop.
func (l lookup) missedAt() time.Time { return latest(l.read.Time, l.ended.Add(-time.Second)) }

// A demand is how many servers of each list are about to be read.
type demand map[listKey]int

// A listKey names a list. A node without a provider ID can only be in a part's list of all servers.
type listKey struct {
	part  *part
	scope string
}

// A reading says how the entries of one round are read.
type reading struct {
	// began is when the round did. batch, if set, delays it.
	began  store.Stamp
	batch  *joinBatch
	class  request.Class
	demand demand
	// absent is how many of the nodes that are polled may have no server.
	absent int
	// fresh narrows the reads that may be reused.
	fresh store.Fresh
	// direct forbids any reuse.
	direct bool
	// hurried forbids a long wait for a list.
	hurried bool
}

// A subject is a copy of what a look-up needs of an entry.
type subject struct {
	node      *v1.Node
	part      *part // nil if the node has no provider ID
	scope     string
	domain    string
	firstSeen uint64
	reads     pastReads
	// server is the one that was last found, or nil.
	server *cloud.Server
	// absentSince is the first miss, or zero.
	absentSince time.Time
	takenOver   bool
	// isConfirming says that only more misses keep the Node.
	isConfirming bool
}

func (en *entry) subject() subject {
	s := subject{node: en.node, part: en.part, scope: en.scope, firstSeen: en.firstSeen, reads: en.reads, server: en.status.server}
	if en.domain != nil {
		s.domain = en.domain.name
	}
	if en.evidence != nil {
		s.absentSince = en.evidence.firstMiss.Time
		s.takenOver = en.evidence.takenOverBy != nil
		s.isConfirming = en.reported.held == ReasonConfirmingAbsence
	}
	return s
}

func (s subject) isAbsent() bool { return !s.absentSince.IsZero() }

// query says which earlier reads can serve a subject in a part.
func (r reading) query(p *part, s subject) cloud.Query {
	q := cloud.Query{Node: s.node, Domain: s.domain, Began: r.began}
	q.Class = r.class
	q.Hurried = r.hurried
	q.Demand = r.demand[listKey{p, s.scope}]
	if p.reuses() {
		q.Demand = max(q.Demand, 1)
	}

	q.Fresh = p.reader.Reuse(r.began)
	q.Fresh.FromEnd = r.class == request.Sweep
	q.Fresh.After = max(q.Fresh.After, r.fresh.After, max(s.reads.last, 1)-1)
	q.Fresh.Since = latest(q.Fresh.Since, r.fresh.Since)
	if s.isAbsent() {
		q.Fresh.After = max(q.Fresh.After, s.reads.last)
		q.Fresh.Since = latest(q.Fresh.Since, r.began.Time.Add(-recentRead))
		// A successor has to be found before its kubelet starts, and a few direct reads cost little.
		q.Hurried = q.Hurried || !mapper.Reporting(s.node) && r.absent > 0 && r.absent <= busyBacklog
	} else if s.reads.isAboutToEnd(s.node, r.began.Time) {
		q.Fresh.Since = latest(q.Fresh.Since, r.began.Time.Add(-roundOpen))
	}
	// An older record could be that of an earlier server, and a joining node keeps its labels for good.
	if mapper.Uninitialized(s.node) {
		q.Fresh.After = max(q.Fresh.After, s.firstSeen)
	}
	return q
}

// lookUp reads a node's server: by its provider ID, and never by its name, if it has one.
func (e *engine) lookUp(ctx context.Context, s subject, r reading) lookup {
	if s.part == nil {
		return e.match(ctx, s, r)
	}
	id, _ := s.part.reader.ParseID(s.node) // It was parsed when the node was routed.
	l := readByID(ctx, s, r, id)
	if l.finding == serverMissing && s.isAbsent() {
		seen := s.part.reader.FoundSince(id, s.reads.last)
		l.wasSeen = seen != nil && seen.State != mapper.StateTerminated && s.part.reader.CheckMachine(ctx, s.node, seen) == nil
	}
	return l
}

func readByID(ctx context.Context, s subject, r reading, id providerid.ID) lookup {
	reader, q := s.part.reader, r.query(s.part, s)
	l := lookup{node: s.node, began: time.Now(), part: s.part, listing: s.reads.listing}

	var earlier *cloud.Server
	var lackedBy store.Stamp
	if !r.direct {
		earlier, lackedBy = reader.Reused(ctx, q, id)
	}
	if earlier != nil && earlier.FromList() {
		l.listing = listed
	}
	// A stale list can still show a server that has been missed, so a direct read has the last word.
	isUsable := earlier != nil && s.mayReuse(ctx, earlier)
	if isUsable && !s.isAbsent() {
		return l.found(earlier)
	}
	if lackedBy.Seq != 0 && s.mayMissByList() {
		l.finding, l.err, l.read = serverMissing, cloud.NoServer(id), lackedBy
		return l
	}

	if earlier != nil && earlier.FromList() && !isUsable && s.isAbsent() && s.mayMissByList() {
		if err := reader.CheckMachine(ctx, s.node, earlier); findingOf(earlier, err).isAnotherMachine() {
			l.finding, l.server, l.read, l.err = findingOf(earlier, err), earlier, earlier.Read, err
			return l
		}
	}

	server, read, err := reader.Read(ctx, q, id)
	if err == nil {
		err = reader.CheckMachine(ctx, s.node, server)
	}
	if l.finding = findingOf(server, err); l.finding == readFailed && isUsable {
		return l.found(earlier) // Some APIs list a server that they refuse to read.
	}
	if server != nil && lackedBy.Seq != 0 {
		l.listing = omitted
	}
	if l.finding == serverMissing && !s.isAbsent() && time.Since(lackedBy.Time) < recentRead {
		read = lackedBy // The direct read confirms the list, which shows the peers too.
	}
	l.server, l.read, l.err = server, read, err
	l.direct, l.ended = true, time.Now()
	return l
}

func (l lookup) found(server *cloud.Server) lookup {
	l.finding, l.server, l.read = serverFound, server, server.Read
	return l
}

// mayReuse reports whether an earlier record proves that the node's server is there. One that could get
// the Node deleted takes a direct read.
func (s subject) mayReuse(ctx context.Context, server *cloud.Server) bool {
	reader := s.part.reader
	if server.State == mapper.StateTerminated || reader.CheckMachine(ctx, s.node, server) != nil {
		return false
	}
	// A reporting kubelet shows that an initialized node's machine is there.
	isKnownAlive := mapper.Reporting(s.node) && !mapper.Uninitialized(s.node)
	isVouchedFor := isKnownAlive || time.Since(s.reads.lastDirect) < thinRecordTrust
	return isVouchedFor && !s.isAbsent() || !reader.IsThin(ctx, s.node, server)
}

// mayMissByList reports whether a list that lacks the server counts as a miss. Some lists omit servers,
// so an earlier one must have shown it, or a direct read must have missed it too.
func (s subject) mayMissByList() bool {
	switch {
	case s.reads.listing == omitted, mapper.Uninitialized(s.node) && mapper.Reporting(s.node):
		return false
	case s.isAbsent():
		if s.reads.lastDirect.Before(s.absentSince) {
			return time.Since(s.absentSince) < listMissTrust
		}
		if s.reads.listing != listed {
			return time.Since(s.reads.lastDirect) < unlistedMissTrust
		}
		return time.Since(s.reads.lastDirect) < directMissTrust
	default:
		return s.reads.listing == listed && !mapper.Reporting(s.node)
	}
}

func findingOf(server *cloud.Server, err error) finding {
	var replaced *cloud.Replaced
	switch {
	case err == nil && server.State == mapper.StateTerminated:
		return serverTerminated
	case err == nil:
		return serverFound
	case errors.As(err, &replaced) && replaced.ByUUID:
		return serverReplaced
	case replaced != nil:
		return serverRejected
	case errors.Is(err, mapper.ErrNotFound):
		return serverMissing
	default:
		return readFailed
	}
}

// log says at level 4 how a node was looked up.
func (l lookup) log(ctx context.Context) {
	logger := klog.FromContext(ctx).V(4)
	if !logger.Enabled() {
		return
	}
	how := "direct read"
	if !l.direct || l.server != nil && l.server.FromList() {
		how = "list or earlier read"
	}
	by := "by ID"
	if l.node.Spec.ProviderID == "" {
		by = "by the matchers"
	}
	var found cloud.Server
	if l.server != nil {
		found = *l.server
	}
	logger.Info("Looked up a server",
		"node", klog.KObj(l.node), "how", how+" "+by, "found", found.ID.String(), "state", found.State, "err", l.err)
}
