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

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Harness controls the cloud behind a backend. Create, Delete and MissingID are required.
// A rule that needs a function that is nil is logged as not checked, and a run that leaves
// most rules so fails.
type Harness struct {
	// Create starts a server that a node of this name should match, and returns its ID. It
	// returns [errors.ErrUnsupported] if the cloud refuses the name, as a repeat or for its
	// characters. The suite deletes what it creates.
	Create func(ctx context.Context, name string) (providerid.ID, error)
	// Name returns the name of a running server, for a cloud that chooses names itself, as in a
	// scale set. Create and Reuse then ignore the name that they are given.
	Name func(ctx context.Context, id providerid.ID) (string, error)
	// Delete destroys a server. Stop and Start power it off and on.
	Delete, Stop, Start func(ctx context.Context, id providerid.ID) error
	// Node returns the Node that a created server's kubelet would register, for a backend or a
	// matcher that reads its system UUID or --node-ip. It is called once the server runs. By
	// default the Node has only the name.
	Node func(ctx context.Context, name string, id providerid.ID) (*v1.Node, error)
	// Reuse destroys a server and starts another machine under its ID, which a node of this
	// new name should match. It returns once Node can describe the new machine. Set it if the
	// cloud reuses IDs: the backend must then give system UUIDs, or be a [mapper.ReplacementChecker].
	Reuse func(ctx context.Context, id providerid.ID, name string) error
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

	h.Options.MaxStaleness = mapper.Off
	if _, err := instances.New(backend, ids, h.Options); err != nil {
		t.Errorf("backendtest: %v", err)
		return
	}

	all := rules[S]()
	skipped := 0
	for _, r := range all {
		// Random names keep clear of whatever else is in a real account.
		name := fmt.Sprintf("ikt%08x", rand.Uint32())
		s := &suite[S]{ctx: t.Context(), backend: backend, ids: ids, harness: h, name: name}

		err := s.run(r.check)
		var unchecked notChecked
		if errors.As(err, &unchecked) {
			skipped++
			t.Logf("rule %q was not checked: %s", r.name, unchecked)
		} else if err != nil {
			t.Errorf("rule %q is broken: %v\nIn a cluster: %s", r.name, s.redact(err), r.harm)
		}

		if err := s.cleanUp(); err != nil {
			t.Errorf("backendtest: servers were left behind: %v", s.redact(err))
		}
	}
	if 2*skipped > len(all) {
		t.Errorf("backendtest: %d of %d rules were not checked, for the reasons in the log; complete the harness, "+
			"and set Harness.Name if the cloud chooses its servers' names", skipped, len(all))
	}
}

// notChecked is a rule's result when the harness or the backend lacks what it needs.
type notChecked string

func (n notChecked) Error() string { return string(n) }

type rule[S any] struct {
	name  string
	harm  string // what breaking it does to a cluster
	check func(*suite[S]) error
}

func rules[S any]() []rule[S] {
	return []rule[S]{
		{
			name:  "capabilities",
			harm:  "an optional method may never be called; if the backend is right, correct Harness.Capabilities",
			check: (*suite[S]).capabilities,
		},
		{
			name:  "IDs round-trip",
			harm:  "a node gets a provider ID under which its server cannot be found, for good",
			check: (*suite[S]).roundTrip,
		},
		{
			name:  "absence is ErrNotFound",
			harm:  "the Nodes of deleted servers stay for ever, and so do their pods",
			check: (*suite[S]).absence,
		},
		{
			name:  "reused IDs are noticed",
			harm:  "a dead Node stays and takes another machine's addresses, or a live Node is deleted",
			check: (*suite[S]).reuse,
		},
		{
			name:  "the creation time is true",
			harm:  "an old namesake passes for a Node's successor, or a real successor is missed",
			check: (*suite[S]).creationTime,
		},
		{
			name:  "the system UUID is the machine's",
			harm:  "a live server passes for another machine, so its node cannot join and its Node is deleted",
			check: (*suite[S]).systemUUIDs,
		},
		{
			name:  "failure domains are stable",
			harm:  "a Node is compared with the wrong peers, and is deleted while the API is blind to its server",
			check: (*suite[S]).failureDomains,
		},
		{
			name:  "failure is not absence",
			harm:  "an outage or an expired token gets live Nodes deleted",
			check: (*suite[S]).failures,
		},
		{
			name:  "throttling is marked",
			harm:  "the CCM keeps sending while it is throttled, and uses up the account's rate limit",
			check: (*suite[S]).throttling,
		},
		{
			name:  "secrets stay out of errors",
			harm:  "the token appears in logs and in Node events",
			check: (*suite[S]).secrets,
		},
		{
			name:  "stopped is not terminated",
			harm:  "powering a server off deletes its Node, or leaves it without the shutdown taint",
			check: (*suite[S]).power,
		},
		{
			name:  "look-ups and the list agree",
			harm:  "a node's verdict or metadata depends on which read was cheaper",
			check: (*suite[S]).agreement,
		},
		{
			name:  "every page is read",
			harm:  "servers beyond a page cost a request each, or count as missing",
			check: (*suite[S]).pages,
		},
		{
			name:  "a scope has its own list",
			harm:  "each scope costs a list of the whole cloud, or its servers a request each",
			check: (*suite[S]).scopes,
		},
		{
			name:  "every duplicate is returned",
			harm:  "a node is bound for good to whichever namesake came first",
			check: (*suite[S]).duplicates,
		},
		{
			name:  "near matches do not hide a server",
			harm:  "a node stays uninitialized, and is deleted when its kubelet pauses",
			check: (*suite[S]).nearMatches,
		},
		{
			name:  "names are text",
			harm:  "a name is read as a pattern or as a parameter, and finds the wrong servers",
			check: (*suite[S]).literalNames,
		},
		{
			name:  "contexts are honoured",
			harm:  "hung calls pile up until the CCM refuses to make more",
			check: (*suite[S]).contexts,
		},
		{
			name:  "metadata is valid and stable",
			harm:  "a node stays uninitialized, lacks labels or addresses, or is rewritten every 5 minutes",
			check: (*suite[S]).metadata,
		},
		{
			name:  "concurrent use is safe",
			harm:  "one node gets another's answer",
			check: (*suite[S]).concurrency,
		},
	}
}
