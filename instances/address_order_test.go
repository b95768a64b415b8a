package instances_test

// The first IP is how the cluster reaches a node, so a passing change must not move it for good.

import (
	"slices"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
)

const sweepPeriod = 5 * time.Minute

// joinWithIPs initializes the node "n", and stops between two sweeps.
func (w *world) joinWithIPs(ips ...string) {
	w.Helper()
	w.cloud.Add(fake.Server{Name: "n", Addresses: internal(ips...)})
	w.add(newNode("n", ready))
	w.start()
	w.after(time.Minute)
	w.hasIPs(ips...)
}

// sweepWithIPs gives the server these IPs, and lets one sweep see them.
func (w *world) sweepWithIPs(ips ...string) {
	w.cloud.Update("n", func(s *fake.Server) { s.Addresses = internal(ips...) })
	w.after(sweepPeriod)
}

func (w *world) hasIPs(ips ...string) {
	w.Helper()
	if got := w.Node("n").Status.Addresses; !slices.Equal(got, internal(ips...)) {
		w.Fatalf("the node has the addresses %v, want %v", got, ips)
	}
}

func TestAnIPThatComesBackGetsItsPlaceBack(t *testing.T) {
	for name, away := range map[string]time.Duration{"one sweep": 0, "50 minutes": 45 * time.Minute} {
		everyWay(t, name, func(w *world) {
			w.joinWithIPs("10.0.0.5", "172.16.0.5")

			w.sweepWithIPs("172.16.0.5")
			w.after(away)
			w.hasIPs("172.16.0.5")

			w.sweepWithIPs("10.0.0.5", "172.16.0.5")
			w.hasIPs("10.0.0.5", "172.16.0.5")
		})
	}
}

func TestAnIPThatWasAwayForOverAnHourIsNew(t *testing.T) {
	allWays(t, func(w *world) {
		w.joinWithIPs("10.0.0.5", "172.16.0.5")

		w.sweepWithIPs("172.16.0.5")
		w.after(70 * time.Minute)

		w.sweepWithIPs("10.0.0.5", "172.16.0.5")
		w.hasIPs("172.16.0.5", "10.0.0.5")
	})
}

func TestAnIPThatReplacesAnotherTakesItsPlace(t *testing.T) {
	for name, ips := range map[string][]string{
		"listed first": {"10.0.0.6", "172.16.0.5"},
		"listed last":  {"172.16.0.5", "10.0.0.6"},
	} {
		everyWay(t, name, func(w *world) {
			w.joinWithIPs("10.0.0.5", "172.16.0.5")

			w.sweepWithIPs(ips...)
			w.hasIPs("10.0.0.6", "172.16.0.5")
		})
	}
}

func TestAnAddedIPComesLast(t *testing.T) {
	allWays(t, func(w *world) {
		w.joinWithIPs("10.0.0.5", "172.16.0.5")

		w.sweepWithIPs("10.0.0.6", "172.16.0.5", "10.0.0.5")
		w.hasIPs("10.0.0.5", "172.16.0.5", "10.0.0.6")
	})
}
