package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A class is a kind of failure.
type class string

const (
	wrongDeletion      class = "wrong deletion"
	wrongBinding       class = "wrong binding"
	wrongOutOfService  class = "wrong out-of-service taint"
	unsettled          class = "not settled"
	lateInitialization class = "late initialization"
	lateTaint          class = "late taint"
	lateDeletion       class = "late deletion"
	takeover           class = "avoidable takeover"
)

var classes = []class{
	wrongDeletion, wrongBinding, wrongOutOfService, unsettled, lateInitialization, lateTaint, lateDeletion, takeover,
}

type failure struct {
	class class
	node  *node
	at    time.Duration
	why   string
}

// A tally adds up one adapter's runs.
type tally struct {
	// seeds has the schedules that failed, by class.
	seeds map[class][]uint64
	// takeoverCauses counts the takeovers by a slow kubelet that only the plain adapter prevents.
	takeoverCauses map[string]int

	requests, liveDeletions, otherBindings, takeovers, outOfServiceTaints int
	// Each of these counts from the Node's registration, or from when it was silent and its server
	// stopped or gone.
	toInitialize, toTaint, toDelete []time.Duration
}

func newTally() *tally { return &tally{seeds: map[class][]uint64{}, takeoverCauses: map[string]int{}} }

func (t *tally) add(w *world, failures []failure) {
	for _, f := range failures {
		if !slices.Contains(t.seeds[f.class], w.seed) {
			t.seeds[f.class] = append(t.seeds[f.class], w.seed)
		}
	}

	t.requests += len(w.requests)
	for _, n := range w.nodes {
		m := n.last().machine
		t.liveDeletions += count(m.life.has(n.life.to))
		t.takeovers += count(m != n.states[0].machine)
		t.outOfServiceTaints += count(n.first(0, func(s state) bool { return s.outOfService }) != never)

		if at := n.first(0, isInitialized); at != never && n.life.from >= 0 {
			t.toInitialize = append(t.toInitialize, at-n.life.from)
			t.otherBindings += count(n.at(at).source != n.at(at).machine)
		}
		if at := n.first(m.stopped.from, isShutDown); m.stopped.has(at) {
			t.toTaint = append(t.toTaint, max(0, at-n.first(m.stopped.from, isSilent)))
		}
		if silent := n.first(m.life.to, isSilent); silent < n.life.to && n.life.to != never {
			t.toDelete = append(t.toDelete, n.life.to-silent)
		}
	}
}

func medianAndWorst(times []time.Duration) string {
	if len(times) == 0 {
		return "none"
	}
	slices.Sort(times)
	return fmt.Sprintf("%v, %v", times[len(times)/2].Round(10*time.Millisecond), times[len(times)-1].Round(second))
}

func summary(ours, plain *tally) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tours\tplain\t")
	for _, c := range classes {
		seeds := slices.Sorted(slices.Values(ours.seeds[c]))
		fmt.Fprintf(table, "schedules with: %s\t%d\t%d\t", c, len(seeds), len(plain.seeds[c]))
		if len(seeds) > 0 {
			fmt.Fprint(table, "seeds ", seeds[:min(len(seeds), 12)])
		}
		fmt.Fprintln(table)
	}

	counts := func(name string, ours, plain int) { fmt.Fprintf(table, "%s\t%d\t%d\t\n", name, ours, plain) }
	counts("live servers' Nodes deleted, allowed or not", ours.liveDeletions, plain.liveDeletions)
	counts("Nodes bound to another server, allowed or not", ours.otherBindings, plain.otherBindings)
	counts("Nodes taken over, avoidable or not", ours.takeovers, plain.takeovers)
	for _, cause := range slices.Sorted(maps.Keys(ours.takeoverCauses)) {
		counts("  not under the plain adapter: "+cause, ours.takeoverCauses[cause], 0)
	}
	counts("out-of-service taints", ours.outOfServiceTaints, plain.outOfServiceTaints)
	counts("requests", ours.requests, plain.requests)

	times := func(name string, ours, plain []time.Duration) {
		fmt.Fprintf(table, "time to %s: median, worst\t%s\t%s\t\n", name, medianAndWorst(ours), medianAndWorst(plain))
	}
	times("initialize", ours.toInitialize, plain.toInitialize)
	times("taint", ours.toTaint, plain.toTaint)
	times("delete", ours.toDelete, plain.toDelete)
	table.Flush()
	return text.String()
}
