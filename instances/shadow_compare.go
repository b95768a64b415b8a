package instances

// This file says how two adapters' answers differ. It does no I/O.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// A Comparison is what a [Shadow] found in one call. Metadata that differs in several ways gives one for each.
type Comparison struct {
	Node    string
	Call    Call
	Outcome Outcome
	// Detail has both answers, or the error. It is empty if they agree.
	Detail string
}

// Call is what Kubernetes asked a [Shadow].
type Call string

// The calls.
const (
	CallJoin     Call = "join"     // InstanceMetadata, for a node that is not initialized
	CallMetadata Call = "metadata" // InstanceMetadata, for any other
	CallExists   Call = "exists"   // InstanceExists
	CallShutdown Call = "shutdown" // InstanceShutdown
)

// Outcome is the kind of a [Comparison].
type Outcome string

// The outcomes that speak for the candidate.
const (
	// OutcomeAgreed says that both gave the same answer.
	OutcomeAgreed Outcome = "Agreed"
	// OutcomeStillConfirming says that both missed the server. The present adapter had the Node deleted
	// while the candidate was still checking, as it does before nearly every deletion.
	OutcomeStillConfirming Outcome = "StillConfirming"
)

// The outcomes in which the candidate would have done something else.
const (
	OutcomeWouldHaveDeleted Outcome = "WouldHaveDeleted" // only the candidate says that the server is gone
	OutcomeWouldHaveKept    Outcome = "WouldHaveKept"    // it finds the server, or doubts that it is gone
	OutcomeWouldHaveRefused Outcome = "WouldHaveRefused" // it cannot see, match or describe the server
	OutcomeUnmanaged        Outcome = "Unmanaged"        // it leaves the Node alone
	OutcomeProviderID       Outcome = "ProviderID"       // the provider IDs differ
	OutcomeLabels           Outcome = "Labels"           // the type, region, zone or further labels differ
	OutcomeAddresses        Outcome = "Addresses"        // the addresses differ, or their order within a type
	OutcomeShutdown         Outcome = "Shutdown"         // only one says that the server is shut down
)

// The outcomes in which there was nothing to compare.
const (
	OutcomePresentFailed   Outcome = "PresentFailed"   // the present adapter returned an error
	OutcomeCandidateFailed Outcome = "CandidateFailed" // the candidate's request failed, or it panicked
	OutcomeSkipped         Outcome = "Skipped"         // the candidate was busy with earlier calls
)

type difference struct {
	outcome Outcome
	detail  string
}

// clone returns a copy that the caller's changes to the metadata do not reach.
func (r reply) clone() reply {
	if r.metadata != nil {
		metadata := *r.metadata
		metadata.NodeAddresses = slices.Clone(metadata.NodeAddresses)
		metadata.AdditionalLabels = maps.Clone(metadata.AdditionalLabels)
		r.metadata = &metadata
	}
	return r
}

func (r reply) isGone(call Call) bool { return call == CallExists && r.err == nil && !r.yes }

// differences returns at least one outcome.
func differences(call Call, node *v1.Node, present, candidate reply) []difference {
	var d difference
	switch {
	case candidate.isGone(call) && !present.isGone(call):
		d = difference{OutcomeWouldHaveDeleted, "only the candidate says that the server is gone"}
		if present.err != nil {
			d.detail += fmt.Sprintf("; the present adapter: %v", present.err)
		}
	case present.err != nil:
		d = difference{OutcomePresentFailed, fmt.Sprintf("the present adapter: %v", present.err)}
	case candidate.err != nil:
		d.outcome = outcomeOfError(candidate.err, present.isGone(call))
		d.detail = fmt.Sprintf("the candidate: %v", candidate.err)
		if d.outcome == OutcomeStillConfirming {
			d.detail = "both missed the server, and the Node was deleted before the candidate had confirmed that; " + d.detail
		}
	case call == CallJoin || call == CallMetadata:
		return metadataDifferences(node, present.metadata, candidate.metadata)
	case present.yes == candidate.yes:
		d.outcome = OutcomeAgreed
	case call == CallExists:
		d = difference{OutcomeWouldHaveKept, "only the candidate says that the server exists"}
	default:
		d = difference{OutcomeShutdown, bothAnswers(present.yes, candidate.yes)}
	}
	return []difference{d}
}

// outcomeOfError tells the candidate's failures from its decisions. isDeleted says that the present
// adapter has the Node deleted.
func outcomeOfError(err error, isDeleted bool) Outcome {
	var d decisionError
	switch {
	case !errors.As(err, &d) || d.mayPass():
		return OutcomeCandidateFailed
	case d.Verdict == Unmanaged:
		return OutcomeUnmanaged
	case !isDeleted:
		return OutcomeWouldHaveRefused
	}

	switch d.Reason {
	case ReasonConfirmingAbsence, ReasonNodeTooNew, ReasonNodesNotSynced, ReasonServerNotFound, ReasonServerTerminated:
		return OutcomeStillConfirming
	case ReasonNodeChanged:
		// The candidate has missed the server too, and Kubernetes has deleted the Node meanwhile.
		return OutcomeStillConfirming
	default:
		return OutcomeWouldHaveKept
	}
}

func metadataDifferences(node *v1.Node, present, candidate *cloudprovider.InstanceMetadata) []difference {
	present = cmp.Or(present, &cloudprovider.InstanceMetadata{})
	candidate = cmp.Or(candidate, &cloudprovider.InstanceMetadata{})
	var found []difference

	// An adapter need not repeat a provider ID that the Node has.
	presentID := cmp.Or(present.ProviderID, node.Spec.ProviderID)
	candidateID := cmp.Or(candidate.ProviderID, node.Spec.ProviderID)
	if presentID != candidateID {
		found = append(found, difference{OutcomeProviderID, bothAnswers(presentID, candidateID)})
	}
	if a, b := labelsIn(present), labelsIn(candidate); !maps.Equal(a, b) {
		found = append(found, difference{OutcomeLabels, bothAnswers(a, b)})
	}
	if a, b := addressesByType(present), addressesByType(candidate); !maps.EqualFunc(a, b, slices.Equal) {
		found = append(found, difference{OutcomeAddresses, bothAnswers(a, b)})
	}

	if len(found) == 0 {
		return []difference{{outcome: OutcomeAgreed}}
	}
	return found
}

func labelsIn(m *cloudprovider.InstanceMetadata) map[string]string {
	all := map[string]string{
		v1.LabelInstanceTypeStable: m.InstanceType,
		v1.LabelTopologyRegion:     m.Region,
		v1.LabelTopologyZone:       m.Zone,
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	maps.Copy(all, m.AdditionalLabels)
	return all
}

// addressesByType keeps the order within each type, since the first address is the one that is used.
func addressesByType(m *cloudprovider.InstanceMetadata) map[v1.NodeAddressType][]string {
	byType := map[v1.NodeAddressType][]string{}
	for _, a := range m.NodeAddresses {
		if !slices.Contains(byType[a.Type], a.Address) {
			byType[a.Type] = append(byType[a.Type], a.Address)
		}
	}
	return byType
}

func bothAnswers[T any](present, candidate T) string {
	return fmt.Sprintf("the present adapter says %v, and the candidate %v", present, candidate)
}
