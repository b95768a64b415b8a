// Package instances turns a small [Backend] into a [cloudprovider.InstancesV2] that
// does not delete a node on weak evidence.
//
// A backend:
//
//   - looks a server up by ID, and returns [mapper.ErrNotFound] only if the cloud says
//     that there is none. That answer leads to the deletion of a Node.
//   - looks servers up by name, and returns every candidate.
//   - says what state a server is in. Stopped can run again; terminated never can.
//   - identifies a server, and describes it.
//   - may implement [mapper.ServerLister], [mapper.ReplacementChecker],
//     [mapper.PowerStateReader], [mapper.FailureDomainer] and [mapper.ListScoper].
//
// It needs no retries, deadlines, paging loop, cache or validation. Package
// backendtest checks it.
package instances

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

// Backend is what a provider writes. S is its own server type.
type Backend[S any] interface {
	mapper.Source[S]
	// Metadata describes a server. It runs for each node every 5 minutes and is not
	// cached, so make any request through a [mapper.Related]. The node is read-only. No
	// error from it deletes a Node.
	Metadata(ctx context.Context, node *v1.Node, server S) (Metadata, error)
}

// Metadata is what the cloud says about a server, as it says it. The adapter checks,
// repairs and copies it. Any field may be empty.
type Metadata struct {
	// Type is the server's size or flavor.
	Type string
	// Region and Zone go through the option Topology.
	Region, Zone string
	// Addresses come in the order that a new node should have them.
	Addresses []v1.NodeAddress
	// Labels are added to the Node once, when it is initialized.
	Labels map[string]string
	// Incomplete says that a request for optional data has failed, so that labels or addresses may be
	// missing. The node can still join, and nothing is removed from a Node that has.
	Incomplete bool
}

// Capabilities says which optional interfaces a backend has.
type Capabilities struct {
	// Each is the interface of that name in package mapper.
	ServerLister, ReplacementChecker, PowerStateReader bool
}
