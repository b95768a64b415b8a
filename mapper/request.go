package mapper

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Op names a backend call. Each [Related] resource has its own, and later releases may add some.
type Op string

// The backend calls.
const (
	OpLookupByID   Op = "lookup_by_id"
	OpLookupByName Op = "lookup_by_name"
	OpList         Op = "list" // one page
	OpMetadata     Op = "metadata"
	OpPowerState   Op = "power_state"
)

func (op Op) isLookup() bool { return op == OpLookupByID || op == OpLookupByName }

// Request describes a finished backend call, for [Options.OnRequest].
type Request struct {
	Op Op
	// Duration is the time until the call's answer or its deadline.
	Duration time.Duration
	// Err is nil, or wraps [ErrNotFound], [ErrThrottled], [context.DeadlineExceeded]
	// or another failure.
	Err error
	// Skipped counts the records of a list or a look-up by name that could not be read,
	// such as those without a valid ID. SkipErr says what is wrong with the first.
	Skipped int
	SkipErr error
}

// A request is a backend call on its way out.
type request struct {
	target
	origin
	// skipped, if set, is where the call puts the records that it could not read.
	skipped *[]unreadable
}

// An origin is who a call is for.
type origin struct {
	node    *v1.Node // or nil
	scope   string   // of the server's ID
	urgency urgency
}

// domain goes by the node's labels.
func (o origin) domain() domain {
	d := domain{scope: o.scope}
	if o.node != nil {
		d.region = o.node.Labels[v1.LabelTopologyRegion]
		d.zone = o.node.Labels[v1.LabelTopologyZone]
	}
	return d
}

// An urgency says how the breaker and the rate limit treat a call.
type urgency int

const (
	routine    urgency = iota // the sweep, lists and load balancer code
	polling                   // the lifecycle loop
	confirming                // the same, for a server that was missing last time
	proving                   // a witness
	joining                   // a node that is not initialized yet
	canary                    // the breaker's own check
	urgencies                 // their number
)

func (u urgency) isPoll() bool { return u == polling || u == confirming }

// A domain is a set of servers that are likely to fail together.
type domain struct {
	scope, region, zone string
}

// A target is what a call is about.
type target struct {
	op      Op
	subject string // a provider ID or a name, or "" for a list
	// resource names a related resource, and is empty for servers.
	resource string
}

// reportedOp is the operation that the hook is told.
func (t target) reportedOp() Op {
	switch {
	case t.resource == "":
		return t.op
	case t.op == OpList:
		return Op(t.resource + "_list")
	default:
		return Op(t.resource)
	}
}

// String starts the error message of a call.
func (t target) String() string {
	if t.resource != "" && t.op == OpList {
		return "listing " + t.resource
	} else if t.resource != "" {
		return fmt.Sprintf("reading the %s of %s", t.resource, t.subject)
	}

	switch t.op {
	case OpLookupByID:
		return "looking up server " + t.subject
	case OpLookupByName:
		return fmt.Sprintf("looking up servers named %q", t.subject)
	case OpList:
		return "listing servers"
	case OpPowerState:
		return "reading the power state of server " + t.subject
	default:
		return fmt.Sprintf("reading the %s of server %s", t.op, t.subject)
	}
}
