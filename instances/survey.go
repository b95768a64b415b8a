package instances

// This file reads the servers of a domain's Nodes, once for all the nodes that are missing there.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

const (
	// hedgeDelay is how long a peer's read may hang before the next peer is read as well.
	hedgeDelay = 2 * time.Second
	// peerPatience is how long a check is waited for. A miss can take three, of its domain, its part and
	// its region, and hanging peers must not put off its next read.
	peerPatience = waitingInterval / 3
	// sparePeers stand in for those whose reads fail.
	sparePeers = 8
	// A check that found nothing is reused for half as long as that has been so, within these limits.
	minCheckReuse = 5 * time.Second
	maxCheckReuse = 30 * time.Second
)

// A peerCheck is one attempt to find any Node's own server in a place.
type peerCheck struct {
	// done is closed when the reads have ended or are overdue. Overdue ones go on until stop is called.
	done chan struct{}
	stop context.CancelFunc
	// candidates were ranked at rankedAt.
	candidates []candidate
	rankedAt   time.Time
	// These are set before done is closed. reuseUntil is zero unless the check has found nothing.
	census     census
	ended      time.Time
	reuseUntil time.Time
	// fruitlessSince is the first of the checks in a row that found nothing.
	fruitlessSince time.Time
	// findingTook is how long the last check took that found a server. A slow API gets more patience.
	findingTook time.Duration
}

// changed cuts the reuse of the last check short, because Nodes have come, gone or fallen silent.
func (v *view) changed() {
	if c := v.check; c != nil && c.reuseUntil.After(c.ended.Add(minCheckReuse)) {
		c.reuseUntil = c.ended.Add(minCheckReuse)
	}
}

// survey reports whether the API shows a Node's own server in a place. If not, it returns the census.
func (e *engine) survey(ctx context.Context, at place, m miss) (_ census, seesOwn bool) {
	// A check that was under way may have found a server too early to count, so a second may follow.
	for checks := 0; ; checks++ {
		e.mu.Lock()
		view := at.view()
		c := view.check
		seesOwn := m.seesOwn(view)
		isOver := c != nil && !c.ended.IsZero()
		isReusable := isOver && (time.Now().Before(c.reuseUntil) || checks >= 3)
		if isReusable && checks == 0 && c.census.reportingReplaced && !m.isAnotherMachine {
			// Any server under a peer's ID vouches for a miss, but only if the sight of it is recent.
			isReusable = m.seesAnotherMachine(view)
		}
		if !seesOwn && !isReusable && (c == nil || isOver) {
			c = e.startCheckLocked(ctx, at, m)
		}
		e.mu.Unlock()

		switch {
		case seesOwn:
			return census{}, true
		case isReusable:
			return c.census, false
		}
		select {
		case <-c.done:
		case <-ctx.Done():
			return census{anyReports: true}, false
		}
	}
}

func (e *engine) startCheckLocked(ctx context.Context, at place, m miss) *peerCheck {
	view := at.view()
	now := time.Now()
	c := &peerCheck{done: make(chan struct{}), fruitlessSince: now}
	last := view.check
	view.check = c
	if last != nil {
		last.stop()
		c.findingTook = last.findingTook
		if !last.reuseUntil.IsZero() {
			c.fruitlessSince = last.fruitlessSince
		}
	}

	// Each new miss needs a peer that is read after it, and must not pay for a scan of the domain.
	if last != nil && last.reuseUntil.IsZero() && now.Sub(last.rankedAt) < minCheckReuse {
		c.candidates, c.rankedAt = last.candidates, last.rankedAt
	} else {
		c.candidates, c.rankedAt = e.candidatesLocked(at, at.part.options.Deletion.Witnesses+sparePeers), now
	}
	candidates := slices.Clone(c.candidates)

	// The check is shared, so it goes on when the Node that began it is deleted.
	ctx, c.stop = context.WithCancel(withoutEntry(ctx))
	overdue := time.AfterFunc(max(peerPatience, 2*c.findingTook), func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if c.ended.IsZero() {
			c.foundNothing(e.censusLocked(at))
		}
	})
	go func() {
		defer c.stop()
		defer overdue.Stop()
		found := e.readPeers(ctx, at, m, candidates)

		e.mu.Lock()
		defer e.mu.Unlock()
		if !found && ctx.Err() == nil {
			c.foundNothing(e.censusLocked(at))
			return
		}
		if found {
			c.findingTook = time.Since(now)
		}
		c.census, c.reuseUntil = census{anyReports: true}, time.Time{} // A caller may assume no more.
		c.end()
	}()
	return c
}

