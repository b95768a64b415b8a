package instances

// This file finds out what the API shows of a missing server's peers. Wrong credentials make every
// server look deleted, and so can one failing zone.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/instancekit/instancekit/internal/store"
)

// peers is what the deletion rules know of a node's peers.
type peers struct {
	sight peerSight
	// where names the domain of the part, and names has some of the Nodes there.
	part  *part
	where string
	names []string
	// anyUnreadable says that the server of one of them could not be read.
	anyUnreadable bool
	// showsOwn says that the API shows the server of some Node's provider ID now, in this domain or
	// another. A match by name could be another account's server.
	showsOwn bool
	// askedForOwn says that showsOwn is known, though the rest may not be.
	askedForOwn bool
	// cameBack is the Seq of the stamp at which a server of the domain last came back.
	cameBack uint64
	// checked is the Seq of the stamp at which the check ended.
	checked uint64
}

// A peerSight says how much of a domain the API shows. A later one keeps a Node for longer.
type peerSight int

const (
	peersUnchecked peerSight = iota
	peerVisible              // a read has returned a server under a peer's ID
	peersAnnounced           // none has, but the removal of the whole domain was announced
	peersNone                // the domain has no other Node
	peersNotFound            // they are silent and missing, or cannot be read
	peersReplaced            // another machine is under the node's ID, and under those of reporting nodes
	peersHidden              // the servers of reporting nodes are missing
)

// A view is what recent reads have shown of a domain, or of a whole part.
type view struct {
	// own is the latest read that returned a Node's own server, and byID the latest of a Node that has
	// a provider ID.
	own, byID store.Stamp
	// proven is own, without the lists whose records may not tell machines apart.
	proven store.Stamp
	// others are the latest reads that returned another machine under the IDs of two Nodes. A Node
	// is not its own peer, so one would not be enough.
	others [2]sighting
	// check is the last peer check, or nil.
	check *peerCheck
}

type sighting struct {
	of   *entry
	read store.Stamp
}

// noteSighting takes a read that returned a server for an entry.
func (en *entry) noteSighting(l lookup) {
	views := []*view{&l.part.whole}
	if en.domain != nil {
		views = append(views, &en.domain.view)
	}
	for _, v := range views {
		switch {
		case !l.finding.isAnotherMachine():
			if l.server.Read.Seq > v.own.Seq {
				v.own = l.server.Read
			}
			if l.server.Read.Seq > v.proven.Seq && (l.direct || l.server.HasUUIDOf(l.node)) {
				v.proven = l.server.Read
			}
			if l.server.Read.Seq > v.byID.Seq && en.part != nil {
				v.byID = l.server.Read
			}
		case v.others[0].of == en:
			v.others[0].read = l.server.Read
		default:
			v.others = [2]sighting{{of: en, read: l.server.Read}, v.others[0]}
		}
	}
}

// A miss is a node whose peers are to be checked.
type miss struct {
	entry *entry
	// Only a read with at least this Seq, and no older than since, shows what the API could see when
	// it missed the server.
	seq   uint64
	since time.Time
	// isAnotherMachine says that the read returned a server, but not the node's own.
	isAnotherMachine bool
}

func (m miss) isShownBy(read store.Stamp) bool {
	return read.Seq >= m.seq && !read.Time.Before(m.since)
}

// seesOwn reports whether a view shows a Node's own server. Another account may have every ID, and
// its list would then pass for ours.
func (m miss) seesOwn(v *view) bool {
	if m.isAnotherMachine {
		return m.isShownBy(v.proven)
	}
	return m.isShownBy(v.own)
}

func (m miss) seesAnotherMachine(v *view) bool {
	return slices.ContainsFunc(v.others[:], func(s sighting) bool { return s.of != m.entry && m.isShownBy(s.read) })
}

func (e *engine) newMiss(en *entry, l lookup) miss {
	e.mu.Lock()
	defer e.mu.Unlock()

	// One sight of a peer must not vouch for two misses.
	maxAge := min(recentRead, e.rulesFor(en.part).MissInterval/2)
	m := miss{entry: en, seq: l.read.Seq, since: l.read.Time.Add(-maxAge)}
	m.isAnotherMachine = l.finding.isAnotherMachine()
	if en.evidence != nil {
		m.seq = en.evidence.firstMiss.Seq
	}
	// The credentials may have changed just before a namesake was read, even between two pages of a list.
	for _, namesake := range l.namesakes {
		m.seq = max(m.seq, namesake.Read.Seq+1)
	}
	return m
}

