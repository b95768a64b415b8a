package fake

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

// Fault is one way for the cloud to misbehave. Its first fields select calls, and the
// rest say what happens to them. Faults add up.
//
// A new server that shows late is Fault{ID: id, Blind: true, For: delay}.
type Fault struct {
	// Op, if set, selects one kind of call. Otherwise look-ups and lists are selected.
	Op mapper.Op
	// ID, Zone and Region, if set, select servers: the calls about them by ID or by their
	// whole name, and with Blind also their place in other answers.
	ID, Zone, Region string
	// Scope, if set, selects the servers of one of the [ScaleSets] in the same way. By itself it also
	// selects that set's list, and the list of all servers.
	Scope string
	// Times, if set, ends the fault after that many calls: 1 is once.
	Times int
	// For, if set, ends the fault after that long.
	For time.Duration
	// Share, if set, selects only that share of the calls: 0.3 is three in ten. Seed says which,
	// whatever the order in which calls about different subjects come.
	Share float64
	Seed  uint64

	// Latency delays the answer, which is as old as the call when it comes.
	Latency time.Duration
	// Hang holds the call until the fault is ended or For has passed.
	Hang bool
	// IgnoreContext makes Latency and Hang outlast the caller's deadline.
	IgnoreContext bool
	// Err fails the call.
	Err error
	// Throttle fails the call as throttled, with this wait. [mapper.Off] is a 429 without Retry-After.
	Throttle time.Duration
	// Blind hides servers, as the wrong credentials do: not found, and not listed.
	Blind bool
	// Stale answers the selected calls with all servers as they were when the fault began.
	Stale bool
	// Panic makes the call panic.
	Panic bool
}

type activeFault struct {
	Fault
	over context.Context // done once it is ended, or For has passed

	// The backend's lock guards these.
	used     int             // the calls that it has selected
	draws    map[Call]uint64 // how often each call was drawn for Share
	snapshot *Backend        // nil unless it is Stale
}

// Inject starts a fault, and returns the function that ends it.
func (b *Backend) Inject(f Fault) (end func()) {
	var over context.Context
	if f.For > 0 {
		over, end = context.WithTimeout(context.Background(), f.For)
	} else {
		over, end = context.WithCancel(context.Background())
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	active := &activeFault{Fault: f, over: over, draws: map[Call]uint64{}}
	if f.Stale {
		active.snapshot = &Backend{servers: maps.Clone(b.servers), pageSize: b.pageSize}
	}
	b.faults = append(b.faults, active)
	return end
}

// Call is one request that the cloud received.
type Call struct {
	// Op is the kind of request.
	Op mapper.Op
	// Subject is the ID, the name or the page token. In a scale set's list, the set and a slash come
	// before the token.
	Subject string
}

// Calls returns the requests so far, failed ones too, in order.
func (b *Backend) Calls() []Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.calls)
}

// ResetCalls empties the log of requests, and returns what it held.
func (b *Backend) ResetCalls() []Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	calls := b.calls
	b.calls = nil
	return calls
}

// A faultSet is the faults that apply to one call.
type faultSet []*activeFault

func (faults faultSet) hide(s Server) bool {
	return slices.ContainsFunc(faults, func(f *activeFault) bool { return f.Blind && f.selects(s) })
}

// view returns the cloud that the call reads: b, or the oldest snapshot of it.
func (faults faultSet) view(b *Backend) *Backend {
	for _, f := range faults {
		if f.Stale {
			return f.snapshot
		}
	}
	return b
}

// serve answers a call. It reads first and plays the faults afterwards, so that a delayed answer
// is as old as the call.
func (b *Backend) serve(ctx context.Context, call Call, read func(faultSet)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	faults, err := b.receive(call, read)
	if err != nil {
		return err
	}

	// Every fault is played, so that delays add up. The first error wins.
	for _, f := range faults {
		err = cmp.Or(err, f.play(ctx))
	}
	return err
}

// receive logs a call, charges it to the quota, and runs read under the lock.
func (b *Backend) receive(call Call, read func(faultSet)) (faultSet, error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	if call.Op != mapper.OpMetadata {
		b.calls = append(b.calls, call)
		if err := b.spendQuota(); err != nil {
			return nil, err
		}
	}

	faults := b.faultsFor(call)
	read(faults)
	return faults, nil
}

// faultsFor returns the faults that apply to a call, and counts it against their Times.
func (b *Backend) faultsFor(call Call) faultSet {
	b.faults = slices.DeleteFunc(b.faults, (*activeFault).ended)

	var faults faultSet
	for _, f := range b.faults {
		if f.selectsOp(call.Op) && b.concerns(call, f) && f.draw(call) {
			f.used++
			faults = append(faults, f)
		}
	}
	return faults
}

// concerns reports whether a call is about a server that the fault selects.
func (b *Backend) concerns(call Call, f *activeFault) bool {
	set, _, hasSet := strings.Cut(call.Subject, "/")
	switch {
	case call.Op == mapper.OpList && hasSet && f.Scope != "" && set != f.Scope:
		return false
	case f.ID == "" && f.Zone == "" && f.Region == "" && (f.Scope == "" || call.Op == mapper.OpList):
		return true
	case call.Op == mapper.OpLookupByID || call.Op == mapper.OpMetadata:
		// A fault can select an ID that has no server.
		server := b.servers[call.Subject]
		server.ID = call.Subject
		return f.selects(server)
	case f.Blind:
		// Any list or look-up by name may have a server to hide.
		return true
	case call.Op == mapper.OpList:
		return false
	default:
		return slices.ContainsFunc(b.ids(), func(id string) bool {
			server := b.servers[id]
			return server.Name == call.Subject && f.selects(server)
		})
	}
}

func (f *activeFault) ended() bool {
	usedUp := f.Times > 0 && f.used >= f.Times
	return usedUp || f.over.Err() != nil
}

func (f *activeFault) selectsOp(op mapper.Op) bool {
	if f.Op == "" {
		return op != mapper.OpMetadata
	}
	return f.Op == op
}

func (f *activeFault) selects(s Server) bool {
	return (f.ID == "" || f.ID == s.ID) &&
		(f.Scope == "" || f.Scope == scaleSetOf(s.ID)) &&
		(f.Zone == "" || f.Zone == s.Zone) &&
		(f.Region == "" || f.Region == s.Region)
}

// draw reports whether this call is among the fault's Share.
func (f *activeFault) draw(call Call) bool {
	if f.Share == 0 {
		return true
	}
	f.draws[call]++
	seed := sha256.Sum256(fmt.Append(nil, f.Seed, call, f.draws[call]))
	return rand.New(rand.NewChaCha8(seed)).Float64() < f.Share
}

// play does to a call what the fault says, and returns the call's error.
func (f *activeFault) play(ctx context.Context) error {
	if f.IgnoreContext {
		ctx = context.WithoutCancel(ctx)
	}

	if f.Latency > 0 {
		select {
		case <-time.After(f.Latency):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if f.Hang {
		select {
		case <-f.over.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	if f.Panic {
		panic("injected fault")
	}
	if f.Throttle != 0 {
		return mapper.Throttled(cmp.Or(f.Err, errors.New("too many requests")), max(f.Throttle, 0))
	}
	return f.Err
}
