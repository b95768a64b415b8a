package simulation

// This file draws schedules. Each limit here keeps them outside one of the risks that
// docs/deletion.md admits.

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

const (
	lastDraw = 15 * time.Minute
	// longFault keeps all blindness within the 30 minutes of the blind hold.
	longFault = 10 * time.Minute
	// briefLie is less than three misses take.
	briefLie = 55 * time.Second
)

// A schedule is a pure function of its seed.
type schedule struct {
	cache, lister, checker bool
	skew                   time.Duration // of the API server's clock
	latency                time.Duration
	initial                []*machine
	events                 []event
	calm                   time.Duration // when the last event or fault is over
	wipedOut               bool          // a whole zone ends, so the blind hold applies
}

type event struct {
	at   time.Duration
	what string
	do   func(*world)
}

func (s *schedule) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "cache %t, lister %t, checker %t, skew %s, latency %s, calm at %s\n", s.cache, s.lister, s.checker, s.skew, s.latency, s.calm)
	fmt.Fprintf(&text, "at first: %v\n", s.initial)
	for _, e := range s.events {
		fmt.Fprintf(&text, "%12s  %s\n", e.at, e.what)
	}
	return text.String()
}

type drawer struct {
	*rand.Rand
	*schedule
	now    time.Duration
	zones  []string
	serial int
	// Each zone has an anchor, which outlives the faults: a node that is alone has no witness.
	anchors, mortals []*machine
	steady           *machine // if set, its kubelet always reports
	vanished         []*machine
	liedAbout        map[string]bool // a second lie about one ID would be flapping
	blindZones       bool
}

func draw(seed uint64) *schedule {
	d := &drawer{Rand: rand.New(rand.NewPCG(seed, 0)), schedule: &schedule{}, liedAbout: map[string]bool{}}
	d.cache, d.lister, d.checker, d.blindZones = d.oneIn(2), !d.oneIn(3), d.oneIn(2), d.oneIn(2)
	d.skew, d.latency = d.upTo(2*time.Minute)-time.Minute, d.upTo(pick(d, 50*time.Millisecond, 2*time.Second))
	d.zones = []string{"a", "b", "c"}[:1+d.IntN(3)]
	for _, zone := range d.zones {
		d.anchors = append(d.anchors, d.newMachine(zone), d.newMachine(zone))
	}
	for range d.IntN(14) {
		d.mortals = append(d.mortals, d.newMachine(pick(d, d.zones...)))
	}
	d.initial = slices.Concat(d.anchors, d.mortals)
	if d.oneIn(20) {
		d.steady = d.anchors[0]
		d.fault("long blindness", fake.Fault{Blind: true, For: 45 * time.Minute})
	}
	pace := pick(d, 15*time.Second, time.Minute, 2*time.Minute)
	for d.now = d.upTo(pace); d.now < lastDraw; d.now += d.upTo(pace) {
		pick(d, d.create, d.create, d.end, d.replace, d.replace, d.stop, d.partition, d.lie, d.outage, d.outage, d.restart)()
	}
	if d.oneIn(20) {
		d.wipedOut, d.now = true, d.calm
		d.add(0, "remove every server of zone a", func(w *world) { w.removeZone("a") })
	}
	slices.SortStableFunc(d.events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	return d.schedule
}

func pick[T any](d *drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d *drawer) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *drawer) upTo(most time.Duration) time.Duration {
	return time.Duration(1+d.Int64N(most.Milliseconds())) * time.Millisecond
}

func (d *drawer) add(after time.Duration, what string, do func(*world)) {
	d.events, d.calm = append(d.events, event{at: d.now + after, what: what, do: do}), max(d.calm, d.now+after)
}

func (d *drawer) fault(what string, f fake.Fault) {
	d.add(0, fmt.Sprintf("%s for %s (op %q, ID %q, zone %q)", what, f.For, f.Op, f.ID, f.Zone), func(w *world) { w.cloud.Inject(f) })
	d.calm = max(d.calm, d.now+f.For)
}

func (d *drawer) newMachine(zone string) *machine {
	d.serial++
	return &machine{
		serial: d.serial, name: fmt.Sprint("n", d.serial), id: fmt.Sprint(100 + d.serial), zone: zone,
		// A blind zone hides a node's server from us, and only its zone label leads to witnesses there.
		knowsID: d.oneIn(3), knowsZone: d.blindZones, evicts: !d.oneIn(3), warmUp: d.upTo(time.Minute),
	}
}

// anyone may return a machine that has not booted yet.
func (d *drawer) anyone() *machine {
	if len(d.mortals) > 0 && d.oneIn(3) {
		return d.mortals[len(d.mortals)-1]
	}
	return pick(d, slices.Concat(d.anchors, d.mortals)...)
}

func (d *drawer) create() {
	for range pick(d, 1, 1, 1, 6) {
		m := d.newMachine(pick(d, d.zones...))
		if len(d.vanished) > 0 && d.checker && d.oneIn(3) {
			m.id, d.vanished = d.vanished[0].id, d.vanished[1:]
		}
		d.launch(m)
	}
}

