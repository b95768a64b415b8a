package simulation

// This file draws a schedule's set-up, and what happens on an ordinary day.

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const (
	second = time.Second
	minute = time.Minute
	// longAgo is when the first servers were created.
	longAgo = -2 * time.Hour
)

var codecs = map[string]*providerid.Codec{
	"east": providerid.MustCompile(providerid.Spec{Format: "east://{id}"}),
	"west": providerid.MustCompile(providerid.Spec{Format: "west://{id}"}),
}

type drawer struct {
	*schedule
	random *rand.Rand
	zones  []string
}

// A story adds something that begins at about this time.
type story func(d *drawer, at time.Duration)

var changes = []story{
	(*drawer).joins, (*drawer).joins, (*drawer).stops, (*drawer).spotWave, (*drawer).deletedPool,
	(*drawer).recreatedServer, (*drawer).shortLivedNode, (*drawer).partition,
}

var troubles = []story{
	(*drawer).outage, (*drawer).flakiness, (*drawer).sharedQuota, (*drawer).usedUpQuota,
	(*drawer).brokenServer, (*drawer).restart,
}

func drawOrdinaryDay(seed uint64) *schedule {
	d := newDrawer(seed, 1)
	at := time.Duration(0)
	for range 2 + d.random.IntN(3) {
		at += d.between(10*second, 3*minute)
		pick(d, changes...)(d, at)
		if d.chance(0.6) {
			pick(d, troubles...)(d, d.near(at))
		}
	}
	return d.schedule
}

func pick[T any](d *drawer, choices ...T) T { return choices[d.random.IntN(len(choices))] }

func (d *drawer) chance(p float64) bool { return d.random.Float64() < p }

func (d *drawer) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.random.Int64N(int64((most-least)/second)+1))*second
}

// near returns a time that falls shortly before a change, or among its consequences.
func (d *drawer) near(at time.Duration) time.Duration {
	return max(0, at+d.between(-minute, 2*minute))
}

// lasting returns a span that is mostly short, and now and then as long as the longest.
func (d *drawer) lasting(from, longest time.Duration) span {
	return span{from, from + d.between(10*second, pick(d, 2*minute, 4*minute, 8*minute, longest))}
}

func newDrawer(seed, stream uint64) *drawer {
	d := &drawer{schedule: &schedule{seed: seed}, random: rand.New(rand.NewPCG(seed, stream))}
	d.drawSetup()
	d.drawPart("east")
	if d.chance(0.25) {
		d.drawPart("west")
	}

	d.zones = []string{"zone-a", "zone-c", "zone-b"}[:1+d.random.IntN(3)]
	for range pick(d, 1, 2, 3, 4, 5, 6, 8, 12) {
		d.newMachine(longAgo)
	}
	for range pick(d, 0, 2, 8) {
		d.newMachine(longAgo).hasKubelet = false
	}
	return d
}

func (d *drawer) drawSetup() {
	d.setup = setup{
		reuse:    d.chance(0.7),
		informer: d.chance(0.75),
		writes:   d.chance(0.6),
		matchers: pick(d, [][]mapper.Matcher{
			{mapper.ByName}, {mapper.ByName}, {mapper.ByName}, {mapper.ByName}, {mapper.ByName}, {mapper.ByShortName},
			{mapper.BySystemUUID}, {mapper.BySystemUUID, mapper.ByName}, {mapper.ByIP}, {byLabel},
		}...),
		givesUUID:         d.chance(0.4),
		givesCreated:      d.chance(0.5),
		givesDomain:       d.chance(0.25),
		replaced:          pick(d, noComparison, noComparison, comparesNames, comparesUUIDs),
		setsProviderID:    d.chance(0.2),
		setsNodeIP:        d.chance(0.2),
		gracePeriod:       50 * second,
		outOfServiceAfter: pick(d, 0, 0, 0, 0, 10*second, 2*minute),
	}
	d.givesUUID = d.givesUUID || d.matchers[0] == mapper.BySystemUUID
	d.setsNodeIP = d.setsNodeIP || d.matchers[0] == mapper.ByIP
	if d.chance(0.1) {
		d.gracePeriod = 5 * minute
	}
}

func (d *drawer) drawPart(name string) {
	p := &part{
		name: name, ids: codecs[name],
		hasByID: true, hasByName: true, hasList: true,
		// The odd microsecond keeps a request from ending at the very instant of an event.
		latency:  pick[time.Duration](d, 20, 20, 80, 200, 500)*time.Millisecond + time.Microsecond,
		pageSize: pick(d, 5, 100, 100),
	}
	switch d.random.IntN(8) {
	case 0, 1:
		p.hasList = p.searchOp(d.matchers[0]) == mapper.OpList
	case 2:
		p.hasByName = false
	case 3:
		p.hasByID, p.hasByName = false, d.chance(0.5)
	}
	d.parts = append(d.parts, p)
}

func (d *drawer) newMachine(at time.Duration) *machine {
	serial := len(d.machines) + 1
	m := &machine{
		serial:     serial,
		label:      fmt.Sprint("m", serial),
		part:       pick(d, d.parts...),
		id:         fmt.Sprint("i-", serial),
		nodeName:   fmt.Sprintf("node-%02d", serial),
		zone:       pick(d, d.zones...),
		uuid:       fmt.Sprintf("5eed%04d-1234-4abc-8def-%012d", serial, serial),
		ip:         fmt.Sprintf("10.0.%d.%d", serial/200, 1+serial%200),
		life:       span{at, never},
		hasKubelet: true,
		boot:       d.between(10*second, 90*second),
		announced:  never,
	}
	m.providerID = m.part.name + "://" + m.id
	d.machines = append(d.machines, m)
	return m
}

