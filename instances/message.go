package instances

// This file puts observations and rulings into words.

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func newDecision(node *v1.Node, verdict Verdict, reason Reason, text string) Decision {
	return Decision{Verdict: verdict, Reason: reason, Message: `node "` + node.Name + `": ` + text}
}

// decisionFor completes the result of a look-up with its ruling.
func decisionFor(o observation, r ruling) Decision {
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
	if state == mapper.StateStopped {
		d = Decision{Verdict: Shutdown, Reason: ReasonServerStopped}
	}

	is := " is "
	if state == mapper.StateUnknown {
		is = " exists, and its state is "
	}
	// Every cached answer comes this way, and one concatenation allocates only once.
	d.Message = `node "` + node.Name + `": server ` + serverID + is + state.String()
	return d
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
