package simulation

// A schedule is data. What is true of a server, and what the API shows, depends on the time alone, so
// both adapters meet the same cloud. Times count from the start of the run, in whole seconds.

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const never = 10000 * time.Hour

// A span includes its start and not its end. The zero span is empty.
type span struct{ from, to time.Duration }

func (s span) has(t time.Duration) bool { return s.from <= t && t < s.to }
func (s span) overlaps(o span) bool     { return max(s.from, o.from) < min(s.to, o.to) }

type schedule struct {
	seed uint64
	setup
	parts    []*part
	machines []*machine
	faults   []*fault
	// downtimes are the CCM's restarts, in order.
	downtimes []span
}

// A setup is how the CCM, its backends and the kubelets are configured.
type setup struct {
	reuse, informer bool
	// writes says that the adapter's Initialize is called, so that its evidence outlasts a restart.
	writes   bool
	matchers []mapper.Matcher
	// These say what the backends give: Identity.SystemUUID, Identity.Created and FailureDomain.
	givesUUID, givesCreated, givesDomain bool
	replaced                             comparison
	// These are the kubelets' flags --provider-id and --node-ip.
	setsProviderID, setsNodeIP bool
	gracePeriod                time.Duration
	outOfServiceAfter          time.Duration
}

// A comparison is what a backend's Replaced method compares.
type comparison string

const (
	noComparison  comparison = "none"
	comparesNames comparison = "names"
	comparesUUIDs comparison = "UUIDs"
)

const (
	idLabel   = "example.com/server"
	cellLabel = "example.com/cell"
)

var byLabel = mapper.ByLabel(idLabel)

func (s *setup) matchesByName() bool {
	return slices.Contains(s.matchers, mapper.ByName) || slices.Contains(s.matchers, mapper.ByShortName)
}

// serverName gives a server another name than its Node's wherever the matchers can do without it.
func (s *setup) serverName(nodeName string) string {
	switch {
	case slices.Contains(s.matchers, mapper.ByName):
		return nodeName
	case slices.Contains(s.matchers, mapper.ByShortName):
		return nodeName + ".example.com"
	default:
		return "vm-" + nodeName
	}
}

// domain is a machine's failure domain: the cell if the backend names that, and else the zone.
func (s *setup) domain(m *machine) string {
	if s.givesDomain {
		return m.cell()
	}
	return m.zone
}

// isReplaced is the backend's Replaced, for the Node that a machine's kubelet keeps.
func (s *setup) isReplaced(m *machine, shown server) bool {
	return s.replaced == comparesNames && shown.name != s.serverName(m.nodeName) ||
		s.replaced == comparesUUIDs && shown.machine != m && !shown.lacksUUID
}

// tellsApart reports whether an adapter has a reason to take a server for another machine than m.
func (s *setup) tellsApart(m *machine, shown server) bool {
	return s.givesUUID && shown.machine != m && !shown.lacksUUID || s.isReplaced(m, shown)
}

// A part is one cloud API.
type part struct {
	name                        string // also the scheme of its provider IDs
	ids                         *providerid.Codec
	hasByID, hasByName, hasList bool
	listsByZone, listsNoUUIDs   bool
	latency                     time.Duration
	pageSize                    int
}

// idOp is the request that reads a server by its ID.
func (p *part) idOp() mapper.Op {
	if p.hasByID {
		return mapper.OpLookupByID
	}
	return mapper.OpList
}

// searchOp is the request that a matcher needs.
func (p *part) searchOp(matcher mapper.Matcher) mapper.Op {
	switch {
	case matcher == byLabel:
		return p.idOp()
	case matcher == mapper.ByName && p.hasByName:
		return mapper.OpLookupByName
	default:
		return mapper.OpList
	}
}

// A machine is one server, from its creation to its end. Its name and its ID may be used again.
type machine struct {
	serial             int
	label              string // such as "m7"; it is also the server's type, so a Node shows its source
	part               *part
	id, providerID     string
	nodeName, zone     string
	uuid, ip           string
	life               span
	lingers            time.Duration // how long the API shows it after its end
	terminates         time.Duration // the first part of that, in which it is terminating and not terminated
	inOtherAccount     bool
	hasKubelet         bool
	boot               time.Duration // from its creation to its kubelet's start
	stopped, renamed   span
	cutOff             []span        // from the API server
	announced          time.Duration // when an autoscaler taints its Node
	nodeIsDeletedAtEnd bool          // by whoever ends the server
}

// cell is a domain that is wider than a zone.
func (m *machine) cell() string {
	if m.zone == "zone-c" {
		return "cell-c"
	}
	return "cell-ab"
}

type faultKind string

// The first four kinds refuse a request, and the others lie.
const (
	fails     faultKind = "fails"
	hangs     faultKind = "hangs"
	throttles faultKind = "throttles"
	rations   faultKind = "has a quota"

	hides        faultKind = "hides"
	garbles      faultKind = "garbles"
	lags         faultKind = "has a stale list"
	otherAccount faultKind = "shows another account"
)

