// Package backendtest is a conformance suite for an [instances.Backend]. One call in a
// provider's test checks it against a mock of its API, or against the real cloud.
package backendtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/providerid"
)

// Harness controls the cloud behind a backend. Create, Delete and MissingID are required.
// A rule that needs a function that is nil is logged as not checked.
type Harness struct {
	// Create starts a server that a node of this name should match, and returns its ID. It
	// returns [errors.ErrUnsupported] if the cloud refuses the name, as a repeat or for its
	// characters. The suite deletes what it creates.
	Create func(ctx context.Context, name string) (providerid.ID, error)
	// Delete destroys a server. Stop and Start power it off and on.
	Delete, Stop, Start func(ctx context.Context, id providerid.ID) error
	// MissingID is a well-formed ID that no server has.
	MissingID providerid.ID
	// Break makes the API answer every request with this HTTP status, or its equivalent,
	// until restore is called.
	Break func(status int) (restore func())
	// Hang makes the API answer nothing until restore is called.
	Hang func() (restore func())

	// Capabilities are the optional interfaces that the backend is meant to have.
	Capabilities instances.Capabilities
	// Throttles says that the backend marks a 429 with [mapper.Throttled].
	Throttles bool
	// PageSize is the most servers in a page. The suite creates one more than two pages
	// hold, so make a mock's pages small. At 0 it creates three.
	PageSize int
	// Secret, if set, must appear in no error.
	Secret string
	// Options are the adapter's, where the provider has defaults of its own.
	Options instances.Options
	// Patience is how long a change may take to show, for a real cloud. At 0 it must show at
	// once.
	Patience time.Duration
}

// Run checks a backend. Each failure names the rule, and what breaking it does to a cluster.
func Run[S any](t testing.TB, backend instances.Backend[S], ids *providerid.Codec, h Harness) {
	t.Helper()
	if h.Create == nil || h.Delete == nil || h.MissingID.Err() != nil {
		t.Errorf("backendtest: the Harness needs Create, Delete and a valid MissingID")
		return
	}
	h.Options.MaxStaleness = 0
	if _, err := instances.New(backend, ids, h.Options); err != nil {
		t.Errorf("backendtest: %v", err)
		return
	}
	for _, r := range rules[S]() {
		// Random names keep clear of whatever else is in a real account.
		s := &suite[S]{ctx: t.Context(), backend: backend, ids: ids, h: h, name: fmt.Sprintf("ikt%08x", rand.Uint32())}
		err := s.run(r.check)
		var unchecked notChecked
		if errors.As(err, &unchecked) {
			t.Logf("rule %q was not checked: %s", r.name, unchecked)
		} else if err != nil {
			t.Errorf("rule %q is broken: %v\nIn a cluster: %s", r.name, s.redact(err), r.harm)
		}
		if err := s.cleanUp(); err != nil {
			t.Errorf("backendtest: servers were left behind: %v", s.redact(err))
		}
	}
}

type notChecked string

func (n notChecked) Error() string { return string(n) }

type rule[S any] struct {
	name, harm string
	check      func(*suite[S]) error
}

func rules[S any]() []rule[S] {
	return []rule[S]{
		{"capabilities", "an optional method is never called, so the CCM is slower or less safe than was meant", (*suite[S]).capabilities},
		{"IDs round-trip", "a node gets a provider ID under which its server cannot be found, for good", (*suite[S]).roundTrip},
		{"absence is ErrNotFound", "the Nodes of deleted servers stay for ever, and so do their pods", (*suite[S]).absence},
		{"failure is not absence", "an outage or an expired token gets live Nodes deleted", (*suite[S]).failures},
		{"throttling is marked", "the CCM keeps sending while it is throttled, and uses up the account's rate limit", (*suite[S]).throttling},
		{"secrets stay out of errors", "the token appears in logs and in Node events", (*suite[S]).secrets},
		{"stopped is not terminated", "powering a server off deletes its Node, or leaves it without the shutdown taint", (*suite[S]).power},
		{"look-ups and the list agree", "a node's verdict or metadata depends on which read was cheaper", (*suite[S]).agreement},
		{"every page is read", "servers beyond a page cost a request each, or count as missing", (*suite[S]).pages},
		{"every duplicate is returned", "a node is bound for good to whichever namesake came first", (*suite[S]).duplicates},
		{"near matches do not hide a server", "a node stays uninitialized, and is deleted when its kubelet pauses", (*suite[S]).nearMatches},
		{"names are text", "a name is read as a pattern or as a parameter, and finds the wrong servers", (*suite[S]).literalNames},
		{"contexts are honoured", "hung calls pile up until the CCM refuses to make more", (*suite[S]).contexts},
		{"metadata is valid and stable", "a node stays uninitialized, lacks labels or addresses, or is rewritten every 5 minutes", (*suite[S]).metadata},
		{"concurrent use is safe", "one node gets another's answer", (*suite[S]).concurrency},
	}
}
