package ttlmap

import (
	"math/rand/v2"
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAnEntryLivesBetweenOneAndThreeTTLs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := New[int, time.Time](time.Minute)
	lastPut := map[int]time.Time{}
	now := start
	var kept, forgotten int
	for range 20_000 {
		now = now.Add(time.Duration(random.Int64N(int64(90*time.Second))) >> random.IntN(8))
		key := random.IntN(10)
		value, ok := m.Get(now, key)
		switch age := now.Sub(lastPut[key]); {
		case age < time.Minute && (!ok || value != lastPut[key]):
			t.Fatalf("an entry that is %s old gave %v, %t", age, value, ok)
		case age > 3*time.Minute && ok:
			t.Fatalf("an entry that is %s old is still there", age)
		case ok:
			kept++
		default:
			forgotten++
		}
		if random.IntN(2) == 0 {
			m.Put(now, key, now)
			lastPut[key] = now
		}
	}
	if kept < 1000 || forgotten < 1000 {
		t.Errorf("%d entries were kept and %d forgotten; the test needs plenty of both", kept, forgotten)
	}
}

func TestDeleteReachesBothGenerations(t *testing.T) {
	m := New[string, int](time.Minute)
	later := start.Add(time.Minute)
	m.Put(start, "a", 1)
	m.Put(later, "a", 2)
	m.Delete("a")
	if value, ok := m.Get(later, "a"); ok {
		t.Errorf("got %d after Delete", value)
	}
}

func TestCounts(t *testing.T) {
	m := New[string, int](time.Minute)
	for _, key := range []string{"a", "b", "a"} {
		m.Put(start, key, 0)
	}
	m.Put(start.Add(time.Minute), "a", 0)
	for i, want := range [][2]int{{1, 2}, {0, 1}, {0, 0}} {
		current, previous := m.Counts(start.Add(time.Duration(i+1) * time.Minute))
		if got := [2]int{current, previous}; got != want {
			t.Errorf("after %d minutes: got %v, want %v", i+1, got, want)
		}
	}
}
