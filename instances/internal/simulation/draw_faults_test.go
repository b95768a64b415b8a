package simulation

// This file draws the cloud's passing faults.

import (
	"errors"
	"fmt"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

var (
	errServer    = errors.New("500")
	errForbidden = errors.New("403")
	// errBusy tells a drawn throttle from that of a quota.
	errBusy = errors.New("429")
)

func (d *drawer) inject(what string, where domain, f fake.Fault) {
	f.Region, f.Zone = where.region, where.zone
	what = fmt.Sprintf("%s for %s (op %q, ID %q, in %q)", what, f.For, f.Op, f.ID, where)
	d.add(0, what, func(w *world) { w.clouds[where.part].inject(f) })

	// The last throttled answer is obeyed after the fault has ended.
	length := f.For + f.Throttle
	d.faults = append(d.faults, fault{Fault: f, where: where, from: d.now, until: d.now + length})
	d.lasts(length)
}

// lie makes the API deny servers that exist.
func (d *drawer) lie() {
	m := d.anyone()
	all := m.wholePart()

	switch {
	case d.oneIn(4):
		d.inject("blindness", all, fake.Fault{Blind: true, For: d.upTo(longFault)})
	case d.hidesDomains && d.oneIn(2):
		d.inject("blindness", pick(d, m.domain, m.wholeRegion()), fake.Fault{Blind: true, For: d.upTo(longFault)})
	case !m.part.needsList() && d.oneIn(4):
		// Exclusion: a long denial of one silent server, which this is if a direct read needs the list.
		omit := fake.Fault{Op: mapper.OpList, ID: m.id, Blind: true, For: d.upTo(longFault)}
		d.inject("lists omit a server", all, omit)
	case d.liedAbout[m.id]:
	case d.oneIn(2):
		d.liedAbout[m.id] = true
		d.inject("false not-founds", all, fake.Fault{ID: m.id, Blind: true, For: d.upTo(briefLie)})
	default:
		d.liedAbout[m.id] = true
		d.inject("two false not-founds", all, fake.Fault{ID: m.id, Blind: true, Times: 2, For: longFault})
	}
}

func (d *drawer) outage() {
	m := d.anyone()
	ops := []mapper.Op{"", "", "", mapper.OpLookupByID, mapper.OpLookupByName, mapper.OpList, mapper.OpMetadata}
	if m.part.hasPowerState {
		ops = append(ops, mapper.OpPowerState, mapper.OpPowerState)
	}
	f := fake.Fault{Op: pick(d, ops...), For: d.upTo(pick(d, time.Minute, longFault))}

	where := m.wholePart()
	switch {
	case d.oneIn(3):
		f.ID = m.id
	case f.Op == "" && d.oneIn(2):
		where = pick(d, m.domain, m.wholeRegion())
	}

	switch d.IntN(4) {
	case 0:
		f.Err = errServer
		d.inject("errors", where, f)
	case 1:
		f.Err = errBusy
		f.Throttle = d.upTo(pick(d, 10*time.Second, 5*time.Minute))
		d.inject("throttling by "+f.Throttle.String(), where, f)
	case 2:
		f.Hang = true
		f.IgnoreContext = d.oneIn(2)
		d.inject(fmt.Sprintf("hangs (past the deadline %t)", f.IgnoreContext), where, f)
	default:
		f.Latency = d.upTo(40 * time.Second)
		d.inject("delays of "+f.Latency.String(), where, f)
	}
}

// damageRecord makes the record of one of the cluster's servers unreadable for a while.
func (d *drawer) damageRecord() {
	if !d.oneIn(4) {
		return
	}

	// Exclusion: a long denial of one silent server. A record without an ID that has another name
	// than its Node looks like a stranger's, so such a record loses its name too.
	m := d.anyone()
	lacks := noIDOrName
	if m.part.serverName(m.name) == m.name && d.oneIn(2) {
		lacks = noID
	}

	length := d.upTo(longFault)
	d.damage(m.part, m.id, lacks, length)
	d.add(length, "repair the record of "+m.id, func(w *world) { w.clouds[m.part].damage(m.id, "") })
}

func (d *drawer) damage(p *part, id string, lacks damage, length time.Duration) {
	d.add(0, fmt.Sprintf("the record of %s has %s", id, lacks), func(w *world) { w.clouds[p].damage(id, lacks) })
	d.faults = append(d.faults, fault{
		Fault:  fake.Fault{ID: id},
		where:  domain{part: p},
		from:   d.now,
		until:  d.now + length,
		damage: lacks,
	})
}
