package nodegroup

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

// Member is a server and its place in a layout.
type Member struct {
	mapper.Identity
	State mapper.State
	// Group is the name of the server's group, declared or not, or "" for none.
	Group string
	// Detached says that the server has the [Layout.DetachedTag], or is in [Group.Detached].
	Detached bool
	// UpToDate and OutOfDate compare the server's revision with its group's. If either has
	// none, both are false.
	UpToDate, OutOfDate bool
}

// Members places each server in the layout, in order.
func Members[S any](l Layout, servers []mapper.Server[S]) []Member {
	listed := map[string]string{}    // group names, by the ID key of a server that the group lists
	revisions := map[string]string{} // by group name
	detached := map[string]bool{}    // by ID key
	for _, g := range l.Groups {
		revisions[g.Name] = g.Revision
		for _, id := range g.Servers {
			listed[id.Key()] = g.Name
		}
		for _, id := range g.Detached {
			detached[id.Key()] = true
		}
	}

	members := make([]Member, len(servers))
	for i, server := range servers {
		m := Member{Identity: server.Identity, State: server.State, Group: listed[server.ID.Key()]}
		if m.Group == "" {
			m.Group, _ = tag(server.Tags, l.Tag)
		}
		_, tagged := tag(server.Tags, l.DetachedTag)
		m.Detached = tagged || detached[server.ID.Key()]
		if revision, _ := tag(server.Tags, l.RevisionTag); revision != "" && revisions[m.Group] != "" {
			m.UpToDate = revision == revisions[m.Group]
			m.OutOfDate = !m.UpToDate
		}
		members[i] = m
	}
	return members
}

// tag looks a tag up. An empty key is one that is not configured, and finds nothing.
func tag(tags map[string]string, key string) (value string, ok bool) {
	if key == "" {
		return "", false
	}
	value, ok = tags[key]
	return value, ok
}

// ForNode returns the node's server and its group. The errors are those of
// [mapper.Mapper.ForNode].
func ForNode[S any](ctx context.Context, m *mapper.Mapper[S], l Layout, node *v1.Node) (Member, error) {
	server, err := m.ForNode(ctx, node)
	if err != nil {
		return Member{}, err
	}
	return Members(l, []mapper.Server[S]{server})[0], nil
}

// Discover returns a group, by name, for each value of the tag with this key among the live
// servers that one of the "tag:" specs matches, or among all if no spec is given. Tags show
// no bounds and no target, so each group has [NoMax] and the target 0.
func Discover[S any](key string, servers []mapper.Server[S], specs ...Spec) []Group {
	names := map[string]bool{}
	for _, server := range servers {
		selects := func(s Spec) bool { return s.Source == FromTags && s.Matches(server.Tags) }
		selected := len(specs) == 0 || slices.ContainsFunc(specs, selects)
		name, _ := tag(server.Tags, key)
		if selected && name != "" && !server.State.Ending() {
			names[name] = true
		}
	}

	var groups []Group
	for _, name := range slices.Sorted(maps.Keys(names)) {
		groups = append(groups, Group{Name: name, Max: NoMax})
	}
	return groups
}
