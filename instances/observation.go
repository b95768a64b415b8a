package instances

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

// An observation is everything that the deletion rules may know about one look-up.
type observation struct {
	// node is the Node that was asked about.
	node    *v1.Node
	finding finding
	// state is that of the server, if there is one.
	state mapper.State
	// result is the finding in words.
	result Decision
	// start is when the question was asked.
	start time.Time

	// The rest is not set if the server was found.

	end         time.Time // of the look-up
	nodesSynced bool
	witnesses   testimony
	// namesake is the provider ID of a live server with the node's name, if one was looked for.
	namesake string
	// current is the Node of that name after all reads, or nil if it has been deleted.
	current           *v1.Node
	currentIsExcluded bool
}

// A finding is what a look-up showed of a node's server.
type finding int

const (
	// nothingRead says nothing about the server: the informer has shown a change of the Node, or
	// the request was not sent, or the caller gave up.
	nothingRead finding = iota
	serverFound
	readFailed
	serverMissing    // by a direct read
	serverTerminated // by a direct read
)

// kubeletReports goes by the current Node, since a slow sweep may ask about an old copy.
func (o *observation) kubeletReports() bool {
	return o.current != nil && mapper.Reporting(o.current)
}
