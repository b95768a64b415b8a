package simulation

// This file prints what happened to a node, for whoever has to mend a failure.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

// clock prints a time of the run in minutes and seconds.
func clock(t time.Duration) string {
	if t < 0 {
		return "before"
	}
	return fmt.Sprintf("%02d:%06.3f", t/minute, (t % minute).Seconds())
}

// describe joins those of the words that are true.
func describe(words map[string]bool) string {
	var chosen []string
	for word, is := range words {
		if is {
			chosen = append(chosen, word)
		}
	}
	slices.Sort(chosen)
	return strings.Join(chosen, ", ")
}

func (s *schedule) String() string {
	text := fmt.Sprintf("matchers %v; Replaced compares %s; grace period %v; outOfServiceAfter %v; with %s\n",
		s.matchers, s.replaced, s.gracePeriod, s.outOfServiceAfter, describe(map[string]bool{
			"reuse": s.reuse, "informer": s.informer, "Initialize": s.writes,
			"SystemUUID": s.givesUUID, "Created": s.givesCreated,
			"FailureDomain": s.givesDomain, "--provider-id": s.setsProviderID, "--node-ip": s.setsNodeIP,
		}))
	for _, p := range s.parts {
		text += fmt.Sprintf("part %s: latency %v; pages of %d; with %s\n",
			p.name, p.latency.Round(time.Millisecond), p.pageSize,
			describe(map[string]bool{
				"LookupByID": p.hasByID, "LookupByName": p.hasByName, "List": p.hasList,
				"ListScope": p.listsByZone, "no UUIDs in lists": p.listsNoUUIDs,
			}))
	}
	return text
}

func (f *fault) String() string {
	text := fmt.Sprint(f.part.name, " ", f.kind)
	add := func(is bool, words ...any) {
		if is {
			text += ", " + fmt.Sprint(words...)
		}
	}
	add(f.op != "", "only ", f.op)
	add(f.place != "", "in ", f.place)
	if f.machine != nil {
		add(true, "for ", f.machine.providerID)
	}
	add(f.share > 0, "at a rate of ", f.share)
	add(f.perSecond > 0, f.perSecond, " a second")
	add(f.lag > 0, "by ", f.lag)
	add(f.retryAfter, "with Retry-After")
	return text
}

func (m *machine) String() string {
	text := fmt.Sprintf("%s (%s, %s, %s", m.label, m.nodeName, m.providerID, m.zone)
	if m.inOtherAccount {
		return text + ", in the other account)"
	}
	if !m.hasKubelet {
		return text + ", no kubelet)"
	}
	return text + ")"
}

func (s state) String() string {
	return fmt.Sprintf("kubelet of %s, provider ID %q: %s", s.machine.label, s.providerID, describe(map[string]bool{
		"silent": s.silent, "reporting": !s.silent, "uninitialized": !isInitialized(s),
		"tainted for removal": s.announced, "shutdown taint": s.shutdown, "out of service": s.outOfService,
	}))
}

// result prints what a request showed of the machines that matter.
func (r *request) result(matters func(*machine) bool) string {
	if r.err != nil {
		return r.err.Error()
	}
	var shown []string
	for _, s := range r.shown {
		if r.op != mapper.OpList || matters(s.machine) {
			state := describe(map[string]bool{string(s.state): true, "garbled": s.garbled})
			shown = append(shown, fmt.Sprintf("%s %s %s", s.label, s.name, state))
		}
	}
	if r.op == mapper.OpList {
		return fmt.Sprintf("%d servers, with %v", len(r.shown), shown)
	}
	return cmp.Or(strings.Join(shown, "; "), "not found")
}

func (a answer) result() string {
	if a.err != nil {
		return "error: " + a.err.Error()
	}
	return cmp.Or(a.providerID, fmt.Sprint(a.yes))
}

// timeline prints the world's events up to some time, and the requests, changed answers and states of
// the Nodes with one name. With no name it prints those of all Nodes.
func (w *world) timeline(nodeName string, until time.Duration) string {
	type line struct {
		at   time.Duration
		text string
	}
	var lines []line
	add := func(at time.Duration, format string, args ...any) {
		if at <= until {
			lines = append(lines, line{at, fmt.Sprintf(format, args...)})
		}
	}
	concerns := func(name string) bool { return nodeName == "" || name == nodeName }
	matters := func(m *machine) bool {
		return m != nil && slices.ContainsFunc(w.machines, func(own *machine) bool {
			return concerns(own.nodeName) && own.id == m.id
		})
	}

	for _, e := range w.events() {
		switch {
		case e.machine == nil:
			add(e.at, "WORLD   %s", e.text)
		case e.at >= 0 || e.text == "is created" && (e.machine.hasKubelet || matters(e.machine)):
			add(e.at, "WORLD   %s %s", e.machine, e.text)
		}
	}
	for _, n := range w.nodes {
		for i, s := range n.states {
			isNews := i == 0 || s.String() != n.states[i-1].String()
			if isNews && (s.since > 0 || concerns(n.name)) {
				add(s.since, "NODE    %s: %s", n.name, s)
			} else if concerns(n.name) && s.since > 0 && s.heartbeat != n.states[i-1].heartbeat {
				add(s.since, "NODE    %s: heartbeat", n.name)
			}
		}
		add(n.life.to, "NODE    %s: DELETED", n.name)
	}
	for _, r := range w.requests {
		if r.op == mapper.OpList || matters(r.subject) {
			add(r.to, "request %s %s %s: %s", r.part.name, r.op, r.key, r.result(matters))
		}
	}
	last := map[string]string{}
	for _, a := range w.answers {
		if call := a.method + " " + a.nodeName; concerns(a.nodeName) && last[call] != a.result() {
			last[call] = a.result()
			add(a.to, "answer  %s, after %v: %s", call, (a.to - a.from).Round(time.Millisecond), a.result())
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })

	var text strings.Builder
	for len(lines) > 0 {
		same := 1
		for same < len(lines) && lines[same].text == lines[0].text {
			same++
		}
		fmt.Fprintf(&text, "%9s %s", clock(lines[0].at), lines[0].text)
		if same > 1 {
			fmt.Fprintf(&text, " (%d times, until %s)", same, clock(lines[same-1].at))
		}
		text.WriteString("\n")
		lines = lines[same:]
	}
	return text.String()
}
