package mapper

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
)

// ForNodesAmong is [Mapper.ForNodes] without I/O: it takes servers, from [Mapper.All] say,
// for the whole cloud. Some lists omit servers, so its [ErrNotFound] is no reason to delete
// anything.
func (m *Mapper[S]) ForNodesAmong(nodes []*v1.Node, servers []Server[S]) ([]Server[S], []error) {
	pointers := make([]*Server[S], len(servers))
	for i := range servers {
		pointers[i] = &servers[i]
	}
	list := newListing(pointers, m.options.Matchers)

	found := make([]Server[S], len(nodes))
	errs := make([]error, len(nodes))
	for i, node := range nodes {
		found[i], errs[i] = byValue(m.findIn(list, node))
	}
	return found, errs
}

func (m *Mapper[S]) findIn(list *listing[S], node *v1.Node) (*Server[S], error) {
	if node == nil {
		return nil, errNilNode
	}

	if node.Spec.ProviderID == "" {
		for _, s := range m.searches(node) {
			if server, _, err := m.ensureOne(node, s, list.candidates(s)); server != nil || err != nil {
				return server, err
			}
		}
		return nil, absentError(fmt.Sprintf("no server in the list matches by %v", m.options.Matchers))
	}

	id, err := m.parseProviderID(node)
	if err != nil {
		return nil, err
	}
	server := list.byKey[id.Key()]
	if server == nil {
		return nil, absentError(fmt.Sprintf("server %s is not in the list", id))
	}
	return server, m.client.checkReplaced(context.Background(), node, server)
}
