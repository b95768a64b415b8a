package instances

// This file holds every rule for deleting a Node, and every reset of the evidence. It does no I/O
// and reads no clock. docs/deletion.md lists the same rules in the same order.

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/instancekit/instancekit/mapper"
)

// evidence is what earlier observations have shown about one Node.
type evidence struct {
	keptByHit
	sinceHit
}

// keptByHit is the evidence that outlasts a read which finds the server.
type keptByHit struct {
	// These say which Node it is about.
	uid        types.UID
	providerID string

	// lastSeen is the last question that found the server, perhaps in the cache. wasTerminating is
	// what that showed.
	lastSeen       time.Time
	wasTerminating bool
	// lastError is the last read that failed.
	lastError time.Time
}

func (e *keptByHit) noteHit(o *observation) {
	e.lastSeen = latest(e.lastSeen, o.start)
	e.wasTerminating = o.state == mapper.StateTerminating
}

// sinceHit is the evidence that such a read clears.
type sinceHit struct {
	// absentSince is the first miss, or zero.
	absentSince time.Time

	// misses counts the direct reads in a row that did not find the server. The last one that
	// counted ended at lastMiss.
	misses   int
	lastMiss time.Time
	// failingSince is the first of the reads in a row that failed, or zero.
	failingSince time.Time
	// blindSince is the start of the blind hold, or zero.
	blindSince time.Time

	// disputedSince is set while the kubelet reports and the server is absent. Once that has gone
	// on for long enough, the cloud is contradicted.
	disputedSince time.Time
	contradicted  bool
	// silentSince is when we learned that the kubelet is silent, or zero.
	silentSince time.Time
}

func noEvidence(node *v1.Node) evidence {
	return evidence{keptByHit: keptByHit{uid: node.UID, providerID: node.Spec.ProviderID}}
}

// disputeTime is well over the 50 seconds for which a destroyed machine still counts as reporting.
const disputeTime = 2 * time.Minute

// A ruling says what becomes of a Node. The zero value keeps it, and has nothing to say.
type ruling struct {
	// gone says that the Node is to be deleted.
	gone bool
	// held is the reason to keep a Node whose server is missing or terminated, and why explains it.
	held Reason
	why  string
	// until is the earliest time at which the hold can end by itself, if that is known.
	until time.Time
	// needsWitnesses asks for the same observation again, with the witnesses' testimony.
	needsWitnesses bool
}

func hold(reason Reason, why string) ruling { return ruling{held: reason, why: why} }

func holdUntil(until time.Time, reason Reason, why string) ruling {
	return ruling{held: reason, why: why, until: until}
}

