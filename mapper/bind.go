package mapper

// This file holds the binding rules: which server a node without a provider ID gets. A provider ID
// never changes, so the choice cannot be undone.

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// ensureOne returns the node's one server. If there is none it returns nil, and a sentence for each
// server that matches and is not eligible.
func (m *Mapper[S]) ensureOne(
	node *v1.Node, s search, candidates []*Server[S],
) (server *Server[S], nearMisses []string, err error) {
	var matches []*Server[S]
	for _, server := range candidates {
		switch {
		case s.matcher.searches() && !s.matcher.matches(s.values, server.Identity):
			// The API's filter is only a hint.
		case server.State.Ending():
			nearMisses = append(nearMisses, fmt.Sprintf("%s is %s", server.ID, server.State))
		case !m.options.inCluster(server.Tags):
			why := fmt.Sprintf("%s lacks the clusterTags %q", server.ID, m.options.ClusterTags)
			nearMisses = append(nearMisses, why)
		default:
			matches = append(matches, server)
		}
	}

	matches = distinct(matches)
	if len(matches) == 0 {
		return nil, nearMisses, nil
	}
	if len(matches) > 1 {
		ambiguous := &AmbiguousError{Matcher: s.matcher}
		for _, server := range matches {
			ambiguous.IDs = append(ambiguous.IDs, server.ID)
		}
		return nil, nil, ambiguous
	}

	server = matches[0]
	if server.State.Halted() && Reporting(node) {
		return nil, nil, fmt.Errorf("%w: its kubelet is reporting, but the only match by %s, %s, is %s; "+
			"if that is another machine, rename or remove it", ErrUnmatched, s.matcher, server.ID, server.State)
	}
	if back, err := m.ids.Parse(server.ID.String()); err != nil || !back.Equal(server.ID) {
		return nil, nil, bugError(fmt.Sprintf("made the ID %q with another codec than the adapter's", server.ID))
	}
	return server, nil, nil
}

// distinct sorts servers by ID, and keeps the first record of each.
func distinct[S any](servers []*Server[S]) []*Server[S] {
	slices.SortStableFunc(servers, func(a, b *Server[S]) int { return strings.Compare(a.ID.Key(), b.ID.Key()) })
	return slices.CompactFunc(servers, func(a, b *Server[S]) bool { return a.ID.Equal(b.ID) })
}
