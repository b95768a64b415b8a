package ccm

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/instancekit/instancekit/instances"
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
	*explainedMetadata
}

type explainedMetadata struct {
	ProviderID   string           `json:"providerID"`
	InstanceType string           `json:"instanceType"`
	Region       string           `json:"region"`
	Zone         string           `json:"zone"`
	Addresses    []v1.NodeAddress `json:"addresses"`
}

func (p Provider[C, S]) explainCommand() *cobra.Command {
	var in inputs
	command := &cobra.Command{
		Use:   "explain [NODE...]",
		Short: "Say what this CCM would do with each node, and why",
		Long: `Say what this CCM would do with each node, and why. It changes nothing.

A missing server is judged on one read, where the running CCM waits for several.
The exit code is 0 whatever the verdicts are.`,
	}
	in.addFlags(command, p.Name)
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
		s.adapter().SetNodeLister(lister)

		explanations := make([]explanation, len(nodes))
		for i, node := range nodes {
			explanations[i] = explain(ctx, s.adapter(), node)
		}
		if in.output == "json" {
			return printJSON(command.OutOrStdout(), explanations)
		}
		return printExplanations(command.OutOrStdout(), explanations, s.hasSeveralParts())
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
	m, err := adapter.InstanceMetadata(ctx, node)
	if err != nil {
		e.MetadataError = err.Error()
		return e
	}
	e.explainedMetadata = &explainedMetadata{
		ProviderID: m.ProviderID, InstanceType: m.InstanceType, Region: m.Region, Zone: m.Zone,
		Addresses: append([]v1.NodeAddress{}, m.NodeAddresses...),
	}
	return e
}

func printExplanations(out io.Writer, explanations []explanation, showParts bool) error {
	rows := [][]string{{"NODE", partColumn, "VERDICT", "REASON", "PROVIDER-ID", "TYPE", "REGION", "ZONE", "ADDRESSES"}}
	var notes strings.Builder
	for _, e := range explanations {
		var m explainedMetadata
		if e.explainedMetadata != nil {
			m = *e.explainedMetadata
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
	}
	_, err := io.WriteString(out, table(rows, showParts)+notes.String())
	return err
}
