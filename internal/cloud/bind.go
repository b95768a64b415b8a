package cloud

// This file holds the rules for the server of a node that has no provider ID. A provider ID never
// changes, so the choice cannot be undone.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
)

func (r *Reader) newSearch(q Query, only *store.List[*Server]) *search {
	return &search{Reader: r, query: q, only: only, named: map[string][]*Server{}}
}

// Bind returns the one server that the node may get the provider ID of, from reads that began after
// the query's round. The error wraps [mapper.ErrNotFound] only if those reads could have shown it.
func (r *Reader) Bind(ctx context.Context, q Query) (*Server, error) {
	s := r.newSearch(q, nil)
	server, err := s.bind(ctx)
	if server == nil && err == nil {
		return nil, s.whyNoMatch(ctx)
	}
	return server, err
}

// MatchReused is Bind from a list, if there is a fresh one or reading one pays. It returns nil in any
// doubt. A list can be stale, so a match by name alone must not become a provider ID.
func (r *Reader) MatchReused(ctx context.Context, q Query) *Server {
	list := r.store.ListIfCheaper(ctx, q.Need)
	if list == nil {
		return nil
	}
	server, _ := r.newSearch(q, list).bind(ctx)
	if server == nil {
		return nil
	}
	latest, _ := r.store.Get(r.ScopeOf(server.ID), server.ID.Key(), q.Fresh)
	if latest == nil || latest.State.Ending() {
		return nil
	}
	return latest
}

// RuleOut returns an error with [ErrNoCandidate] if a list of up to maxAge has no match for the node.
// It returns nil if only Bind can tell. It is no evidence for a deletion.
func (r *Reader) RuleOut(ctx context.Context, q Query, maxAge time.Duration) error {
	if !r.CanList || maxAge == 0 {
		return nil
	}
	q.Fresh = store.Fresh{After: r.Invalidated(), Since: time.Now().Add(-maxAge), FromEnd: true}
	list, err := r.store.List(ctx, q.Need)
	if err != nil {
		return fmt.Errorf("ruling out a namesake: %w", err)
	}
	if server, err := r.newSearch(q, list).bind(ctx); server != nil || err != nil {
		return nil
	}
	return noCandidateError{errors.New("no server in a recent list matches")}
}

// bind returns nil and no error if nothing matches.
func (s *search) bind(ctx context.Context) (*Server, error) {
	return s.run(ctx, func(m mapper.Matcher, candidates []*Server) (*Server, error) {
		server, err := s.chooseOne(m, candidates)
		if server != nil && s.only == nil && s.needsDirectRead(ctx, m, server) {
			server, err = s.confirm(ctx, m, server)
		}
		if server == nil {
			return nil, err
		}
		return s.admit(ctx, m, server)
	})
}

// chooseOne lets the system UUID decide among namesakes. Without it, several matches are an error.
func (s *search) chooseOne(m mapper.Matcher, candidates []*Server) (*Server, error) {
	node := s.query.Node
	candidates = slices.DeleteFunc(candidates, func(server *Server) bool {
		if server.HasOtherUUIDThan(node) {
			s.passOver(server, "has another system UUID")
			return true
		}
		return false
	})
	lacksUUID := func(server *Server) bool { return !server.HasUUIDOf(node) }
	if withUUID := slices.DeleteFunc(slices.Clone(candidates), lacksUUID); len(withUUID) > 0 {
		candidates = withUUID
	}

	switch len(candidates) {
	case 0:
		return nil, nil
	case 1:
		return candidates[0], nil
	default:
		ambiguous := &mapper.AmbiguousError{Matcher: m}
		for _, server := range candidates {
			ambiguous.IDs = append(ambiguous.IDs, server.ID)
		}
		return nil, ambiguous
	}
}

// needsDirectRead is true for a match that a list showed by name alone. A stale list can still have
// the server that the node's own has replaced.
func (s *search) needsDirectRead(ctx context.Context, m mapper.Matcher, server *Server) bool {
	node := s.query.Node
	byNameAlone := compares(m) && !server.IsConfirmedBy(node)
	return server.FromList() && byNameAlone || s.IsThin(ctx, node, server)
}

// confirm reads a match by its ID, and applies the same rules to that record.
func (s *search) confirm(ctx context.Context, m mapper.Matcher, listed *Server) (*Server, error) {
	server, _, err := s.Read(ctx, s.query, listed.ID)
	if err != nil && !errors.Is(err, mapper.ErrNotFound) {
		return nil, err
	}
	if err != nil || server.State.Ending() || !matches(m, nodeValues(m, s.query.Node), server.Identity) {
		return nil, fmt.Errorf("%w: its only match is %s, which a direct read does not confirm; "+
			"wait for the cloud's list to catch up", mapper.ErrUnmatched, listed.ID)
	}
	return s.chooseOne(m, []*Server{server})
}

