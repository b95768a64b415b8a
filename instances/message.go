package instances

// This file puts observations and rulings into words.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func newDecision(node *v1.Node, verdict Verdict, reason Reason, text string) Decision {
	return Decision{Verdict: verdict, Reason: reason, Message: `node "` + node.Name + `": ` + text}
}

// decisionFor completes the result of a look-up with its ruling.
func decisionFor(o *observation, r ruling) Decision {
	d := o.result
	switch {
	case r.held != "":
		d.Reason = r.held
		d.Message += ", but the Node is kept: " + r.why
	case r.gone:
		d.Verdict = Gone
		d.Message += ", and the kubelet is silent, so the Node is to be deleted; " +
			"if the machine comes back, restart its kubelet"
	}
	return d
}

// describeLookup says what a look-up found. Absence has the verdict Unknown until it is judged.
func describeLookup(node *v1.Node, f finding, serverID string, state mapper.State, err error) Decision {
	switch f {
	case serverFound:
		return present(node, serverID, state)
	case serverMissing:
		return newDecision(node, Unknown, ReasonServerNotFound, err.Error())
	case serverTerminated:
		return newDecision(node, Unknown, ReasonServerTerminated, "server "+serverID+" is terminated")
	default:
		return failed(node, err)
	}
}

func present(node *v1.Node, serverID string, state mapper.State) Decision {
	d := Decision{Verdict: Present, Reason: ReasonServerFound}
	if state.Halted() {
		d = Decision{Verdict: Shutdown, Reason: ReasonServerStopped, suspended: state == mapper.StateSuspended}
	}

	is := " is "
	if state == mapper.StateUnknown {
		is = " exists, and its state is "
	}
	// Every cached answer comes this way, and one concatenation allocates only once.
	d.Message = `node "` + node.Name + `": server ` + serverID + is + state.String()
	return d
}

const checkAccess = "check that the CCM's credentials, project and region are the right ones"

func whyNoWitness(t testimony) string {
	names := strings.Join(t.names[:min(len(t.names), 5)], ", ")
	if t.outcome == witnessFailed {
		return fmt.Sprintf("the backend fails to read other nodes' servers (%s), so it may see none; %s",
			names, checkAccess)
	}
	return fmt.Sprintf("the backend sees no other node's server either (%s); %s", names, checkAccess)
}

func whyContradicted(namesake string, left time.Duration) string {
	fix := checkAccess
	if namesake != "" {
		fix = "the live server " + namesake + " has its name, so if that machine took the Node over, " +
			"delete the Node and restart its kubelet"
	}
	return "its kubelet went on reporting while the server was absent, so the machine may be alive; " +
		fix + ", or else wait: " + endsIn(left)
}

func endsIn(left time.Duration) string {
	return fmt.Sprint("the hold ends in ", left.Round(time.Second))
}

func stillUnderWay(node *v1.Node) Decision {
	return newDecision(node, Unknown, ReasonTimeout, "the cloud has not answered yet, and other nodes "+
		"do not wait for it; if that lasts, check the cloud API and the network to it")
}

func excluded(node *v1.Node, by string) Decision {
	text := "it is left alone because " + by + "; change that if this CCM should manage it"
	return newDecision(node, Unmanaged, ReasonExcluded, text)
}

// failed is the decision for a call that gave no answer.
func failed(node *v1.Node, err error) Decision {
	verdict, reason := Unknown, ReasonLookupFailed
	var ambiguous *mapper.AmbiguousError
	switch {
	case errors.Is(err, mapper.ErrThrottled):
		reason = ReasonThrottled
	case errors.Is(err, context.DeadlineExceeded):
		reason = ReasonTimeout
	case errors.As(err, &ambiguous):
		reason = ReasonAmbiguousMatch
	case errors.Is(err, mapper.ErrUnmatched):
		reason = ReasonUnmatched
	case isForeign(err):
		verdict, reason = Unmanaged, ReasonForeignProviderID
	case errors.Is(err, providerid.ErrMalformed):
		reason = ReasonMalformedProviderID
	}

	d := newDecision(node, verdict, reason, err.Error())
	d.cause = err
	return d
}

func isForeign(err error) bool { return errors.Is(err, providerid.ErrForeign) }

func metadataFailed(node *v1.Node, err error) Decision {
	d := newDecision(node, Unknown, ReasonMetadataFailed, err.Error())
	d.cause = err
	return d
}
