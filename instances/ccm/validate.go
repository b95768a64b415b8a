package ccm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

// errUnhealthy is the error for which [ExitCode] returns 2.
var errUnhealthy = errors.New("the cluster is not healthy")

func (p Provider[C, S]) validateCommand() *cobra.Command {
	var in inputs
	var groups discovery
	var wait, interval time.Duration
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check that every server that should be in the cluster has joined",
		Long: `Check that every server that should be in the cluster has joined. It changes nothing.

Groups come from the config's nodeGroups, and from --node-group-auto-discovery. With
none, every server needs a Node. The exit code is 0 if the cluster is healthy, 2 if it
is not, and 1 if it could not be checked.`,
		Args: cobra.NoArgs,
	}

	in.addFlags(command, p.Name)
	groups.addFlags(command)
	command.Flags().DurationVar(&wait, "wait", 0,
		"Check again for up to this long, such as 10m, until the cluster is healthy.")
	command.Flags().DurationVar(&interval, "interval", 5*time.Second, "The pause between the checks of --wait.")

	command.RunE = func(*cobra.Command, []string) error {
		if wait < 0 || interval <= 0 {
			return errors.New("--wait or --interval is not positive; give a duration such as 10m or 5s")
		}

		ctx := request.WaitOutThrottles(quietly(command.Context()))
		var skipped skippedRecords
		s, err := p.open(ctx, in.setupFlags, noEvents(), func(part string, o *instances.Options) {
			o.MaxStaleness = mapper.Off
			o.Hooks.OnRequest = func(r mapper.Request) { skipped.add(part, r) }
		})
		if err != nil {
			return err
		}
		for _, part := range s.setup.parts {
			if !part.adapter.Capabilities().ServerLister {
				return fmt.Errorf("validate needs a list of servers, and the backend of %s has none; "+
					"ask its maintainers for a List method", strings.TrimSpace(p.Name+" "+part.name))
			}
		}
		if err := groups.prepare(in, s.config.nodeGroups); err != nil {
			return err
		}

		check := func() (nodegroup.Report, error) {
			report, err := s.check(ctx, in, groups)
			report.Warnings = append(report.Warnings, skipped.take(s.hasSeveralParts())...)
			return report, err
		}
		report, err := untilHealthy(ctx, wait, interval, command.ErrOrStderr(), check)
		if err != nil {
			return err
		}

		if in.output == "json" {
			err = printJSON(command.OutOrStdout(), report)
		} else {
			err = printReport(command.OutOrStdout(), report, s.hasSeveralParts())
		}
		if err == nil && !report.Healthy() {
			return errUnhealthy
		}
		return err
	}
	return command
}

// check makes one list of each part's servers and one of Nodes. It lists the servers first, so that
// a server that joins between the two lists is not reported as having no Node.
func (s session[C, S]) check(ctx context.Context, in inputs, groups discovery) (nodegroup.Report, error) {
	layout := s.config.nodeGroups.layout()

	var parts []nodegroup.Listing
	var found []nodegroup.Group
	for _, p := range s.setup.parts {
		part, discovered, err := p.adapter.list(ctx, p.name, groups, layout.Tag)
		if err != nil && s.hasSeveralParts() {
			err = fmt.Errorf("in the part %s: %w", p.name, err)
		}
		if err != nil {
			return nodegroup.Report{}, err
		}
		parts = append(parts, part)
		found = mergeGroups(found, discovered)
	}

	nodes, err := in.readNodes(ctx)
	if err != nil {
		return nodegroup.Report{}, err
	}

	declared := layout.Groups
	for _, g := range found {
		if !slices.ContainsFunc(declared, func(other nodegroup.Group) bool { return other.Name == g.Name }) {
			layout.Groups = append(layout.Groups, g)
		}
	}

	report := nodegroup.ValidateParts(layout, parts, nodes)
	if groups.texts != nil && len(found) == 0 {
		report.Warnings = slices.Insert(report.Warnings, 0, nodegroup.Finding{
			Kind: nodegroup.KindGroup,
			Name: "--node-group-auto-discovery",
			Message: fmt.Sprintf("no group matches %q; correct the spec, "+
				"whose labels are those of a group's object and not of its Nodes", groups.texts),
		})
	}
	return report, nil
}

// untilHealthy returns the result of the last check. It retries errors too: a new cluster's
// API server may not be up yet.
//
// Unlike the polling of package wait, it pauses after each check, and checks once more at the deadline.
func untilHealthy(
	ctx context.Context, wait, interval time.Duration, progress io.Writer, check func() (nodegroup.Report, error),
) (nodegroup.Report, error) {
	deadline := time.Now().Add(wait)
	for {
		report, err := check()
		left := time.Until(deadline)
		if (err == nil && report.Healthy()) || left <= 0 {
			return report, err
		}

		if err != nil {
			fmt.Fprintf(progress, "Waiting, %s left: %v\n", left.Round(time.Second), err)
		} else {
			fmt.Fprintf(progress, "Waiting, %s left: %s; the first: %s\n",
				left.Round(time.Second), count(report.Failures, "failure"), report.Failures[0].Message)
		}

		select {
		case <-ctx.Done():
			return report, ctx.Err()
		case <-time.After(min(interval, left)):
		}
	}
}

func printReport(out io.Writer, r nodegroup.Report, showParts bool) error {
	groups := [][]string{{"GROUP", "ROLE", "MIN", "MAX", "TARGET", "MEMBERS", "READY"}}
	for _, g := range r.Groups {
		var most string
		if g.Max != nil {
			most = strconv.Itoa(*g.Max)
		}
		groups = append(groups, []string{
			g.Name, g.Role, strconv.Itoa(g.Min), most,
			strconv.Itoa(g.Target), strconv.Itoa(g.Members), strconv.Itoa(g.Ready),
		})
	}

	nodes := [][]string{{"NODE", partColumn, "GROUP", "ROLE", "READY", "PROVIDER-ID"}}
	for _, n := range r.Nodes {
		nodes = append(nodes, []string{n.Name, n.Part, n.Group, n.Role, strconv.FormatBool(n.Ready), n.ProviderID})
	}

	findings := [][]string{{"FINDING", "KIND", partColumn, "NAME", "MESSAGE"}}
	for _, f := range r.Failures {
		findings = append(findings, []string{"failure", string(f.Kind), f.Part, f.Name, f.Message})
	}
	for _, f := range r.Warnings {
		findings = append(findings, []string{"warning", string(f.Kind), f.Part, f.Name, f.Message})
	}

	var text string
	for _, rows := range [][][]string{groups, nodes, findings} {
		if len(rows) > 1 {
			text += table(rows, showParts) + "\n"
		}
	}

	verdict := "healthy"
	if !r.Healthy() {
		verdict = "not healthy"
	}
	_, err := fmt.Fprintf(out, "%sThe cluster is %s: %s, %s, %s, %s.\n", text, verdict,
		count(r.Groups, "group"), count(r.Nodes, "node"), count(r.Failures, "failure"), count(r.Warnings, "warning"))
	return err
}

func count[T any](items []T, noun string) string {
	if len(items) != 1 {
		noun += "s"
	}
	return fmt.Sprint(len(items), " ", noun)
}
