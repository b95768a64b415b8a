package mapper

import "time"

// A listing is one complete list of servers. It never changes once it is shared.
type listing[S any] struct {
	began          generation
	started, ended time.Time

	servers []*Server[S] // in the cloud's order
	byKey   map[string]*Server[S]
	byValue map[Matcher]map[string][]*Server[S] // by the matcher's index key
	skipped []unreadable
}

// newListing drops repeats: pages shift when servers come and go, so one can show twice.
func newListing[S any](servers []*Server[S], matchers []Matcher) *listing[S] {
	list := &listing[S]{
		byKey:   make(map[string]*Server[S], len(servers)),
		byValue: map[Matcher]map[string][]*Server[S]{},
	}
	for _, server := range servers {
		if key := server.ID.Key(); list.byKey[key] == nil {
			list.byKey[key] = server
			list.servers = append(list.servers, server)
		}
	}
	for _, matcher := range matchers {
		if matcher.searches() {
			list.index(matcher)
		}
	}
	return list
}

func (l *listing[S]) index(matcher Matcher) {
	index := make(map[string][]*Server[S], len(l.servers))
	for _, server := range l.servers {
		for _, value := range matcher.serverValues(server.Identity) {
			if key := matcher.indexKey(value); key != "" {
				index[key] = append(index[key], server)
			}
		}
	}
	l.byValue[matcher] = index
}

// candidates returns the servers that a search may match.
func (l *listing[S]) candidates(s search) []*Server[S] {
	if !s.matcher.searches() {
		if server := l.byKey[s.id.Key()]; server != nil {
			return []*Server[S]{server}
		}
		return nil
	}

	var servers []*Server[S]
	for _, value := range s.values {
		servers = append(servers, l.byValue[s.matcher][s.matcher.indexKey(value)]...)
	}
	return servers
}
