package simulation

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
)

var (
	schedules = flag.Uint64("schedules", 200, "how many schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
)

// Once the faults stop, everything settles within these times.
const (
	settleLimit  = 15 * time.Minute
	wipeOutLimit = settleLimit + 30*time.Minute // the blind hold
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// A tally counts schedules.
type tally struct {
	deletedLive, misbound, unsettled int
	liveNodesDeleted                 int
	slowest, slowestWipeOut          time.Duration
}

func (n *tally) add(s *schedule, o outcome) {
	n.deletedLive, n.misbound, n.unsettled = n.deletedLive+min(len(o.deletedLive), 1), n.misbound+min(len(o.misbound), 1), n.unsettled+min(len(o.unsettled), 1)
	if n.liveNodesDeleted += len(o.deletedLive); s.wipedOut {
		n.slowestWipeOut = max(n.slowestWipeOut, o.settled.Round(time.Second))
	} else {
		n.slowest = max(n.slowest, o.settled.Round(time.Second))
	}
}

// simulate runs every schedule, and calls judge on each outcome.
func simulate(t *testing.T, newAdapter func(*schedule, *fake.Backend) (cloudprovider.InstancesV2, error), judge func(*testing.T, uint64, *schedule, outcome)) (n tally) {
	const lanes = 4
	var mu sync.Mutex
	t.Run("lanes", func(t *testing.T) {
		for lane := range uint64(lanes) {
			t.Run(fmt.Sprint(lane), func(t *testing.T) {
				t.Parallel()
				for seed := *firstSeed + lane; seed < *firstSeed+*schedules; seed += lanes {
					s, limit := draw(seed), settleLimit
					if s.wipedOut {
						limit = wipeOutLimit
					}
					var o outcome
					fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, c *fakecluster.Cluster) {
						o = (&world{t: t, schedule: s, cloud: fake.New(), cluster: c, newAdapter: newAdapter}).run(limit)
					})
					judge(t, seed, s, o)
					mu.Lock()
					n.add(s, o)
					mu.Unlock()
				}
			})
		}
	})
	t.Logf("Of %d schedules, %d deleted a live Node (%d Nodes in all), %d bound one wrongly and %d did not settle. The slowest took %s, and %s if a zone was removed.",
		*schedules, n.deletedLive, n.liveNodesDeleted, n.misbound, n.unsettled, n.slowest, n.slowestWipeOut)
	return n
}

func TestNoScheduleBreaksTheAdapter(t *testing.T) {
	simulate(t, ours, func(t *testing.T, seed uint64, s *schedule, o outcome) {
		if wrong := slices.Concat(o.deletedLive, o.misbound, o.unsettled); wrong != nil {
			// Witnesses are picked at random, so a rare failure needs several tries.
			t.Errorf("seed %d (repeat it with -count 20 -args -seed %[1]d -schedules 1):\n%s\n%s", seed, strings.Join(wrong, "\n"), s)
		}
	})
}

// This also shows that the model can see a violation.
func TestAPlainAdapterDeletesLiveNodes(t *testing.T) {
	if n := simulate(t, plain, func(*testing.T, uint64, *schedule, outcome) {}); n.deletedLive < int(*schedules/4) {
		t.Errorf("only %d schedules made it delete a live node: they have become too gentle", n.deletedLive)
	}
}
