package simulation

// This file adds the less common kinds of backend and server to a schedule. It has its own random numbers,
// so that a schedule which is pinned without them stays as it is.

import (
	"math/rand/v2"
	"slices"

	"github.com/instancekit/instancekit/mapper"
)

func withVariants(draw func(seed uint64) *schedule) func(seed uint64) *schedule {
	return func(seed uint64) *schedule {
		d := &drawer{schedule: draw(seed), random: rand.New(rand.NewPCG(seed, 3))}
		for _, p := range d.parts {
			p.listsByZone = p.hasList && d.chance(0.25)
			canDoWithout := p.hasByID && !slices.Contains(d.matchers, mapper.BySystemUUID)
			p.listsNoUUIDs = p.hasList && canDoWithout && d.chance(0.25)
		}

		showsTerminating := d.chance(0.25)
		for _, m := range d.machines {
			switch {
			case m.life.to == never || d.isIDShared(m):
			case !m.hasKubelet && d.chance(0.3):
				m.stopped = span{m.life.from, never}
			case showsTerminating:
				m.terminates = d.between(10*second, 2*minute)
				m.lingers += m.terminates
			}
		}
		return d.schedule
	}
}

func (s *schedule) isIDShared(m *machine) bool {
	return slices.ContainsFunc(s.machines, func(other *machine) bool { return other != m && other.id == m.id })
}
