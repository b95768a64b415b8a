package mapper

import "time"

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

// Request describes a finished backend call, for the hook OnRequest.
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
