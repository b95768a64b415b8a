package mapper

// This file looks for other servers with a node's name. Nothing here binds a node or proves absence.

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Namesake returns a live server of the cluster that has the node's name, or
// [ErrNotFound]. It is for explaining a missing server, and may answer from a cached list.
func (m *Mapper[S]) Namesake(ctx context.Context, node *v1.Node) (Server[S], error) {
	if node == nil {
		return Server[S]{}, errNilNode
	}
	l := m.newLookup(ctx, node, onDemand)
	named, err := l.readByName(node.Name)
	if errors.Is(err, errors.ErrUnsupported) {
		var list *listing[S]
		if list, err = m.list(ctx, listRequest{}); err == nil {
			named.servers = list.servers
		}
	}
	if err != nil {
		return Server[S]{}, err
	}

	names := ByName.nodeValues(node)
	for _, server := range named.servers {
		if ByName.matches(names, server.Identity) && !server.State.Ending() && m.options.inCluster(server.Tags) {
			return *server, nil
		}
	}
	return Server[S]{}, absentError(fmt.Sprintf("no live server is named %q", node.Name))
}

// RulesOut reports whether a list of up to maxAge has no match for a node without a
// provider ID. It reads a list if the last one is older, and without a [ServerLister] it
// returns false. It is for a node that another mapper has matched, and is no evidence for
// deletion.
func (m *Mapper[S]) RulesOut(ctx context.Context, node *v1.Node, maxAge time.Duration) (bool, error) {
	if node == nil || !m.client.canList() {
		return false, nil
	}

	r := listRequest{freshness: freshness{after: m.cache.invalidatedAt()}, joiningNode: node.Name}
	list := m.lists.keepLast()
	if list == nil || list.began <= r.after || time.Since(list.ended) >= maxAge {
		if maxAge < m.options.MaxStaleness {
			r.after = m.generations.next() // The cached list may be too old as well.
		}
		var err error
		if list, err = m.list(ctx, r); err != nil {
			return false, fmt.Errorf("ruling out a namesake: %w", err)
		}
	}

	_, err := m.findIn(list, node)
	return errors.Is(err, ErrNotFound) && blocksBinding(list.skipped, node, ByName) == nil, nil
}
