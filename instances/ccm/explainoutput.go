package ccm

// This file has what explain prints, and how it exits.

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/nodesync"
)

type explainFormat struct{ json, parts, diff bool }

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

// showExplanations prints the explanation of each node, and returns the command's result.
func showExplanations(out io.Writer, nodes []*v1.Node, all []explanation, format explainFormat) error {
	shown := all
	if format.diff {
		shown = slices.DeleteFunc(slices.Clone(all), func(e explanation) bool { return !e.differs() })
	}

	var err error
	if format.json {
		err = printJSON(out, shown)
	} else {
		err = printExplanations(out, shown, format)
	}
	if err != nil {
		return err
	}
	if !format.diff {
		return checkLookups(all)
	}

	unmanaged, summary := countUnmanaged(nodes, all)
	switch {
	case len(nodes) == 0:
		return errors.New("there are no Nodes to compare; check --kubeconfig or --nodes")
	case unmanaged == len(nodes):
		return fmt.Errorf("no node was compared, because this CCM leaves them all alone: %s; "+
			"check that it is the CCM for this cluster, and its excludeSelector", summary)
	case unmanaged > 0 && !format.json:
		_, err = fmt.Fprintf(out, "\nNodes that this CCM leaves alone were not compared: %s.\n", summary)
	}
	if err == nil && len(shown) > 0 {
		return errDiffers
	}
	return err
}

// checkLookups returns an error if the cloud was asked, and never answered.
func checkLookups(all []explanation) error {
	var err error
	for _, e := range all {
		switch e.ownReason {
		case instances.ReasonLookupFailed, instances.ReasonThrottled, instances.ReasonTimeout:
			err = errors.New("every look-up failed; the output has the cause for each node")
		case instances.ReasonForeignProviderID, instances.ReasonMalformedProviderID, instances.ReasonExcluded:
			// These need no look-up.
		default:
			return nil
		}
	}
	return err
}

// countUnmanaged returns how many nodes are left alone, and a summary of why.
func countUnmanaged(nodes []*v1.Node, all []explanation) (total int, summary string) {
	counts := map[string]int{}
	for i, e := range all {
		if e.Verdict != instances.Unmanaged {
			continue
		}
		total++
		switch scheme, _, hasScheme := strings.Cut(nodes[i].Spec.ProviderID, "://"); {
		case e.Reason == instances.ReasonExcluded:
			counts["excluded"]++
		case hasScheme:
			counts["with a provider ID of "+scheme+"://"]++
		default:
			counts["with a provider ID that has no scheme"]++
		}
	}

	var causes []string
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		causes = append(causes, fmt.Sprint(counts[cause], " ", cause))
	}
	return total, strings.Join(causes, ", ")
}

func printExplanations(out io.Writer, explanations []explanation, format explainFormat) error {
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
		if e.MetadataError != "" && (e.CCM == nil || e.CCM.Message != e.MetadataError) {
			notes.WriteString("\n" + e.MetadataError + "\n")
		}
		if e.Reason == instances.ReasonTakenOver && e.MetadataError == "" && e.CCM == nil {
			notes.WriteString("\n" + e.Message + "\n") // Its row looks like that of a healthy node.
		}
		if e.CCM != nil {
			fmt.Fprintf(&notes, "\nthe running CCM says %s: %s\n", e.CCM.Reason, e.CCM.Message)
		}
		if e.CCM != nil && e.CCM.Reason != e.Reason {
			fmt.Fprintf(&notes, "\nnode %q: the table's %s rests on this command's one read, with its own config\n",
				e.Node, e.Reason)
		}
		for _, warning := range e.Warnings {
			fmt.Fprintf(&notes, "\nwarning: node %q: %s\n", e.Node, warning)
		}
		if format.diff && len(m.Drift) > 0 {
			fmt.Fprintf(&notes, "\nnode %q differs from the cloud:\n", e.Node)
			for _, d := range m.Drift {
				fmt.Fprintf(&notes, "  %s is %q on the Node, and %q in the cloud\n", d.Field, d.Node, d.Cloud)
			}
		}
	}
	_, err := io.WriteString(out, table(rows, format.parts)+notes.String())
	return err
}
