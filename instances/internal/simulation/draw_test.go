package simulation

// This file draws the cluster that a schedule starts with, and the order of everything else.

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const (
	// Exclusion: a zone or region that is hidden and silent for longer than blindHold. Faults start
	// before lastDraw and last up to longFault, so even a chain of them is over in 25 minutes.
	lastDraw  = 15 * time.Minute
	longFault = 10 * time.Minute

	// Exclusion: a denial of one silent server for over a minute. Three misses take longer than this.
	briefLie = 55 * time.Second

	// quickAPI is the most latency of an API that is not slow.
	quickAPI = 50 * time.Millisecond
	// slowPasses is the extra time to settle when many calls of the serial lifecycle loop are slow.
	slowPasses = 30 * time.Minute
)

type drawer struct {
	*rand.Rand
	*schedule
	// gentle leaves out all faults and rare stories.
	gentle bool
	now    time.Duration

	serial  int
	numbers map[domain]int // the servers so far, by region
	zones   []domain

	// Exclusion: a node that is alone in its domain while only that domain is hidden. Each of the
	// zones has two anchors, which exist until the faults are over.
	anchors []*machine
	// mortals are the machines that may yet be ended.
	mortals []*machine
	// vanished are the removed machines whose IDs are free.
	vanished []*machine

	// Exclusion: an API that keeps flapping. No ID is denied on its own twice.
	liedAbout map[string]bool
	// Exclusion: a hidden zone or region whose node has no labels yet, and so no witness there.
	// Single domains are hidden only if every kubelet sets the labels.
	hidesDomains bool
}