// admit applies the last rules to the one match. It returns nil and no error to try the next matcher.
func (s *search) admit(ctx context.Context, m mapper.Matcher, server *Server) (*Server, error) {
	node := s.query.Node
	if server.State.Halted() && mapper.Reporting(node) && !server.HasUUIDOf(node) {
		return nil, fmt.Errorf("%w: its kubelet is reporting, but the only match by %s, %s, is %s; "+
			"if that is another machine, rename or remove it", mapper.ErrUnmatched, m, server.ID, server.State)
	}
	if back, err := s.IDs.Parse(server.ID.String()); err != nil || !back.Equal(server.ID) {
		return nil, request.Bug(fmt.Sprintf("made the ID %q with another codec than the adapter's", server.ID))
	}

	// The Node would be deleted for a server that Replaced rejects, once it had the provider ID.
	bound := *node
	bound.Spec.ProviderID = server.ID.String()
	err := s.CheckMachine(ctx, &bound, server)
	switch {
	case err == nil:
		return server, nil
	case !errors.As(err, new(*Replaced)):
		return nil, err
	case compares(m):
		return nil, fmt.Errorf("%w: its only match is %s, which the backend takes for another machine; "+
			"check that the server's name and UUID are exactly the node's", mapper.ErrUnmatched, server.ID)
	default:
		s.passOver(server, "was replaced by another machine with its ID")
		return nil, nil
	}
}

// whyNoMatch wraps ErrNotFound only if the search could have shown the node's server.
func (s *search) whyNoMatch(ctx context.Context) error {
	const changeMatchers = "start the kubelet with --provider-id, or change the option matchers"
	node := s.query.Node

	var tried []string
	var used []mapper.Matcher
	for _, m := range s.options.Matchers {
		if values := nodeValues(m, node); len(values) > 0 && (compares(m) || len(s.namedIDs(m)) > 0) {
			tried = append(tried, fmt.Sprintf("%s %q", m, strings.Join(values, ",")))
			used = append(used, m)
		}
	}
	if len(tried) == 0 {
		return unmatched(fmt.Sprint("it has no provider ID, and nothing for the matchers ", s.options.Matchers), changeMatchers)
	}

	text := "no server matches by " + strings.Join(tried, " or ")
	slices.Sort(s.nearMisses)
	if nearMisses := slices.Compact(s.nearMisses); len(nearMisses) > 0 {
		text += " (" + strings.Join(nearMisses[:min(len(nearMisses), 3)], "; ") + ")"
	}

	records := s.recordsRead()
	if err := blocksAbsence(records, node); err != nil {
		return noCandidateError{fmt.Errorf("%s, but %w", text, err)}
	}
	for _, m := range used {
		if doubt := s.whyIncomparable(m, records); doubt != "" {
			return unmatched(text+", but "+doubt, changeMatchers)
		}
	}

	// A host name and its server's name often differ only in a DNS domain.
	if slices.Contains(used, mapper.ByName) && !slices.Contains(used, mapper.ByShortName) {
		candidates, err := s.compare(ctx, mapper.ByShortName, false)
		if err != nil {
			return noCandidateError{err}
		}
		for _, server := range s.eligible(candidates) {
			if !server.HasOtherUUIDThan(node) && !matches(mapper.ByName, nodeValues(mapper.ByName, node), server.Identity) {
				return unmatched(fmt.Sprintf("%s, but %s is named %q", text, server.ID, server.Name),
					"if that is its server, add shortName to the option matchers")
			}
		}
	}
	return Absent(text)
}

func (s *search) recordsRead() []*Server {
	var records []*Server
	for _, named := range s.named {
		records = append(records, named...)
	}
	if s.list == nil {
		return records
	}
	// Only an optional value makes every server of the list matter.
	if slices.Contains(s.options.Matchers, mapper.ByIP) || slices.Contains(s.options.Matchers, mapper.BySystemUUID) {
		return append(records, s.list.Items...)
	}
	return append(records, s.list.Search(brokenTerm)...)
}

// whyIncomparable is empty if every server that the node could be bound to had a value to compare.
func (s *search) whyIncomparable(m mapper.Matcher, records []*Server) string {
	var value string
	var given bool
	switch m {
	case mapper.ByIP:
		value, given = "IP", s.gaveIP.Load()
	case mapper.BySystemUUID:
		value, given = "system UUID", s.gaveUUID.Load()
	default:
		return ""
	}

	if !given && s.list == nil {
		return fmt.Sprintf("that compares a server's %s, and the backend gives none", value)
	}
	for _, server := range records {
		isEligible := server.broken == nil && !server.State.Ending() && s.inCluster(server)
		if isEligible && len(serverValues(m, server.Identity)) == 0 {
			return fmt.Sprintf("that compares a server's %s, and the backend gives none for %s", value, server.ID)
		}
	}
	return ""
}
