package instances

// This file is the stored form of the evidence, which a Node carries from one leader to the next.

import (
	"encoding/json"
	"time"

	v1 "k8s.io/api/core/v1"
)

const (
	evidenceAnnotation = "instancekit/evidence"
	evidenceVersion    = 1
	// maxStoredSize is far above what is written. A kubelet can put 256 KiB into an annotation.
	maxStoredSize = 4 << 10
	// maxHandover is the longest time since the last write that still counts toward a wait. The last
	// leader would have written again if the cloud had said anything new, or for much longer.
	maxHandover = progressInterval + time.Minute
)

// storedEvidence is the value of evidenceAnnotation. Keys may be added to it. A change in what one
// means needs a new version.
//
// A kubelet can forge its own, so it holds nothing that another Node's verdict depends on, and it is
// taken up only when a read has missed the server.
type storedEvidence struct {
	Version    int       `json:"version"`
	ProviderID string    `json:"providerID"`
	LastMiss   time.Time `json:"lastMiss"`
	Heartbeat  time.Time `json:"heartbeat,omitzero"`

	Misses          int   `json:"misses,omitempty"`
	WitnessedMisses int   `json:"witnessedMisses,omitempty"`
	WaitedSeconds   int32 `json:"waitedSeconds,omitempty"`
	storedFlags
}

// storedFlags is the evidence of which each change is written at once.
type storedFlags struct {
	// Paused says that time was not counting toward the wait.
	Paused       bool `json:"paused,omitempty"`
	Contradicted bool `json:"contradicted,omitempty"`
	PeerCameBack bool `json:"peerCameBack,omitempty"`
}

// stored returns the stored form. Counts beyond those that the rules need are no news.
func (e *evidence) stored(node *v1.Node, rules Deletion) storedEvidence {
	return storedEvidence{
		Version:         evidenceVersion,
		ProviderID:      node.Spec.ProviderID,
		LastMiss:        e.lastMiss.UTC().Truncate(time.Second),
		Heartbeat:       e.heartbeat.UTC(),
		Misses:          min(e.misses.n, rules.Misses),
		WitnessedMisses: min(e.witnessed.n, rules.Misses),
		WaitedSeconds:   int32(min(e.waited, rules.BlindHold) / time.Second),
		storedFlags: storedFlags{
			Paused:       e.blind || e.failedSince || e.misses.n == 0,
			Contradicted: e.contradicted,
			PeerCameBack: e.peerCameBack,
		},
	}
}

// readStored returns the evidence on a Node that has the condition. What cannot be read is no evidence
// for a deletion, but the condition's reason still protects the Node.
func readStored(node *v1.Node, reason Reason) storedEvidence {
	var s storedEvidence
	text := node.Annotations[evidenceAnnotation]
	isRead := len(text) <= maxStoredSize && json.Unmarshal([]byte(text), &s) == nil
	if isRead && s.Version == evidenceVersion && s.ProviderID == node.Spec.ProviderID {
		return s
	}
	isProtected := reason == ReasonContradicted || reason == ReasonTakenOver
	return storedEvidence{Heartbeat: heartbeatOf(node), storedFlags: storedFlags{Contradicted: isProtected}}
}

// withStored takes up the last leader's evidence, just before this one's first miss is counted.
func (e evidence) withStored(s storedEvidence, rules Deletion) evidence {
	e.heartbeat = s.Heartbeat
	e.contradicted = s.Contradicted
	e.peerCameBack = s.PeerCameBack
	e.failedSince = true // The time since then is added here, or not at all.

	// The last miss is always this leader's own.
	count := func(n int) missCount {
		return missCount{n: min(max(n, 0), rules.Misses-1), last: earliest(s.LastMiss, e.firstMiss.Time)}
	}
	e.misses = count(s.Misses)
	e.witnessed = count(s.WitnessedMisses)
	e.waited = time.Duration(max(s.WaitedSeconds, 0)) * time.Second
	if gap := e.firstMiss.Time.Sub(s.LastMiss); !s.Paused && gap > 0 && gap <= maxHandover {
		e.waited += gap
	}
	return e
}