func draw(seed uint64, gentle bool) *schedule {
	d := &drawer{
		Rand:      rand.New(rand.NewPCG(seed, 0)),
		schedule:  &schedule{outOfServiceAfter: drawOutOfServiceAfter(seed)},
		gentle:    gentle,
		numbers:   map[domain]int{},
		liedAbout: map[string]bool{},
	}
	d.cache = !d.oneIn(3)
	d.skew = d.upTo(2*time.Minute) - time.Minute
	d.neverInitialized = d.rarely(25)
	d.hidesDomains = !d.neverInitialized && d.oneIn(2)
	d.addPart()
	// One part's annotation means nothing to another, so a dead Node that has only that would stay.
	if d.parts[0].matcher != byAnnotation && d.oneIn(5) {
		d.addPart()
	}

	d.openingStories()
	d.everydayEvents()
	d.closingStories()

	slices.SortStableFunc(d.events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	return d.schedule
}

func (d *drawer) everydayEvents() {
	choices := []func(){d.create, d.create, d.end, d.replace, d.replace, d.stop, d.scaleDown, d.restart}

	// A schedule with few passing faults leaves more nodes whose own reads work.
	if !d.gentle {
		choices = append(choices, d.partition, d.damageRecord)
		if !d.oneIn(3) {
			choices = append(choices, d.lie, d.outage, d.outage)
		}
	}

	pace := pick(d, 15*time.Second, time.Minute, 2*time.Minute)
	for d.now = d.upTo(pace); d.now < lastDraw; d.now += d.upTo(pace) {
		pick(d, choices...)()
	}
}

// addPart draws a cloud API, its domains and its first machines.
func (d *drawer) addPart() {
	p := d.newPart()
	d.parts = append(d.parts, p)

	var zones []domain
	regions := []string{"east", "west", "north"}[:pick(d, 1, 1, 2, 2, 3)]
	names := []string{"a", "b", "c"}[:1+d.IntN(4-len(regions))]
	for _, region := range regions {
		for _, name := range names {
			zones = append(zones, domain{part: p, region: region, zone: name})
		}
	}
	d.zones = append(d.zones, zones...)

	for _, zone := range zones {
		d.anchors = append(d.anchors, d.oldMachine(zone), d.oldMachine(zone))
	}
	for range d.IntN(14) {
		d.mortals = append(d.mortals, d.oldMachine(pick(d, zones...)))
	}
}

func (d *drawer) newPart() *part {
	p := &part{name: "fake", firstNumber: 100, hasByID: true, hasByName: true, hasList: true, hasPowerState: d.oneIn(4)}
	switch d.IntN(9) {
	case 0, 1:
		p.hasList = false
	case 2:
		p.hasByID = false
	case 3:
		p.hasByName = false
	case 4:
		p.hasByID, p.hasByName = false, false
	}

	p.matcher = mapper.ByName
	if d.oneIn(2) {
		p.matcher = pick(d,
			mapper.ByShortName, mapper.ByNameAsID, mapper.BySystemUUID, mapper.ByIP, byLabel, byAnnotation)
	}
	p.longNames = p.matcher == mapper.ByShortName && d.oneIn(2) || p.matcher == mapper.ByNameAsID && d.rarely(2)
	if len(d.parts) > 0 {
		p.name, p.firstNumber = "metal", 5000
		p.matcher, p.longNames = d.parts[0].matcher, d.parts[0].longNames
	}

	// A name or a label cannot hold both a region and an ID.
	p.regionInID = p.matcher != mapper.ByNameAsID && p.matcher != byLabel && d.oneIn(3)
	format := p.name + "://{id}"
	if p.regionInID {
		format = p.name + "://{region}/{id}"
	}
	p.ids = providerid.MustCompile(providerid.Spec{Format: format})

	checks := []check{noCheck, noCheck, uuidCheck}
	if p.matcher == mapper.ByName {
		checks = append(checks, nameCheck)
	}
	if p.hasByID && p.hasList && p.matcher != mapper.BySystemUUID {
		checks = append(checks, thinCheck)
	}
	p.check = pick(d, checks...)

	d.sizeAccount(p)
	return p
}

func (d *drawer) sizeAccount(p *part) {
	p.latency = d.upTo(pick(d, quickAPI, quickAPI, 2*time.Second))

	// Without the cache, a slow API is a fault: each pass of the lifecycle loop can take minutes, and a
	// deletion needs three.
	if p.latency > quickAPI && !d.cache {
		if d.gentle {
			p.latency = quickAPI
		} else {
			d.extraTime = slowPasses
		}
	}

	p.pageSize = pick(d, 100, 100, 20)

	// Where each direct read is a list, no adapter could keep up with a long one.
	if p.hasList && !p.needsList() && d.rarely(4) {
		p.pageSize = 2
		p.strangers = pick(d, 40, 150, 400)
	}

	if d.rarely(5) || p.strangers > 0 && d.oneIn(2) {
		p.quota = fake.Quota{
			Burst:      pick(d, 60, 120),
			PerSecond:  pick(d, 1.0, 3, 10),
			RetryAfter: pick(d, 10*time.Second, time.Minute),
		}
	}
}

func (d *drawer) newMachine(zone domain) *machine {
	d.serial++
	d.numbers[zone.wholeRegion()]++

	m := &machine{
		domain:    zone,
		serial:    d.serial,
		name:      fmt.Sprintf("n%03d", d.serial),
		knowsID:   d.oneIn(3),
		knowsZone: d.hidesDomains,
		evicts:    !d.oneIn(3),
		warmUp:    d.upTo(time.Minute),
	}
	setID(m, fmt.Sprintf("%s-%d", zone.region, zone.part.firstNumber+d.numbers[zone.wholeRegion()]))

	if zone.part.matcher == mapper.ByNameAsID {
		m.name = m.id
	}
	if zone.part.longNames {
		m.name += dnsSuffix
	}
	return m
}

func setID(m *machine, id string) {
	m.id = id
	m.providerID = m.part.providerID(id).String()
}

// oldMachine returns a machine that is there from the start.
func (d *drawer) oldMachine(zone domain) *machine {
	m := d.newMachine(zone)
	d.initial = append(d.initial, m)
	return m
}

// anyone may return a machine that has not booted yet.
func (d *drawer) anyone() *machine {
	if len(d.mortals) > 0 && d.oneIn(3) {
		return d.mortals[len(d.mortals)-1]
	}
	return pick(d, slices.Concat(d.anchors, d.mortals)...)
}

func (d *drawer) add(after time.Duration, what string, do func(*world)) {
	d.events = append(d.events, event{at: d.now + after, what: what, do: do})
	d.calm = max(d.calm, d.now+after)
}

func pick[T any](d *drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d *drawer) oneIn(n int) bool { return d.IntN(n) == 0 }

// rarely is oneIn for what a gentle schedule leaves out.
func (d *drawer) rarely(n int) bool { return !d.gentle && d.oneIn(n) }

func (d *drawer) upTo(most time.Duration) time.Duration {
	return time.Duration(1+d.Int64N(most.Milliseconds())) * time.Millisecond
}