// foundNothing ends a check, or gives one that was overdue its last census.
func (c *peerCheck) foundNothing(census census) {
	c.census = census
	if c.ended.IsZero() {
		c.end()
		c.reuseUntil = c.ended.Add(min(max(c.ended.Sub(c.fruitlessSince)/2, minCheckReuse), maxCheckReuse))
	}
}

func (c *peerCheck) end() {
	if c.ended.IsZero() {
		c.ended = time.Now()
		close(c.done)
	}
}

// A candidate is a peer whose server is worth a read.
type candidate struct {
	entry   *entry
	scope   string
	reports bool
	rank    int
}

// candidatesLocked returns up to limit reporting and as many silent peers, the likeliest first.
func (e *engine) candidatesLocked(at place, limit int) []candidate {
	var all []candidate
	for en := range e.membersLocked(at) {
		// A silent node that is missing is read every few seconds anyway.
		c := candidate{entry: en, scope: en.scope, reports: mapper.Reporting(en.node)}
		if en.evidence != nil {
			wasJustMissed := en.evidence.finding == serverMissing && time.Since(en.evidence.lastMiss) < minCheckReuse
			if !c.reports || wasJustMissed {
				continue
			}
		}
		// Each of these makes a peer less likely to be found than all those after it do together.
		wasNotFound := !en.reads.found && (en.status.trouble != nil || !en.reads.triedAt.IsZero())
		for _, doubt := range []bool{en.part == nil, wasNotFound, en.isAnnounced(), !en.reads.found && !c.reports} {
			c.rank *= 2
			if doubt {
				c.rank++
			}
		}
		all = append(all, c)
	}

	slices.SortFunc(all, func(a, b candidate) int {
		byTurn := a.entry.reads.triedAt.Compare(b.entry.reads.triedAt)
		if a.entry.reads.found && b.entry.reads.found {
			byTurn = cmp.Compare(b.entry.reads.last, a.entry.reads.last) // The one that was seen last comes first.
		}
		return cmp.Or(a.rank-b.rank, byTurn, cmp.Compare(a.entry.node.Name, b.entry.node.Name))
	})
	taken := map[bool]int{}
	return slices.DeleteFunc(all, func(c candidate) bool {
		taken[c.reports]++
		return taken[c.reports] > limit
	})
}

// readPeers reads candidates in turn until one's own server is found. It gives up on the reporting
// ones, and on the silent ones, when as many of them were absent as the option Witnesses says.
func (e *engine) readPeers(ctx context.Context, at place, m miss, candidates []candidate) (found bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type result struct {
		candidate
		lookup lookup
	}
	results := make(chan result, len(candidates))
	r := reading{began: store.Now(), class: request.Confirm, fresh: store.Fresh{After: m.seq - 1, Since: m.since}}
	r.direct, r.hurried = m.isAnotherMachine, true
	absent := map[bool]int{}
	running := 0
	for {
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool {
			return absent[c.reports] >= at.part.options.Deletion.Witnesses
		})
		var hedge <-chan time.Time
		if len(candidates) > 0 && ctx.Err() == nil {
			go func(c candidate, r reading) { results <- result{c, e.readPeer(ctx, c, r)} }(candidates[0], r)
			candidates = candidates[1:]
			running++
			hedge = time.After(hedgeDelay)
		} else if running == 0 {
			return false
		}

		select {
		case <-hedge:
		case got := <-results:
			running--
			switch l := got.lookup; {
			case l.finding == readFailed:
				// Some APIs list a server that they refuse to read.
				r.demand = demand{{at.part, got.scope}: sparePeers}
				r.hurried = false
			case e.showsOwn(at, m):
				return true
			default:
				absent[got.reports]++
			}
		}
	}
}

func (e *engine) showsOwn(at place, m miss) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return m.seesOwn(at.view())
}

// readPeer reads a peer's server. What that shows is evidence about the peer, like any other read.
func (e *engine) readPeer(ctx context.Context, c candidate, r reading) lookup {
	e.mu.Lock()
	s := c.entry.subject()
	c.entry.reads.triedAt = time.Now()
	c.entry.reads.found = false
	isOurs := c.entry.refusal == nil
	e.mu.Unlock()
	if !isOurs {
		return lookup{finding: readFailed}
	}

	l := e.lookUp(ctx, s, r)
	if c.reports {
		l = e.withSearch(ctx, c.entry, l, s, r) // It may have been taken over.
	}
	if ctx.Err() != nil {
		return lookup{finding: readFailed}
	}
	if l.finding != readFailed {
		e.record(c.entry, l, peers{}, nil)
	}
	return l
}
