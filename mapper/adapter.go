package mapper

// This file is what an InstancesV2 adapter needs beyond the calls for load
// balancer code.

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/providerid"
)

// Purpose tells [Mapper.Find] how questions of this kind come, so that it can judge
// whether a list will pay for itself.
type Purpose int

// The purposes.
const (
	Sweep Purpose = iota // one of many, repeated within minutes
	Poll                 // repeated every few seconds
	Proof                // needs a direct read, whatever is cached
)

var errNilNode = errors.New("the node is nil; pass the Node to look up")

// Find is [Mapper.ForNode] for an adapter such as package instances. Its errors
// leave it to the caller to name the node.
func (m *Mapper[S]) Find(ctx context.Context, node *v1.Node, purpose Purpose) (Server[S], error) {
	if node == nil {
		return Server[S]{}, errNilNode
	}
	if node.Spec.ProviderID == "" {
		return unwrap(m.ask(ctx, node, purpose).match())
	}
	id, err := m.parse(node)
	if err != nil {
		return Server[S]{}, err
	}
	return unwrap(m.ask(ctx, node, purpose).byID(id))
}

// Notice is for an adapter's Node informer. An uninitialized node is answered only
// from a read that began after the mapper first saw its UID, so showing it nodes
// early lets one list serve many.
func (m *Mapper[S]) Notice(node *v1.Node) {
	if node != nil && joining(node) {
		m.cache.firstSeen(node.UID, m.order.next())
	}
}

// Do runs an adapter's own backend call about a server, with the deadline, panic
// recovery and throttling of the mapper's. If it returns an error, call may still be
// running: do not read what it writes.
func (m *Mapper[S]) Do(ctx context.Context, op Op, id providerid.ID, call func(context.Context) error) error {
	return m.gate.send(ctx, op, id.String(), call)
}
