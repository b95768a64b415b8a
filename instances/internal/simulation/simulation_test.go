package simulation

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances/nodesync"
)

var (
	schedules = flag.Int("schedules", 0, "how many schedules of each kind to play; 100, or 12 with -short or -race")
	firstSeed = flag.Uint64("first", 1, "the first seed")
	onlySeed  = flag.Uint64("seed", 0, "play only this seed")
	timelines = flag.Int("timelines", 1, "how many failures of each class get a timeline")
	everyNode = flag.Bool("all", false, "print both adapters' whole timelines, for all nodes; use it with -seed")
)

func TestMain(m *testing.M) {
	klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true))
	debug.SetGCPercent(1000) // The heap is small, so collecting it would otherwise take much of the time.
	os.Exit(m.Run())
}

func TestOrdinaryDays(t *testing.T) { simulate(t, withVariants(drawOrdinaryDay), true, seeds) }
func TestLyingDays(t *testing.T)    { simulate(t, withVariants(drawLyingDay), false, seeds) }

func TestRareOrdinaryDays(t *testing.T) {
	replay(t, drawOrdinaryDay, true, map[string]uint64{
		"a peer is missed while its copy is old":       8849,
		"a successor shows while the peers hang":       8658,
		"the peers hang for the whole wait":            2099,
		"a joining node's server is found as a peer's": 4971,
		"a young Node has a successor":                 8375,
		"a Node falls silent during its read":          9473,
		"throttled joins have the only worker":         6565,
		"one server of an announced zone hangs":        3275,
		"a peer joins while the old one hangs":         3661,
		"the only peer can be read again":              4037,
		"another part throttles the sweep":             4849,
		"the list hangs":                               5019,
	})
}

func TestRareLyingDays(t *testing.T) {
	replay(t, drawLyingDay, false, map[string]uint64{
		"only lists deny a server that none has shown": 3929,
		"a list for another node lacks the server":     7913,
	})
}

func replay(t *testing.T, draw func(seed uint64) *schedule, isOrdinary bool, seeds map[string]uint64) {
	for name, seed := range seeds {
		t.Run(name, func(t *testing.T) {
			simulate(t, draw, isOrdinary, func() (first, n uint64) { return seed, 1 })
		})
	}
}

func seeds() (first, n uint64) {
	switch {
	case *onlySeed != 0:
		return *onlySeed, 1
	case *schedules > 0:
		return *firstSeed, uint64(*schedules)
	case testing.Short() || hasRaceDetector():
		return *firstSeed, 12
	default:
		return *firstSeed, 100
	}
}

func hasRaceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// simulate plays schedules on all cores, each with both adapters.
func simulate(t *testing.T, draw func(seed uint64) *schedule, isOrdinary bool, seeds func() (first, n uint64)) {
	first, n := seeds()
	var mu sync.Mutex
	oursTally, plainTally := newTally(), newTally()

	playSeed := func(worker *testing.T, seed uint64) {
		command := fmt.Sprintf("go test ./instances/internal/simulation -run %s -v -args -seed %d", t.Name(), seed)
		defer func() {
			if reason := recover(); reason != nil {
				panic(fmt.Sprintf("%v\nTo replay it: %s", reason, command))
			}
		}()

		s := draw(seed)
		plain := play(worker, s, buildPlain, nodesync.Options{})
		ours := play(worker, s, buildOurs, nodesync.Options{OutOfServiceAfter: s.outOfServiceAfter})
		failures := slices.Concat(ours.checkSafety(), ours.checkSettled())
		var takeoverCauses []string
		if isOrdinary {
			var avoidable []failure
			avoidable, takeoverCauses = ours.checkTakeovers(plain)
			failures = slices.Concat(failures, avoidable, ours.checkTimeliness(plain))
		}
		plainFailures := slices.Concat(plain.checkSafety(), plain.checkSettled())

		mu.Lock()
		defer mu.Unlock()
		if *everyNode {
			t.Logf("seed %d\n%s\nours:\n%s\nplain:\n%s",
				seed, s, ours.timeline("", ours.end), plain.timeline("", plain.end))
		}
		printed := map[class]bool{}
		for _, f := range failures {
			t.Fail()
			if !printed[f.class] && len(oursTally.seeds[f.class]) < *timelines {
				printed[f.class] = true
				t.Logf("seed %d: %s of %s at %s: %s\nTo replay it: %s\n%s%s", seed, f.class, f.node.name, clock(f.at),
					f.why, command, s, ours.timeline(f.node.name, f.at+minute))
			}
		}
		for _, cause := range takeoverCauses {
			oursTally.takeoverCauses[cause]++
		}
		oursTally.add(ours, failures)
		plainTally.add(plain, plainFailures)
	}

	var played atomic.Uint64
	t.Run("workers", func(t *testing.T) {
		for i := range runtime.GOMAXPROCS(0) {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				for next := played.Add(1); next <= n; next = played.Add(1) {
					playSeed(t, first+next-1)
				}
			})
		}
	})
	t.Logf("%d schedules:\n%s", n, summary(oursTally, plainTally))
}
