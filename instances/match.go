package instances

// This file looks for a node without a provider ID in every part, and merges the results.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/mapper"
)

// A match is what one part has for a node without a provider ID.
type match struct {
	part   *part
	server *cloud.Server
	err    error
}

// match looks for the server of a node without a provider ID in every part, side by side.
func (e *engine) match(ctx context.Context, s subject, r reading) lookup {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// A part with a small quota comes last, because a match elsewhere spares it a request.
	var first, last []*part
	for _, p := range e.partsFor(s.node) {
		if p.options.NamesakeMaxAge > 0 && len(e.parts) > 1 {
			last = append(last, p)
		} else {
			first = append(first, p)
		}
	}

	l := lookup{node: s.node, began: time.Now(), read: r.began, direct: true}
	var matches []match
	for _, parts := range [][]*part{first, last} {
		hasMatch := slices.ContainsFunc(matches, func(m match) bool { return m.server != nil })
		results := make(chan match, len(parts))
		for _, p := range parts {
			go func() { results <- p.match(ctx, s, r, hasMatch) }()
		}
		for range parts {
			m := <-results
			// A system UUID is unique, so it needs no other part's answer.
			if m.server != nil && m.server.HasUUIDOf(s.node) {
				return l.from(e.merge([]match{m}))
			}
			matches = append(matches, m)
		}
	}

	slices.SortFunc(matches, func(a, b match) int { return slices.Index(e.parts, a.part) - slices.Index(e.parts, b.part) })
	return l.from(e.merge(matches))
}

func (l lookup) from(m match) lookup {
	l.part, l.server, l.err = m.part, m.server, m.err
	l.finding = findingOf(m.server, m.err)
	l.ended = time.Now()
	return l
}

// match searches one part. hasMatch says that another part has a match already.
func (p *part) match(ctx context.Context, s subject, r reading, hasMatch bool) match {
	q := r.query(p, s)

	// An old list can rule out a namesake, or spare the search for a live node that keeps matching nothing.
	var maxAge time.Duration
	if hasMatch {
		maxAge = p.options.NamesakeMaxAge
	} else if s.isAbsent() && mapper.Reporting(s.node) {
		maxAge = min(p.options.NamesakeMaxAge, time.Since(s.absentSince)/2)
	}
	if err := p.reader.RuleOut(ctx, q, maxAge); err != nil {
		if !hasMatch && errors.Is(err, cloud.ErrNoCandidate) {
			err = cloud.Absent(err.Error())
		}
		return match{part: p, err: err}
	}

	// A list can say that a server is still the node's. To make it so takes more than a name.
	isKnown := s.server != nil && !mapper.Uninitialized(s.node)
	if !r.direct && !s.isAbsent() && (isKnown || p.reader.CanConfirm(s.node)) {
		server := p.reader.MatchReused(ctx, q)
		isSame := server != nil && isKnown && server.ID.String() == s.server.ID.String()
		if isSame || server != nil && server.IsConfirmedBy(s.node) && !p.reader.IsThin(ctx, s.node, server) {
			return match{part: p, server: server}
		}
	}
	server, err := p.reader.Bind(ctx, q)
	return match{part: p, server: server, err: err}
}

// merge returns the one result of all parts. It does no I/O.
func (e *engine) merge(matches []match) match {
	var found, failed, inconclusive []match
	for _, m := range matches {
		switch {
		case m.server != nil:
			found = append(found, m)
		case errors.Is(m.err, cloud.ErrNoCandidate):
			inconclusive = append(inconclusive, m)
		case !errors.Is(m.err, mapper.ErrNotFound):
			failed = append(failed, m)
		}
	}

	switch {
	case len(found) > 1:
		var names []string
		for _, m := range found {
			names = append(names, m.server.ID.String()+" in "+m.part.name)
		}
		return match{err: partsDisagree(fmt.Sprintf("servers of %d parts match (%s); rename or remove the others, "+
			"or start the kubelet with --provider-id", len(found), strings.Join(names, ", ")))}
	case len(failed) > 0:
		return failed[0] // That part may have a namesake, so it blocks a match in another.
	case len(found) == 1 && len(e.owners(found[0].server.ID.String())) > 1:
		return match{err: e.overlap(found[0].server.ID.String())}
	case len(found) == 1:
		return found[0]
	case len(inconclusive) > 0:
		return inconclusive[0]
	}
	for _, p := range e.parts {
		if !slices.ContainsFunc(matches, func(m match) bool { return m.part == p }) {
			return match{part: p, err: errExcludedByAPart}
		}
	}
	return matches[0]
}

// errExcludedByAPart is the result for a node that matches nothing, and that a part has not searched for.
var errExcludedByAPart = errors.New("it is left alone because that part excludes it, and no other has its server; " +
	"change that if this CCM should manage it")
