package instances

// This file holds every rule for deleting a Node. It does no I/O and reads no clock. docs/deletion.md
// describes the rules for users.

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/mapper"
)

// aloneWait is the wait of a Node that has no peer, because its domain has no other Node.
const aloneWait = 5 * time.Minute

// facts are all that the rules know about a Node whose server is absent, beside the evidence.
type facts struct {
	// node is the latest copy.
	node *v1.Node
	now  time.Time
	// lookup is the read that missed the server.
	lookup lookup
	// successor is the one live server that has taken the place of the node's own, or nil.
	successor *cloud.Server
	// apiShowedOwn says that some Node's own server has been read since this one's first miss.
	apiShowedOwn bool
	nodesSynced  bool
	peers        peers
}

// An outcome says what becomes of a Node.
type outcome struct {
	// need, if set, asks for more facts. Nothing else is set then.
	need need
	// held is the reason to keep the Node, and why explains it. Without a reason, the Node is gone.
	held Reason
	why  string
	// waiting says that the hold ends once the cloud has given more evidence. nextAt is when a read
	// can next add some, and goesAt when the Node will go if nothing changes. Either may be zero.
	waiting        bool
	nextAt, goesAt time.Time
}

// A need is a fact that costs requests, and so is fetched only when a rule gets to it.
type need int

const (
	needNothing need = iota
	needOwnServer
	needPeers
	needDirectRead
	needLaterRead // a direct one that begins now
	needNewRead   // for the Node as it is now
)

func hold(reason Reason, why string) outcome { return outcome{held: reason, why: why} }

// judge returns what becomes of a Node whose server is absent, and the next evidence. The first rule
// that fits decides. It gives the same result when it is repeated.
func (d Deletion) judge(e evidence, f facts) (outcome, evidence) {
	node := f.node
	// The cloud vouches for a terminated server, so only the other findings need proof.
	needsProof := f.lookup.finding != serverTerminated

	// Taken over: the successor's kubelet runs this Node now, and a stopped machine can start again.
	e = e.withSuccessor(f)
	if e.takenOverBy != nil {
		return hold(ReasonTakenOver, whyTakenOver(e.takenOverBy)), e.withoutCounts()
	}

	// Kubelet: a machine that reports is alive, whatever the cloud says.
	if mapper.Reporting(node) {
		return hold(ReasonKubeletReporting, whyReporting(f.lookup.finding)), e
	}

	// Claim: a machine of no cloud at all may have joined the cluster.
	if isUnclaimed(node) && !d.Unclaimed {
		return hold(ReasonUnclaimed, whyUnclaimed), e
	}

	// Age: APIs show new servers late.
	if oldAt := node.CreationTimestamp.Add(d.MinNodeAge); needsProof && d.MinNodeAge > 0 && f.now.Before(oldAt) {
		return outcome{held: ReasonNodeTooNew, why: whyTooNew(d.MinNodeAge), waiting: true, nextAt: oldAt}, e
	}

	// Sync: until the other Nodes are known, this one would pass for the only one.
	if !f.nodesSynced {
		return hold(ReasonNodesNotSynced, whyNotSynced), e
	}

	// Evidence: a successor ends all doubt, and each second of waiting invites its kubelet to take over.
	e = e.withSight(f)
	if needsProof && !e.isSucceeded(f) {
		if f.successor != nil && !e.contradicted && f.peers.sight == peersUnchecked && !f.peers.askedForOwn {
			return outcome{need: needOwnServer}, e
		}
		var o outcome
		if o, e = d.weigh(e, f); o.held != "" || o.need != needNothing {
			return o, e
		}
	}

	// Order: a lie may have ended between the miss and the first sight of a peer.
	if f.lookup.read.Seq < e.sightSince {
		return outcome{need: needLaterRead}, e
	}

	// Direct read: a list can skip a server.
	if !f.lookup.direct {
		return outcome{need: needDirectRead}, e
	}

	// Recheck: the reads took time, and the kubelet may have run meanwhile.
	if mapper.Reporting(f.lookup.node) || !heartbeatOf(f.lookup.node).Equal(heartbeatOf(node)) {
		return hold(ReasonNodeChanged, whyChanged), e
	}

	// Never comes last, so that its reason marks just the Nodes that would be deleted.
	if d.Never {
		return hold(ReasonDeletionOff, whyNever), e
	}
	return outcome{}, e
}

