package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A tally adds up the runs of one adapter.
type tally struct {
	// These count schedules.
	schedules, wrongDeletion, wrongBinding, unsettled int
	breached, breachedWithoutCache                    int
	breachedBy                                        map[string]int

	outOfServiceTaints, wrongTaints int

	liveNodesDeleted int
	requests         int
	slowestToSettle  time.Duration

	// delays has the whole time of each duty that was done.
	delays [dutyKinds][]time.Duration
	// waits has the time without excuse of each duty that had any, done or not.
	waits [dutyKinds][]time.Duration
}

func (n *tally) add(s *schedule, o *outcome, found []breach) {
	n.schedules++
	n.wrongDeletion += min(len(o.wrongDeletions), 1)
	n.wrongBinding += min(len(o.wrongBindings), 1)
	n.unsettled += min(len(o.unsettled), 1)
	n.addBreaches(s, found)

	n.liveNodesDeleted += len(o.wrongDeletions)
	n.outOfServiceTaints += o.outOfServiceTaints
	n.wrongTaints += len(o.wrongTaints)
	n.requests += o.requests
	if len(o.unsettled) == 0 {
		n.slowestToSettle = max(n.slowestToSettle, o.settledIn)
	}

	for _, d := range o.duties {
		if d.done {
			n.delays[d.kind] = append(n.delays[d.kind], d.length())
		}
		if d.wait != (span{}) {
			n.waits[d.kind] = append(n.waits[d.kind], d.wait.length())
		}
	}
}

func (n *tally) addBreaches(s *schedule, found []breach) {
	if len(found) == 0 {
		return
	}

	n.breached++
	if !s.cache {
		n.breachedWithoutCache++
	}

	if n.breachedBy == nil {
		n.breachedBy = map[string]int{}
	}
	seen := map[string]bool{}
	for _, b := range found {
		if !seen[b.kind] {
			seen[b.kind] = true
			n.breachedBy[b.kind]++
		}
	}
}

func (n *tally) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "of %d schedules:\n", n.schedules)
	fmt.Fprintf(&text, "  %d deleted a live Node (%d Nodes in all)\n", n.wrongDeletion, n.liveNodesDeleted)
	fmt.Fprintf(&text, "  %d bound a Node wrongly\n", n.wrongBinding)
	fmt.Fprintf(&text, "  %d did not settle; the others took up to %s\n",
		n.unsettled, n.slowestToSettle.Round(time.Second))
	fmt.Fprintf(&text, "  %d breached isolation (%d of them without the cache); by kind: %v\n",
		n.breached, n.breachedWithoutCache, n.breachedBy)
	fmt.Fprintf(&text, "  %d out-of-service taints, %d objections\n", n.outOfServiceTaints, n.wrongTaints)
	fmt.Fprintf(&text, "  %d requests\n", n.requests)

	for kind := range dutyKinds {
		fmt.Fprintf(&text, "  %-10s  from due to done: %s\n", kind, summarize(n.delays[kind]))
		fmt.Fprintf(&text, "  %-10s  without excuse:   %s\n", "", summarize(n.waits[kind]))
	}
	return text.String()
}

func summarize(times []time.Duration) string {
	if len(times) == 0 {
		return "none"
	}

	sorted := slices.Sorted(slices.Values(times))
	percentile := func(p int) time.Duration { return sorted[(len(sorted)-1)*p/100].Round(10 * time.Millisecond) }
	return fmt.Sprintf("%d duties, median %s, 99th percentile %s, longest %s",
		len(sorted), percentile(50), percentile(99), percentile(100))
}