// newBeside returns a new machine in the part and zone of another.
func (d *drawer) newBeside(other *machine, at time.Duration) *machine {
	m := d.newMachine(at)
	m.part, m.zone = other.part, other.zone
	m.providerID = m.part.name + "://" + m.id
	return m
}

// recreate makes a machine in the place of an old one. Its Node has the old one's name, wherever
// Nodes are named after their servers.
func (d *drawer) recreate(old *machine, at time.Duration) *machine {
	m := d.newBeside(old, at)
	if d.matchesByName() {
		m.nodeName = old.nodeName
	}
	return m
}

// some returns at most this many of the machines whose kubelets have started, and that have no end yet.
func (d *drawer) some(most int, at time.Duration) (found []*machine) {
	for _, i := range d.random.Perm(len(d.machines)) {
		m := d.machines[i]
		if m.hasKubelet && m.life.from+m.boot < at && m.life.to == never && len(found) < most {
			found = append(found, m)
		}
	}
	return found
}

// within returns those of some that a fault covers.
func (d *drawer) within(f *fault, at time.Duration) (found []*machine) {
	for _, m := range d.some(len(d.machines), at) {
		if m.part == f.part && f.covers(m) {
			found = append(found, m)
		}
	}
	return found
}

func (d *drawer) end(m *machine, at time.Duration) {
	m.life.to = at
	if d.chance(0.25) {
		m.lingers = d.between(10*second, 10*minute)
	}
	m.nodeIsDeletedAtEnd = d.chance(0.1)
}

func (d *drawer) joins(at time.Duration) {
	for range 1 + d.random.IntN(4) {
		d.newMachine(at + d.between(0, 10*second))
	}
}

func (d *drawer) stops(at time.Duration) {
	for _, m := range d.some(1+d.random.IntN(3), at) {
		d.stop(m, pick(d, d.lasting(at, 15*minute), span{at, never}))
	}
}

// stop powers a machine off, unless it already has its one stop.
func (d *drawer) stop(m *machine, during span) {
	if m.stopped == (span{}) {
		m.stopped = during
	}
}

func (d *drawer) spotWave(at time.Duration) {
	for _, m := range d.some(1+d.random.IntN(4), at) {
		d.end(m, at+d.between(0, 20*second))
		if d.chance(0.3) {
			d.newBeside(m, m.life.to+d.between(0, 3*minute))
		}
	}
}

func (d *drawer) deletedPool(at time.Duration) {
	isAnnounced, isRecreated := d.chance(0.3), d.chance(0.6)
	gap := d.between(20*second, 6*minute)
	for _, m := range d.within(&fault{part: pick(d, d.parts...), place: pick(d, d.zones...)}, at) {
		d.end(m, at+d.between(5*second, 15*second))
		if isAnnounced {
			m.announced = at
		}
		if isRecreated {
			d.recreate(m, at+gap)
		}
	}
}

func (d *drawer) recreatedServer(at time.Duration) {
	for _, m := range d.some(1+d.random.IntN(2), at) {
		d.end(m, at)
		d.recreate(m, at+d.between(0, 90*second))
	}
}

func (d *drawer) shortLivedNode(at time.Duration) {
	m := d.newMachine(at)
	d.end(m, at+m.boot+d.between(second, minute))
}

func (d *drawer) partition(at time.Duration) {
	during := d.lasting(at, 15*minute)
	for _, m := range d.some(1+d.random.IntN(4), at) {
		m.cutOff = append(m.cutOff, during)
	}
}

func (d *drawer) newFault(kind faultKind, during span) *fault {
	f := &fault{kind: kind, span: during, part: pick(d, d.parts...)}
	d.faults = append(d.faults, f)
	return f
}

func (d *drawer) outage(at time.Duration) {
	f := d.newFault(pick(d, fails, fails, hangs), d.lasting(at, 26*minute))
	switch d.random.IntN(4) {
	case 0:
		f.place = pick(d, d.zones...)
	case 1:
		f.op = mapper.OpList
	}
}

func (d *drawer) flakiness(at time.Duration) {
	d.newFault(fails, d.lasting(at, 15*minute)).share = pick(d, 0.1, 0.3, 0.5)
}

// sharedQuota adds other clients. If they ask for more than the quota, a share of all requests is
// refused. If they ask for less, the rest is ours.
func (d *drawer) sharedQuota(at time.Duration) {
	f := d.newFault(pick(d, throttles, rations), span{at, at + d.between(2*minute, 10*minute)})
	f.retryAfter = d.chance(0.5)
	if f.kind == throttles {
		f.share = pick(d, 0.2, 0.3, 0.5)
	} else {
		f.perSecond = pick(d, 1.0, 2, 5)
	}
}

func (d *drawer) usedUpQuota(at time.Duration) {
	f := d.newFault(throttles, d.lasting(at, 20*minute))
	f.retryAfter = d.chance(0.5)
	f.op = pick(d, "", mapper.OpList)
}

// brokenServer makes the reads of one of the first servers fail, perhaps for good. Only one is ever
// throttled, since a second would look like a quota on all such reads.
func (d *drawer) brokenServer(at time.Duration) {
	for _, m := range d.some(1+d.random.IntN(3), 0) {
		f := d.newFault(pick(d, fails, hangs), pick(d, d.lasting(at, 15*minute), span{at, never}))
		f.part, f.machine, f.op = m.part, m, mapper.OpLookupByID
		if f == d.faults[0] && d.chance(0.5) {
			f.kind, f.retryAfter = throttles, true
		}
	}
}

func (d *drawer) restart(at time.Duration) {
	at = max(at, d.started(never)+10*second)
	d.downtimes = append(d.downtimes, span{at, at + d.between(second, pick(d, 20*second, 3*minute))})
}
