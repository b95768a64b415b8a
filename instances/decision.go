package instances

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/mapper"
)

// Decision is what the adapter concludes about a node. The three methods of
// InstancesV2 are views of it.
type Decision struct {
	Verdict Verdict
	Reason  Reason
	// Message is for an operator. It names the node and what was looked for, and says
	// what to do if anything is wrong.
	Message string
	// Part names the part of a [Combined] that the decision is about, if there is one.
	Part string
	// Warnings say what had to be left out of the node's metadata, and how to mend that.
	Warnings []string

	cause error // of a failed look-up
	// liftsTaint says that a node which is left alone is initialized all the same.
	liftsTaint bool
}

// Verdict is what happens to a node.
type Verdict string

// The verdicts.
const (
	Present   Verdict = "present"   // the server exists
	Shutdown  Verdict = "shutdown"  // it is stopped: a Node that is not Ready gets the shutdown taint
	Gone      Verdict = "gone"      // the Node is deleted
	Unmanaged Verdict = "unmanaged" // the Node is not ours, and is left alone
	Unknown   Verdict = "unknown"   // every method returns an error, and the Node is kept
)

// Reason says why. It is also a metric label and the reason of a Node event. Later
// releases may add reasons.
type Reason string

// The reasons for the verdicts other than [Unknown].
const (
	ReasonServerFound       Reason = "ServerFound"       // the server exists and is not stopped
	ReasonServerStopped     Reason = "ServerStopped"     // the server is stopped
	ReasonServerTerminated  Reason = "ServerTerminated"  // the server is terminated and the kubelet is silent
	ReasonServerNotFound    Reason = "ServerNotFound"    // the server is missing and every deletion rule is met
	ReasonForeignProviderID Reason = "ForeignProviderID" // the provider ID is another CCM's
	ReasonExcluded          Reason = "Excluded"          // the option ExcludeSelector or Exclude matches
)

// The reasons for [Unknown] when there was no usable answer.
const (
	ReasonLookupFailed        Reason = "LookupFailed"        // the backend failed or panicked
	ReasonThrottled           Reason = "Throttled"           // the cloud asked us to slow down
	ReasonTimeout             Reason = "Timeout"             // the backend did not answer in time
	ReasonMalformedProviderID Reason = "MalformedProviderID" // the provider ID is ours, and broken
	ReasonAmbiguousMatch      Reason = "AmbiguousMatch"      // several servers match
	ReasonUnmatched           Reason = "Unmatched"           // the matchers prove nothing
	ReasonServerInUse         Reason = "ServerInUse"         // another Node, whose kubelet reports, has the server
	ReasonMetadataFailed      Reason = "MetadataFailed"      // the server was found, and its metadata was not usable
)

// The reasons for [Unknown] when the server is missing or terminated, and the Node is
// held from deletion.
const (
	ReasonKubeletReporting  Reason = "KubeletReporting"  // the kubelet is alive
	ReasonDeletionOff       Reason = "DeletionOff"       // the option Deletion.Never is set
	ReasonUnclaimed         Reason = "Unclaimed"         // the Node may never have been ours
	ReasonNodeTooNew        Reason = "NodeTooNew"        // the Node is younger than Deletion.MinNodeAge
	ReasonContradicted      Reason = "Contradicted"      // the API has denied a live server, or may have
	ReasonNoWitness         Reason = "NoWitness"         // no other node's server was found either
	ReasonConfirmingAbsence Reason = "ConfirmingAbsence" // more misses are needed
	ReasonNodeChanged       Reason = "NodeChanged"       // the Node was replaced or changed during the check
	ReasonNodesNotSynced    Reason = "NodesNotSynced"    // the cluster's Nodes are not known yet
)

// ReasonTakenOver says that the Node's own server is gone, and that the kubelet of its successor has
// taken the Node over. The verdict is the successor's if the system UUID or --node-ip confirms which
// server that is, and else [Unknown].
const ReasonTakenOver Reason = "TakenOver"

// IsStuck reports whether the decision leaves the node waiting for someone's help, or for the cloud.
func (d Decision) IsStuck(node *v1.Node) bool {
	staysUninitialized := d.Verdict == Unmanaged && mapper.Uninitialized(node) && !d.liftsTaint
	return d.Verdict == Unknown || d.Reason == ReasonTakenOver || staysUninitialized
}

func (d Decision) found() bool { return d.Verdict == Present || d.Verdict == Shutdown }

// exists is the result of InstanceExists.
func (d Decision) exists() (bool, error) {
	if d.Verdict == Unknown {
		return false, decisionError{d}
	}
	return d.Verdict != Gone, nil
}

// isShutDown is the result of InstanceShutdown.
func (d Decision) isShutDown() (bool, error) {
	if d.Verdict == Unknown || d.Verdict == Gone {
		return false, decisionError{d}
	}
	return d.Verdict == Shutdown, nil
}

// decisionError is a Decision as the error of an InstancesV2 method.
type decisionError struct{ Decision }

func (e decisionError) Error() string { return fmt.Sprintf("%s [%s]", e.Message, e.Reason) }

func (e decisionError) Unwrap() error {
	if e.Verdict == Gone {
		return cloudprovider.InstanceNotFound
	}
	return e.cause
}
