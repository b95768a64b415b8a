package mapper

import "time"

// The planner chooses between a direct read and a list, after a miss in the cache.
// A list costs its pages and serves every server; direct reads cost one request for
// each server that is asked about. It is a pure function: the cache keeps the counts.

// A loop is a kind of demand, counted apart from the others.
type loop int

const (
	sweepLoop loop = iota // metadata for every node, every 5 minutes
	pollLoop              // the lifecycle loop, every 5 seconds
	joinLoop              // nodes that are not initialized yet
)

// demandWindow covers two rounds of each loop.
var demandWindow = [...]time.Duration{sweepLoop: 11 * time.Minute, pollLoop: 10 * time.Second, joinLoop: 10 * time.Second}

const (
	assumedPages = 8 // until a list tells
	listRetry    = 30 * time.Second
	joinSpacing  = 5 * time.Second
)

// An outlook is what the planner knows.
type outlook struct {
	loop         loop
	demand       int  // distinct servers that the loop asked for lately, hits included
	pages        int  // in the last complete list
	haveList     bool // a usable list is cached, and did not help
	listing      bool // a usable list is under way
	sinceList    time.Duration
	sinceFailure time.Duration // of a list
}

// plan says whether to list, and how long to wait first.
func plan(o outlook) (list bool, wait time.Duration) {
	switch {
	case o.haveList, o.sinceFailure < listRetry, o.demand <= breakEven(o.loop, o.pages):
		return false, 0
	case o.loop == joinLoop && !o.listing:
		// Each joining node needs a list newer than itself. Waiting gathers them.
		return true, max(joinSpacing-o.sinceList, 0)
	default:
		return true, 0
	}
}

// breakEven is the demand at which lists cost as much as direct reads.
func breakEven(l loop, pages int) int {
	if l == joinLoop {
		return pages * int(demandWindow[joinLoop]/joinSpacing)
	}
	return pages
}
