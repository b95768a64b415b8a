package backendtest

// The rule for an API that lists by scale set, zone or resource group.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// scopeOf returns the list that has a server, which is that of all servers unless the backend says otherwise.
func (s *suite[S]) scopeOf(id providerid.ID) string {
	if scoper, ok := s.backend.(mapper.ListScoper); ok {
		return scoper.ListScope(id)
	}
	return ""
}

func (s *suite[S]) scopes() error {
	if _, ok := s.backend.(mapper.ListScoper); !ok {
		return nil
	}
	if !s.adapter().Capabilities().ServerLister {
		return errors.New("the backend has ListScope, and is no ServerLister; give it a List method")
	}
	machines, err := s.createAll(s.crowd()...)
	if err != nil {
		return err
	}

	byScope := map[string][]machine{}
	for _, m := range machines {
		if err := s.hasOneScope(m.id); err != nil {
			return err
		}
		scope := s.scopeOf(m.id)
		byScope[scope] = append(byScope[scope], m)
	}
	for scope, members := range byScope {
		if err := s.eventually(func() error { return s.listsScope(scope, members) }); err != nil {
			return err
		}
	}

	// The scope of a missing server may be missing too, as a scale set is once it has been deleted.
	return s.listsScope(s.scopeOf(s.harness.MissingID), nil)
}

// hasOneScope tries the ID with each of its segments in upper case, and in lower case.
func (s *suite[S]) hasOneScope(id providerid.ID) error {
	segments := strings.Split(id.String(), "/")
	for i, segment := range segments {
		for _, spelling := range []string{strings.ToUpper(segment), strings.ToLower(segment)} {
			text := strings.Join(slices.Concat(segments[:i], []string{spelling}, segments[i+1:]), "/")
			same, err := s.ids.Parse(text)
			if err == nil && same.Equal(id) && s.scopeOf(same) != s.scopeOf(id) {
				return fmt.Errorf("the method ListScope says %q of %s, and %q of %s, which is the same server; "+
					"fold the letter case", s.scopeOf(id), id, s.scopeOf(same), same)
			}
		}
	}
	return nil
}

// listsScope checks that a scope's list has its members, and no server of another scope.
func (s *suite[S]) listsScope(scope string, members []machine) error {
	servers, err := s.do(s.list(scope))
	if err != nil {
		return fmt.Errorf("the list of %q must have its servers, or be empty if it has none, and gave: %w", scope, err)
	}
	for _, server := range servers {
		id := s.backend.Identify(server).ID
		if scope != "" && id.Err() == nil && s.scopeOf(id) != scope {
			return fmt.Errorf("the list of %q has %s, which is in %q; pass ListOptions.Scope to the API",
				scope, id, s.scopeOf(id))
		}
	}
	return s.contains(fmt.Sprintf("the list of %q", scope), servers, members)
}
