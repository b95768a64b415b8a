package simulation

// This file says when the promise of isolation does not cover a duty. It goes by the schedule and by
// the documented rules, and never by the reasons that an adapter gives.

import (
	"slices"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

// The library's documented defaults.
const (
	minNodeAge = 2 * time.Minute
	blindHold  = 30 * time.Minute
	maxBackOff = 5 * time.Minute
)

// aftermath is how long a fault counts after its end. A call that it caught can take this long.
const aftermath = 45 * time.Second

type excuse string

const (
	noExcuse       excuse = "the clock runs"
	ownReadsFail   excuse = "its own reads fail, or the cloud throttles"
	backingOff     excuse = "its own reads failed lately"
	kubeletCutOff  excuse = "no status update makes the controller try again"
	kubeletReports excuse = "its kubelet reports"
	tooNew         excuse = "the Node is too new"
	contradicted   excuse = "the cloud denied its server while its kubelet reported"
	thinRecord     excuse = "only a direct read shows that its ID was reused"
	noWitness      excuse = "no witness is visible"
)

func (w *world) excuse(r *record, kind dutyKind) excuse {
	if w.troubled(r, kind, w.now()) {
		return ownReadsFail
	}

	// The node controller has a back-off of its own on top, which the kubelet's next status ends.
	backOff := maxBackOff
	if kind == initializeNode {
		backOff += statusPeriod
	}
	failedBefore := r.failedAt[kind] > 0
	if failedBefore && w.now() < r.failedAt[kind]+backOff {
		return backingOff
	}

	switch {
	case kind == deleteNode:
		return w.excuseFromDeleting(r)
	case kind == initializeNode && failedBefore && !w.reachesAPIServer(r.owner):
		return kubeletCutOff
	case kind == taintNode && r.Spec.ProviderID == "" && !silent(r.Node):
		// A stopped server is no match for a kubelet that reports.
		return kubeletReports
	default:
		return noExcuse
	}
}

func (w *world) excuseFromDeleting(r *record) excuse {
	switch {
	case !silent(r.Node):
		return kubeletReports
	case time.Since(r.CreationTimestamp.Time) < minNodeAge:
		return tooNew
	case r.contradicted:
		return contradicted
	case r.owner.part.check == thinCheck && w.idWasReused(r.owner):
		return thinRecord
	case !w.witnessesAllow(r, w.now()):
		return noWitness
	default:
		return noExcuse
	}
}

// impossible reports whether the faults that never end keep a duty from ever being done.
func (w *world) impossible(r *record, kind dutyKind) bool {
	const end = forever - time.Second
	if w.troubled(r, kind, end) {
		return true
	}
	if kind != deleteNode || w.witnessesAllow(r, end) {
		return false
	}

	// Silent witnesses only delay a deletion. It can be held for good by one whose read fails, or if
	// no reporting node elsewhere is visible either.
	reporting := w.reportingNodes(r.owner.part)
	return w.anyTroubled(w.witnesses(r), end) || len(reporting) > 0 && !w.anyVisible(reporting, end)
}

func (w *world) anyTroubled(witnesses []*record, at time.Duration) bool {
	return slices.ContainsFunc(witnesses, func(r *record) bool { return w.troubled(r, deleteNode, at) })
}

func (w *world) anyVisible(witnesses []*record, at time.Duration) bool {
	return slices.ContainsFunc(witnesses, func(r *record) bool { return w.visible(r, at) })
}

func (w *world) reportingNodes(p *part) []*record {
	var reporting []*record
	for _, r := range w.records {
		if r.owner.part == p && !silent(r.Node) {
			reporting = append(reporting, r)
		}
	}
	return reporting
}

// reviewCalls notes which nodes have reason to back off, and which the adapter saw contradicted.
func (w *world) reviewCalls() {
	calls := w.referee.callsAfter(w.callsSeen)
	w.callsSeen += len(calls)

	for _, c := range calls {
		r := w.records[c.node]
		if r == nil {
			continue
		}
		if !c.failed {
			r.missed = false
			r.contradicted = false
			continue
		}

		for kind := range dutyKinds {
			if w.troubled(r, kind, c.end) {
				r.failedAt[kind] = c.end
			}
		}

		// A Node that was held for want of a witness backs off too.
		if silent(r.Node) && !r.owner.live() && !w.witnessesAllow(r, c.end) {
			r.failedAt[deleteNode] = c.end
		}

		// A stopped server is no match for a kubelet that reports.
		if r.Spec.ProviderID == "" && r.owner.state == mapper.StateStopped && !silent(r.Node) {
			r.failedAt[initializeNode] = c.end
		}

		if w.denied(r, c.end) {
			r.missed = true
			r.contradicted = r.contradicted || !silent(r.Node)
		}
	}
}

// troubled reports whether a fault touches the reads that a duty needs. In doubt, it does.
func (w *world) troubled(r *record, kind dutyKind, at time.Duration) bool {
	p := r.owner.part
	if w.clouds[p].meter.throttling(at) || w.otherPartTroubled(r, kind, at) {
		return true
	}

	for i := range w.faults {
		f := &w.faults[i]
		if f.where.part != p || !f.activeAt(at) {
			continue
		}

		switch {
		case f.Throttle > 0:
			// A throttle may stop everyone, whichever request drew it.
			return true
		case f.damage == noIDOrName && kind == deleteNode && needsOp(r, kind, mapper.OpList):
			// The record might be this node's, and only the list could prove it absent.
			return true
		case w.concerns(f, r) && needsOp(r, kind, f.Op):
			return true
		}
	}
	return false
}

// otherPartTroubled is for a Node without a provider ID, which needs the reads of every part. Its
// deletion also needs the witnesses of each.
func (w *world) otherPartTroubled(r *record, kind dutyKind, at time.Duration) bool {
	if r.Spec.ProviderID != "" {
		return false
	}
	for _, p := range w.parts {
		if p != r.owner.part && w.clouds[p].meter.throttling(at) {
			return true
		}
	}
	return slices.ContainsFunc(w.faults, func(f fault) bool {
		if f.where.part == r.owner.part || !f.activeAt(at) {
			return false
		}
		selectsAll := f.ID == "" && f.where.region == "" && f.Op != mapper.OpMetadata && f.Op != mapper.OpPowerState
		return kind == deleteNode || f.Throttle > 0 || selectsAll && !f.Blind
	})
}

func (w *world) denied(r *record, at time.Duration) bool {
	for i := range w.faults {
		f := &w.faults[i]
		if f.Blind && f.activeAt(at) && w.concerns(f, r) && needsOp(r, deleteNode, f.Op) {
			return true
		}
	}
	return false
}

func (f *fault) activeAt(at time.Duration) bool { return f.from <= at && at < f.until+aftermath }

// concerns takes in all machines of the Node's name, as a look-up by name returns them all.
func (w *world) concerns(f *fault, r *record) bool {
	return slices.ContainsFunc(w.namesakes[r.Name], f.selects)
}

// needsOp reports whether a duty needs this kind of call. The empty one stands for every request.
func needsOp(r *record, kind dutyKind, op mapper.Op) bool {
	p := r.owner.part
	switch {
	case op == "":
		return true
	case op == mapper.OpMetadata:
		return kind == initializeNode
	case kind == taintNode && p.hasPowerState && (op == mapper.OpPowerState || op == mapper.OpLookupByID):
		return true
	case op == mapper.OpLookupByID && p.check != noCheck && p.hasByID:
		return true // A direct read must show that the server was not replaced.
	default:
		return slices.Contains(p.readOps(r.Spec.ProviderID != ""), op)
	}
}

func (w *world) idWasReused(old *machine) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool { return m.providerID == old.providerID && m != old })
}