// weigh decides by what the API shows of the node's peers. It returns the zero outcome once the
// evidence is enough.
func (d Deletion) weigh(e evidence, f facts) (outcome, evidence) {
	peers := f.peers
	if d.Witnesses == 0 {
		peers.sight = peerVisible
	}
	if peers.sight == peersUnchecked {
		return outcome{need: needPeers}, e
	}
	if peers.cameBack > e.firstMiss.Seq {
		e.peerCameBack = true
	}

	// With the wrong credentials every server looks deleted, or like another machine.
	e.blind = peers.sight == peersHidden || peers.sight == peersReplaced
	if e.blind {
		return outcome{held: ReasonNoWitness, why: whyBlind(peers), waiting: true}, e
	}

	count := e.misses
	var wait time.Duration
	var o outcome
	switch {
	case e.contradicted:
		// The cloud has denied this machine while it ran, so its word is worth little.
		wait, o = d.BlindHold, hold(ReasonContradicted, whyContradicted)
	case e.peerCameBack:
		// A zone that was hidden can come back one server at a time.
		wait, o = d.BlindHold, hold(ReasonContradicted, whyPeerCameBack(peers))
	case f.lookup.finding == serverRejected:
		// Replaced may go by a name, and people rename servers.
		wait, o = d.BlindHold, hold(ReasonContradicted, whyRejected)
	case peers.sight == peerVisible:
		// An API can deny one live server for a moment. A wait that is over does not start again.
		e.witnessed = e.witnessed.plus(f.lookup, d.MissInterval)
		if e.waited < d.BlindHold {
			count = e.witnessed
		}
	case peers.sight == peersAnnounced:
		// An autoscaler has said that the whole domain is to go.
	case peers.sight == peersNone:
		wait, o = min(aloneWait, d.BlindHold), hold(ReasonNoWitness, whyAlone(peers))
	default:
		// The domain may be hidden and cut off, or it may really be gone.
		wait, o = d.BlindHold, hold(ReasonNoWitness, whyNoPeerFound(peers))
	}

	o.waiting = true
	switch {
	case e.waited < wait:
		o.goesAt = e.lastMiss.Add(wait - e.waited)
	case count.n < d.Misses:
		o.held, o.why = ReasonConfirmingAbsence, whyConfirming(count.n, d)
		o.goesAt = count.last.Add(time.Duration(d.Misses-count.n) * d.MissInterval)
	default:
		return outcome{}, e
	}
	o.nextAt = o.goesAt
	if d.Never {
		o.goesAt = time.Time{}
	}
	return o, e
}

// withSight notes since when the API has shown the servers that vouch for it.
func (e evidence) withSight(f facts) evidence {
	switch {
	case f.peers.sight == peerVisible, f.successor != nil && f.peers.showsOwn:
		e.sightSince = cmp.Or(e.sightSince, f.peers.checked)
	case f.peers.sight != peersUnchecked:
		e.sightSince = 0
	}
	return e
}

// withSuccessor notes whether a successor's kubelet has taken the Node over. A search that has failed
// changes nothing.
func (e evidence) withSuccessor(f facts) evidence {
	if !f.lookup.searched {
		return e
	}
	s := f.successor
	wasTakenOver := s != nil && e.takenOverBy != nil && s.ID.Equal(e.takenOverBy.ID)
	e.takenOverBy = nil
	switch {
	case s == nil:
	case s.HasUUIDOf(f.node):
		e.takenOverBy = s
	case s.HasOtherUUIDThan(f.node):
		// Whatever kubelet has reported, it was not the successor's.
	case e.contradicted && (wasTakenOver || e.isNew(s, f.node) || f.apiShowedOwn):
		e.takenOverBy = s
	}
	return e
}

// isSucceeded reports whether a successor shows that the node's machine is gone. The wrong credentials
// can show another cluster with the same names, so it must be new, or stand beside a Node's own server.
func (e evidence) isSucceeded(f facts) bool {
	return f.successor != nil && !e.contradicted && (e.isNew(f.successor, f.node) || f.peers.showsOwn)
}

func (e evidence) isNew(successor *cloud.Server, node *v1.Node) bool {
	return e.noSuccessorAtFirst || successor.Created.After(node.CreationTimestamp.Time)
}

// chooseSuccessor returns the one namesake that can have replaced the node's server, or nil. inUse
// reports whether another Node has a server.
func chooseSuccessor(node *v1.Node, namesakes []*cloud.Server, inUse func(*cloud.Server) bool) *cloud.Server {
	var candidates []*cloud.Server
	for _, server := range namesakes {
		isOlder := !server.Created.IsZero() && server.Created.Before(node.CreationTimestamp.Time)
		switch {
		case inUse(server):
		case server.HasUUIDOf(node):
			return server
		case !isOlder:
			candidates = append(candidates, server)
		}
	}
	if len(candidates) != 1 {
		return nil
	}
	return candidates[0]
}

// removalTaints are set by cluster-autoscaler and by Karpenter, old and new, before they remove a server.
var removalTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"}

// isAnnounced reports whether someone has said that the node's server is about to go.
func (en *entry) isAnnounced() bool {
	isRemovalTaint := func(t v1.Taint) bool { return slices.Contains(removalTaints, t.Key) }
	return en.reads.terminatingSince != nil || en.node.DeletionTimestamp != nil ||
		slices.ContainsFunc(en.node.Spec.Taints, isRemovalTaint)
}

// isUnclaimed reports whether nothing on the Node says that it runs on a cloud's server.
func isUnclaimed(node *v1.Node) bool {
	return node.Spec.ProviderID == "" && !mapper.Uninitialized(node)
}
