package instances

// This file looks for a node without a provider ID in all the parts of a Combined. The node gets one
// back-off, one decision and one event.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

// A searchResult is what one part has found for a node.
type searchResult struct {
	part Part
	// excluded is set if the part leaves the node alone, and then nothing else is.
	excluded *Decision
	// serverID is set if a server matches.
	serverID string
	err      error
	// observe and complete go on as the part would on its own.
	observe  func() observation
	complete func(Decision) answer
}

// hasNoCandidate reports whether the part has nothing that could be the node's server.
func (r searchResult) hasNoCandidate() bool {
	return r.excluded != nil || errors.Is(r.err, mapper.ErrNotFound) || errors.Is(r.err, mapper.ErrNoCandidate)
}

func (r searchResult) matches() bool { return r.serverID != "" }

// A shortcut lets a part with NamesakeMaxAge use an older list in place of a search. Neither kind
// can lead to a deletion.
type shortcut struct {
	// anotherMatched says that only a namesake has to be ruled out.
	anotherMatched bool
	// stuckFor is set for a node that has matched nothing for this long, and whose kubelet reports.
	stuckFor time.Duration
}

var (
	errRuledOut     = fmt.Errorf("%w in a recent list", mapper.ErrNoCandidate)
	errStillNoMatch = fmt.Errorf("no server in a recent list matches: %w", mapper.ErrNotFound)
)

// takeShortcut returns nil if the part has to search after all.
func (i *Instances[S]) takeShortcut(ctx context.Context, in inquiry, s shortcut) error {
	maxAge, result := i.options.NamesakeMaxAge, errRuledOut
	if !s.anotherMatched {
		maxAge, result = min(maxAge, s.stuckFor/2), errStillNoMatch
	}
	if maxAge == 0 {
		return nil
	}

	ruledOut, err := i.mapper.RulesOut(ctx, in.node, maxAge)
	if ruledOut {
		return result
	}
	return err
}

func (i *Instances[S]) searchesLast() bool { return i.options.NamesakeMaxAge > 0 }

func (i *Instances[S]) search(ctx context.Context, in inquiry, s shortcut) searchResult {
	if by := i.exclusion(in.node); by != "" {
		d := excluded(in.node, by)
		return searchResult{excluded: &d}
	}

	var server mapper.Server[S]
	err := i.takeShortcut(ctx, in, s)
	if err == nil {
		server, err = i.mapper.Find(ctx, in.node, in.purpose())
	}
	return searchResult{
		serverID: server.ID.String(),
		err:      err,
		observe:  func() observation { return i.observe(ctx, in, &server, err) },
		complete: func(d Decision) answer { return i.complete(ctx, in, &server, d) },
	}
}

// unboundNodes answers for the nodes without a provider ID.
type unboundNodes struct{ *Combined }

func (c unboundNodes) answer(ctx context.Context, in inquiry) answer {
	a := c.decide(ctx, in)
	if a.Verdict == "" {
		return a
	}
	at := slices.IndexFunc(c.parts, func(p Part) bool { return p.name == a.Part })
	c.parts[max(at, 0)].reporter.decision(ctx, in, a.Decision)
	return a
}

func (c unboundNodes) decide(ctx context.Context, in inquiry) answer {
	if in.tracker.cacheOn && !in.direct {
		if !in.onlyCached && in.tracker.acquire(ctx, in.state) {
			defer in.tracker.release(in.state)
		}
		if last, ok := in.tracker.backingOff(in); ok {
			return answer{Decision: last}
		}
	}
	if in.onlyCached {
		return answer{}
	}

	results := c.searchAll(ctx, in)
	if !slices.ContainsFunc(results, func(r searchResult) bool { return !errors.Is(r.err, mapper.ErrNotFound) }) {
		return answer{Decision: c.judgeAbsence(in, results)}
	}

	chosen := choose(results)
	if chosen.excluded != nil {
		in.tracker.dropHold(in)
		return answer{Decision: inPart(chosen.part, *chosen.excluded)}
	}
	o := chosen.observe()
	o.result = inPart(chosen.part, o.result)
	if d, ambiguous := c.ambiguity(in, results); ambiguous {
		o.finding = readFailed
		o.result = d
		o.end = in.start
	}

	// A hit or an error in one part is one for all, so it resets the evidence of each.
	for _, p := range c.parts {
		p.tracker.applyRules(in.of(p.tracker), &o)
	}
	d := in.tracker.record(in, &o, ruling{})
	if !d.found() {
		return answer{Decision: d}
	}
	a := chosen.complete(d)
	a.Part = chosen.part.name
	return a
}

