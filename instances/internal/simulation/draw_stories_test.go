package simulation

// This file draws stories: what happens at most once in a schedule, and often lasts.

import (
	"fmt"
	"slices"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// openingStories overlap with the everyday events.
func (d *drawer) openingStories() {
	if d.neverInitialized || d.rarely(20) {
		d.blindFromTheStart()
	}

	stories := []struct {
		oneIn int
		draw  func()
	}{
		{6, d.brokenServers},
		{6, d.brokenDomain},
		{5, d.brokenPowerState},
		{8, d.unreadableStranger},
		{8, d.emptiedZone},
		{50, d.joinQueue},
	}
	for _, story := range stories {
		if d.rarely(story.oneIn) {
			d.now = d.upTo(lastDraw * 2 / 3)
			story.draw()
			d.healthyDuties()
		}
	}

	for _, p := range d.parts {
		if p.strangers > 0 && d.oneIn(2) {
			d.now = d.upTo(lastDraw * 2 / 3)
			d.stopSeveral(p)
			d.healthyDuties()
		}
	}
}

// healthyDuties gives the CCM one duty of each kind soon after a story has begun.
func (d *drawer) healthyDuties() {
	d.now += d.upTo(3 * time.Minute)

	d.createAndBoot(d.newMachine(pick(d, d.zones...)), time.Second)
	d.remove(d.oldMachine(pick(d, d.zones...)), 0)
	d.stopForGood(d.oldMachine(pick(d, d.zones...)))
}

// stopSeveral leaves enough nodes to be polled that a list looks worth trying.
func (d *drawer) stopSeveral(p *part) {
	zones := slices.DeleteFunc(slices.Clone(d.zones), func(zone domain) bool { return zone.part != p })
	for range 3 + d.IntN(8) {
		d.stopForGood(d.oldMachine(pick(d, zones...)))
	}
}

// closingStories need the passing faults to be over.
func (d *drawer) closingStories() {
	d.now = d.calm
	for _, p := range d.parts {
		if p.quota != (fake.Quota{}) {
			d.add(0, "lift the quota", func(w *world) { w.clouds[p].SetQuota(fake.Quota{}) })
		}
	}

	switch {
	case d.rarely(20):
		d.wipeOut()
	case d.rarely(8):
		d.contradiction()
	}
}

// blindFromTheStart is a CCM that was given the wrong credentials.
//
// Exclusion: blindness for longer than blindHold while no kubelet reports. One always does.
func (d *drawer) blindFromTheStart() {
	m := d.anchors[0]
	m.steady = true

	length := pick(d, d.upTo(longFault), 45*time.Minute)
	d.inject("blindness", m.wholePart(), fake.Fault{Blind: true, For: length})
}

// breakForGood makes calls fail or hang until the end of the run.
func (d *drawer) breakForGood(where domain, f fake.Fault) {
	f.For = forever
	if !f.Hang {
		f.Err = errForbidden
		d.inject("errors", where, f)
		return
	}

	// Each hanging node can add a deadline to each pass of the serial lifecycle loop.
	d.extraTime = slowPasses
	d.inject("hangs", where, f)
}

// brokenServers are silent, and their reads never work again.
//
// Exclusion: a node that is alone in its hidden domain. A witness that has long been failing does
// not count, so these are never anchors.
func (d *drawer) brokenServers() {
	hang := d.oneIn(3)
	for range pick(d, 1, 4, 4, 8, 25) {
		m := d.oldMachine(pick(d, d.zones...))
		d.cutOne(m, 0, forever)
		d.breakForGood(m.wholePart(), fake.Fault{ID: m.id, Hang: hang})
	}
}

func (d *drawer) brokenDomain() {
	zone := pick(d, d.zones...)
	where := pick(d, zone, zone.wholeRegion())
	if !slices.ContainsFunc(d.anchors, func(m *machine) bool { return !where.contains(m) }) {
		return
	}

	d.breakForGood(where, fake.Fault{Hang: d.oneIn(3)})
	if !d.oneIn(3) {
		d.cutDomain(where, forever)
	}
}

func (d *drawer) brokenPowerState() {
	if p := pick(d, d.parts...); p.hasPowerState {
		d.breakForGood(domain{part: p}, fake.Fault{Op: mapper.OpPowerState, Hang: d.oneIn(2)})
	}
}

// unreadableStranger is a record that belongs to no node, and stays.
func (d *drawer) unreadableStranger() {
	const id = "other-unreadable"
	p := pick(d, d.parts...)

	d.add(0, "create "+id, func(w *world) { w.clouds[p].addStranger(id) })
	d.damage(p, id, pick(d, noID, noIDOrName), forever)
}

// emptiedZone is a small zone whose last servers an autoscaler removes.
//
// Exclusion: a node that is alone in its hidden domain. This zone has no anchors, so it is not among
// the zones that get hidden on their own.
func (d *drawer) emptiedZone() {
	zone := pick(d, d.zones...)
	zone.zone = "spot"

	for range 1 + d.IntN(3) {
		d.autoscaleAway(d.oldMachine(zone))
	}
}

// joinQueue has so many nodes join at once that the last waits for minutes with any adapter.
//
// Exclusion: a long queue with a second part that is slow or has a quota. Each node costs a search in
// every part, where a plain router stops at its first match, and in a queue that adds up.
func (d *drawer) joinQueue() {
	isCostly := func(p *part) bool { return p.latency > quickAPI || p.quota != fake.Quota{} }
	if len(d.parts) > 1 && slices.ContainsFunc(d.parts, isCostly) {
		return
	}
	d.joinCost = pick(d, 150*time.Millisecond, time.Second, 2*time.Second)

	for range 60 + d.IntN(90) {
		m := d.newMachine(pick(d, d.zones...))
		m.steady = true
		m.warmUp = time.Second
		d.createAndBoot(m, time.Second)
	}
}

// wipeOut removes a whole zone unannounced, so its Nodes stay for blindHold.
func (d *drawer) wipeOut() {
	zone := d.zones[0]
	d.extraTime += blindHold

	d.add(0, fmt.Sprintf("remove every server of %s", zone), func(w *world) {
		for _, m := range w.machines {
			if zone.contains(m) && m.live() {
				w.remove(m)
			}
		}
	})
}

// contradiction has kubelets report for long while their Nodes' servers are absent, and then pause.
//
// Exclusion: a long denial of one silent server, unless the adapter has seen the contradiction. It is
// asked about a Ready node once in each sweep, and a restart makes it forget. So the pause comes two
// undisturbed sweeps after the last passing fault and the last restart, and is shorter than blindHold.
// Schedules whose sweeps are slow get no such story.
func (d *drawer) contradiction() {
	zone := pick(d, d.zones...)
	hangs := slices.ContainsFunc(d.faults, func(f fault) bool { return f.Hang && f.For == forever })
	if hangs || d.neverInitialized || d.joinCost > 0 || zone.part.latency > quickAPI {
		return
	}

	pauseAt := d.calm + 2*sweepPeriod + 2*time.Minute
	pause := d.upTo(pick(d, 5*time.Minute, blindHold-2*time.Minute))
	d.now = d.upTo(max(d.calm, time.Second))

	takeOver := zone.part.matcher != mapper.ByNameAsID && d.oneIn(2)
	for range pick(d, 1, 1, 5) {
		m := d.oldMachine(zone)
		m.steady = true

		if takeOver {
			m = d.usurp(m)
		} else {
			denial := fake.Fault{ID: m.id, Blind: true, For: pauseAt + pause + time.Minute - d.now}
			d.inject("a long denial", zone.wholePart(), denial)
		}
		d.cutOne(m, pauseAt-d.now, pause)
	}
}

// usurp returns a new machine whose kubelet takes over the old one's Node, with the old provider ID.
//
// Exclusion: a takeover of a Node that is not initialized yet. The old Node is one of the first.
func (d *drawer) usurp(old *machine) *machine {
	m := d.newMachine(old.domain)
	m.name = old.name
	m.usurps = true
	m.steady = true

	d.remove(old, 0)
	d.createAndBoot(m, d.upTo(30*time.Second))
	return m
}
