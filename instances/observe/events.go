package observe

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/instancekit/instancekit/instances"
)

// maxMessage is the API server's limit for the note of an event.
const maxMessage = 1024

// WithEvents adds a hook that records an event on a Node when its verdict or reason
// changes, so that kubectl describe node explains a stuck or held node.
func WithEvents(next instances.Hooks, recorder record.EventRecorder) instances.Hooks {
	hooks := next
	hooks.OnDecision = func(node *v1.Node, d instances.Decision, changed bool) {
		if changed && recorder != nil {
			kind := v1.EventTypeNormal
			if d.Verdict == instances.Unknown || d.Reason == instances.ReasonTakenOver || isLeftUninitialized(node, d) {
				kind = v1.EventTypeWarning
			}
			ref := &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
			recorder.Event(ref, kind, string(d.Reason), shorten(d.Message))
		}
		if next.OnDecision != nil {
			next.OnDecision(node, d, changed)
		}
	}
	return hooks
}

// shorten cuts the middle, as a message starts with the node and ends with the fix.
func shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	const keep = (maxMessage - len(" ... ")) / 2
	return strings.ToValidUTF8(message[:keep]+" ... "+message[len(message)-keep:], "")
}