// searchAll asks the parts side by side. Those with a small quota come last, because a match
// elsewhere spares them a request.
func (c unboundNodes) searchAll(ctx context.Context, in inquiry) []searchResult {
	var s shortcut
	if mapper.Reporting(in.node) {
		s.stuckFor = in.tracker.heldFor(in)
	}

	results := make([]searchResult, len(c.parts))
	for _, last := range []bool{false, true} {
		s.anotherMatched = slices.ContainsFunc(results, searchResult.matches)
		var searches sync.WaitGroup
		for at, p := range c.parts {
			if p.adapter.searchesLast() == last {
				searches.Go(func() {
					results[at] = p.adapter.search(ctx, in.of(p.tracker), s)
					results[at].part = p
				})
			}
		}
		searches.Wait()
	}
	return results
}

// choose returns the result that decides, when not every part has proved absence.
func choose(results []searchResult) searchResult {
	for _, decides := range []func(searchResult) bool{
		// A part that has failed may have a namesake, so it blocks a match in another.
		func(r searchResult) bool { return !r.matches() && !r.hasNoCandidate() },
		searchResult.matches,
		func(r searchResult) bool { return errors.Is(r.err, mapper.ErrNoCandidate) },
	} {
		if at := slices.IndexFunc(results, decides); at >= 0 {
			return results[at]
		}
	}
	return results[slices.IndexFunc(results, func(r searchResult) bool { return r.excluded != nil })]
}

// ambiguity refuses matches in several parts, and a match whose ID another part would claim too.
func (c unboundNodes) ambiguity(in inquiry, results []searchResult) (Decision, bool) {
	var matches []string
	var serverID string
	for _, r := range results {
		if r.matches() {
			matches = append(matches, r.serverID+" in "+r.part.name)
			serverID = r.serverID
		}
	}

	switch {
	case len(matches) > 1:
		text := fmt.Sprintf("servers of %d parts match (%s); rename or remove the others, "+
			"or start the kubelet with --provider-id", len(matches), strings.Join(matches, ", "))
		return newDecision(in.node, Unknown, ReasonAmbiguousMatch, text), true
	case len(matches) == 1 && len(c.owners(serverID)) > 1:
		return c.overlap(in.node, serverID), true
	default:
		return Decision{}, false
	}
}

// judgeAbsence lets each part apply its own rules, with its own witnesses. One hold keeps the Node.
func (c unboundNodes) judgeAbsence(in inquiry, results []searchResult) Decision {
	var decisive observation
	var verdict ruling
	for at, r := range results {
		o := r.observe()
		o.result = inPart(r.part, o.result)
		ruling := r.part.tracker.applyRules(in.of(r.part.tracker), &o)
		if at == 0 || keepsLonger(ruling, verdict) {
			decisive, verdict = o, ruling
		}
	}
	return in.tracker.record(in, &decisive, verdict)
}

// keepsLonger prefers any hold to a deletion, and any other hold to one that only counts misses.
func keepsLonger(a, b ruling) bool {
	return !a.gone && (b.gone || b.held == ReasonConfirmingAbsence && a.held != ReasonConfirmingAbsence)
}

// inPart says in a decision which part it came from.
func inPart(p Part, d Decision) Decision {
	d.Part = p.name
	if node, rest, ok := strings.Cut(d.Message, `": `); ok && !d.found() {
		d.Message = node + `": in the part ` + p.name + ", " + rest
	}
	return d
}
