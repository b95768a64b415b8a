package observe_test

// This file checks the example's dashboard and alerts against the metrics.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/component-base/metrics/legacyregistry"
	"sigs.k8s.io/yaml"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/observe"
	"github.com/instancekit/instancekit/mapper"
)

// labelValues holds, for one metric, the values that each label can have.
type labelValues map[string][]string

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// constants returns the values of package instances' constants of a type.
func constants(t *testing.T, file, kind string) (values []string) {
	for _, match := range regexp.MustCompile(` `+kind+` += "(\w+)"`).FindAllSubmatch(read(t, "../"+file), -1) {
		values = append(values, string(match[1]))
	}
	return values
}

// everySeries calls the hooks in every way, and returns what Prometheus would scrape, by metric.
func everySeries(t *testing.T) map[string]labelValues {
	hooks := observe.WithPartMetrics(instances.Hooks{}, "part")
	hooks.OnCache(true)
	hooks.OnCache(false)
	for _, err := range []error{nil, mapper.ErrNotFound, mapper.ErrThrottled, context.DeadlineExceeded, errors.New("500")} {
		hooks.OnRequest(mapper.Request{Op: mapper.OpList, Err: err, Skipped: 1})
		hooks.OnRequest(mapper.Request{Op: mapper.OpMetadata, Err: err})
	}
	for _, reason := range constants(t, "decision.go", "Reason") {
		hooks.OnHeld(instances.Reason(reason), 1)
		for _, verdict := range constants(t, "decision.go", "Verdict") {
			d := instances.Decision{Verdict: instances.Verdict(verdict), Reason: instances.Reason(reason)}
			hooks.OnDecision(fake.Node("n", fake.Uninitialized()), d, false)
		}
	}
	for _, outcome := range constants(t, "shadow_compare.go", "Outcome") {
		observe.CountComparison(instances.Comparison{Call: instances.CallJoin, Outcome: instances.Outcome(outcome)})
	}

	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series := map[string]labelValues{}
	for _, family := range families {
		name, labels := family.GetName(), labelValues{}
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				labels[label.GetName()] = append(labels[label.GetName()], label.GetValue())
			}
		}
		if family.GetMetric()[0].GetHistogram() != nil {
			name, labels["le"] = name+"_bucket", []string{"+Inf"}
		}
		series[name] = labels
	}
	// This one is client-go's. An end-to-end test looks for it in a running CCM.
	series["leader_election_master_status"] = labelValues{}
	return series
}

var (
	// Every metric in the files has an underscore in its name, and no label has.
	selector = regexp.MustCompile(`(\w+_\w+)(\{[^}]*\}|[^\w(]|$)`)
	matcher  = regexp.MustCompile(`(\w+)[=!~]+"([^"]*)"`)
	grouping = regexp.MustCompile(`(?:by|on) \(([^)]*)\)`)
)

// checkQuery returns an error for each metric, label or value in a query that no series has.
func checkQuery(query string, series map[string]labelValues) error {
	var errs []error
	selectors := selector.FindAllStringSubmatch(query, -1)
	if len(selectors) == 0 {
		return errors.New("it has no metric")
	}
	for _, s := range selectors {
		labels, ok := series[s[1]]
		if !ok {
			errs = append(errs, fmt.Errorf("there is no metric %s", s[1]))
		}
		for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				if m[1] != "job" && !slices.Contains(labels[m[1]], value) {
					errs = append(errs, fmt.Errorf("%s never has %s=%q", s[1], m[1], value))
				}
			}
		}
		for _, g := range grouping.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(g[1], ", ") {
				if label != "job" && labels[label] == nil {
					errs = append(errs, fmt.Errorf("%s has no label %s", s[1], label))
				}
			}
		}
	}
	return errors.Join(errs...)
}

func TestTheDashboardAndTheAlertsQueryOurMetrics(t *testing.T) {
	type query struct{ Expr string }
	var files struct {
		Panels []struct{ Targets []query }
		Groups []struct{ Rules []query }
	}
	for _, name := range []string{"dashboard.json", "alerts.yaml"} {
		if err := yaml.Unmarshal(read(t, "../../examples/ccm/deploy/"+name), &files); err != nil {
			t.Fatal(err)
		}
	}
	if len(files.Panels) == 0 || len(files.Groups) != 1 {
		t.Fatalf("found %d panels and %d groups of alerts", len(files.Panels), len(files.Groups))
	}
	queries := files.Groups[0].Rules
	for _, panel := range files.Panels {
		queries = append(queries, panel.Targets...)
	}

	series := everySeries(t)
	for _, q := range queries {
		// Grafana's variable for a range is no metric.
		if err := checkQuery(strings.ReplaceAll(q.Expr, "$__rate_interval", "5m"), series); err != nil {
			t.Errorf("%s: %v", q.Expr, err)
		}
	}

	for _, wrong := range []string{
		`instancekit_node_held`,
		`instancekit_nodes_held{reason=~"NoWitness|Takenover"}`,
		`sum by (verdict) (instancekit_nodes_held)`,
	} {
		if checkQuery(wrong, series) == nil {
			t.Errorf("%s passes", wrong)
		}
	}
}

func TestAMistypedSchemeIsCounted(t *testing.T) {
	adapter, err := instances.New(fake.New(), fake.IDs, instances.Options{Hooks: observe.WithMetrics(instances.Hooks{})})
	if err != nil {
		t.Fatal(err)
	}
	legacyregistry.Reset()
	adapter.Decide(t.Context(), fake.Node("mistyped", fake.ProviderID("faek://1"), fake.Uninitialized()))
	adapter.Decide(t.Context(), fake.Node("another-ccms", fake.ProviderID("other://1")))

	if got := gather(t); got["unmanaged_joins_total ForeignProviderID"] != 1 {
		t.Errorf("got %v, want one unmanaged join", got)
	}
}
