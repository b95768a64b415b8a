package nodesync

// This file turns one answer into a patch of a Node's labels and provider ID.

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

// maxBindingAge is how old a match may be when it becomes a provider ID, which can never change.
const maxBindingAge = time.Minute

// patchFor returns what the options want changed on an initialized Node.
func patchFor(node *v1.Node, a *answer, o Options) (*patch, error) {
	p := newPatch(node)
	if !a.describes(node) {
		return p, nil
	}
	want, err := Predict(node, a.metadata)
	if err != nil {
		return nil, err
	}

	for _, d := range want.Drift {
		switch {
		case d.Field == fieldProviderID && o.ProviderID && time.Since(a.at) < maxBindingAge:
			p.Spec.ProviderID = d.Cloud
			p.describe(reasonProviderID, "Set the missing provider ID to "+d.Cloud)
		case d.Field == fieldInstanceType && o.InstanceType:
			p.setTwins(d, reasonInstanceType)
		case d.Field == fieldRegion && o.Topology:
			p.setTwins(d, reasonRegion)
		case d.Field == fieldZone && o.Topology:
			p.setTwins(d, reasonZone)
		}
	}

	if o.Labels {
		p.syncLabels(want, ownLabels(node, a), a.incomplete)
	}
	return p, nil
}

// describes reports whether the answer is about this Node's server. Without a provider ID that takes
// a kubelet that reported when the match was made: a silent node also matches a stopped namesake.
func (a *answer) describes(node *v1.Node) bool {
	switch {
	case node.UID != a.uid:
		return false
	case node.Spec.ProviderID != "":
		return node.Spec.ProviderID == a.metadata.ProviderID
	default:
		return a.reporting && mapper.Reporting(node)
	}
}

func (p *patch) setTwins(d Drift, reason string) {
	keys := twinsOf[d.Field]
	p.Metadata.Labels[keys.stable] = &d.Cloud
	p.Metadata.Labels[keys.beta] = &d.Cloud
	p.describe(reason, labelMessage(keys.stable, d))
}

// syncLabels sets the labels that are ours or absent, and removes those of ours that have gone. An
// incomplete answer does not show that one has.
func (p *patch) syncLabels(want Prediction, ours map[string]string, incomplete bool) {
	for _, d := range want.Drift {
		key, isLabel := strings.CutPrefix(d.Field, labelFieldPrefix)
		_, isWanted := want.Labels[key]
		_, isOurs := ours[key]
		_, exists := p.node.Labels[key]

		switch {
		case !isLabel || exists && !isOurs:
		case isWanted:
			p.Metadata.Labels[key] = &d.Cloud
			ours[key] = d.Cloud
			p.describe(reasonLabel, labelMessage(key, d))
		case !incomplete:
			p.Metadata.Labels[key] = nil
			delete(ours, key)
			p.describe(reasonLabelRemoved, fmt.Sprintf("Removed the label %s=%s: the server lost it", key, d.Node))
		}
	}

	for key, value := range ours {
		if wanted, isWanted := want.Labels[key]; isWanted {
			ours[key] = wanted // The node controller may have written the new value before us.
		} else if !hasLabel(p.node, key, value) {
			delete(ours, key) // The server has lost the label, and someone has removed or changed it.
		}
	}
	p.recordLabels(ours)
}

func labelMessage(key string, d Drift) string {
	if d.Node == "" {
		return fmt.Sprintf("Set the label %s to %q", key, d.Cloud)
	}
	return fmt.Sprintf("Changed the label %s from %q to %q", key, d.Node, d.Cloud)
}
