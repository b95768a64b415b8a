package mapper

// This file finds the candidates for a node that has no provider ID. bind.go chooses among them.

import (
	"cmp"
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

// op returns the costliest call that a direct read for the search makes.
func (s search) op() Op {
	switch {
	case s.matcher == ByName:
		return OpLookupByName
	case s.matcher.searches():
		return OpList
	default:
		return OpLookupByID
	}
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
				searches = append(searches, search{matcher: matcher, values: []string{value}, id: id})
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
		why := fmt.Sprint("it has no provider ID, and nothing for the matchers ", l.options.Matchers)
		return nil, unmatchedError(why)
	}

	var nearMisses []string
	for at, s := range searches {
		server, passedOver, err := l.search(s, searches[at+1:])
		if err != nil {
			return nil, err
		}
		if server != nil {
			err = l.confirmMatch(s, server)
			if !errors.Is(err, ErrReplaced) {
				return server, err
			}
			passedOver = []string{err.Error()}
		}
		nearMisses = append(nearMisses, passedOver...)
	}

	l.setMissing(l.node.Name, true)
	return nil, l.noMatchError(searches, nearMisses)
}

// search returns what ensureOne does, from the cache or else from a direct read.
func (l *lookup[S]) search(s search, later []search) (*Server[S], []string, error) {
	if started := l.nextSearch; started != nil {
		l.nextSearch = nil
		candidates, err := l.await(started)
		return l.chooseDirectly(s, candidates, err)
	}

	fromCache := func(now time.Time) *Server[S] { return l.cachedMatch(now, s) }
	if server := l.fromCacheOrList(l.node.Name, s.op(), fromCache); server != nil {
		l.log("cache, by "+string(s.matcher), server)
		return server, nil, nil
	}
	if l.purpose == Cached {
		return nil, nil, errNotCached
	}

	if len(later) > 0 && l.isWorthReadingAhead(s, later[0]) {
		l.nextSearch = l.startAhead(func(l *lookup[S]) (page[S], error) { return l.readCandidates(later[0]) })
	}
	candidates, err := l.readCandidates(s)
	return l.chooseDirectly(s, candidates, err)
}

// isWorthReadingAhead reports whether next is for the first label of a name whose whole, in s, is
// seldom a server's ID.
func (l *lookup[S]) isWorthReadingAhead(s, next search) bool {
	if s.matcher != ByNameAsID || next.matcher != ByNameAsID || !l.client.sender.supports(OpLookupByID) {
		return false
	}
	return !l.mayUseCache() || l.cachedMatch(time.Now(), next) == nil
}

// chooseDirectly is ensureOne for the result of a direct read.
func (l *lookup[S]) chooseDirectly(s search, candidates page[S], err error) (*Server[S], []string, error) {
	if err == nil {
		err = blocksBinding(candidates.skipped, l.node, s.matcher)
	}
	if err != nil {
		return nil, nil, err
	}
	server, nearMisses, err := l.ensureOne(l.node, s, candidates.servers)
	l.log("direct read by "+string(s.matcher), server)

	var ambiguous *AmbiguousError
	if errors.As(err, &ambiguous) {
		l.pending.setAmbiguous(l.node.UID)
	}
	if server != nil {
		l.pending.setMatch(l.node.UID, directMatch{matcher: s.matcher, key: server.ID.Key(), at: time.Now()})
		l.setMissing(l.node.Name, false)
	}
	return server, nearMisses, err
}

// cachedMatch can only confirm a match. In any doubt it returns nil, and a direct read decides.
func (l *lookup[S]) cachedMatch(now time.Time, s search) *Server[S] {
	var candidates []*Server[S]
	for _, key := range l.cachedCandidateKeys(now, s) {
		server := l.cache.get(now, key, l.freshness())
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
	if last := l.joining.lastMatch; last.matcher == s.matcher && now.Sub(last.at) < l.options.MaxStaleness {
		keys = append(keys, last.key)
	}
	if l.joining.ambiguous && len(keys) == 0 {
		return nil
	}

	if list := l.cache.getList(now, l.freshness()); list != nil {
		if blocksBinding(list.skipped, l.node, s.matcher) != nil {
			return nil
		}
		for _, server := range list.candidates(s) {
			keys = append(keys, server.ID.Key())
		}
	}
	return keys
}

// readCandidates uses only reads that began after the look-up did.
func (l *lookup[S]) readCandidates(s search) (page[S], error) {
	if !s.matcher.searches() {
		server, err := l.readByID(s.id)
		if errors.Is(err, ErrNotFound) {
			return page[S]{}, nil
		}
		if errors.Is(err, errUnreadable) {
			// That forbids absence, but a later search may still find the server.
			return page[S]{skipped: l.ownList.skipped}, nil
		}
		return page[S]{servers: []*Server[S]{server}}, err
	}

	// Only a list shows what a name filter cannot, and only the filter shows what a list omits.
	// Both count towards "exactly one".
	candidates, err := l.readNames(s.matcher)
	lacksFilter := errors.Is(err, errors.ErrUnsupported)
	if err != nil && !lacksFilter {
		return page[S]{}, err
	}
	needsList := lacksFilter || s.op() == OpList && l.client.canList()
	if !needsList {
		return candidates, nil
	}

	list, err := l.readList()
	if err != nil {
		return page[S]{}, fmt.Errorf("matching by %s: %w", s.matcher, err)
	}
	candidates.servers = slices.Concat(candidates.servers, list.candidates(s))
	candidates.skipped = slices.Concat(candidates.skipped, list.skipped)
	return candidates, nil
}

// readNames reads the servers with the node's name, and for ByShortName those with its first label
// too. With errors.ErrUnsupported it returns those that the backend could read.
func (l *lookup[S]) readNames(matcher Matcher) (page[S], error) {
	short := shortName(l.node.Name)
	if matcher != ByShortName || short == l.node.Name {
		return l.readByName(l.node.Name)
	}

	started := l.startAhead(func(l *lookup[S]) (page[S], error) { return l.readByName(short) })
	byWhole, err := l.readByName(l.node.Name)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return page[S]{}, err
	}
	byShort, shortErr := l.await(started)
	return page[S]{
		servers: slices.Concat(byWhole.servers, byShort.servers),
		skipped: slices.Concat(byWhole.skipped, byShort.skipped),
	}, cmp.Or(shortErr, err)
}
