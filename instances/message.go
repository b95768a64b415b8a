package instances

// This file puts look-ups and outcomes into words. A message says what was seen and where, what will
// happen and when, and what to do about it.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func newDecision(node *v1.Node, verdict Verdict, reason Reason, text string) Decision {
	return Decision{Verdict: verdict, Reason: reason, Message: `node "` + node.Name + `": ` + text}
}

// inPart says in a decision which part it came from. p may be nil, or the one part without a name.
func inPart(p *part, d Decision) Decision {
	if p == nil || p.name == "" {
		return d
	}
	d.Part = p.name
	if node, rest, ok := strings.Cut(d.Message, `": `); ok {
		d.Message = node + `": in the part ` + p.name + ", " + rest
	}
	return d
}

func verdictOf(state mapper.State) Verdict {
	if state.Halted() {
		return Shutdown
	}
	return Present
}

func present(p *part, node *v1.Node, server *cloud.Server, state mapper.State) Decision {
	d := Decision{Verdict: verdictOf(state), Reason: ReasonServerFound, Part: p.name}
	if state.Halted() {
		d.Reason = ReasonServerStopped
	}

	is := " is "
	if state == mapper.StateUnknown {
		is = " exists, and its state is "
	}
	// Every cached answer comes this way, and one concatenation allocates only once.
	d.Message = `node "` + node.Name + `": server ` + server.ID.String() + is + state.String()
	return d
}

// absent says what a look-up showed of a server that is not there, before the rules are applied.
func absent(l lookup) Decision {
	if l.finding == serverTerminated {
		return newDecision(l.node, Unknown, ReasonServerTerminated, "server "+l.server.ID.String()+" is terminated")
	}
	return newDecision(l.node, Unknown, ReasonServerNotFound, l.err.Error())
}

// decisionFor completes that with the outcome of the rules.
func decisionFor(f facts, o outcome) Decision {
	d := absent(f.lookup)
	if o.held != "" {
		d.Reason = o.held
		d.Message += ", but the Node is kept: " + o.why
		if !o.goesAt.IsZero() {
			d.Message += "; if nothing changes, it is deleted at about " + o.goesAt.UTC().Format(time.RFC3339)
		}
		return d
	}

	d.Verdict = Gone
	if f.successor != nil {
		d.Message += ", server " + f.successor.ID.String() + " has taken its place"
	}
	d.Message += ", and the kubelet is silent, so the Node is to be deleted; " +
		"if the machine comes back, restart its kubelet"
	return d
}

// stillThere is the answer in place of a verdict gone that is too old, or is about another copy of the
// Node. wasDeleted says that Kubernetes has been told.
func stillThere(node *v1.Node, gone Decision, wasDeleted bool) Decision {
	d := newDecision(node, Unknown, ReasonNodeChanged, whyChanged)
	if wasDeleted {
		d = newDecision(node, Unknown, gone.Reason, "its server is gone and Kubernetes was told so, but the Node "+
			"is still there; it is checked again within minutes; if that lasts, check the Node's finalizers")
	}
	d.Part = gone.Part
	return d
}

const (
	checkAccess = "check that the CCM's endpoint, credentials, project and region are the right ones"

	whyUnclaimed = "it has no provider ID and no uninitialized taint, so it may never have been ours; " +
		"delete it by hand, or set the option deletion.unclaimed"
	whyNotSynced = "the CCM has not read the cluster's Nodes yet; if that lasts, check that it may list and watch them"
	whyChanged   = "it was changed, replaced or deleted during the check; wait for the next one"
	whyNever     = "the option deletion.never is set; delete the Node by hand if its server is gone"

	whyContradicted = "its kubelet went on reporting while the server was absent, so the machine may be alive; " +
		"delete the Node if you know that it is gone"
	whyRejected = "no system UUID confirms that, and the server may only have been renamed; " +
		"delete the Node if you know that its machine is gone"
)

func whyTakenOver(successor *cloud.Server) string {
	return fmt.Sprintf("the kubelet of server %s, which has replaced it, has taken the Node over, and a provider "+
		"ID cannot change; drain and delete the Node, and restart that kubelet", successor.ID)
}

func whyReporting(f finding) string {
	fix := checkAccess + ", and that the server's name or ID and tags fit the node"
	if f != serverMissing {
		fix = "check the node's provider ID and kube-controller-manager"
	}
	return "its kubelet is reporting; if that lasts, " + fix
}

func whyTooNew(minAge time.Duration) string {
	return fmt.Sprintf("it is less than %s old, and cloud APIs show new servers late; wait", minAge)
}

func whyConfirming(misses int, d Deletion) string {
	return fmt.Sprintf("that is miss %d of %d, which must be %s apart; wait, or if the server exists, "+
		"check the cloud API", misses, d.Misses, d.MissInterval)
}

