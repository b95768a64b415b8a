package simulation

import (
	"fmt"
	"strings"
	"time"

	"github.com/instancekit/instancekit/fake"
)

// forever is later than the end of any run.
const forever = 1000 * time.Hour

// A schedule is a pure function of its seed. Its times count from the start of the run. A run
// changes the schedule's machines, so each run draws its own copy.
type schedule struct {
	parts []*part
	cache bool
	// skew is how far the API server's clock is ahead.
	skew time.Duration
	// joinCost is the node controller's own time for each node that it initializes.
	joinCost time.Duration
	// outOfServiceAfter, unless it is zero, runs package nodesync beside our adapter.
	outOfServiceAfter time.Duration

	// initial are the machines whose Nodes are an hour old at the start.
	initial []*machine
	// neverInitialized says that those Nodes still wait for a CCM.
	neverInitialized bool

	events []event // in the order of time
	faults []fault // each also has an event that starts it

	// calm is when the last event is over, and every fault that ever ends.
	calm time.Duration
	// extraTime is added to the time in which everything must settle.
	extraTime time.Duration
}

func (s *schedule) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "cache %t, skew %s, join cost %s, calm at %s\n", s.cache, s.skew, s.joinCost, s.calm)
	fmt.Fprintf(&text, "out of service after %s\n", s.outOfServiceAfter)
	for _, p := range s.parts {
		fmt.Fprintln(&text, p)
	}

	fmt.Fprintf(&text, "at first (initialized %t): %v\n", !s.neverInitialized, s.initial)
	for _, e := range s.events {
		fmt.Fprintf(&text, "%12s  %s\n", e.at, e.what)
	}
	return text.String()
}

type event struct {
	at   time.Duration
	what string
	do   func(*world)
}

// A domain is a zone of a region. As a selector, an empty region or zone stands for all.
type domain struct {
	part         *part
	region, zone string
}

func (d domain) String() string { return d.region + "/" + d.zone }

func (d domain) wholeRegion() domain { return domain{part: d.part, region: d.region} }

func (d domain) wholePart() domain { return domain{part: d.part} }

func (d domain) contains(m *machine) bool {
	return d.part == m.part && (d.region == "" || d.region == m.region) && (d.zone == "" || d.zone == m.zone)
}

// A fault is a time in which the cloud misbehaves for the servers of a domain, or for one of them.
type fault struct {
	fake.Fault
	where       domain
	from, until time.Duration
	// damage, if set, makes the record with this fault's ID unreadable.
	damage damage
}

func (f *fault) selects(m *machine) bool {
	return f.where.contains(m) && (f.ID == "" || f.ID == m.id)
}

// A damage is what an unreadable record lacks.
type damage string

const (
	noID       damage = "no ID"
	noIDOrName damage = "no ID or name"
)
