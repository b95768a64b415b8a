package instances

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/topology"
)

// instanceMetadata is the result of InstanceMetadata.
func (a answer) instanceMetadata(node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	switch {
	case a.metadata != nil:
		return a.metadata, nil
	case a.Verdict == Unmanaged && !mapper.Uninitialized(node):
		// This changes nothing. On an uninitialized node it would lift the taint.
		return &cloudprovider.InstanceMetadata{}, nil
	default:
		return nil, decisionError{a.Decision}
	}
}

// withMetadata adds the metadata to the decision for a server that was found.
func (i *Instances[S]) withMetadata(ctx context.Context, in inquiry, server *mapper.Server[S], d Decision) answer {
	node := in.node
	metadata, err := i.metadata(ctx, node, server, &in.state.addresses, &d)
	if err != nil {
		return answer{Decision: metadataFailed(node, err)}
	}

	// The controller applies the answer by name, so a successor would get it, for good.
	if current := i.nodes.current(node); node.UID != "" && current != nil && current.UID != node.UID {
		const text = "it was replaced by another Node of its name during the look-up; wait for the next one"
		return answer{Decision: newDecision(node, Unknown, ReasonNodeChanged, text)}
	}
	return answer{Decision: d, metadata: metadata}
}

// metadata shares no memory with the backend's answer, because the controller edits it.
func (i *Instances[S]) metadata(
	ctx context.Context, node *v1.Node, server *mapper.Server[S], history *nodeaddr.History, d *Decision,
) (*cloudprovider.InstanceMetadata, error) {
	var raw Metadata
	record := server.Raw // The call may outlive this function, and needs no more than that.
	err := i.mapper.DoForNode(ctx, mapper.OpMetadata, node, server.ID, func(ctx context.Context) (err error) {
		raw, err = i.backend.Metadata(ctx, node, record)
		return err
	})
	if err != nil {
		return nil, err
	}

	location, err := i.options.Topology.Apply(topology.Location{Region: raw.Region, Zone: raw.Zone})
	if err != nil {
		return nil, fmt.Errorf("server %s: %w", server.ID, err)
	}
	addresses, err := history.Apply(ctx, i.options.Addresses, node, raw.Addresses)
	if err != nil {
		return nil, fmt.Errorf("server %s: %w", server.ID, err)
	}
	labels, dropped := topology.Labels(i.withTagLabels(raw.Labels, server.Tags))
	if len(dropped) > 0 {
		warning := fmt.Sprintf("the labels %q of server %s are dropped, as their keys are invalid or reserved for "+
			"Kubernetes; rename them, or set them with kubectl label", dropped, server.ID)
		d.Warnings = []string{warning}
		if node.Spec.ProviderID == "" || mapper.Uninitialized(node) { // Labels matter only at initialization.
			klog.FromContext(ctx).Error(nil, "Dropped labels", "node", klog.KObj(node), "warning", warning)
		}
	}

	return &cloudprovider.InstanceMetadata{
		ProviderID:       cmp.Or(node.Spec.ProviderID, server.ID.String()),
		InstanceType:     topology.LabelValue(raw.Type),
		Region:           location.Region,
		Zone:             location.Zone,
		NodeAddresses:    addresses,
		AdditionalLabels: labels,
	}, nil
}

// withTagLabels lets the option TagLabels override the backend's labels, and changes neither map.
func (i *Instances[S]) withTagLabels(labels, tags map[string]string) map[string]string {
	if len(i.options.TagLabels) == 0 {
		return labels
	}
	all := map[string]string{}
	maps.Copy(all, labels)
	for tag, label := range i.options.TagLabels {
		if value, ok := tags[tag]; ok {
			all[label] = value
		}
	}
	return all
}
