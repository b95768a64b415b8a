package breaker

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

var (
	start  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	errAPI = errors.New("500")
)

func failing(subjects int) *Breaker[string] {
	b := New[string]()
	for i := range subjects {
		b.Failed(start, "north", fmt.Sprint(i), errAPI)
	}
	return b
}

func opened(t *testing.T) *Breaker[string] {
	b := failing(threshold)
	expect(t, b, start, Check)
	b.Open(start, "north")
	return b
}

func expect(t *testing.T, b *Breaker[string], now time.Time, states ...State) {
	t.Helper()
	for _, want := range states {
		if got := b.Admit(now, "north"); got.State != want {
			t.Fatalf("after %s: got %+v, want the state %d", now.Sub(start), got, want)
		}
	}
}

func TestOnlyDistinctSubjectsCount(t *testing.T) {
	b := failing(threshold - 1)
	b.Failed(start, "north", "0", errAPI)
	expect(t, b, start, Closed)
	b.Failed(start, "north", "another", errAPI)
	expect(t, b, start, Check, Checking, Checking)
}

func TestFailuresWithoutASubjectAllCount(t *testing.T) {
	b := New[string]()
	for range threshold {
		expect(t, b, start, Closed)
		b.Failed(start, "north", "", errAPI)
	}
	expect(t, b, start, Check)
}

func TestRequestsThatHangCount(t *testing.T) {
	b := New[string]()
	for i := range threshold {
		b.Started(start, "north", fmt.Sprint(i))
	}
	expect(t, b, start, Check)
}

func TestAnOpenCircuitGivesItsCauseAndLeavesOthersAlone(t *testing.T) {
	b := opened(t)
	if got, want := b.Admit(start, "north"), (Status{State: Open, Left: minPause, Cause: errAPI}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := b.Admit(start, "south"); got.State != Closed {
		t.Errorf("another circuit: %+v", got)
	}
}

func TestASuccessDuringTheCheckStands(t *testing.T) {
	b := failing(threshold)
	expect(t, b, start, Check)
	b.Succeeded(start, "north")
	b.Open(start, "north")
	expect(t, b, start, Closed)
}

func TestProbesBackOffToThirtySeconds(t *testing.T) {
	b := opened(t)
	var probes []int
	for second := range 160 {
		now := start.Add(time.Duration(second) * time.Second)
		if b.Admit(now, "north").State == Probe {
			expect(t, b, now, Open)
			b.Failed(now, "north", "0", errAPI)
			probes = append(probes, second)
		}
	}
	if want := []int{1, 2, 3, 5, 8, 12, 18, 27, 41, 62, 92, 122, 152}; !slices.Equal(probes, want) {
		t.Errorf("probes at %v, want %v", probes, want)
	}
}

func TestASuccessOrIdlenessClosesTheCircuit(t *testing.T) {
	b := opened(t)
	b.Succeeded(start, "north")
	expect(t, b, start, Closed)
	if !b.AllClosed() || opened(t).AllClosed() {
		t.Error("AllClosed is wrong")
	}

	expect(t, opened(t), start.Add(idleAfter-time.Second), Probe)
	expect(t, opened(t), start.Add(idleAfter), Closed)
}

func TestAFailureIsForgiven(t *testing.T) {
	b := failing(1)
	var got []bool
	for minute := 1; minute <= 5; minute++ {
		now := start.Add(time.Duration(minute) * time.Minute)
		b.Failed(now, "north", "another", errAPI)
		got = append(got, b.HasFailed(now, "north", "0"))
	}
	if want := []bool{true, true, true, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if b.HasFailed(start, "north", "never") {
		t.Error("a subject that never failed has failed")
	}
}
