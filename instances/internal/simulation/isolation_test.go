package simulation

// This file checks the promise of isolation: a node whose own reads work is initialized or tainted
// within 40 s, and deleted within 120 s, of when a plain adapter would do it, whatever fails for other
// nodes. Only the cloud's throttle may stop everyone, and our own lists must not be its cause.

import (
	"fmt"
	"time"
)

var allowance = [dutyKinds]time.Duration{
	initializeNode: 40 * time.Second,
	taintNode:      40 * time.Second,
	deleteNode:     120 * time.Second,
}

type breach struct {
	kind string // a kind of duty, or "throttle"
	text string
}

// breaches compares a run with the plain adapter's run of the same schedule.
func breaches(o, baseline *outcome) []breach {
	var found []breach
	for _, d := range o.duties {
		if d.wait.length() <= allowance[d.kind] {
			continue
		}

		plainWait := max(baseline.waitFor(d), baseline.unluckyWait(d))
		if d.wait.length() > plainWait+allowance[d.kind] {
			text := fmt.Sprintf("breach: the duty to %s the Node of %s waited %s without excuse, from %s; plain: %s",
				d.kind, d.machine, d.wait.length(), d.wait.from, plainWait)
			found = append(found, breach{kind: d.kind.String(), text: text})
		}
	}

	if len(o.selfInflicted) > 0 {
		text := fmt.Sprintf("breach: lists used up the quota %d times, first at %s; plain was not throttled",
			len(o.selfInflicted), o.selfInflicted[0])
		found = append(found, breach{kind: "throttle", text: text})
	}
	return found
}

// waitFor returns this run's wait for another run's duty, or zero if it had no such duty.
func (o *outcome) waitFor(other *duty) time.Duration {
	var longest time.Duration
	for _, d := range o.duties {
		same := d.kind == other.kind && d.machine.serial == other.machine.serial
		if same && d.from <= other.to && other.from <= d.to {
			longest = max(longest, d.wait.length())
		}
	}
	return longest
}

// unluckyWait returns how long the duty could have stood in line in this run.
//
// Each controller serves one node at a time, so where calls are slow or hang, a node's place in line
// decides its wait, and that place differs between runs by chance. A joining node can be behind every
// other one. The lifecycle loop starts each pass anywhere, so a node can be first in one pass and last
// in the next. Where calls are quick, this is next to nothing.
func (o *outcome) unluckyWait(d *duty) time.Duration {
	// If this run had settled by then, its last calls stand for those that it would have made.
	during := d.wait
	during.from = min(during.from, o.length-d.wait.length())

	if d.kind == initializeNode {
		return o.pass(joinCall, during)
	}
	return 2 * (o.pass(existsCall, during) + o.pass(shutdownCall, during))
}

// pass adds up the slowest such call about each node in that time.
func (o *outcome) pass(kind method, during span) time.Duration {
	slowest := map[string]time.Duration{}
	for _, c := range o.calls {
		if c.method == kind && c.start <= during.to && during.from <= c.end {
			slowest[c.node] = max(slowest[c.node], c.end-c.start)
		}
	}

	var sum time.Duration
	for _, length := range slowest {
		sum += length
	}
	return sum
}
