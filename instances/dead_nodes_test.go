package instances_test

// Caution does not keep a dead Node for longer than the rules say.

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func withTaint(key string, effect v1.TaintEffect) fake.NodeOption {
	return func(node *v1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Effect: effect})
	}
}

var scaledDown = withTaint("ToBeDeletedByClusterAutoscaler", v1.TaintEffectNoSchedule)

func beingDeleted(node *v1.Node) {
	now := metav1.Now()
	node.DeletionTimestamp = &now
	node.Finalizers = []string{"example.com/drain"}
}

// emptyZone starts a cluster with two zones, and removes the last two servers of one.
func (w *world) emptyZone(options ...fake.NodeOption) (dead []string) {
	w.fleet("up", 2, "a", ready)
	dead = w.fleet("dead", 2, "b", append(options, ready)...)
	w.start()
	w.after(time.Minute)

	w.removeServers(dead...)
	w.setStatus(silent, dead...)
	return dead
}

func TestAnnouncedNodesDoNotWaitForSilentWitnesses(t *testing.T) {
	for name, announcement := range map[string]fake.NodeOption{
		"cluster-autoscaler": scaledDown,
		"Karpenter":          withTaint("karpenter.sh/disrupted", v1.TaintEffectNoSchedule),
	} {
		everyWay(t, name, func(w *world) {
			w.deletedWithin(aboutAMinute, w.emptyZone(announcement)...)
		})
	}
	everyWay(t, "a deletion time", func(w *world) {
		// The finalizer keeps the Node, so only the verdict shows.
		dead := w.emptyZone(beingDeleted)
		w.judgedGoneWithin(aboutAMinute, w.Node(dead[0]))
	})
	everyWay(t, "last seen terminating", func(w *world) {
		w.fleet("up", 2, "a", ready)
		dead := w.fleet("dead", 2, "b")
		for _, name := range dead {
			w.cloud.SetState(name, mapper.StateTerminating)
		}
		w.start()
		w.keptFor(time.Minute, dead...)

		w.removeServers(dead...)
		w.deletedWithin(aboutAMinute, dead...)
	})
}

func TestOtherNodesWaitForSilentWitnesses(t *testing.T) {
	everyWay(t, "a mere candidate for scale-down", func(w *world) {
		candidate := withTaint("DeletionCandidateOfClusterAutoscaler", v1.TaintEffectPreferNoSchedule)
		w.keptFor(withinHold, w.emptyZone(candidate)...)
	})
	everyWay(t, "seen terminating, and then running", func(w *world) {
		w.fleet("up", 2, "a", ready)
		paused := w.fleet("paused", 2, "b")
		w.start()
		for _, state := range []mapper.State{mapper.StateTerminating, mapper.StateRunning} {
			for _, name := range paused {
				w.cloud.SetState(name, state)
			}
			w.after(time.Minute)
		}

		w.cloud.Inject(fake.Fault{Zone: "b", Blind: true})
		w.keptFor(withinHold, paused...)
	})
}

func TestTheOtherRulesApplyToAnnouncedNodes(t *testing.T) {
	everyWay(t, "three misses", func(w *world) {
		dead := w.emptyZone(scaledDown)
		w.keptFor(55*time.Second, dead...)
		w.decides(w.Node(dead[0]), instances.ReasonConfirmingAbsence)
	})
	everyWay(t, "a reporting kubelet", func(w *world) {
		w.fleet("up", 2, "a", ready)
		w.add(oldNode("draining", notReady, scaledDown))
		w.start()

		w.keptFor(pastHold, "draining")
	})
	everyWay(t, "a reporting witness in the zone that cannot be seen", func(w *world) {
		w.fleet("up", 2, "a", ready)
		w.fleet("hidden", 1, "b", ready)
		paused := w.fleet("paused", 2, "b", scaledDown)
		w.cloud.Inject(fake.Fault{Zone: "b", Blind: true})
		w.start()

		w.keptFor(pastHold, paused...)
	})
	everyWay(t, "a reporting witness elsewhere that cannot be seen", func(w *world) {
		w.fleet("hidden", 2, "a", ready)
		paused := w.fleet("paused", 2, "b", scaledDown)
		w.cloud.Inject(fake.Fault{Blind: true})
		w.start()

		w.keptFor(pastHold, paused...)
	})
	everyWay(t, "deletion.never", func(w *world) {
		w.options.Deletion.Never = true
		w.keptFor(5*time.Minute, w.emptyZone(scaledDown)...)
	})
}

// failAtRandom fails one read by ID or page in ten.
func (w *world) failAtRandom() {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	fails := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(10) == 0
	}

	w.byID = func(s fake.Server, err error) (fake.Server, error) {
		if fails() {
			return fake.Server{}, errAPI
		}
		return s, err
	}
	w.list = func(o mapper.ListOptions) ([]fake.Server, string, error) {
		if fails() {
			return nil, "", errAPI
		}
		return w.cloud.List(w.Context(), o)
	}
}

func TestAnEmptiedZoneIsClearedWhileSomeRequestsFail(t *testing.T) {
	allWays(t, func(w *world) {
		w.failAtRandom()
		w.fleet("up", 3, "a", ready)
		dead := w.fleet("dead", 10, "b", ready)
		w.start()
		w.after(time.Minute)

		w.removeServers(dead...)
		w.setStatus(silent, dead...)
		w.deletedWithin(pastHold, dead...)
	})
}

func TestALongBrokenWitnessHoldsNoNode(t *testing.T) {
	for name, status := range map[string]fake.NodeOption{"reporting": ready, "silent": silent} {
		everyWay(t, name, func(w *world) {
			w.fleet("up", 3, "a", ready)
			broken := w.fleet("broken", 1, "b", status)
			dead := w.fleet("dead", 5, "b", ready)
			w.forbid(broken...)
			w.start()
			w.after(15 * time.Minute)

			// The five are each other's only witnesses, so the blind hold applies.
			w.removeServers(dead...)
			w.setStatus(silent, dead...)
			w.deletedWithin(pastHold, dead...)
			w.kept(broken...)
		})
	}
}

func TestAWitnessThatBrokeJustBeforeHoldsForTheBlindHold(t *testing.T) {
	allWays(t, func(w *world) {
		w.fleet("up", 3, "a", ready)
		broken := w.fleet("broken", 1, "b", notReady)
		paused := w.fleet("paused", 1, "b")
		w.start()
		w.after(time.Minute)

		w.forbid(broken...)
		w.after(8 * time.Minute)
		w.cloud.Inject(fake.Fault{ID: paused[0], Blind: true})
		w.keptFor(withinHold, paused...)
		w.deletedWithin(pastHold-withinHold, paused...)
	})
}

func TestAReplacedServerIsAWitness(t *testing.T) {
	allWays(t, func(w *world) {
		w.replaced = func(node *v1.Node, s fake.Server) bool { return s.Name != node.Name }
		renamed := w.fleet("renamed", 1, "a", ready)
		w.cloud.Update(renamed[0], func(s *fake.Server) { s.Name = "another" })
		dead := w.fleet("dead", 1, "a")
		w.removeServers(dead...)
		w.start()

		w.deletedWithin(aboutAMinute, dead...)
		w.kept(renamed...)
	})
}

func TestATerminatedServerIsAWitness(t *testing.T) {
	allWays(t, func(w *world) {
		ended := w.fleet("ended", 1, "a", ready)
		w.cloud.Terminate(ended[0])
		dead := w.fleet("dead", 1, "a")
		w.removeServers(dead...)
		w.start()

		w.deletedWithin(aboutAMinute, dead...)
	})
}
