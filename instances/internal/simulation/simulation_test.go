package simulation

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

var (
	schedules = flag.Uint64("schedules", 100, "how many schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
	timeline  = flag.String("timeline", "", "run only the first seed, and print all that happens with: ours or plain")
	brief     = flag.Bool("brief", false, "leave the schedule out of a failure")
)

// harnessChecks is the most schedules that a test of the simulation itself runs.
const harnessChecks = 20

// shortRun is the most schedules under -short. It is for the race detector, which is ten times slower.
const shortRun = 12

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		*schedules = min(*schedules, shortRun)
	}
	switch *timeline {
	case "":
	case ours.name, plain.name:
		*schedules = 1
	default:
		fmt.Fprintf(os.Stderr, "-timeline %s names no adapter; use ours or plain\n", *timeline)
		os.Exit(2)
	}

	klog.SetLogger(logr.Discard())

	// The runs make much garbage and keep little, so collecting less often saves time.
	debug.SetGCPercent(400)

	os.Exit(m.Run())
}

func TestNoScheduleBreaksTheAdapter(t *testing.T) {
	c := &comparison{adapter: ours, report: reportAll}
	c.run(t, *schedules)

	// This also shows that the model can see a wrong deletion.
	if n := c.baseline; n.schedules >= harnessChecks && n.wrongDeletion < n.schedules/4 {
		t.Errorf("only %d schedules made the plain adapter delete a live Node: they are too gentle", n.wrongDeletion)
	}
	if n := c.tested; n.schedules >= 100 && n.outOfServiceTaints == 0 {
		t.Error("no schedule set the out-of-service taint, so its rules went unchecked")
	}
}

func TestGentleSchedulesBreakNothing(t *testing.T) {
	c := &comparison{adapter: ours, gentle: true, report: reportAll}
	c.run(t, min(*schedules, harnessChecks))
}

func TestThePlainAdapterKeepsUpWithItself(t *testing.T) {
	c := &comparison{adapter: plain, report: reportBreaches}
	c.run(t, min(*schedules, harnessChecks))
}

// A comparison runs each schedule with the plain adapter, and then with the one under test.
type comparison struct {
	adapter adapter
	gentle  bool
	// report returns what fails the test.
	report func(*outcome, []breach) []string

	mu               sync.Mutex
	baseline, tested tally
}

func reportAll(o *outcome, found []breach) []string {
	return slices.Concat(o.wrongDeletions, o.wrongBindings, o.wrongTaints, o.unsettled, reportBreaches(o, found))
}

func reportBreaches(_ *outcome, found []breach) []string {
	var lines []string
	for _, b := range found {
		lines = append(lines, b.text)
	}
	return lines
}

func (c *comparison) run(t *testing.T, count uint64) {
	const lanes = 4
	t.Run("lanes", func(t *testing.T) {
		for lane := range uint64(lanes) {
			t.Run(fmt.Sprint(lane), func(t *testing.T) {
				t.Parallel()
				for i := lane; i < count; i += lanes {
					c.runSeed(t, *firstSeed+i)
				}
			})
		}
	})

	t.Logf("The baseline (plain), %s", &c.baseline)
	t.Logf("Under test (%s), %s", c.adapter.name, &c.tested)
}

func (c *comparison) runSeed(t *testing.T, seed uint64) {
	baseline := run(t, draw(seed, c.gentle), plain, nil)
	s := draw(seed, c.gentle)
	tested := run(t, s, c.adapter, baseline)
	found := breaches(tested, baseline)

	c.mu.Lock()
	c.baseline.add(s, baseline, nil)
	c.tested.add(s, tested, found)
	c.mu.Unlock()

	// The promise of isolation needs the cache. Without it, breaches are only counted.
	if !s.cache && !c.gentle && c.adapter.name == ours.name {
		found = nil
	}
	wrong := c.report(tested, found)
	if len(wrong) == 0 {
		return
	}
	if !*brief {
		wrong = append(wrong, s.String())
	}

	// Witnesses are picked at random and goroutines race, so a rare failure needs several tries.
	test, _, _ := strings.Cut(t.Name(), "/")
	t.Errorf("seed %d (see it with -run %s -args -seed %[1]d -timeline %[3]s):\n%s",
		seed, test, c.adapter.name, strings.Join(wrong, "\n"))
}