// A fault is something that a part's API does for a time.
type fault struct {
	kind faultKind
	span
	part *part

	// These narrow it, if they are set.
	op      mapper.Op
	place   string // a zone or a cell
	machine *machine
	share   float64 // of the seconds, for each subject

	retryAfter bool          // a 429 says how long to wait
	perSecond  float64       // what other clients leave of a quota
	lag        time.Duration // of a stale list
}

func (f *fault) refuses() bool {
	return f.kind == fails || f.kind == hangs || f.kind == throttles || f.kind == rations
}

// isTotal reports whether no request that the fault touches can succeed.
func (f *fault) isTotal() bool { return f.refuses() && f.kind != rations && f.share == 0 }

func (f *fault) covers(m *machine) bool {
	if f.machine != nil {
		return m != nil && m.providerID == f.machine.providerID
	}
	return f.place == "" || m != nil && (f.place == m.zone || f.place == m.cell())
}

// touches reports whether a request about a machine meets the fault. A list fails with any one zone.
func (f *fault) touches(p *part, op mapper.Op, m *machine) bool {
	return f.part == p && (f.op == "" || f.op == op) && (op == mapper.OpList || f.covers(m))
}

// strikes decides by the subject and the second, and not by the order of requests.
func (s *schedule) strikes(f *fault, subject int, t time.Duration) bool {
	if f.share == 0 {
		return true
	}
	var dice rand.PCG
	dice.Seed(s.seed<<16+uint64(subject), uint64(t/time.Second)*0x9e3779b97f4a7c15)
	return float64(dice.Uint64()>>11)/(1<<53) < f.share
}

// A server is what the API shows of a machine.
type server struct {
	*machine
	name    string
	state   mapper.State
	garbled bool
	// lacksUUID is set in a list that has none.
	lacksUUID bool
}

// show returns a machine as a request would show it, if the request succeeds.
func (s *schedule) show(m *machine, op mapper.Op, t time.Duration) (server, bool) {
	shown := server{machine: m, state: mapper.StateRunning, lacksUUID: op == mapper.OpList && m.part.listsNoUUIDs}
	asOf, inOtherAccount := t, false
	for _, f := range s.faults {
		if f.refuses() || f.part != m.part || !f.has(t) || !f.covers(m) || !s.strikes(f, m.serial, t) {
			continue
		}
		switch {
		case f.kind == hides:
			return server{}, false
		case f.kind == garbles:
			shown.garbled = true
		case f.kind == otherAccount:
			inOtherAccount = true
		case f.kind == lags && op == mapper.OpList:
			asOf = t - f.lag
		}
	}
	if inOtherAccount != m.inOtherAccount || asOf < m.life.from || asOf >= m.life.to+m.lingers {
		return server{}, false
	}

	shown.name = s.serverName(m.nodeName)
	if m.renamed.has(asOf) {
		shown.name = "renamed-" + m.label
	}
	switch {
	case asOf >= m.life.to+m.terminates:
		shown.state = mapper.StateTerminated
	case asOf >= m.life.to:
		shown.state = mapper.StateTerminating
	case m.stopped.has(asOf):
		shown.state = mapper.StateStopped
	}
	return shown, true
}

// showID returns the server that a request would show under a provider ID.
func (s *schedule) showID(providerID string, op mapper.Op, t time.Duration) (server, bool) {
	for _, m := range s.machines {
		if m.providerID != providerID {
			continue
		}
		if shown, ok := s.show(m, op, t); ok {
			return shown, true
		}
	}
	return server{}, false
}

// namesakes returns the live servers that a search for a machine's Node would find by name.
func (s *schedule) namesakes(m *machine, op mapper.Op, t time.Duration) (found []server) {
	for _, other := range s.machines {
		if other.nodeName != m.nodeName || other.renamed.has(t) || !s.matchesByName() {
			continue
		}
		if shown, ok := s.show(other, op, t); ok && !shown.state.Ending() {
			found = append(found, shown)
		}
	}
	return found
}

// started returns when the CCM last started, or a later time while it is down.
func (s *schedule) started(t time.Duration) (start time.Duration) {
	for _, down := range s.downtimes {
		if down.from <= t {
			start = down.to
		}
	}
	return start
}

func (s *schedule) isUp(t time.Duration) bool { return s.started(t) <= t }

// canRead reports whether the CCM runs, and a request about a machine has a chance.
func (s *schedule) canRead(p *part, op mapper.Op, m *machine, t time.Duration) bool {
	return s.isUp(t) && !slices.ContainsFunc(s.faults, func(f *fault) bool {
		return f.has(t) && f.isTotal() && f.touches(p, op, m)
	})
}

// canSearch reports whether every matcher can be tried in a part.
func (s *schedule) canSearch(p *part, m *machine, t time.Duration) bool {
	return !slices.ContainsFunc(s.matchers, func(matcher mapper.Matcher) bool {
		return !s.canRead(p, p.searchOp(matcher), m, t)
	})
}

// mayFail reports whether any read of a machine by its ID can fail within a span.
func (s *schedule) mayFail(m *machine, within span) bool {
	return slices.ContainsFunc(s.faults, func(f *fault) bool {
		return f.overlaps(within) && f.refuses() && f.touches(m.part, m.part.idOp(), m)
	})
}