func (d *drawer) launch(m *machine) {
	boot := d.upTo(pick(d, 3*time.Second, time.Minute))
	if d.oneIn(3) && !d.liedAbout[m.id] {
		// A new Node is held for its age, by the API server's clock, and then for three misses.
		d.fault("late visibility", fake.Fault{ID: m.id, Blind: true, For: d.upTo(2*time.Minute + min(d.skew, 0) + briefLie)})
		if d.oneIn(2) {
			d.cut(boot+time.Second, m.String(), func(other *machine) bool { return other == m })
		}
	}
	d.liedAbout[m.id], d.mortals = true, append(d.mortals, m)
	d.add(0, "create "+m.String(), func(w *world) { w.create(m) })
	d.add(boot, "boot "+m.String(), func(w *world) { w.boot(m) })
}

// kill ends a machine, and says whether its ID is free at once.
func (d *drawer) kill() (m *machine, free bool) {
	i := max(d.IntN(len(d.mortals)), pick(d, 0, 0, len(d.mortals)-1))
	m = d.mortals[i]
	d.mortals = slices.Delete(d.mortals, i, i+1)
	if d.oneIn(2) {
		d.add(0, "remove "+m.String(), func(w *world) { w.remove(m) })
		return m, true
	}
	d.add(0, "terminating "+m.String(), func(w *world) { w.end(m, mapper.StateTerminating) })
	d.add(d.upTo(time.Minute), "terminated "+m.String(), func(w *world) { w.end(m, mapper.StateTerminated) })
	return m, false
}

func (d *drawer) end() {
	if len(d.mortals) > 0 {
		if m, free := d.kill(); free {
			d.vanished = append(d.vanished, m)
		}
	}
}

// replace ends the old machine first: a namesake beside a live server is a risk that remains.
func (d *drawer) replace() {
	if len(d.mortals) > 0 {
		old, free := d.kill()
		m := d.newMachine(old.zone)
		if m.name = old.name; free && d.oneIn(3) {
			m.id, d.liedAbout[old.id] = old.id, true
		}
		d.launch(m)
	}
}

func (d *drawer) stop() {
	if m := d.anyone(); m != d.steady {
		d.add(0, "stop "+m.String(), func(w *world) { w.power(m, mapper.StateStopped) })
		if !d.oneIn(3) {
			d.add(d.upTo(longFault), "start "+m.String(), func(w *world) { w.power(m, mapper.StateRunning) })
		}
	}
}

func (d *drawer) partition() {
	switch one, zone := d.anyone(), pick(d, d.zones...); d.IntN(3) {
	case 0:
		d.cut(0, one.String(), func(m *machine) bool { return m == one })
	case 1:
		d.cut(0, "zone "+zone, func(m *machine) bool { return m.zone == zone })
	default:
		d.cut(0, "everything", func(*machine) bool { return true })
	}
}

func (d *drawer) cut(after time.Duration, what string, affects func(*machine) bool) {
	length, steady := d.upTo(longFault), d.steady
	d.add(after, fmt.Sprintf("cut off %s for %s", what, length), func(w *world) {
		w.cutOff(length, func(m *machine) bool { return m != steady && affects(m) })
	})
	d.calm = max(d.calm, d.now+after+length)
}

// lie makes the API deny servers that exist.
func (d *drawer) lie() {
	switch m := d.anyone(); {
	case d.oneIn(4):
		d.fault("blindness", fake.Fault{Blind: true, For: d.upTo(longFault)})
	case d.oneIn(3) && d.blindZones:
		d.fault("blindness", fake.Fault{Zone: m.zone, Blind: true, For: d.upTo(longFault)})
	case d.oneIn(4):
		d.fault("lists omit a server", fake.Fault{Op: mapper.OpList, ID: m.id, Blind: true, For: d.upTo(longFault)})
	case d.liedAbout[m.id]:
	case d.oneIn(2):
		d.liedAbout[m.id] = true
		d.fault("false not-founds", fake.Fault{ID: m.id, Blind: true, For: d.upTo(briefLie)})
	default:
		d.liedAbout[m.id] = true
		d.fault("two false not-founds", fake.Fault{ID: m.id, Blind: true, Times: 2, For: longFault})
	}
}

func (d *drawer) outage() {
	f := fake.Fault{Op: pick(d, "", "", "", mapper.OpLookupByID, mapper.OpLookupByName, mapper.OpList, mapper.OpMetadata), For: d.upTo(pick(d, time.Minute, longFault))}
	if d.oneIn(3) {
		f.ID = d.anyone().id
	}
	switch d.IntN(4) {
	case 0:
		f.Err = errors.New("500")
		d.fault("errors", f)
	case 1:
		f.Throttle = d.upTo(pick(d, 10*time.Second, 5*time.Minute))
		d.fault("throttling by "+f.Throttle.String(), f)
	case 2:
		f.Hang, f.IgnoreContext = true, d.oneIn(2)
		d.fault("hangs", f)
	default:
		f.Latency = d.upTo(40 * time.Second)
		d.fault("delays of "+f.Latency.String(), f)
	}
}

func (d *drawer) restart() {
	if d.oneIn(2) {
		d.add(0, "restart the CCM", (*world).startCCM)
	}
}
