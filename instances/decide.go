package instances

// This file gathers the evidence for a decision: the I/O and the clock. The rules are
// in deletion.go.

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/mapper"
)

// A view is what a caller needs, and so what it pays for.
type view int

const (
	existsView view = iota
	shutdownView
	metadataView
)

func (i *Instances[S]) answer(ctx context.Context, node *v1.Node, v view) (Decision, *cloudprovider.InstanceMetadata) {
	if node == nil {
		return Decision{Verdict: Unknown, Reason: ReasonLookupFailed, Message: "the node is nil; pass the Node to look up"}, nil
	}
	start := time.Now()
	d, server := i.locate(ctx, node, v, start)
	found := d.Verdict == Present || d.Verdict == Shutdown
	var metadata *cloudprovider.InstanceMetadata
	switch {
	case found && v == metadataView:
		var err error
		if metadata, err = i.metadata(ctx, node, server); err != nil {
			d = metadataFailure(node, err)
		} else if i.source.Load().superseded(node) {
			// The controller would apply the answer by name, to the successor, for good.
			d, metadata = decision(node, Unknown, ReasonNodeChanged, "it was replaced by another Node of its name during the look-up; wait for the next one"), nil
		}
	case d.Verdict == Present && v == shutdownView && i.power != nil:
		d = i.powerState(ctx, node, server, d)
	}

	var changed bool
	i.nodes.update(node, start, func(h *history) {
		if found {
			h.found(start)
		}
		changed = ctx.Err() == nil && h.news(d, v, i.power != nil)
	})
	if changed {
		klog.FromContext(ctx).Info("Node's verdict changed", "node", klog.KObj(node), "verdict", d.Verdict, "reason", d.Reason, "message", d.Message)
	}
	if hook := i.options.Hooks.OnDecision; hook != nil {
		hook(node, d, changed)
	}
	return d, metadata
}

// locate returns the decision that the look-up alone supports, and the server if found.
func (i *Instances[S]) locate(ctx context.Context, node *v1.Node, v view, start time.Time) (d Decision, _ mapper.Server[S]) {
	if by := i.exclusion(node); by != "" {
		return decision(node, Unmanaged, ReasonExcluded, "it is left alone because "+by+"; change that if this CCM should manage it"), mapper.Server[S]{}
	}
	if i.options.MaxStaleness > 0 {
		last, turn := i.nodes.takeTurn(ctx, node, start)
		if last.Verdict != "" {
			return last, mapper.Server[S]{}
		}
		defer i.nodes.endTurn(turn)
	}
	purpose := mapper.Poll
	if v == metadataView {
		purpose = mapper.Sweep
	}
	server, err := i.mapper.Find(ctx, node, purpose)
	switch {
	case errors.Is(err, mapper.ErrNotFound):
		d = i.absent(ctx, node, err.Error(), false, start)
	case err != nil:
		d = failure(node, err)
		// A refusal to send, or our caller giving up, says nothing about this server.
		if now := time.Now(); d.Verdict == Unknown && !errors.Is(err, mapper.ErrPaused) && ctx.Err() == nil {
			i.nodes.update(node, now, func(h *history) { h.failed(d, now) })
		}
	case server.State == mapper.StateTerminated:
		d = i.absent(ctx, node, "server "+server.ID.String()+" is terminated", true, start)
	default:
		d = presence(node, server, server.State)
	}
	return d, server
}

func presence[S any](node *v1.Node, server mapper.Server[S], state mapper.State) Decision {
	d := Decision{Verdict: Present, Reason: ReasonServerFound}
	if state == mapper.StateStopped {
		d = Decision{Verdict: Shutdown, Reason: ReasonServerStopped}
	}
	is := " is "
	if state == mapper.StateUnknown {
		is = " exists, and its state is "
	}
	d.Message = `node "` + node.Name + `": server ` + server.ID.String() + is + state.String()
	return d
}

// absent decides on a node whose server a direct read, begun at start, found missing or
// terminated.
func (i *Instances[S]) absent(ctx context.Context, node *v1.Node, finding string, terminated bool, start time.Time) (d Decision) {
	end, source := time.Now(), i.source.Load()
	why := i.deletion.vetoes(node, terminated, end)
	if !why.holds() {
		why = source.unsynced()
	}
	counts := !why.holds() && needsHistory(node, terminated)
	var s sight
	if counts {
		s = i.witness(ctx, node)
	}
	now := time.Now()
	i.nodes.update(node, now, func(h *history) {
		t := h.troubled(now)
		switch {
		case counts && start.Before(h.cleared): // a concurrent hit or error is newer than this miss
			why = hold{reason: ReasonConfirmingAbsence, why: "a later read disagrees; wait for the next check"}
		case counts:
			t.evidence, why = i.deletion.miss(t.evidence, s, start, end)
		}
		if !why.holds() {
			why = source.recheck(node)
		}
		d = verdictOnAbsence(node, finding, terminated, why)
		h.missed(d, why, i.deletion.MissInterval, now)
	})
	return d
}

func verdictOnAbsence(node *v1.Node, finding string, terminated bool, why hold) Decision {
	const end = ", and the kubelet is silent, so the Node is to be deleted; if the machine comes back, restart its kubelet"
	switch {
	case why.holds():
		return decision(node, Unknown, why.reason, finding+", but the Node is kept: "+why.why)
	case terminated:
		return decision(node, Gone, ReasonServerTerminated, finding+end)
	default:
		return decision(node, Gone, ReasonServerNotFound, finding+end)
	}
}

func (i *Instances[S]) powerState(ctx context.Context, node *v1.Node, server mapper.Server[S], present Decision) Decision {
	var state mapper.State
	if err := i.mapper.Do(ctx, mapper.OpPowerState, server.ID, func(ctx context.Context) (err error) {
		state, err = i.power.PowerState(ctx, server.Raw)
		return err
	}); err != nil {
		return failure(node, err)
	}
	if state == mapper.StateStopped {
		return presence(node, server, state)
	}
	return present
}

// exclusion says what excludes the node, or is empty.
func (i *Instances[S]) exclusion(node *v1.Node) (by string) {
	if i.selector != nil && i.selector.Matches(labels.Set(node.Labels)) {
		return fmt.Sprintf("it matches the option excludeSelector, %q", i.options.ExcludeSelector)
	}
	if i.options.Exclude == nil {
		return ""
	}
	defer func() {
		if value := recover(); value != nil {
			by = fmt.Sprintf("the provider's Exclude rule panicked: %v", value)
		}
	}()
	if i.options.Exclude(node) {
		return "the provider's Exclude rule says so"
	}
	return ""
}
