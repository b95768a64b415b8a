package planner

import (
	"fmt"
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// directReads asks about new servers, and returns how many are read directly before a list is
// planned, or 1,000 if none is.
func directReads(p *Planner, now time.Time, loop Loop) int {
	for i := range 1000 {
		subject := fmt.Sprint(now, loop, i)
		p.Asked(now, loop, subject)
		if p.Plan(now, loop, subject, false).List {
			return i
		}
	}
	return 1000
}

func after(r ListResult, took time.Duration) *Planner {
	p := New(Limits{})
	p.ListStarted(start.Add(-took))
	p.ListEnded(start, r)
	return p
}

func TestAListIsPlannedOnceTheDemandExceedsItsLength(t *testing.T) {
	for _, tc := range []struct {
		name    string
		planner *Planner
		loop    Loop
		want    int
	}{
		{"before any list", New(Limits{}), Sweep, 8},
		{"joining nodes need two lists in each window", New(Limits{}), Join, 16},
		{"after a complete list", after(ListResult{Outcome: Complete, Pages: 3}, 0), Poll, 3},
		{"after a page of many records", after(ListResult{Pages: 1, Records: 1000}, 0), Poll, 5},
		{"after a list that was too long", after(ListResult{Outcome: TooLong, Pages: 16}, 0), Poll, 32},
		{"after a canceled list", after(ListResult{Outcome: Canceled, Pages: 20}, 0), Sweep, 21},
		{"after a failed list", after(ListResult{Outcome: Failed, Pages: 99}, 0), Sweep, 100},
		{"after a throttled list", after(ListResult{Outcome: Throttled, Pages: 120}, 0), Sweep, 240},
		{"polls do not wait for slow lists", after(ListResult{Pages: 3}, 6*time.Second), Poll, 1000},
		{"joining nodes wait longer", after(ListResult{Pages: 3}, 6*time.Second), Join, 6},
		{"the sweep waits for any", after(ListResult{Pages: 3}, time.Hour), Sweep, 3},
	} {
		if got := directReads(tc.planner, start.Add(time.Minute), tc.loop); got != tc.want {
			t.Errorf("%s: %d direct reads, want %d", tc.name, got, tc.want)
		}
	}
}

func TestRepeatsAndMissingServersAreNoDemand(t *testing.T) {
	p := New(Limits{})
	for i := range 100 {
		p.Asked(start, Poll, "same")
		p.SetMissing(start, fmt.Sprint(i), true)
		p.Asked(start, Poll, fmt.Sprint(i))
	}
	if got := directReads(p, start, Poll); got != 7 {
		t.Errorf("%d direct reads, want 7", got)
	}
	if p.Plan(start, Poll, "0", false).List {
		t.Error("a list is planned for a missing server")
	}
	p.SetMissing(start, "0", false)
	if !p.Plan(start, Poll, "0", false).List {
		t.Error("no list is planned for a server that is back")
	}
}

func TestPollsCountTowardTheSweepAndNotTheReverse(t *testing.T) {
	for _, tc := range []struct {
		first, second Loop
		want          int
	}{{Poll, Sweep, 0}, {Sweep, Poll, 8}, {Sweep, OnDemand, 8}} {
		p := New(Limits{})
		directReads(p, start, tc.first)
		if got := directReads(p, start, tc.second); got != tc.want {
			t.Errorf("loop %d after loop %d: %d direct reads, want %d", tc.second, tc.first, got, tc.want)
		}
	}
}

func TestFailedListsBackOffFromTheEndOfTheThrottle(t *testing.T) {
	p := New(Limits{})
	now := start
	for _, wait := range []time.Duration{30, 60, 120, 240, 240} {
		directReads(p, now, Sweep)
		p.ListEnded(now, ListResult{Outcome: Throttled, ThrottledUntil: now.Add(time.Minute)})
		now = now.Add(time.Minute + wait*time.Second)
		if p.Plan(now.Add(-time.Second), Sweep, "a", false).List || !p.Plan(now, Sweep, "a", false).List {
			t.Fatalf("the next list is not planned %d s after the throttle", wait)
		}
	}
}

func TestAListThatEndsEarlyAgainNeedsTwiceTheDemandAgain(t *testing.T) {
	for _, outcome := range []Outcome{Throttled, TooLong} {
		result := ListResult{Outcome: outcome, Pages: 60}
		p := after(result, 0)
		p.ListEnded(start, result)
		if got := directReads(p, start.Add(time.Hour), Sweep); got != 240 {
			t.Errorf("outcome %d: %d direct reads, want 240", outcome, got)
		}
	}
}

func TestJoiningNodesGatherForAList(t *testing.T) {
	p := after(ListResult{Pages: 1}, 0)
	now := start.Add(2 * time.Second)
	directReads(p, now, Join)
	want := Plan{List: true, Delay: 3 * time.Second, MaxWait: 15 * time.Second}
	if got := p.Plan(now, Join, "a", false); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := p.Plan(now, Join, "a", true); got.Delay != 0 {
		t.Errorf("with a list under way: %+v", got)
	}
}

func TestASlowListIsTriedAgainAfterTenMinutes(t *testing.T) {
	p := New(Limits{RequestsPerSecond: 2})
	directReads(p, start, Poll)
	wait := p.Plan(start, Poll, "a", false).MaxWait
	if want := 5*time.Second + 4*time.Second; wait != want {
		t.Errorf("at 2 requests a second, a poll waits %s for 8 pages, want %s", wait, want)
	}
	p.ListTookLonger(start, wait)
	for minutes, want := range []int{9: 1000, 10: 8} {
		if want == 0 {
			continue
		}
		if got := directReads(p, start.Add(time.Duration(minutes)*time.Minute), Poll); got != want {
			t.Errorf("after %d minutes: %d direct reads, want %d", minutes, got, want)
		}
	}
}

func TestMaxPages(t *testing.T) {
	long := after(ListResult{Pages: 100}, 0)
	guessed := after(ListResult{Outcome: TooLong, Pages: 16}, 0)
	fresh := New(Limits{})
	got := [5]int{fresh.MaxPages(10), fresh.MaxPages(5000), long.MaxPages(10), guessed.MaxPages(36), guessed.MaxPages(0)}
	if want := [5]int{16, 2500, 125, 18, 40}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
