package simulation

// This referee looks at each Node that is taken over on an ordinary day, where the plain adapter had
// deleted it in time.

import "time"

const (
	// fastBoot is how soon after its server a kubelet may start, and so take over a Node.
	fastBoot = 30 * second
	// pollPeriod is how far apart the two runs' controllers can be.
	pollPeriod = 5 * second
)

// checkTakeovers returns the avoidable takeovers, and the cause of each other one.
func (w *world) checkTakeovers(plain *world) (failures []failure, causes []string) {
	for _, n := range w.nodes {
		for i, s := range n.states[1:] {
			old, m := n.states[i].machine, s.machine
			theirs := plain.nodeOf(m, s.since)
			if m == old || m.boot <= fastBoot || theirs == nil || theirs.states[0].machine != m {
				continue
			}

			did := plain.deletionOf(old)
			if cause := w.whyTakenOver(n, m, did); cause != "" {
				causes = append(causes, cause)
			} else {
				failures = append(failures, failure{takeover, n, s.since, "the plain adapter deleted it at " + clock(did)})
			}
		}
	}
	return failures, causes
}

// whyTakenOver is empty if the Node could have gone: before the new machine's kubelet started, the API
// could be read for fastBoot on end, and for the last pollLuck of that no rule held the Node.
func (w *world) whyTakenOver(n *node, m *machine, plainDid time.Duration) (cause string) {
	cause = "the API failed, or the CCM was down"
	readableSince, freeSince := m.life.from, m.life.from
	held := ""
	for t := m.life.from; t < m.life.from+m.boot; t += second {
		next := t + second
		if !w.canFind(n.at(t), t) || !w.canSearch(m.part, m, t) {
			readableSince = next
		}
		if wait, row := w.longestWait(n, t); wait > 0 {
			freeSince, held = next, row
		}

		switch {
		case next-readableSince < fastBoot:
		case next-freeSince < pollLuck:
			cause = held
		case next-plainDid < pollPeriod:
			cause = "the plain adapter was less than a poll ahead"
		default:
			return ""
		}
	}
	return cause
}
