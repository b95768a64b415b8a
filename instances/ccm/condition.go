package ccm

// This file lays the running CCM's verdict, from the Node's condition, over that of explain's one read.

import (
	"regexp"
	"strings"
	"unicode"

	v1 "k8s.io/api/core/v1"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/instances"
)

const onOneRead = "; this rests on one read, where a running CCM makes several, and times any wait from its first"

// A runningVerdict is what the running CCM has written on a Node.
type runningVerdict struct {
	Reason    instances.Reason `json:"reason"`
	Message   string           `json:"message"`
	DeletesAt string           `json:"deletesAt,omitempty"`
}

var deadline = regexp.MustCompile(`it is deleted at about (\S+)$`)

// runningVerdictOf returns nil if the Node does not have the condition.
func runningVerdictOf(node *v1.Node) *runningVerdict {
	_, c := nodeutil.GetNodeCondition(&node.Status, instances.NodeCondition)
	if c == nil || c.Status != v1.ConditionTrue {
		return nil
	}

	r := &runningVerdict{Reason: instances.Reason(printable(c.Reason)), Message: printable(c.Message)}
	if match := deadline.FindStringSubmatch(r.Message); match != nil {
		r.DeletesAt = match[1]
	}
	return r
}

// printable keeps text that a kubelet can write from steering the operator's terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

// overrule returns the decision to show. One read can find a server, as after a fix to the config, but
// only the running CCM has the evidence about one that is absent.
func (r *runningVerdict) overrule(own instances.Decision) instances.Decision {
	switch {
	case !restsOnEvidence(own):
	case r == nil:
		own.Message += onOneRead
	case r.Reason == instances.ReasonServerNotFound || r.Reason == instances.ReasonServerTerminated:
		own.Verdict, own.Reason, own.Message = instances.Gone, r.Reason, r.Message
	default:
		own.Verdict, own.Reason, own.Message = instances.Unknown, r.Reason, r.Message
	}
	return own
}

// restsOnEvidence reports whether the deletion rules made the decision, and more reads could change it.
func restsOnEvidence(d instances.Decision) bool {
	switch d.Reason {
	case instances.ReasonNoWitness, instances.ReasonContradicted, instances.ReasonConfirmingAbsence,
		instances.ReasonNodeTooNew, instances.ReasonDeletionOff:
		return true
	default:
		return d.Verdict == instances.Gone
	}
}
