package ccm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodesync"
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
	*nodesync.Prediction
}

// errDiffers is the result of explain --diff when it has shown a node. Its exit code is 2.
var errDiffers = errors.New("some nodes differ from the cloud")

// differs reports whether explain --diff shows the node.
func (e explanation) differs() bool {
	if e.Verdict == instances.Unmanaged {
		return false
	}
	// A node that is gone or unknown has no prediction, and nor has one whose metadata is unusable.
	return e.Prediction == nil || len(e.Drift) > 0
}

func (p Provider[C, S]) explainCommand() *cobra.Command {
	var in inputs
	command := &cobra.Command{
		Use:   "explain [NODE...]",
		Short: "Say what this CCM would do with each node, and why",
		Long: `Say what this CCM would do with each node, and why. It changes nothing.

A missing server is judged on one read, where the running CCM waits for several.
Without --diff, the exit code is 0 whatever the verdicts are.`,
	}
	in.addFlags(command, p.Name)
	diff := command.Flags().Bool("diff", false,
		"Show only the nodes that differ from the cloud, are gone or have no answer, and exit 2 if there are any.")

	command.RunE = func(_ *cobra.Command, names []string) error {
		ctx := mapper.WaitOutThrottles(quietly(command.Context()))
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
		for _, part := range s.setup.parts {
			part.adapter.SetNodeLister(lister)
		}

		explanations := make([]explanation, len(nodes))
		for i, node := range nodes {
			explanations[i] = explain(ctx, s.adapter(), node)
		}
		if *diff {
			explanations = slices.DeleteFunc(explanations, func(e explanation) bool { return !e.differs() })
		}

		if in.output == "json" {
			err = printJSON(command.OutOrStdout(), explanations)
		} else {
			err = printExplanations(command.OutOrStdout(), explanations, s.hasSeveralParts(), *diff)
		}
		if err == nil && *diff && len(explanations) > 0 {
			return errDiffers
		}
		return err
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
	d := adapter.Decide(ctx, node)
	e := explanation{Node: node.Name, Part: d.Part, Verdict: d.Verdict, Reason: d.Reason, Message: d.Message}
	if d.Verdict == instances.Gone || d.Verdict == instances.Unknown {
		e.MetadataError = d.Message // asking again would only cost a request
		return e
	}
	if d.Verdict == instances.Unmanaged && !mapper.Uninitialized(node) {
		// The CCM writes nothing to this Node.
		e.Prediction = &nodesync.Prediction{
			Addresses: []v1.NodeAddress{},
			Labels:    map[string]string{},
			Drift:     []nodesync.Drift{},
		}
		return e
	}

	prediction, err := predict(ctx, adapter, node)
	if err != nil {
		e.MetadataError = err.Error()
		return e
	}
	e.Prediction = &prediction
	return e
}

func predict(ctx context.Context, adapter adapter, node *v1.Node) (nodesync.Prediction, error) {
	metadata, err := adapter.Inspect(ctx, node)
	if err != nil {
		return nodesync.Prediction{}, err
	}
	return nodesync.Predict(node, metadata)
}

func printExplanations(out io.Writer, explanations []explanation, showParts, showDrift bool) error {
	rows := [][]string{{"NODE", partColumn, "VERDICT", "REASON", "PROVIDER-ID", "TYPE", "REGION", "ZONE", "ADDRESSES"}}
	var notes strings.Builder
	for _, e := range explanations {
		var m nodesync.Prediction
		if e.Prediction != nil {
			m = *e.Prediction
		}
		var addresses []string
		for _, address := range m.Addresses {
			addresses = append(addresses, address.Address)
		}
		rows = append(rows, []string{
			e.Node, e.Part, string(e.Verdict), string(e.Reason),
			m.ProviderID, m.InstanceType, m.Region, m.Zone, strings.Join(addresses, ","),
		})
		if e.MetadataError != "" {
			notes.WriteString("\n" + e.MetadataError + "\n")
		}
		if showDrift && len(m.Drift) > 0 {
			fmt.Fprintf(&notes, "\nnode %q differs from the cloud:\n", e.Node)
			for _, d := range m.Drift {
				fmt.Fprintf(&notes, "  %s is %q on the Node, and %q in the cloud\n", d.Field, d.Node, d.Cloud)
			}
		}
	}
	_, err := io.WriteString(out, table(rows, showParts)+notes.String())
	return err
}
