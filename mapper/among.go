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
	list := &listing[S]{}
	for i := range servers {
		list.add(&servers[i])
	}
	list.index(m.options.Matchers)

	found, errs := make([]Server[S], len(nodes)), make([]error, len(nodes))
	for i, node := range nodes {
		if errs[i] = errNilNode; node != nil {
			q := &question[S]{Mapper: m, ctx: context.Background(), node: node}
			found[i], errs[i] = unwrap(q.among(list))
		}
	}
	return found, errs
}

func (q *question[S]) among(list *listing[S]) (*Server[S], error) {
	if q.node.Spec.ProviderID != "" {
		id, err := q.parse(q.node)
		if err != nil {
			return nil, err
		}
		if server := list.byKey[id.Key()]; server != nil {
			return server, q.checkReplaced(server)
		}
		return nil, absentError(fmt.Sprintf("server %s is not in the list", id))
	}
	for _, matcher := range q.options.Matchers {
		offered := matcher.offered(q.node)
		candidates := list.candidates(matcher, offered)
		if id, ok := q.offeredID(matcher, offered); ok && list.byKey[id.Key()] != nil {
			candidates = append(candidates, list.byKey[id.Key()])
		}
		if server, _, err := q.ensureOne(matcher, offered, candidates); server != nil || err != nil {
			return server, err
		}
	}
	return nil, absentError(fmt.Sprintf("no server in the list matches by %v", q.options.Matchers))
}
