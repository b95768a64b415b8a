package instances

// This file makes the entries from Kubernetes' calls, for an adapter that has no informer.

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

// Without an informer nothing says that a Node has been deleted. Its entry goes once two sweeps have
// passed it over, or a few polls if Kubernetes was told that it is gone.
const (
	keepGoneFor           = 15 * time.Second
	minKeepFor            = 11 * time.Minute
	keepUntilSweepIsKnown = 6 * time.Hour
)

// lastAsked is when Kubernetes last asked about a Node.
type lastAsked struct {
	// call is the last one of either kind.
	call, poll, sweep time.Time
	// saidGone says that the last call was InstanceExists, and its answer was no.
	saidGone bool
}

// entryFromCall is entryFor without an informer.
func (e *engine) entryFromCall(node *v1.Node, r route, q question) *entry {
	at := placementOf(node, r)
	defer e.gauge.flush()
	e.mu.Lock()
	defer e.mu.Unlock()

	en := e.entries[node.Name]
	switch {
	case en != nil && node.CreationTimestamp.Before(&en.node.CreationTimestamp) && node.UID != en.node.UID:
		return nil // A slow sweep asks about a predecessor.
	case en == nil || en.node.UID != node.UID || !isOlderCopy(node, en.node):
		en = e.updateLocked(node, r, at)
	}

	now := time.Now()
	if e.asked[en] == nil {
		e.asked[en] = &lastAsked{}
	}
	asked := e.asked[en]
	asked.call, asked.saidGone = now, false
	if q != askMetadata {
		asked.poll = now
	} else if !mapper.Uninitialized(node) {
		if !asked.sweep.IsZero() {
			e.keepFor = max(now.Sub(asked.sweep)*11/5, minKeepFor)
		}
		asked.sweep = now
	}

	if now.Sub(e.prunedAt) >= keepGoneFor {
		e.prunedAt = now
		for other, last := range e.asked {
			keepFor := e.keepFor
			if last.saidGone {
				keepFor = keepGoneFor
			}
			if now.Sub(last.call) > keepFor {
				e.removeLocked(other)
			}
		}
	}
	return en
}

// isOlderCopy reports whether a copy of a Node is from before its initialization or its kubelet's
// silence. The sweep and the lifecycle loop each work from their own list.
func isOlderCopy(node, known *v1.Node) bool {
	wasReporting := mapper.Reporting(node) && !mapper.Reporting(known) && !heartbeatOf(node).After(heartbeatOf(known))
	return wasReporting || node.Spec.ProviderID == "" && known.Spec.ProviderID != ""
}
