package ccm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/mapper"
)

// An explanation is one element of explain's JSON, whose keys are fixed.
type explanation struct {
	Node          string            `json:"node"`
	Part          string            `json:"part,omitempty"`
	Verdict       instances.Verdict `json:"verdict"`
	Reason        instances.Reason  `json:"reason"`
	Message       string            `json:"message"`
	MetadataError string            `json:"metadataError,omitempty"`
	Warnings      []string          `json:"warnings,omitempty"`
	CCM           *runningVerdict   `json:"ccm,omitempty"`
	*nodesync.Prediction

	// ownReason is that of explain's own read, which the running CCM's may have replaced.
	ownReason instances.Reason
}

func (p Provider[C, S]) explainCommand() *cobra.Command {
	var in inputs
	command := &cobra.Command{
		Use:   "explain [NODE...]",
		Short: "Say what this CCM would do with each node, and why",
		Long: `Say what this CCM would do with each node, and why. It changes nothing.

If the running CCM holds a Node, its verdict and deadline are shown. Otherwise a
missing server is judged on one read, where the running CCM waits for several.
The exit code is 1 if every look-up fails, or if --diff finds no node to compare.
Otherwise, and without --diff, it is 0 whatever the verdicts are.`,
	}
	in.addFlags(command, p.Name)
	diff := command.Flags().Bool("diff", false,
		"Show only the nodes that differ from the cloud, are gone or have no answer, and exit 2 if there are any.")

	command.RunE = func(_ *cobra.Command, names []string) error {
		ctx := request.WaitOutThrottles(quietly(command.Context()))
		s, err := p.open(ctx, in.setupFlags, noEvents(), func(_ string, o *instances.Options) { o.Deletion.Misses = 1 })
		if err != nil {
			return err
		}
		all, err := in.readNodes(ctx)
		if err != nil {
			return err
		}
		nodes, err := pick(all, names)
		if err != nil {
			return err
		}
		lister, err := listerOf(all)
		if err != nil {
			return err
		}
		s.adapter().SetNodeLister(lister)

		explanations := make([]explanation, len(nodes))
		for i, node := range nodes {
			explanations[i] = explain(ctx, s.adapter(), node)
		}
		return showExplanations(command.OutOrStdout(), nodes, explanations, explainFormat{
			json: in.output == "json", parts: s.hasSeveralParts(), diff: *diff,
		})
	}
	return command
}

func pick(all []*v1.Node, names []string) ([]*v1.Node, error) {
	if len(names) == 0 {
		return all, nil
	}
	nodes := make([]*v1.Node, len(names))
	for i, name := range names {
		name = strings.TrimPrefix(name, "node/") // as kubectl -o name prints it
		at, ok := slices.BinarySearchFunc(all, name, func(node *v1.Node, name string) int {
			return strings.Compare(node.Name, name)
		})
		if !ok {
			return nil, fmt.Errorf("there is no node %q; leave the names out to see all %d", name, len(all))
		}
		nodes[i] = all[at]
	}
	return nodes, nil
}

// listerOf returns a lister over a fixed set of Nodes.
func listerOf(nodes []*v1.Node) (corelisters.NodeLister, error) {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	for _, node := range nodes {
		if err := indexer.Add(node); err != nil {
			return nil, err
		}
	}
	return corelisters.NewNodeLister(indexer), nil
}

func explain(ctx context.Context, adapter adapter, node *v1.Node) explanation {
	own, metadata, err := adapter.Explain(ctx, node)
	running := runningVerdictOf(node)
	d := running.overrule(own)
	e := explanation{Node: node.Name, Part: d.Part, Verdict: d.Verdict, Reason: d.Reason, Message: d.Message}
	e.Warnings, e.CCM, e.ownReason = d.Warnings, running, own.Reason

	switch {
	case err != nil:
		e.MetadataError = err.Error()
	case d.Verdict == instances.Unmanaged && !mapper.Uninitialized(node):
		// The CCM writes nothing to this Node.
		e.Prediction = &nodesync.Prediction{
			Addresses: []v1.NodeAddress{},
			Labels:    map[string]string{},
			Drift:     []nodesync.Drift{},
		}
	case metadata == nil:
		e.MetadataError = d.Message
	default:
		if prediction, err := nodesync.Predict(node, metadata); err != nil {
			e.MetadataError = err.Error()
		} else {
			e.Prediction = &prediction
		}
	}
	return e
}
