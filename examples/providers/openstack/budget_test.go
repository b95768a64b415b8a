package openstack

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"text/tabwriter"
	"time"
)

var printBudget = flag.Bool("budget", false, "print the table of the budget's cases")

// TestBudget counts every request that the mock sees, logins included.
func TestBudget(t *testing.T) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CASE\t\tMEASURED\tBAR")
	check := func(w *world, id, what string, got, bar int) {
		w.Helper()
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\n", id, what, got, bar)
		if got == 0 || got > bar {
			w.Errorf("%s, %s: measured %d, and the bar is %d; Nova got %v, and Neutron %v",
				id, what, got, bar, w.api.Nova.Requests(), w.api.Neutron.Requests())
		}
	}

	t.Run("L1", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.fleet(500)
			w.start(0)

			time.Sleep(4 * time.Minute)
			first := len(w.arrivals())
			check(w, "L1", "requests of the first sweep of 500 nodes", first, 30)
			w.expectNodes(500, 0)

			time.Sleep(5 * time.Minute)
			check(w, "L1", "requests of a later sweep", len(w.arrivals())-first, 5)
		})
	})

	t.Run("L2", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.anHourWithStopped(10)
			check(w, "L2", "requests in 1 h, with 10 nodes stopped", len(w.arrivals()), 200)
		})
	})

	t.Run("L3", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.anHourWithStopped(2)
			check(w, "L3", "server records in 1 h, with 2 nodes stopped", w.api.ServerRecords(), 8000)
		})
	})

	if *printBudget {
		must(t, table.Flush())
	}
}

func (w *world) anHourWithStopped(stopped int) {
	w.fleet(500)
	for i := range stopped {
		w.stop(fmt.Sprint("n", i))
	}

	w.start(0)
	time.Sleep(time.Hour)
	w.expectNodes(500, stopped)
}
