package instances

import (
	"cmp"
	"time"
)

// history is what we remember about one Node between questions.
type history struct {
	// reason is that of the last decision, for telling what is news. Metadata is
	// tracked apart, as it can fail while look-ups work.
	reason         Reason
	badMetadata    bool
	fromPowerState bool
	trouble        *trouble // nil while the server is found
	// cleared is when evidence was last thrown away. Older misses do not count.
	cleared time.Time
}

// trouble is the part of a history that only a failing node needs.
type trouble struct {
	since    time.Time
	evidence evidence
	held     Reason // if the server is missing or terminated, and the Node is kept
	gone     bool
	last     Decision
	retryAt  time.Time
}

// troubled returns the trouble, which starts now if there was none.
func (h *history) troubled(now time.Time) *trouble {
	if h.trouble == nil {
		h.trouble = &trouble{since: now}
	}
	return h.trouble
}

// found notes a hit by a question that began at start.
func (h *history) found(start time.Time) {
	if h.trouble = nil; start.After(h.cleared) {
		h.cleared = start
	}
}

// failed notes an error, which starts the evidence again.
func (h *history) failed(d Decision, now time.Time) {
	t := h.troubled(now)
	*t = trouble{since: t.since, last: d, retryAt: t.backoff(now)}
	h.cleared = now
}

// missed notes a missing or terminated server, and what became of the Node.
func (h *history) missed(d Decision, why hold, missInterval time.Duration, now time.Time) {
	t := h.troubled(now)
	t.last, t.held, t.gone, t.retryAt = d, why.reason, !why.holds(), t.backoff(now)
	switch why.reason {
	case "", ReasonNodeChanged, ReasonNodesNotSynced: // nothing is wrong with the cloud
		t.retryAt = time.Time{}
	case ReasonConfirmingAbsence:
		t.retryAt = why.until
	case ReasonNoWitness: // each try also pays for witnesses
		t.retryAt = now.Add(max(t.retryAt.Sub(now), min(missInterval, maxBackoff)))
	}
	if !why.until.IsZero() && why.until.Before(t.retryAt) {
		t.retryAt = why.until
	}
}

// news records a decision's reason, and reports whether it changed. The three methods
// take turns and see different things, which must not look like change.
func (h *history) news(d Decision, v view, powerStateReader bool) (changed bool) {
	if d.Reason == ReasonMetadataFailed {
		changed, h.badMetadata = !h.badMetadata, true
		return changed
	}
	if v == metadataView && (d.Verdict == Present || d.Verdict == Shutdown) {
		changed, h.badMetadata = h.badMetadata, false
	}
	if powerStateReader && v != shutdownView && h.fromPowerState && (d.Verdict == Present || d.Verdict == Shutdown) {
		return changed
	}
	changed = changed || d.Reason != cmp.Or(h.reason, ReasonServerFound)
	h.reason, h.fromPowerState = d.Reason, v == shutdownView
	return changed
}
