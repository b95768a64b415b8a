package backendtest

// The rules about pages and name filters.

import (
	"errors"
	"fmt"
	"slices"
)

// patternsFor returns other names, which find this one if they are read as a glob, a regular expression,
// SQL, a URL or a query language.
func patternsFor(name string) []string {
	stem, last := name[:len(name)-1], name[len(name)-1:]
	return []string{
		stem + "*", stem + "?", stem + ".", stem + "%", stem + "_", stem + "[" + last + "]", stem + `\` + last,
		name + "&x=y", name + "#", name + ",b", name + `" OR "`,
	}
}

// crowd returns names that fill more than two pages, and that all contain s.name.
func (s *suite[S]) crowd() []string {
	var names []string
	for i := range max(2*s.harness.PageSize+1, 3) {
		names = append(names, fmt.Sprint(s.name, i))
	}
	return names
}

func (s *suite[S]) contains(what string, servers []S, machines []machine) error {
	var want, got []string
	for _, m := range machines {
		want = append(want, m.id.String())
		if s.has(servers, m.id) {
			got = append(got, m.id.String())
		}
	}
	return differs(what+" lacks servers", want, got)
}

// findsByName checks that a look-up for the first of these namesakes returns them all.
func (s *suite[S]) findsByName(namesakes ...machine) error {
	first := namesakes[0]
	return s.eventually(func() error {
		servers, err := s.named(first.name, first.joiningNode())
		if err != nil {
			return err
		}
		return s.contains(fmt.Sprintf("the look-up of %q", first.name), servers, namesakes)
	})
}

func (s *suite[S]) pages() error {
	if !s.adapter().Capabilities().ServerLister {
		return notChecked("the backend is no ServerLister")
	}
	machines, err := s.createAll(s.crowd()...)
	if err != nil {
		return err
	}

	return s.eventually(func() error {
		servers, err := s.do(s.list(""))
		if err != nil {
			return err
		}
		return s.contains("the list", servers, machines)
	})
}

func (s *suite[S]) duplicates() error {
	if s.harness.Name != nil {
		return notChecked("the cloud chooses names")
	}
	names := slices.Repeat([]string{s.name}, max(s.harness.PageSize+1, 2))
	namesakes, err := s.createAll(names...)
	if err != nil {
		return err
	}
	return s.findsByName(namesakes...)
}

func (s *suite[S]) nearMatches() error {
	// The exact one is neither first nor last, nor on a filter's first page.
	names := append(s.crowd(), s.name, "x"+s.name)
	machines, err := s.createAll(names...)
	if err != nil {
		return err
	}
	exact := machines[slices.Index(names, s.name)]

	return s.eventually(func() error {
		got, err := s.adapter().Mapper().ForNode(s.ctx, exact.joiningNode())
		if err != nil {
			return err
		}
		return differs("the node's server", exact.id, got.ID)
	})
}

func (s *suite[S]) literalNames() error {
	m, err := s.create(s.name + "a")
	if err != nil {
		return err
	}

	// A backend whose filter is coarse, or that has none, returns extras, which is allowed.
	unrelated := m.name[:len(m.name)-1] + "-other"
	unfiltered, err := s.named(unrelated, plainNode(unrelated))
	if err != nil {
		return err
	}
	filters := !s.has(unfiltered, m.id)

	for _, name := range patternsFor(m.name) {
		servers, err := s.named(name, plainNode(name))
		if err != nil {
			return err
		}
		if filters && s.has(servers, m.id) {
			return fmt.Errorf("the look-up of %q returned %q; escape the name for the API's filter", name, m.name)
		}
	}

	odd, err := s.create(s.name + `*?\+&%`)
	if errors.As(err, new(notChecked)) {
		return nil // No server can have such a name, so there is nothing more to check.
	}
	if err != nil {
		return err
	}
	return s.findsByName(odd)
}
