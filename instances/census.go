package instances

// This file counts the Nodes of a domain or a part. It sends no request.

import (
	"iter"
	"slices"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

// A census describes the Nodes of a place in which no Node's own server was found.
type census struct {
	members, unannounced int
	anyReports           bool
	// anyUnreadable says that a member's server was neither found nor missed.
	anyUnreadable bool
	// These say that a reporting node's server is missing, or is another machine.
	reportingMissing, reportingReplaced bool
	// where names the domain, and names are those of some members, the reporting ones first.
	where string
	names []string
}

// membersLocked yields the entries of a place. One that was taken over counts neither way.
func (e *engine) membersLocked(at place) iter.Seq[*entry] {
	sets := []entrySet{e.unbound}
	if at.domain != nil {
		sets = []entrySet{at.domain.members}
	} else {
		for _, d := range at.part.domains {
			sets = append(sets, d.members)
		}
	}
	return func(yield func(*entry) bool) {
		for _, set := range sets {
			for en := range set {
				isTakenOver := en.evidence != nil && en.evidence.takenOverBy != nil
				mayBeOurs := !isUnclaimed(en.node) || e.unboundRules.Unclaimed || en.reads.found
				if !isTakenOver && mayBeOurs && !yield(en) {
					return
				}
			}
		}
	}
}

func (e *engine) censusLocked(at place) census {
	var c census
	var reporting, silent []string
	count := func(en *entry) {
		c.members++
		if !en.isAnnounced() {
			c.unannounced++
		}
	}

	for en := range e.membersLocked(at) {
		count(en)
		c.anyUnreadable = c.anyUnreadable || en.evidence == nil && !en.reads.found
		if !mapper.Reporting(en.node) {
			silent = append(silent, en.node.Name)
			continue
		}
		c.anyReports = true
		reporting = append(reporting, en.node.Name)
		// A miss that only errors have followed for long says nothing about now.
		if en.evidence != nil && time.Since(en.evidence.lastMiss) < directMissTrust {
			c.reportingReplaced = c.reportingReplaced || en.evidence.finding.isAnotherMachine()
			c.reportingMissing = c.reportingMissing || en.evidence.finding == serverMissing
		}
	}

	// A silent Node without labels may be in this domain, unless its server is in sight.
	if at.domain != nil {
		c.where = at.domain.name
		loose := []entrySet{e.unbound}
		for d := range at.domain.wider {
			loose = append(loose, d.members)
		}
		for _, set := range loose {
			for en := range set {
				if !mapper.Reporting(en.node) && !en.reads.found && (!isUnclaimed(en.node) || e.unboundRules.Unclaimed) {
					count(en)
				}
			}
		}
	}

	slices.Sort(reporting)
	slices.Sort(silent)
	c.names = append(reporting, silent...)
	c.names = slices.Clone(c.names[:min(len(c.names), maxNames+1)])
	return c
}