// judge takes one observation of a Node, and returns the ruling and the next evidence.
//
// It also runs for each change of the Node, with the finding nothingRead, and as a trial before
// witnesses are read. So it must give the same result when it is repeated.
func (d Deletion) judge(e evidence, o *observation) (ruling, evidence) {
	node := o.node

	// Resets. Evidence about another Node of this name, or another server, says nothing.
	if e.uid != node.UID || e.providerID != node.Spec.ProviderID {
		e = noEvidence(node)
	}
	// A hit starts everything again. With nothing to clear, tracker.staysHealthy calls noteHit in
	// place of judge, so anything else that a hit must record belongs in noteHit.
	if o.finding == serverFound {
		e.sinceHit = sinceHit{}
		e.noteHit(o)
		return ruling{}, e
	}
	// An error starts the misses again. It neither resets nor ends a hold.
	if o.finding == readFailed {
		e.misses = 0
		e.failingSince = setOnce(e.failingSince, o.end)
		e.lastError = o.end
	}
	if o.finding == serverMissing {
		e.failingSince = time.Time{}
		e.absentSince = setOnce(e.absentSince, o.end)
	}
	// The kubelet has been reporting until now, as far as we knew.
	if !e.disputedSince.IsZero() && o.end.Sub(e.disputedSince) >= disputeTime {
		e.contradicted = true
	}
	// A report from the kubelet starts the misses, the blind hold and the contradiction hold again.
	if o.kubeletReports() {
		e.misses = 0
		e.blindSince = time.Time{}
		e.silentSince = time.Time{}
		if !e.absentSince.IsZero() {
			e.disputedSince = setOnce(e.disputedSince, o.end)
		}
	} else {
		e.disputedSince = time.Time{}
		e.silentSince = setOnce(e.silentSince, o.end)
	}
	if o.finding != serverMissing && o.finding != serverTerminated {
		return ruling{}, e
	}

	// From here on, a direct read has found the server missing or terminated. The cloud vouches for
	// a terminated server, so only a missing one needs proof. A Node without a creation time was
	// built by hand, in a unit test that has no clock to wait on.
	needsProof := o.finding == serverMissing && !node.CreationTimestamp.IsZero()

	// Kubelet: a machine that reports is alive, whatever the cloud says.
	if mapper.Reporting(node) {
		fix := checkAccess + ", and that the server's name or ID and tags fit the node"
		if o.finding == serverTerminated {
			fix = "check the node's provider ID and kube-controller-manager"
		}
		return hold(ReasonKubeletReporting, "its kubelet is reporting; if that lasts, "+fix), e
	}

	// Claim: a machine of no cloud at all may have joined the cluster.
	if needsProof && isUnclaimed(node) && !d.Unclaimed {
		return hold(ReasonUnclaimed, "it has no provider ID and no uninitialized taint, so it may never "+
			"have been ours; delete it by hand, or set the option deletion.unclaimed"), e
	}

	// Age.
	oldAt := node.CreationTimestamp.Add(d.MinNodeAge)
	if needsProof && d.MinNodeAge > 0 && o.end.Before(oldAt) {
		why := fmt.Sprintf("it is less than %s old, and cloud APIs show new servers late; wait", d.MinNodeAge)
		return holdUntil(oldAt, ReasonNodeTooNew, why), e
	}

	// Contradiction: the cloud has denied this machine while it ran, so its word is worth little.
	trustedAt := e.silentSince.Add(d.BlindHold)
	if needsProof && e.contradicted && o.end.Before(trustedAt) {
		return holdUntil(trustedAt, ReasonContradicted, whyContradicted(o.namesake, trustedAt.Sub(o.end))), e
	}

	// Sync: until the other Nodes are known, this one would pass for the only one.
	if !o.nodesSynced {
		return hold(ReasonNodesNotSynced, "the CCM has not read the cluster's Nodes yet; "+
			"if that lasts, check that it may list and watch them"), e
	}

	if needsProof {
		// Witness: with the wrong credentials, every server looks deleted.
		switch o.witnesses.outcome {
		case notConsulted:
			r := hold(ReasonNoWitness, "the witnesses have not been read; wait for the next check")
			r.needsWitnesses = true
			return r, e
		case canSee:
			e.blindSince = time.Time{} // A found witness starts the blind hold again.
		case witnessFailed:
			return hold(ReasonNoWitness, whyNoWitness(o.witnesses)), e
		case blind:
			e.misses = 0
			e.blindSince = time.Time{}
			return hold(ReasonNoWitness, whyNoWitness(o.witnesses)), e
		case blindOrAllGone:
			// A witness may have been seen between two questions about this node.
			e.blindSince = latest(setOnce(e.blindSince, o.end), o.witnesses.lastSeen)
			if until := e.blindSince.Add(d.BlindHold); o.end.Before(until) && !e.isAnnounced(node) {
				e.misses = 0
				why := whyNoWitness(o.witnesses) + ", or else wait: " + endsIn(until.Sub(o.end))
				return holdUntil(until, ReasonNoWitness, why), e
			}
		}

		// Persistence: an API can deny a live server for a moment.
		if o.start.Before(latest(e.lastSeen, e.lastError)) {
			return hold(ReasonConfirmingAbsence, "a later read disagrees; wait for the next check"), e
		}
		if e.misses == 0 || !o.start.Before(e.lastMiss.Add(d.MissInterval)) {
			e.misses++
			e.lastMiss = o.end
		}
		if e.misses < d.Misses {
			why := fmt.Sprintf("that is miss %d of %d, which must be %s apart; "+
				"wait, or if the server exists, check the cloud API", e.misses, d.Misses, d.MissInterval)
			return holdUntil(e.lastMiss.Add(d.MissInterval), ReasonConfirmingAbsence, why), e
		}
	}

	// Recheck: the controller deletes by name, and the reads above took time.
	if o.current == nil || o.current.UID != node.UID || o.current.Spec.ProviderID != node.Spec.ProviderID {
		return hold(ReasonNodeChanged,
			"it was replaced, initialized or deleted during the check; wait for the next one"), e
	}
	if o.currentIsExcluded {
		return hold(ReasonNodeChanged, "it was excluded during the check; wait for the next one"), e
	}
	if mapper.Reporting(o.current) {
		return hold(ReasonKubeletReporting, "its kubelet began to report during the check; wait for the next one"), e
	}

	// Never comes last, so that its reason marks just the Nodes that would be deleted.
	if d.Never {
		return hold(ReasonDeletionOff,
			"the option deletion.never is set; delete the Node by hand if its server is gone"), e
	}

	return ruling{gone: true}, e
}

// removalTaints are set by cluster-autoscaler and by Karpenter, old and new, before they remove a server.
var removalTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"}

// isAnnounced reports whether someone has said that the node's server is about to go. Such a node
// does not wait for silent witnesses.
func (e evidence) isAnnounced(node *v1.Node) bool {
	return e.wasTerminating || isMarkedForRemoval(node)
}

func isMarkedForRemoval(node *v1.Node) bool {
	return node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return slices.Contains(removalTaints, t.Key) })
}

// isUnclaimed reports whether nothing on the Node says that it runs on a cloud's server.
func isUnclaimed(node *v1.Node) bool {
	return node.Spec.ProviderID == "" && !mapper.Uninitialized(node)
}

// setOnce returns since, or now if that is not set yet.
func setOnce(since, now time.Time) time.Time {
	if since.IsZero() {
		return now
	}
	return since
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
