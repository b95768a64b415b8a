package instances

// This file turns the backend's metadata into Kubernetes'.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/topology"
)

// readMetadata is one answer of the backend's Metadata.
type readMetadata struct {
	Metadata
	// failingSince is the first of the errors in a row, if err is set.
	err          error
	failingSince time.Time
	// handedOut says that Kubernetes has asked for it. The engine's lock protects it.
	handedOut bool
}

func (a *api) readMetadata(ctx context.Context, q cloud.Query, server *cloud.Server) *readMetadata {
	metadata, err := cloud.Metadata(ctx, a.reader, q, server, func(ctx context.Context) (Metadata, error) {
		return a.metadata(ctx, q.Node, server)
	})
	return &readMetadata{Metadata: metadata, err: err}
}

// after links a read to the one before it. Either may be nil.
func (m *readMetadata) after(last *readMetadata, now time.Time) *readMetadata {
	if m == nil {
		return nil
	}
	m.failingSince = now
	if last != nil && last.err != nil {
		m.failingSince = last.failingSince
	}
	return m
}

// instanceMetadata is the result of InstanceMetadata.
func (a answer) instanceMetadata() (*cloudprovider.InstanceMetadata, error) {
	switch {
	case a.metadata != nil:
		return a.metadata, nil
	case a.Verdict == Unmanaged && !a.IsStuck(a.node):
		// This changes nothing, but that it lifts the taint of an uninitialized node.
		return &cloudprovider.InstanceMetadata{}, nil
	default:
		return nil, decisionError{a.Decision}
	}
}

// withFailedMetadata gives the answer the error of the metadata that was read ahead, if there is one.
func (a answer) withFailedMetadata() answer {
	if a.readAhead != nil && a.readAhead.err != nil {
		a.Decision = metadataFailed(a, a.readAhead.err)
	}
	return a
}

// withMetadata adds the metadata to the answer for a server that was found.
func (e *engine) withMetadata(ctx context.Context, a answer, r reading) answer {
	if !a.found() {
		return a
	}

	history := &nodeaddr.History{}
	s := subject{node: a.node}
	if a.entry != nil {
		e.mu.Lock()
		history, s = &a.entry.addresses, a.entry.subject()
		e.mu.Unlock()
		s.node = a.node
	}
	if a.readAhead == nil {
		q := r.query(a.part, s)
		q.Fresh = a.part.reader.Reuse(r.began)
		if r.direct || mapper.Uninitialized(a.node) {
			q.Fresh.After = r.began.Seq
		}
		a.readAhead = a.part.readMetadata(ctx, q, a.server)
	}

	err := a.readAhead.err
	if err == nil {
		a.metadata, a.Warnings, err = a.part.describe(ctx, a.node, a.server, a.readAhead.Metadata, history)
	}
	if err != nil {
		a.Decision = metadataFailed(a, err)
	}
	if a.entry != nil {
		a = e.checkBinding(a, r.class == request.Join)
	}
	return a
}

// checkBinding withdraws metadata that would go to the wrong Node, which would keep it for good.
// isJoin says that Kubernetes is about to initialize the Node with the answer.
func (e *engine) checkBinding(a answer, isJoin bool) answer {
	if e.cluster.Load() != nil {
		e.syncEntry(a.node.Name)
	}
	e.mu.Lock()
	defer e.mu.Unlock()

	// The controller applies the answer by name, so a successor would get it.
	en := a.entry
	if en.isDeleted() {
		a.Decision, a.metadata = newDecision(a.node, Unknown, ReasonNodeChanged, whyChanged), nil
	} else if holder := a.part.holderOf(a.server, en); holder != nil {
		a.Decision, a.metadata = inPart(a.part, serverInUse(a.node, a.server, holder.node)), nil
	}

	a.readAhead.handedOut = a.readAhead.handedOut || isJoin
	switch {
	case a.metadata != nil:
		if en.problem != nil {
			en.problem.metadata = nil
		}
		if isJoin && len(a.metadata.NodeAddresses) == 0 && e.addressless != nil {
			e.addressless[en] = time.Now()
		}
	case a.readAhead.err == nil:
		// What could not be used is read again.
		if en.status.metadata == a.readAhead {
			en.status.metadata = nil
		}
		if p := e.watchLocked(en); p != nil {
			failure := a.Decision
			p.metadata = &failure
		}
	}
	return a
}

// holderOf returns the Node that keeps a server from being given to a joining one, or nil. A cloned
// image joins with the provider ID of its original.
func (p *part) holderOf(server *cloud.Server, joining *entry) *entry {
	node := joining.node
	if node.Spec.ProviderID != "" && !mapper.Uninitialized(node) || server.HasNameOf(node) {
		return nil
	}
	for other := p.byServer[server.ID.Key()]; other != nil; other = other.sameServer {
		cameFirst := !mapper.Uninitialized(other.node) || other.firstSeen < joining.firstSeen || server.HasNameOf(other.node)
		if other != joining && mapper.Reporting(other.node) && cameFirst {
			return other
		}
	}
	return nil
}

// describe shares no memory with the backend's answer, because the controller edits the result.
func (a *api) describe(
	ctx context.Context, node *v1.Node, server *cloud.Server, raw Metadata, history *nodeaddr.History,
) (_ *cloudprovider.InstanceMetadata, warnings []string, _ error) {
	location, err := a.options.Topology.Apply(topology.Location{Region: raw.Region, Zone: raw.Zone})
	if err != nil {
		return nil, nil, fmt.Errorf("server %s: %w", server.ID, err)
	}
	if raw.Incomplete {
		raw.Addresses = slices.Concat(raw.Addresses, node.Status.Addresses)
	}
	addresses, err := history.Apply(ctx, a.options.Addresses, node, raw.Addresses)
	if err != nil {
		return nil, nil, fmt.Errorf("server %s: %w", server.ID, err)
	}
	labels, dropped := topology.Labels(a.withTagLabels(raw.Labels, server.Tags))
	if len(dropped) > 0 {
		warning := fmt.Sprintf("the labels %q of server %s are dropped, as their keys are invalid or reserved for "+
			"Kubernetes; rename them, or set them with kubectl label", dropped, server.ID)
		warnings = append(warnings, warning)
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
	}, warnings, nil
}

// withTagLabels lets the option TagLabels override the backend's labels, and changes neither map.
func (a *api) withTagLabels(labels, tags map[string]string) map[string]string {
	if len(a.options.TagLabels) == 0 {
		return labels
	}
	all := map[string]string{}
	maps.Copy(all, labels)
	for tag, label := range a.options.TagLabels {
		if value, ok := tags[tag]; ok {
			all[label] = value
		}
	}
	return all
}
