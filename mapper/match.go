package mapper

// This file holds the binding rules: how a node without a provider ID gets exactly
// one server. The choice can never be undone.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/instancekit/instancekit/providerid"
)

func (q *question[S]) match() (*Server[S], error) {
	var tried, dropped []string
	for _, matcher := range q.options.Matchers {
		offered := matcher.offered(q.node)
		id, isID := q.offeredID(matcher, offered)
		if len(offered) == 0 || !matcher.searches() && !isID {
			continue
		}
		var server *Server[S]
		if q.answeredCheaply(q.node.Name, func() bool {
			// The cache can only confirm. Any doubt goes to a direct read.
			server, _, _ = q.ensureOne(matcher, offered, q.cachedCandidates(matcher, offered, id))
			return server != nil
		}) {
			q.log("cache, by "+string(matcher), server)
			return server, nil
		}
		candidates, err := q.readCandidates(matcher, offered, id)
		if err != nil {
			return nil, err
		}
		server, passedOver, err := q.ensureOne(matcher, offered, candidates)
		q.log("direct read by "+string(matcher), server)
		if server != nil {
			q.cache.storeMatch(q.node.UID, matcher, server.ID.Key())
			q.cache.setMissing(q.node.Name, false)
		}
		if server != nil || err != nil {
			return server, err
		}
		tried = append(tried, fmt.Sprintf("%s %q", matcher, strings.Join(offered, ",")))
		dropped = append(dropped, passedOver...)
	}
	if len(tried) == 0 {
		return nil, fmt.Errorf("%w: it has no provider ID, and nothing for the matchers %v; start the kubelet with --provider-id, or change the option matchers", ErrUnmatched, q.options.Matchers)
	}
	q.cache.setMissing(q.node.Name, true)
	text := "no server matches by " + strings.Join(tried, " or ")
	if slices.Sort(dropped); len(dropped) > 0 {
		dropped = slices.Compact(dropped)
		text += " (" + strings.Join(dropped[:min(len(dropped), 3)], "; ") + ")"
	}
	return nil, absentError(text)
}

// ensureOne returns the node's one server, or nil and the near misses.
func (q *question[S]) ensureOne(matcher Matcher, offered []string, candidates []*Server[S]) (_ *Server[S], dropped []string, _ error) {
	var servers []*Server[S]
	for _, server := range candidates {
		switch {
		case matcher.searches() && !matcher.matches(offered, server.Identity): // the API's filter is only a hint
		case server.State.Ending():
			dropped = append(dropped, fmt.Sprintf("%s is %s", server.ID, server.State))
		case !q.options.inCluster(server.Tags):
			dropped = append(dropped, fmt.Sprintf("%s lacks the clusterTags %q", server.ID, q.options.ClusterTags))
		default:
			servers = append(servers, server)
		}
	}
	slices.SortStableFunc(servers, func(a, b *Server[S]) int { return strings.Compare(a.ID.Key(), b.ID.Key()) })
	servers = slices.CompactFunc(servers, func(a, b *Server[S]) bool { return a.ID.Equal(b.ID) })
	if len(servers) == 0 {
		return nil, dropped, nil
	}
	if len(servers) > 1 {
		ambiguous := &AmbiguousError{Matcher: matcher}
		for _, server := range servers {
			ambiguous.IDs = append(ambiguous.IDs, server.ID)
		}
		return nil, nil, ambiguous
	}
	server := servers[0]
	if server.State == StateStopped && Reporting(q.node) {
		return nil, nil, fmt.Errorf("%w: its kubelet is reporting, but the only match by %s, %s, is stopped; if that is another machine, rename or remove it", ErrUnmatched, matcher, server.ID)
	}
	if back, err := q.ids.Parse(server.ID.String()); err != nil || !back.Equal(server.ID) {
		return nil, nil, bugError(fmt.Sprintf("made the ID %q with another codec than the adapter's", server.ID))
	}
	return server, nil, nil
}

// offeredID reads the value of a matcher that does not search.
func (q *question[S]) offeredID(matcher Matcher, offered []string) (providerid.ID, bool) {
	if !matcher.searches() {
		for _, value := range offered {
			if id, err := q.ids.Parse(value); err == nil {
				return id, true
			}
			if id := q.ids.ID(value); id.Err() == nil {
				return id, true
			}
		}
	}
	return providerid.ID{}, false
}

func (q *question[S]) cachedCandidates(matcher Matcher, offered []string, id providerid.ID) []*Server[S] {
	if matcher.searches() {
		return q.cache.candidates(q.node.UID, matcher, offered, q.seen)
	}
	if server := q.cache.server(id.Key(), q.seen); server != nil {
		return []*Server[S]{server}
	}
	return nil
}

// readCandidates uses only reads that began after the question.
func (q *question[S]) readCandidates(matcher Matcher, offered []string, id providerid.ID) ([]*Server[S], error) {
	if !matcher.searches() {
		server, err := q.readID(id)
		if errors.Is(err, ErrNotFound) {
			return nil, nil
		}
		return []*Server[S]{server}, err
	}
	names := []string{q.node.Name}
	if matcher == ByShortName {
		names = slices.Compact(append(names, shortName(q.node.Name)))
	}
	// Only a list shows what a name filter cannot, and only the filter shows what a
	// list omits. Both count towards "exactly one".
	needList := matcher != ByName && q.lister != nil
	var candidates []*Server[S]
	for _, name := range names {
		servers, supported, err := q.readName(name)
		if err != nil {
			return nil, err
		}
		candidates, needList = append(candidates, servers...), needList || !supported
	}
	if needList {
		list, err := q.freshList()
		if err != nil {
			return nil, fmt.Errorf("matching by %s: %w", matcher, err)
		}
		candidates = append(candidates, list.candidates(matcher, offered)...)
	}
	return candidates, nil
}
