package instances

// This file says what the condition of a Node in trouble should be, and when it has to be written.

import (
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/mapper"
)

// NodeCondition is the type of the condition that a Node has while it is held or stuck. Its status is
// True, and its reason and message are those of the [Decision].
const NodeCondition v1.NodeConditionType = "InstanceProblem"

const (
	// progressInterval is how often the evidence of a Node that waits is written.
	progressInterval = 3 * time.Minute
	// A joining node is stuck after joinPatience, and one that is not Ready after errors for errorPatience.
	joinPatience  = 30 * time.Second
	errorPatience = 3 * time.Minute
	// writeSettle is the pause after a write. By then the informer shows it, or it can be tried again.
	writeSettle = 5 * time.Second
	// maxConditionMessage keeps an error page of the cloud's out of the Node.
	maxConditionMessage = 1024
)

// A problem is what the background knows of an entry that has, or may need, the condition.
type problem struct {
	since time.Time
	// metadata says why the last metadata that was read could not be used, or is nil.
	metadata *Decision
	// inherited is the last leader's evidence, until this one's first read has ended.
	inherited *storedEvidence

	// written is what the Node has. Its reason is empty if that is no condition.
	written            condition
	writtenAt, triedAt time.Time
	// retriedAt is when the background last read the entry's server.
	retriedAt time.Time
}

// A condition is the content of a write. The zero value removes the condition.
type condition struct {
	reason   Reason
	message  string
	goesAt   time.Time
	evidence storedEvidence
}

// reasonNotOurs stands for a condition that this leader has not written, and so has to replace or remove.
const reasonNotOurs Reason = "NotOurs"

// watchLocked puts an entry before the background, and returns its problem. It returns nil if nothing
// runs in the background.
func (e *engine) watchLocked(en *entry) *problem {
	if e.watched == nil || en.isDeleted() {
		return nil
	}
	if en.problem == nil {
		en.problem = &problem{since: time.Now()}
		e.watched.set(en, true)
	}
	return en.problem
}

// adoptLocked takes up the condition that an entry's Node has. isNew says that the entry has read nothing.
func (e *engine) adoptLocked(en *entry, isNew bool) {
	_, found := nodeutil.GetNodeCondition(&en.node.Status, NodeCondition)
	if found == nil || en.problem != nil || !en.mayWrite(Reason(found.Reason)) {
		return
	}
	if p := e.watchLocked(en); p != nil {
		p.since = earliest(p.since, found.LastTransitionTime.Time)
		p.written = condition{reason: reasonNotOurs}
		if isNew {
			inherited := readStored(en.node, Reason(found.Reason))
			p.inherited = &inherited
		}
	}
}

// mayWrite reports whether a condition with this reason is ours to change. Another CCM may own the Node.
func (en *entry) mayWrite(reason Reason) bool {
	isForeign := en.refusal != nil && en.refusal.Reason == ReasonForeignProviderID
	return !isForeign || reason == ReasonForeignProviderID
}

// wantedLocked returns the condition that an entry's Node should have. ok is false while that is not
// known, or not worth a write: a passing error is no trouble.
func (e *engine) wantedLocked(en *entry, now time.Time) (c condition, ok bool) {
	s, p := en.status, en.problem
	isJoining := mapper.Uninitialized(en.node)

	var d *Decision
	switch {
	case en.refusal != nil:
		if en.refusal.Verdict == Unknown || en.refusal.Reason == ReasonForeignProviderID && isJoining {
			d = en.refusal
		}
	case s.trouble != nil && s.trouble.mayPass():
		isLasting := now.Sub(s.trouble.failingSince) >= errorPatience && (en.evidence != nil || !isReady(en.node))
		if !isLasting && !isJoining {
			return c, false
		}
		d = &s.trouble.Decision
	case s.trouble != nil && s.trouble.Verdict == Gone && en.node.DeletionTimestamp == nil:
		return c, false // It is about to be deleted.
	case s.trouble != nil:
		if s.trouble.Verdict != Unmanaged {
			d, c.goesAt = &s.trouble.Decision, s.trouble.goesAt
		}
	case s.server == nil:
		return c, false
	case s.metadata != nil && s.metadata.err != nil:
		failure := metadataFailed(answer{node: en.node, part: s.part}, s.metadata.err)
		d = &failure
	default:
		d = p.metadata
	}

	if d == nil {
		return condition{}, true
	}
	if isJoining && now.Sub(p.since) < joinPatience {
		return c, false
	}
	c.reason, c.message = d.Reason, shorten(d.Message)
	if en.evidence != nil {
		c.evidence = en.evidence.stored(en.node, e.rulesFor(en.part))
	} else if p.inherited != nil {
		c.evidence = *p.inherited
		c.evidence.Paused = true
	}
	return c, true
}

// An urgency orders the writes, of which only so many are made in a second.
type urgency int

const (
	// joinNews puts a joining node back into the node controller's queue.
	joinNews urgency = iota
	otherNews
	progress
	noWrite
)

// urgencyOf says whether a condition has to be written in place of the last one.
func (p *problem) urgencyOf(c condition, node *v1.Node, now time.Time) urgency {
	old := p.written
	isNews := c.reason != old.reason || c.evidence.storedFlags != old.evidence.storedFlags ||
		c.goesAt.Sub(old.goesAt).Abs() > time.Minute
	hasProgress := c.evidence.WaitedSeconds != old.evidence.WaitedSeconds ||
		c.evidence.Misses != old.evidence.Misses || c.evidence.WitnessedMisses != old.evidence.WitnessedMisses

	switch {
	case now.Sub(p.triedAt) < writeSettle:
		return noWrite
	case isNews && mapper.Uninitialized(node):
		return joinNews
	case isNews:
		return otherNews
	case hasProgress && now.Sub(p.writtenAt) >= progressInterval:
		return progress
	default:
		return noWrite
	}
}

// shorten cuts the middle, as a message starts with the node and ends with the fix.
func shorten(message string) string {
	if len(message) <= maxConditionMessage {
		return message
	}
	const keep = (maxConditionMessage - len(" ... ")) / 2
	return strings.ToValidUTF8(message[:keep]+" ... "+message[len(message)-keep:], "")
}
