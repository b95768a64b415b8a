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
	// result is the finding in words.
	result Decision
	// start is when the question was asked.
	start time.Time

	// The rest is not set if the server was found.

	end         time.Time // of the look-up
	nodesSynced bool
	witnesses   testimony
	// current is the Node of that name after all reads, or nil if it has been deleted.
	current *v1.Node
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
func (o observation) kubeletReports() bool {
	return o.current != nil && mapper.Reporting(o.current)
}

// A testimony is what the reads of other nodes' servers showed.
type testimony struct {
	outcome outcome
}

type outcome int

const (
	notConsulted outcome = iota
	// canSee says that a witness's server was found, or that there is no other node.
	canSee
	// blind says that none was found, although a witness's kubelet reports or its read failed.
	blind
	// blindOrAllGone says that none was found and none reports, so they may all be gone.
	blindOrAllGone
)