// checkOwnServer finds out whether the API shows any Node's own server. Any domain will do for that, so
// it need not wait for the node's own.
func (e *engine) checkOwnServer(ctx context.Context, en *entry, l lookup) peers {
	m := e.newMiss(en, l)
	e.survey(ctx, place{part: l.part}, m)

	e.mu.Lock()
	defer e.mu.Unlock()
	return peers{askedForOwn: true, showsOwn: m.isShownBy(l.part.whole.byID), checked: store.Now().Seq}
}

// checkPeers returns what the API shows around a node whose server is absent.
func (e *engine) checkPeers(ctx context.Context, en *entry, l lookup) peers {
	m := e.newMiss(en, l)
	e.mu.Lock()
	places := e.placesLocked(en)
	e.mu.Unlock()

	// A Node that may be in several domains belongs to whichever is out of sight.
	worst := peers{sight: peersUnchecked}
	var cameBack uint64
	for _, place := range places {
		result := e.checkPlace(ctx, place, m)
		cameBack = max(cameBack, result.cameBack)
		if result.sight > worst.sight {
			worst = result
		}
	}
	worst.cameBack = cameBack
	worst.checked = store.Now().Seq
	worst.sight = max(worst.sight, peerVisible)
	return worst
}

// A place is a domain, or a whole part if domain is nil.
type place struct {
	part   *part
	domain *domain
}

func (p place) view() *view {
	if p.domain == nil {
		return &p.part.whole
	}
	return &p.domain.view
}

// placesLocked returns the places that an entry's server may be in.
func (e *engine) placesLocked(en *entry) []place {
	var places []place
	if en.part != nil {
		for d := range en.domain.narrower {
			places = append(places, place{en.part, d})
		}
		if len(places) == 0 {
			places = append(places, place{en.part, en.domain})
		}
		return places
	}

	for _, p := range e.parts {
		for _, d := range p.domains {
			// Nodes without labels are no domain of their own, in which the dead would hold each other.
			if len(d.narrower) == 0 {
				places = append(places, place{p, d})
			}
		}
		if len(p.domains) == 0 {
			places = append(places, place{part: p})
		}
	}
	return places
}

// checkPlace reads peers in one place and, unless one's own server is found, in the rest of its part.
func (e *engine) checkPlace(ctx context.Context, at place, m miss) peers {
	near, seesOwn := e.survey(ctx, at, m)
	far, seesOwnInPart := near, seesOwn
	if !seesOwn && at.domain != nil {
		far, seesOwnInPart = e.survey(ctx, place{part: at.part}, m)
		// Where no Node has labels, one that has no provider ID yet is a peer like any other.
		seesOwn = seesOwnInPart && at.domain.key == domainKey{}
	}
	if seesOwnInPart && !seesOwn {
		far = e.surveyRegion(ctx, at, m)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	result := peers{
		part:          at.part,
		where:         "the cluster",
		names:         near.names,
		anyUnreadable: near.anyUnreadable,
		showsOwn:      m.isShownBy(at.part.whole.byID),
	}
	if at.domain != nil {
		result.where, result.cameBack = at.domain.name, at.domain.cameBack
	}
	seesAnother := m.seesAnotherMachine(at.view())
	// Without an informer, there may be Nodes that Kubernetes has not asked about.
	knowsAll := e.cluster.Load() != nil && !far.anyReports

	switch {
	case seesOwn:
		result.sight = peerVisible
	case m.isAnotherMachine && (near.reportingReplaced || far.reportingReplaced):
		result.sight = peersReplaced
	case seesAnother && (!m.isAnotherMachine || !near.anyReports):
		result.sight = peerVisible
	case near.reportingMissing:
		result.sight = peersHidden
	case far.reportingMissing || far.reportingReplaced:
		result.sight, result.where, result.names = peersHidden, cmp.Or(far.where, "the cluster"), far.names
	case knowsAll && near.unannounced == 0 && m.entry.isAnnounced():
		result.sight = peersAnnounced
	case knowsAll && near.members <= 1:
		result.sight = peersNone
	default:
		result.sight = peersNotFound
	}
	return result
}

// surveyRegion returns the census of another zone in a domain's region, if the API shows no zone there
// and misses a reporting node's server in that one. A region can be hidden as a whole.
func (e *engine) surveyRegion(ctx context.Context, at place, m miss) (hidden census) {
	key := at.domain.key
	var zones []*domain
	e.mu.Lock()
	for _, d := range at.part.domains {
		if d != at.domain && key.region != "" && d.key.region == key.region && d.key.scope == key.scope {
			zones = append(zones, d)
		}
	}
	e.mu.Unlock()

	for _, zone := range zones {
		c, seesOwn := e.survey(ctx, place{at.part, zone}, m)
		if seesOwn {
			return census{}
		}
		if c.reportingMissing {
			hidden = c
		}
	}
	return hidden
}
