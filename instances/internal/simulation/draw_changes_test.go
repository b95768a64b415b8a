package simulation

// This file draws what happens to machines and to the CCM.

import (
	"fmt"
	"slices"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// The taints with which autoscalers announce a removal.
const (
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
	karpenterTaint  = "karpenter.sh/disrupted"
)

func (d *drawer) create() {
	for range pick(d, 1, 1, 1, 6) {
		m := d.newMachine(pick(d, d.zones...))

		if len(d.vanished) > 0 && d.oneIn(3) {
			old := d.vanished[0]
			d.vanished = d.vanished[1:]
			m = d.newMachine(old.domain)
			setID(m, old.id)
		}
		d.launch(m)
	}
}

// mayReuseID reports whether a machine of another name may get this one's ID.
func (d *drawer) mayReuseID(old *machine) bool {
	switch {
	case old.part.matcher == mapper.ByNameAsID:
		return false
	case old.part.check == noCheck:
		// Exclusion: IDs get reused and the backend has no ReplacementChecker.
		return false
	case old.part.check == thinCheck:
		// Exclusion: the checker cannot tell from a list, and a list may initialize the old Node.
		return !d.gentle && !d.neverInitialized && slices.Contains(d.initial, old)
	default:
		return true
	}
}

func (d *drawer) launch(m *machine) {
	boot := d.upTo(pick(d, 3*time.Second, time.Minute))

	if d.rarely(3) && !d.liedAbout[m.id] {
		// Exclusion: a long denial of one silent server. A new Node is held for its age, by the API
		// server's clock, and then for three misses.
		late := d.upTo(minNodeAge + min(d.skew, 0) + briefLie)
		d.inject("late visibility", m.wholePart(), fake.Fault{ID: m.id, Blind: true, For: late})
		if d.oneIn(2) {
			d.cutOne(m, boot+time.Second, d.upTo(longFault))
		}
	}

	d.liedAbout[m.id] = true
	d.mortals = append(d.mortals, m)
	d.createAndBoot(m, boot)
}

func (d *drawer) createAndBoot(m *machine, boot time.Duration) {
	d.add(0, "create "+m.String(), func(w *world) { w.create(m) })
	d.add(boot, "boot "+m.String(), func(w *world) { w.boot(m) })
}

// takeMortal favors the newest machine, whose Node may not be initialized yet.
func (d *drawer) takeMortal() *machine {
	i := d.IntN(len(d.mortals))
	if d.oneIn(3) {
		i = len(d.mortals) - 1
	}

	m := d.mortals[i]
	d.mortals = slices.Delete(d.mortals, i, i+1)
	return m
}

func (d *drawer) remove(m *machine, after time.Duration) {
	d.add(after, "remove "+m.String(), func(w *world) { w.remove(m) })
}

// terminate ends a machine and leaves its record visible.
func (d *drawer) terminate(m *machine) {
	d.add(0, "terminating "+m.String(), func(w *world) { w.setState(m, mapper.StateTerminating) })
	d.add(d.upTo(time.Minute), "terminated "+m.String(), func(w *world) { w.setState(m, mapper.StateTerminated) })
}

func (d *drawer) end() {
	if len(d.mortals) == 0 {
		return
	}

	m := d.takeMortal()
	if d.oneIn(2) {
		d.terminate(m)
		return
	}

	d.remove(m, 0)
	if d.mayReuseID(m) {
		d.vanished = append(d.vanished, m)
	}
}

// replace gives a new machine an old one's name, and sometimes its ID.
//
// Exclusion: a namesake beside a live server. The old machine ends first.
func (d *drawer) replace() {
	if len(d.mortals) == 0 {
		return
	}

	old := d.takeMortal()
	m := d.newMachine(old.domain)
	m.name = old.name

	switch {
	case old.part.matcher == mapper.ByNameAsID || d.oneIn(6):
		d.remove(old, 0)
		setID(m, old.id)
		d.liedAbout[m.id] = true
	case d.oneIn(2):
		d.remove(old, 0)
	default:
		d.terminate(old)
	}
	d.launch(m)
}

func (d *drawer) scaleDown() {
	if len(d.mortals) > 0 {
		d.autoscaleAway(d.takeMortal())
	}
}

// autoscaleAway taints a machine's Node and then removes its server.
//
// Exclusion: an announced Node does not wait for silent witnesses, so it is not safe from blindness.
// Its server goes before three misses can add up.
func (d *drawer) autoscaleAway(m *machine) {
	key := pick(d, autoscalerTaint, karpenterTaint)
	d.add(0, fmt.Sprintf("taint %s with %s", m, key), func(w *world) { w.announce(m, key) })
	d.remove(m, d.upTo(briefLie))
}

func (d *drawer) stop() {
	m := d.anyone()
	if m.steady {
		return
	}

	d.stopForGood(m)
	if !d.oneIn(3) {
		d.add(d.upTo(longFault), "start "+m.String(), func(w *world) { w.power(m, mapper.StateRunning) })
	}
}

// stopForGood stops a machine, unless a later event starts it.
func (d *drawer) stopForGood(m *machine) {
	d.add(0, "stop "+m.String(), func(w *world) { w.power(m, mapper.StateStopped) })
}

func (d *drawer) partition() {
	m := d.anyone()
	length := d.upTo(longFault)

	switch {
	case !d.oneIn(3):
		d.cutDomain(pick(d, m.domain, m.domain, m.wholeRegion(), m.wholePart(), m.wholePart()), length)
	case !m.steady:
		d.cutOne(m, 0, length)
	}
}

// cutOne keeps a kubelet from reaching the API server.
func (d *drawer) cutOne(m *machine, after, length time.Duration) {
	d.add(after, fmt.Sprintf("cut off %s for %s", m, length), func(w *world) { w.cutOff(m, length) })
	d.lasts(after + length)
}

func (d *drawer) cutDomain(where domain, length time.Duration) {
	d.add(0, fmt.Sprintf("cut off %q for %s", where, length), func(w *world) {
		for _, m := range w.machines {
			if where.contains(m) && !m.steady {
				w.cutOff(m, length)
			}
		}
	})
	d.lasts(length)
}

// lasts puts off the calm until something that starts now is over, if it ever is.
func (d *drawer) lasts(length time.Duration) {
	if length < forever {
		d.calm = max(d.calm, d.now+length)
	}
}

func (d *drawer) restart() {
	if d.oneIn(2) {
		d.add(0, "restart the CCM", (*world).startCCM)
	}
}