func whyBlind(p peers) string {
	seen := "shows no server"
	if p.sight == peersReplaced {
		seen = "shows other machines under the IDs"
	}
	text := fmt.Sprintf("the API %s of the nodes in %s%s, though kubelets there report", seen, p.where, listNames(p))
	if p.showsOwn {
		return text + "; it shows others, so check the state of the cloud there; no Node goes while that lasts"
	}
	return text + ", and no Node's own server elsewhere; no Node goes while that lasts; " + checkAccess
}

func whyPeerCameBack(p peers) string {
	return fmt.Sprintf("another server in %s was missing too and has come back, so this one may as well; "+
		"delete the Node if you know that its server is gone", p.where)
}

func whyAlone(p peers) string {
	return fmt.Sprintf("it is the only node in %s, so nothing shows that the API can see there; "+
		"delete the Node if its server was meant to go", p.where)
}

func whyNoPeerFound(p peers) string {
	if p.anyUnreadable {
		return fmt.Sprintf("the backend fails to read the servers of other nodes in %s%s, so the API may see none "+
			"there; check those Nodes' events", p.where, listNames(p))
	}
	text := fmt.Sprintf("the API shows no server of the nodes in %s%s", p.where, listNames(p))
	if p.showsOwn {
		return text + ", though others are visible; delete these Nodes if their servers were meant to go"
	}
	return text + ", nor any other; delete these Nodes if their servers were meant to go, or else " + checkAccess
}

// maxNames is how many peers a message names.
const maxNames = 5

func listNames(p peers) string {
	switch {
	case len(p.names) == 0:
		return ""
	case len(p.names) > maxNames:
		return " (" + strings.Join(p.names[:maxNames], ", ") + " and more)"
	default:
		return " (" + strings.Join(p.names, ", ") + ")"
	}
}

// stillUnderWay is the answer while a node's read has not ended. p is nil if it has no provider ID.
func (e *engine) stillUnderWay(p *part, node *v1.Node) Decision {
	for _, each := range e.parts {
		if err := each.reader.LastFailure(); err != nil && (p == nil || p == each) {
			return inPart(each, failed(node, fmt.Errorf("its read waits for its turn after this failure: %w", err)))
		}
	}
	return inPart(p, newDecision(node, Unknown, ReasonTimeout, "the cloud has not answered yet, and other nodes "+
		"do not wait for it; if that lasts, check the cloud API and the network to it"))
}

func (a *api) excluded(node *v1.Node, by string) Decision {
	text := "it is left alone because " + by + "; change that if this CCM should manage it"
	if mapper.Uninitialized(node) && !a.options.InitializeExcluded {
		text += ", or set the option initializeExcluded if no CCM should"
	}
	d := newDecision(node, Unmanaged, ReasonExcluded, text)
	d.liftsTaint = a.options.InitializeExcluded
	return d
}

func serverInUse(node *v1.Node, server *cloud.Server, holder *v1.Node) Decision {
	return newDecision(node, Unknown, ReasonServerInUse, fmt.Sprintf("server %s belongs to the node %q, whose "+
		"kubelet reports; if this machine is a clone, correct its kubelet's --provider-id or --node-ip, "+
		"delete this Node and restart the kubelet", server.ID, holder.Name))
}

// failed is the decision for a look-up that neither found nor missed the server.
func failed(node *v1.Node, err error) Decision {
	verdict, reason := Unknown, ReasonLookupFailed
	switch {
	case errors.Is(err, mapper.ErrThrottled):
		reason = ReasonThrottled
	case errors.Is(err, context.DeadlineExceeded):
		reason = ReasonTimeout
	case errors.As(err, new(*mapper.AmbiguousError)), errors.As(err, new(partsDisagree)):
		reason = ReasonAmbiguousMatch
	case errors.Is(err, mapper.ErrUnmatched):
		reason = ReasonUnmatched
	case errors.Is(err, errExcludedByAPart):
		verdict, reason = Unmanaged, ReasonExcluded
	case errors.Is(err, providerid.ErrForeign):
		verdict, reason = Unmanaged, ReasonForeignProviderID
	case errors.Is(err, providerid.ErrMalformed):
		reason = ReasonMalformedProviderID
	}

	d := newDecision(node, verdict, reason, err.Error())
	d.cause = err
	return d
}

// mayPass reports whether the decision is an error of the cloud's, which needs nobody's help to end.
func (d Decision) mayPass() bool {
	return d.Reason == ReasonLookupFailed || d.Reason == ReasonThrottled || d.Reason == ReasonTimeout
}

func metadataFailed(a answer, err error) Decision {
	d := newDecision(a.node, Unknown, ReasonMetadataFailed, err.Error())
	d.cause = err
	return inPart(a.part, d)
}
