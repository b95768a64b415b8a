package simulation

// This file draws a lying day: an ordinary one, on which the API also lies for a while.

import (
	"slices"
	"time"
)

var lies = []story{
	(*drawer).hiddenServers, (*drawer).hiddenServers, (*drawer).hiddenServers, (*drawer).hiddenWhileReporting,
	(*drawer).gradualReturn, (*drawer).hiddenAroundAnOutage, (*drawer).wrongAccount, (*drawer).lateServer,
	(*drawer).staleList, (*drawer).garbledRecords, (*drawer).reusedID, (*drawer).renamedServer, (*drawer).namesake,
}

func drawLyingDay(seed uint64) *schedule {
	d := newDrawer(seed, 2)
	at := time.Duration(0)
	for range 1 + d.random.IntN(3) {
		at += d.between(10*second, 3*minute)
		pick(d, lies...)(d, at)
		if d.chance(0.7) {
			pick(d, changes...)(d, d.near(at)+second)
		}
		if d.chance(0.5) {
			pick(d, troubles...)(d, d.near(at))
		}
	}
	return d.schedule
}

// narrow limits a fault to a server, a zone or a cell, or leaves it the whole part.
func (d *drawer) narrow(f *fault) *fault {
	for _, m := range d.some(1, f.from) {
		f.part = m.part
		switch d.random.IntN(5) {
		case 0:
			f.machine = m
		case 1, 2:
			f.place = m.zone
		case 3:
			f.place = m.cell()
		}
	}
	return f
}

// silence cuts off or stops all or some of the machines that a fault covers. A lie can delete only
// a silent node.
func (d *drawer) silence(f *fault, during span) {
	share := pick(d, 1, 1, 0.5)
	for _, m := range d.within(f, during.from) {
		switch {
		case !d.chance(share):
		case d.chance(0.2):
			d.stop(m, during)
		default:
			m.cutOff = append(m.cutOff, during)
		}
	}
	for _, m := range d.within(f, during.from) {
		if d.chance(0.05) {
			m.announced = min(m.announced, during.from)
		}
	}
}

// around returns a span that begins and ends at about the same times as another.
func (d *drawer) around(s span) span {
	from := max(second, s.from+d.between(-2*minute, minute))
	return span{from, max(from+minute, s.to+d.between(-minute, 2*minute))}
}

func (d *drawer) hiddenServers(at time.Duration) {
	f := d.narrow(d.newFault(hides, d.lasting(at, 36*minute)))
	f.share = pick(d, 0, 0, 0, 0, 0.7)
	d.silence(f, d.around(f.span))
}

func (d *drawer) hiddenWhileReporting(at time.Duration) {
	f := d.narrow(d.newFault(hides, span{at, at + d.between(12*minute, 18*minute)}))
	d.silence(f, span{f.to - d.between(2*minute, 6*minute), f.to})
}

func (d *drawer) gradualReturn(at time.Duration) {
	zone := &fault{part: pick(d, d.parts...), place: pick(d, d.zones...)}
	back := at + d.between(2*minute, 6*minute)
	for _, m := range d.within(zone, at) {
		f := d.newFault(hides, span{at, back})
		f.part, f.machine = m.part, m
		back += d.between(15*second, 90*second)
	}
	d.silence(zone, span{at, back})
}

func (d *drawer) hiddenAroundAnOutage(at time.Duration) {
	failing := span{at + 2*minute, at + d.between(5*minute, 35*minute)}
	f := d.narrow(d.newFault(hides, span{at, failing.to + d.between(minute, 7*minute)}))
	d.newFault(fails, failing).part = f.part
	d.silence(f, f.span)
}

// wrongAccount shows another cluster, whose servers have the same names, the same IDs, or both.
func (d *drawer) wrongAccount(at time.Duration) {
	f := d.newFault(otherAccount, d.lasting(at, 36*minute))
	d.silence(f, d.around(f.span))
	if slices.ContainsFunc(d.machines, func(m *machine) bool { return m.inOtherAccount }) {
		return
	}

	joiner := d.newMachine(at)
	sameNames := d.chance(0.6)
	sameIDs := !sameNames || d.chance(0.4)
	for _, m := range append(d.within(f, 0), joiner) {
		twin := d.newBeside(m, 2*longAgo)
		twin.inOtherAccount, twin.hasKubelet = true, false
		if sameNames {
			twin.nodeName = m.nodeName
		}
		if sameIDs {
			twin.id, twin.providerID = m.id, m.providerID
		}
	}
}

func (d *drawer) lateServer(at time.Duration) {
	m := d.newMachine(at)
	f := d.newFault(hides, span{at, at + d.between(20*second, 5*minute)})
	f.part, f.machine = m.part, m
	if d.chance(0.5) {
		m.cutOff = append(m.cutOff, d.lasting(at+m.boot+second, 10*minute))
	}
}

// staleList re-creates servers and their Nodes, while the list still shows the old ones.
func (d *drawer) staleList(at time.Duration) {
	f := d.newFault(lags, span{at, at + d.between(3*minute, 8*minute)})
	f.lag = d.between(30*second, 3*minute)
	for _, m := range d.some(1+d.random.IntN(3), at) {
		d.end(m, at+d.between(0, minute))
		m.nodeIsDeletedAtEnd = d.chance(0.7)
		d.recreate(m, m.life.to+d.between(0, 20*second))
	}
}

func (d *drawer) garbledRecords(at time.Duration) {
	f := d.narrow(d.newFault(garbles, d.lasting(at, 15*minute)))
	d.silence(f, d.around(f.span))
}

// reusedID gives a server's ID to a stranger, to a new node, or to a new machine of the same name.
func (d *drawer) reusedID(at time.Duration) {
	for _, old := range d.some(1+d.random.IntN(2), at) {
		old.life.to = at
		m := pick(d, d.newBeside, d.recreate)(old, at+d.between(0, 2*minute))
		m.id, m.providerID = old.id, old.providerID
		m.hasKubelet = m.nodeName == old.nodeName || d.chance(0.5)
	}
}

func (d *drawer) renamedServer(at time.Duration) {
	for _, m := range d.some(1, at) {
		m.renamed = span{at, at + d.between(4*minute, 12*minute)}
		d.stop(m, d.lasting(at+d.between(0, 3*minute), 10*minute))
	}
}

// namesake adds a server outside the cluster that has a node's name, while the node's own may be hidden.
func (d *drawer) namesake(at time.Duration) {
	m := d.newMachine(at)
	if known := d.some(1, at); len(known) > 0 && d.chance(0.5) {
		m = known[0]
	}
	twin := d.recreate(m, pick(d, 2*longAgo, at))
	twin.hasKubelet = false
	twin.life.to = at + d.between(3*minute, 10*minute)

	if d.chance(0.6) {
		f := d.newFault(hides, d.lasting(at, 10*minute))
		f.part, f.machine = m.part, m
		d.silence(f, d.around(f.span))
	}
}
