package nodegroup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A Listing is the servers of one of a cluster's several APIs, for [ValidateParts].
type Listing struct {
	name    string
	ids     *providerid.Codec
	members func(Layout) []Member
	find    func([]*v1.Node) []match
}

// NewListing takes a part's name, and m and servers as [Validate] does. exclude, which may be nil,
// reports whether this part leaves a Node alone.
func NewListing[S any](
	name string, m *mapper.Mapper[S], servers []mapper.Server[S], exclude func(*v1.Node) bool,
) Listing {
	find := func(nodes []*v1.Node) []match {
		found, errs := m.ForNodesAmong(nodes, servers)
		matches := make([]match, len(nodes))
		for i, node := range nodes {
			matches[i] = match{part: name, id: found[i].ID, err: errs[i], excluded: exclude != nil && exclude(node)}
		}
		return matches
	}
	members := func(l Layout) []Member { return Members(l, servers) }
	return Listing{name: name, ids: m.IDs(), members: members, find: find}
}

// A match is what a part says about a Node. It has a server if err is nil.
type match struct {
	part     string // empty if the Node is no one part's
	id       providerid.ID
	err      error
	excluded bool
}

// serverKey tells servers apart across parts, whose IDs may have the same key.
func serverKey(part string, id providerid.ID) string { return part + " " + id.Key() }

// ValidateParts is [Validate] for a cluster whose servers come from several APIs. A group may have
// members in any of them.
//
// A Node with a provider ID is judged by the part that parses it. One without is looked for in all,
// and has no server if several have a match. The report names parts only if there are several.
func ValidateParts(l Layout, parts []Listing, nodes []*v1.Node) Report {
	v := newValidator(l)
	if err := checkParts(parts); err != nil {
		v.fail(KindGroup, "", err.Error())
		return v.Report
	}

	partOf := map[Kind]map[string]string{KindServer: {}, KindNode: {}} // by the name in a finding
	for _, p := range parts {
		layout := l
		if len(parts) > 1 {
			layout.Groups = p.ownServers(l.Groups)
		}
		spellings := p.spellings(l.Groups)
		for _, member := range p.members(layout) {
			server := &serverNodes{Member: member, spellings: spellings[member.ID.Key()]}
			v.servers[serverKey(p.name, member.ID)] = server
			partOf[KindServer][member.ID.String()] = p.name
		}
	}

	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool { return node == nil })
	for i, m := range matchAll(parts, nodes) {
		v.checkNode(nodes[i], v.servers[serverKey(m.part, m.id)], m.err, m.excluded)
		partOf[KindNode][nodes[i].Name] = m.part
	}

	report := v.finish()
	if len(parts) > 1 {
		report.nameParts(partOf)
	}
	return report
}

func checkParts(parts []Listing) error {
	if len(parts) == 0 || slices.ContainsFunc(parts, func(p Listing) bool { return p.ids == nil }) {
		return errors.New("a part is missing; make each with NewListing")
	}
	for i, p := range parts {
		if slices.ContainsFunc(parts[:i], func(other Listing) bool { return other.name == p.name }) {
			return fmt.Errorf("two parts are named %q; rename one", p.name)
		}
	}
	return nil
}

// ownServers returns the groups without the servers that they list of other parts.
func (p Listing) ownServers(groups []Group) []Group {
	groups = slices.Clone(groups)
	for i, g := range groups {
		groups[i].Servers = p.ownIDs(g.Servers)
		groups[i].Detached = p.ownIDs(g.Detached)
	}
	return groups
}

func (p Listing) ownIDs(all []providerid.ID) []providerid.ID {
	var own []providerid.ID
	for _, listed := range all {
		if id, err := p.ids.Parse(listed.String()); err == nil {
			own = append(own, id)
		}
	}
	return own
}

// spellings returns the groups' spellings of this part's IDs, by their key.
func (p Listing) spellings(groups []Group) map[string][]string {
	byKey := map[string][]string{}
	for _, g := range groups {
		for _, text := range g.Spellings {
			if id, err := p.ids.Parse(text); err == nil {
				byKey[id.Key()] = append(byKey[id.Key()], text)
			}
		}
	}
	return byKey
}

// matchAll returns, for each node, the answer of the part that decides.
func matchAll(parts []Listing, nodes []*v1.Node) []match {
	answers := make([][]match, len(nodes)) // by node, and then by part
	for _, p := range parts {
		for i, m := range p.find(nodes) {
			answers[i] = append(answers[i], m)
		}
	}

	matches := make([]match, len(nodes))
	for i, node := range nodes {
		switch {
		case len(parts) == 1:
			matches[i] = answers[i][0]
		case node.Spec.ProviderID == "":
			matches[i] = bySearch(answers[i])
		default:
			matches[i] = byOwner(answers[i])
		}
	}
	return matches
}

// byOwner chooses for a node with a provider ID. If no part parses it, the nearest says why.
func byOwner(answers []match) match {
	notForeign := only(answers, func(m match) bool { return !errors.Is(m.err, providerid.ErrForeign) })
	parsed := only(notForeign, func(m match) bool { return !errors.Is(m.err, providerid.ErrMalformed) })
	switch {
	case len(parsed) > 1:
		return match{err: fmt.Errorf("the parts %s and %s both take its provider ID for theirs; "+
			"their codecs must not overlap, so report this bug to the CCM's maintainers",
			parsed[0].part, parsed[1].part)}
	case len(parsed) == 1:
		return parsed[0]
	}

	nearest := slices.MaxFunc(answers, func(a, b match) int {
		return cmp.Compare(providerid.Fit(a.err), providerid.Fit(b.err))
	})
	if errors.Is(nearest.err, providerid.ErrForeign) {
		return match{err: nearest.err}
	}
	return nearest
}

// bySearch chooses for a node without a provider ID.
func bySearch(answers []match) match {
	candidates := only(answers, func(m match) bool {
		return !m.excluded && !errors.Is(m.err, mapper.ErrNotFound) && !errors.Is(m.err, cloud.ErrNoCandidate)
	})
	failed := only(candidates, func(m match) bool { return m.err != nil })
	excluded := only(answers, func(m match) bool { return m.excluded })
	excludedMatches := only(excluded, func(m match) bool { return m.err == nil })

	switch {
	case len(failed) > 0:
		return failed[0]
	case len(candidates) > 1:
		return match{err: ambiguity(candidates)}
	case len(candidates) == 1:
		return candidates[0]
	case len(excludedMatches) == 1:
		return excludedMatches[0] // Its server has joined, though the Node is left alone.
	default:
		return match{err: fmt.Errorf("%w in the list of any part", mapper.ErrNotFound), excluded: len(excluded) > 0}
	}
}

func ambiguity(matches []match) error {
	var servers []string
	for _, m := range matches {
		servers = append(servers, fmt.Sprintf("%s in %s", m.id, m.part))
	}
	return fmt.Errorf("the match is ambiguous (%s); rename or remove the other servers, "+
		"or start the kubelet with --provider-id", strings.Join(servers, ", "))
}

func only(matches []match, keep func(match) bool) []match {
	return slices.DeleteFunc(slices.Clone(matches), func(m match) bool { return !keep(m) })
}

func (r *Report) nameParts(partOf map[Kind]map[string]string) {
	for i, node := range r.Nodes {
		r.Nodes[i].Part = partOf[KindNode][node.Name]
	}
	for _, findings := range [][]Finding{r.Failures, r.Warnings} {
		for i, f := range findings {
			findings[i].Part = partOf[f.Kind][f.Name]
		}
	}
}
