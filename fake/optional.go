package fake

import (
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
)

// WithoutList returns the same cloud as a backend that cannot list.
func (b *Backend) WithoutList() instances.Backend[Server] {
	return struct{ instances.Backend[Server] }{b}
}

// Methods are optional methods of a backend, for [Backend.With]. Any may be nil.
type Methods struct {
	// FailureDomain names what the API can lose sight of together with the node's server.
	FailureDomain func(node *v1.Node) string
	// Replaced reports that the server under the node's provider ID is another machine.
	Replaced func(node *v1.Node, server Server) bool
}

// With returns the same cloud as a backend that also has those of the methods that are set.
func (b *Backend) With(m Methods) instances.Backend[Server] {
	switch {
	case m.FailureDomain != nil && m.Replaced != nil:
		return struct {
			*Backend
			domainFunc
			replacedFunc
		}{b, m.FailureDomain, m.Replaced}
	case m.FailureDomain != nil:
		return struct {
			*Backend
			domainFunc
		}{b, m.FailureDomain}
	case m.Replaced != nil:
		return struct {
			*Backend
			replacedFunc
		}{b, m.Replaced}
	default:
		return b
	}
}

type domainFunc func(*v1.Node) string

func (f domainFunc) FailureDomain(node *v1.Node) string { return f(node) }

type replacedFunc func(*v1.Node, Server) bool

func (f replacedFunc) Replaced(node *v1.Node, server Server) bool { return f(node, server) }
