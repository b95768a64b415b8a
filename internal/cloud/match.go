package cloud

// This file finds the servers that the matchers give for a node. bind.go has the rules for choosing one.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A search runs the matchers for one node. They share its reads.
type search struct {
	*Reader
	query Query
	// only, if set, is taken for the whole cloud, and nothing is read.
	only *store.List[*Server]
	// skip, if set, is a server that is known to be missing, and need not be read.
	skip providerid.ID

	list  *store.List[*Server]
	named map[string][]*Server
	// nearMisses has a sentence for each server that matched, and could not be the node's.
	nearMisses []string
}

// run calls choose with the candidates of each matcher in turn, until it returns a server or an error.
func (s *search) run(ctx context.Context, choose func(mapper.Matcher, []*Server) (*Server, error)) (*Server, error) {
	for _, m := range s.options.Matchers {
		var attempts [][]*Server
		var err error
		if compares(m) {
			attempts = make([][]*Server, 1)
			attempts[0], err = s.compare(ctx, m, m != mapper.ByName)
		} else {
			attempts, err = s.readNamedIDs(ctx, m)
		}
		if err != nil {
			return nil, err
		}

		for _, candidates := range attempts {
			if server, err := choose(m, s.eligible(candidates)); server != nil || err != nil {
				return server, err
			}
		}
	}
	return nil, nil
}

// compare returns the servers that match by name, IP or system UUID.
//
// Only a list shows what a name filter cannot, and only the filter shows what a list omits. Both count
// towards "exactly one".
func (s *search) compare(ctx context.Context, m mapper.Matcher, needsList bool) ([]*Server, error) {
	node := s.query.Node
	values := nodeValues(m, node)
	if len(values) == 0 {
		return nil, nil
	}

	var records []*Server
	if s.only == nil {
		var err error
		records, err = s.readNames(ctx, m)
		lacksFilter := errors.Is(err, errors.ErrUnsupported)
		if err != nil && !lacksFilter {
			return nil, err
		}
		if s.list == nil && (lacksFilter || needsList && s.CanList) {
			if s.list, err = s.freshList(ctx, s.query); err != nil {
				return nil, fmt.Errorf("matching by %s: %w", m, err)
			}
		}
	}
	if list := cmp.Or(s.only, s.list); list != nil {
		records = append(records, list.Search(brokenTerm)...)
		for _, value := range values {
			records = append(records, list.Search(term(m, value))...)
		}
	}

	if err := blocksBinding(records, node, m); err != nil {
		return nil, err
	}
	// The API's filter is only a hint.
	return slices.DeleteFunc(records, func(record *Server) bool {
		return record.broken != nil || !matches(m, values, record.Identity)
	}), nil
}

// readNames reads the records with the node's name, and for ByShortName those with its first label
// too. With errors.ErrUnsupported it returns those that the backend could read.
func (s *search) readNames(ctx context.Context, m mapper.Matcher) ([]*Server, error) {
	names := []string{s.query.Node.Name}
	if m == mapper.ByShortName {
		names = slices.Compact(append(names, shortName(names[0])))
	}
	results, errs := sideBySide(names, func(name string) ([]*Server, error) {
		if records, ok := s.named[name]; ok {
			return records, nil
		}
		return s.readByName(ctx, s.query, name)
	})

	var unsupported error
	for i, err := range errs {
		switch {
		case err == nil:
			s.named[names[i]] = results[i]
		case errors.Is(err, errors.ErrUnsupported):
			unsupported = err
		default:
			return nil, err
		}
	}
	return slices.Concat(results...), unsupported
}

// readNamedIDs reads the servers whose IDs a matcher takes from the node. Each is an attempt of its
// own, as the whole name comes before its first label.
func (s *search) readNamedIDs(ctx context.Context, m mapper.Matcher) ([][]*Server, error) {
	ids := s.namedIDs(m)
	reads, stopReads := context.WithCancel(ctx)
	defer stopReads()
	var hasFirst bool
	servers, errs := sideBySide(ids, func(id providerid.ID) (*Server, error) {
		if s.only != nil {
			server, _ := s.only.Get(id.Key())
			return server, nil
		}
		server, _, err := s.Read(reads, s.query, id)
		if id.Equal(ids[0]) && err == nil && s.isSure(ctx, server) {
			hasFirst = true
			stopReads()
		}
		return server, err
	})
	if hasFirst {
		return [][]*Server{servers[:1]}, nil
	}

	var attempts [][]*Server
	for i, err := range errs {
		switch {
		case servers[i] != nil:
			attempts = append(attempts, servers[i:i+1])
		case errors.Is(err, errBrokenRecord):
			// That forbids absence, but a later matcher may still find the server.
			if s.list, err = s.freshList(ctx, s.query); err != nil {
				return nil, err
			}
		case err != nil && !errors.Is(err, mapper.ErrNotFound):
			return nil, err
		}
	}
	return attempts, nil
}

// isSure reports whether no rule will pass a server over, so that the next attempt is not needed.
func (s *search) isSure(ctx context.Context, server *Server) bool {
	bound := *s.query.Node
	bound.Spec.ProviderID = server.ID.String()
	return !server.State.Ending() && s.inCluster(server) && s.CheckMachine(ctx, &bound, server) == nil
}

// namedIDs reads each of the node's values as a whole provider ID, or else as a server's bare ID.
func (s *search) namedIDs(m mapper.Matcher) []providerid.ID {
	var ids []providerid.ID
	for _, value := range nodeValues(m, s.query.Node) {
		id, err := s.IDs.Parse(value)
		if err != nil {
			id = s.IDs.ID(value)
		}
		if id.Err() == nil && !id.Equal(s.skip) && !slices.ContainsFunc(ids, id.Equal) {
			ids = append(ids, id)
		}
	}
	return ids
}

// eligible returns the live servers of the cluster among the candidates, sorted by ID and each once.
func (s *search) eligible(candidates []*Server) []*Server {
	slices.SortStableFunc(candidates, func(a, b *Server) int { return strings.Compare(a.ID.Key(), b.ID.Key()) })
	candidates = slices.CompactFunc(candidates, func(a, b *Server) bool { return a.ID.Equal(b.ID) })

	return slices.DeleteFunc(candidates, func(server *Server) bool {
		switch {
		case server.State.Ending():
			s.passOver(server, "is "+server.State.String())
		case !s.inCluster(server):
			s.passOver(server, fmt.Sprintf("lacks the clusterTags %q", s.options.ClusterTags))
		default:
			return false
		}
		return true
	})
}

func (s *search) passOver(server *Server, why string) {
	s.nearMisses = append(s.nearMisses, server.ID.String()+" "+why)
}

func (r *Reader) inCluster(server *Server) bool {
	has := func(tag string) bool {
		key, want, exact := strings.Cut(tag, "=")
		value, ok := server.Tags[key]
		return ok && (!exact || value == want)
	}
	tags := r.options.ClusterTags
	if r.options.AnyClusterTag && len(tags) > 0 {
		return slices.ContainsFunc(tags, has)
	}
	return !slices.ContainsFunc(tags, func(tag string) bool { return !has(tag) })
}

// sideBySide reads the forms of a name at once, so that they cost one round trip.
func sideBySide[K, V any](keys []K, read func(K) (V, error)) ([]V, []error) {
	values := make([]V, len(keys))
	errs := make([]error, len(keys))
	var reads sync.WaitGroup
	for i, key := range keys {
		reads.Go(func() { values[i], errs[i] = read(key) })
	}
	reads.Wait()
	return values, errs
}
