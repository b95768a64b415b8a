package instances

// This file holds every rule for deleting a Node; docs/deletion.md lists the same
// ones in the same order. The rules are pure functions of their evidence. They apply
// only after a direct read, begun after the question, found the server missing or
// terminated.

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

// A hold is a reason to keep a Node. The zero hold lets it go.
type hold struct {
	reason Reason
	why    string
	// until is the earliest time at which the hold can end by itself, if known.
	until time.Time
}

func (h hold) holds() bool { return h.reason != "" }

const checkAccess = "check that the CCM's credentials, project and region are the right ones"

// vetoes applies the rules that need only the Node.
func (d Deletion) vetoes(node *v1.Node, terminated bool, now time.Time) hold {
	switch oldAt := node.CreationTimestamp.Add(d.MinNodeAge); {
	case mapper.Reporting(node) && terminated:
		return hold{reason: ReasonKubeletReporting, why: "its kubelet is reporting; if that lasts, check the node's provider ID and kube-controller-manager"}
	case mapper.Reporting(node):
		return hold{reason: ReasonKubeletReporting, why: "its kubelet is reporting; if that lasts, " + checkAccess + ", and that the server's name or ID and tags fit the node"}
	case d.Never:
		return hold{reason: ReasonDeletionOff, why: "the option deletion.never is set; delete the Node by hand if its server is gone"}
	case !needsHistory(node, terminated):
		return hold{}
	case node.Spec.ProviderID == "" && !mapper.Uninitialized(node) && !d.Unclaimed:
		return hold{reason: ReasonUnclaimed, why: "it has no provider ID and no uninitialized taint, so it may never have been ours; delete it by hand, or set the option deletion.unclaimed"}
	case d.MinNodeAge > 0 && now.Before(oldAt):
		return hold{reason: ReasonNodeTooNew, until: oldAt, why: fmt.Sprintf("it is less than %s old, and cloud APIs show new servers late; wait", d.MinNodeAge)}
	default:
		return hold{}
	}
}

// needsHistory is false for a terminated server, which the cloud vouches for, and for
// a hand-built Node, so that a provider's first unit test sees false, nil at once.
func needsHistory(node *v1.Node, terminated bool) bool {
	return !terminated && !node.CreationTimestamp.IsZero()
}

// A sight is what the witnesses showed.
type sight int

const (
	seeing      sight = iota // a witness's server was found, or there is no other node
	blind                    // none was found, and one has a reporting kubelet or its read failed
	blindOrDead              // none was found and none reports: they may all be gone
)

// evidence is the history of a missing server. A hit, an error or a kubelet's report clears it.
type evidence struct {
	misses     int
	lastMiss   time.Time
	blindSince time.Time
}

// miss applies the witness and persistence rules to one direct miss, whose read ran
// from start to end.
func (d Deletion) miss(e evidence, s sight, start, end time.Time) (evidence, hold) {
	const noWitness = "the backend sees no other node's server either"
	if s == blind {
		return evidence{}, hold{reason: ReasonNoWitness, why: noWitness + "; " + checkAccess}
	}
	if s == blindOrDead {
		if e.blindSince.IsZero() {
			e.blindSince = end
		}
		if until := e.blindSince.Add(d.BlindHold); end.Before(until) {
			why := fmt.Sprintf("%s; %s, or else wait: the hold ends in %s", noWitness, checkAccess, until.Sub(end).Round(time.Second))
			return evidence{blindSince: e.blindSince}, hold{reason: ReasonNoWitness, why: why, until: until}
		}
	}
	if e.misses == 0 || !start.Before(e.lastMiss.Add(d.MissInterval)) {
		e.misses, e.lastMiss = e.misses+1, end
	}
	if e.misses < d.Misses {
		why := fmt.Sprintf("that is miss %d of %d, which must be %s apart; wait, or if the server exists, check the cloud API", e.misses, d.Misses, d.MissInterval)
		return e, hold{reason: ReasonConfirmingAbsence, why: why, until: e.lastMiss.Add(d.MissInterval)}
	}
	return e, hold{}
}

// recheck compares the Node that was asked about with the current one, or nil. It comes
// last, because the controller deletes by name.
func recheck(asked, current *v1.Node) hold {
	switch {
	case current == nil, current.UID != asked.UID, current.Spec.ProviderID != asked.Spec.ProviderID:
		return hold{reason: ReasonNodeChanged, why: "it was replaced, initialized or deleted during the check; wait for the next one"}
	case mapper.Reporting(current):
		return hold{reason: ReasonKubeletReporting, why: "its kubelet began to report during the check; wait for the next one"}
	default:
		return hold{}
	}
}
