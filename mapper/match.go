package mapper

// This file finds the candidates for a node that has no provider ID. bind.go chooses among them.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// A search is one matcher, and what a node has for it.
type search struct {
	matcher Matcher
	values  []string
	id      providerid.ID // for a matcher that reads the server's ID from the node
}

func (s search) String() string {
	return fmt.Sprintf("%s %q", s.matcher, strings.Join(s.values, ","))
}

// searches returns the ways to find a node's server, in order.
func (m *Mapper[S]) searches(node *v1.Node) []search {
	var searches []search
	for _, matcher := range m.options.Matchers {
		values := matcher.nodeValues(node)
		if matcher.searches() {
			if len(values) > 0 {
				searches = append(searches, search{matcher: matcher, values: values})
			}
			continue
		}
		for _, value := range values {
			if id := m.asID(value); id.Err() == nil {
				searches = append(searches, search{matcher: matcher, values: values, id: id})
				break
			}
		}
	}
	return searches
}

// asID reads a whole provider ID, or else a server's bare ID.
func (m *Mapper[S]) asID(value string) providerid.ID {
	if id, err := m.ids.Parse(value); err == nil {
		return id
	}
	return m.ids.ID(value)
}

// match runs the searches until one finds something.
func (l *lookup[S]) match() (*Server[S], error) {
	searches := l.searches(l.node)
	if len(searches) == 0 {
		return nil, fmt.Errorf("%w: it has no provider ID, and nothing for the matchers %v; "+
			"start the kubelet with --provider-id, or change the option matchers", ErrUnmatched, l.options.Matchers)
	}

	var nearMisses []string
	for _, s := range searches {
		server := l.fromCacheOrList(l.node.Name, func(now time.Time) *Server[S] { return l.cachedMatch(now, s) })
		if server != nil {
			l.log("cache, by "+string(s.matcher), server)
			return server, nil
		}

		candidates, err := l.readCandidates(s)
		if err != nil {
			return nil, err
		}
		server, passedOver, err := l.ensureOne(l.node, s, candidates)
		l.log("direct read by "+string(s.matcher), server)
		if err != nil {
			return nil, err
		}
		if server != nil {
			l.pending.setMatch(l.node.UID, directMatch{matcher: s.matcher, key: server.ID.Key(), at: time.Now()})
			l.setMissing(l.node.Name, false)
			return server, nil
		}
		nearMisses = append(nearMisses, passedOver...)
	}

	l.setMissing(l.node.Name, true)
	return nil, noMatchError(searches, nearMisses)
}

func noMatchError(searches []search, nearMisses []string) error {
	var tried []string
	for _, s := range searches {
		tried = append(tried, s.String())
	}
	text := "no server matches by " + strings.Join(tried, " or ")

	slices.Sort(nearMisses)
	nearMisses = slices.Compact(nearMisses)
	if len(nearMisses) > 0 {
		text += " (" + strings.Join(nearMisses[:min(len(nearMisses), 3)], "; ") + ")"
	}
	return absentError(text)
}

// cachedMatch can only confirm a match. In any doubt it returns nil, and a direct read decides.
func (l *lookup[S]) cachedMatch(now time.Time, s search) *Server[S] {
	var candidates []*Server[S]
	for _, key := range l.cachedCandidateKeys(now, s) {
		server := l.cache.get(now, key, l.joining.firstSeen)
		if server == nil {
			return nil
		}
		candidates = append(candidates, server)
	}
	server, _, _ := l.ensureOne(l.node, s, candidates)
	return server
}

// cachedCandidateKeys uses only reads that would have shown every match: a list, or this node's own
// last search. A server that is cached by chance could have a namesake that is not.
func (l *lookup[S]) cachedCandidateKeys(now time.Time, s search) []string {
	if !s.matcher.searches() {
		return []string{s.id.Key()}
	}

	var keys []string
	if list := l.cache.getList(now, l.joining.firstSeen); list != nil {
		for _, server := range list.candidates(s) {
			keys = append(keys, server.ID.Key())
		}
	}
	if last := l.joining.lastMatch; last.matcher == s.matcher && now.Sub(last.at) < l.options.MaxStaleness {
		keys = append(keys, last.key)
	}
	return keys
}

// readCandidates uses only reads that began after the look-up did.
func (l *lookup[S]) readCandidates(s search) ([]*Server[S], error) {
	if !s.matcher.searches() {
		server, err := l.readByID(s.id)
		if errors.Is(err, ErrNotFound) {
			return nil, nil
		}
		return []*Server[S]{server}, err
	}

	names := []string{l.node.Name}
	if s.matcher == ByShortName {
		names = slices.Compact(append(names, shortName(l.node.Name)))
	}

	// Only a list shows what a name filter cannot, and only the filter shows what a list omits.
	// Both count towards "exactly one".
	needsList := s.matcher != ByName && l.client.canList()
	var candidates []*Server[S]
	for _, name := range names {
		servers, err := l.readByName(name)
		if errors.Is(err, errors.ErrUnsupported) {
			needsList = true
		} else if err != nil {
			return nil, err
		}
		candidates = append(candidates, servers...)
	}
	if !needsList {
		return candidates, nil
	}

	list, err := l.readList()
	if err != nil {
		return nil, fmt.Errorf("matching by %s: %w", s.matcher, err)
	}
	return append(candidates, list.candidates(s)...), nil
}
