package cloud

import (
	"context"
	"errors"
	"slices"

	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Namesakes returns the live servers other than own that the matchers find for the query's node.
//
// Unless direct is set, a list that shows none is believed, though it has only the query's scope. What a
// list does show is read again, since a stale one may have a server that is long gone.
func (r *Reader) Namesakes(ctx context.Context, q Query, own providerid.ID, direct bool) ([]*Server, error) {
	if !direct {
		if list := r.store.ListIfCheaper(ctx, q.Need); list != nil {
			if others, err := r.others(ctx, q, list, own); len(others) == 0 {
				return nil, err
			}
		}
	}

	q.Scope = ""
	others, err := r.others(ctx, q, nil, own)
	var confirmed []*Server
	for _, server := range others {
		if server.FromList() || r.IsThin(ctx, q.Node, server) {
			server, _, err = r.Read(ctx, q, server.ID)
		}
		switch {
		case errors.Is(err, mapper.ErrNotFound):
			err = nil
		case err != nil:
			return nil, err
		case !server.State.Ending():
			confirmed = append(confirmed, server)
		}
	}
	return confirmed, err
}

// others returns what the first matcher finds that finds another server than own.
func (r *Reader) others(ctx context.Context, q Query, only *store.List[*Server], own providerid.ID) ([]*Server, error) {
	s := r.newSearch(q, only)
	s.skip = own

	var others []*Server
	choose := func(_ mapper.Matcher, candidates []*Server) (*Server, error) {
		others = slices.DeleteFunc(candidates, func(server *Server) bool { return server.ID.Equal(own) })
		if len(others) == 0 {
			return nil, nil
		}
		return others[0], nil
	}
	_, err := s.run(ctx, choose)

	// A list that fails must not hide a successor that the name has found.
	byName := mapper.ByName
	if slices.Contains(r.options.Matchers, mapper.ByShortName) {
		byName = mapper.ByShortName
	}
	if _, wasRead := s.named[q.Node.Name]; err != nil && wasRead && slices.Contains(r.options.Matchers, byName) {
		named, _ := s.compare(ctx, byName, false)
		if found, _ := choose(byName, s.eligible(named)); found != nil {
			err = nil
		}
	}
	return others, err
}