// witnesses returns the other Nodes of the zone, or else of the region, or else of the part.
func (w *world) witnesses(r *record) []*record {
	var others []*record
	for _, where := range []domain{r.owner.domain, r.owner.wholeRegion(), r.owner.wholePart()} {
		for _, other := range w.records {
			if other != r && where.contains(other.owner) {
				others = append(others, other)
			}
		}
		if len(others) > 0 {
			break
		}
	}
	return others
}

// visible reports whether a Node is a full witness whose server a direct read finds.
func (w *world) visible(r *record, at time.Duration) bool {
	bound := !mapper.Uninitialized(r.Node) && r.Spec.ProviderID == r.owner.providerID
	return bound && r.owner.live() && !w.troubled(r, deleteNode, at)
}

// witnessesAllow reports whether the witness rule is met.
func (w *world) witnessesAllow(r *record, at time.Duration) bool {
	witnesses := w.witnesses(r)
	if w.anyVisible(witnesses, at) {
		return true
	}

	// An announced Node does not wait for silent witnesses. It does wait for those whose reads fail,
	// and while a reporting node's server is not found.
	if !hasTaint(r.Node, autoscalerTaint) && !hasTaint(r.Node, karpenterTaint) {
		return false
	}
	for _, other := range w.reportingNodes(r.owner.part) {
		if !w.visible(other, at) {
			return false
		}
	}
	return !w.anyTroubled(witnesses, at)
}
