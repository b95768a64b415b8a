package scenario

// A Node in trouble says what is wrong with it, and a healthy one gets no write.

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientfake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

const evidenceAnnotation = "instancekit/evidence"

func conditionOf(node *v1.Node) *v1.NodeCondition {
	_, condition := nodeutil.GetNodeCondition(&node.Status, instances.NodeCondition)
	return condition
}

func explained(reason instances.Reason, names ...string) goal {
	return goal{"marked " + string(reason), names, func(node *v1.Node) bool {
		c := conditionOf(node)
		return c != nil && c.Status == v1.ConditionTrue && c.Reason == string(reason)
	}, serveSlack}
}

func unmarked(names ...string) goal {
	return goal{"rid of the condition", names, func(node *v1.Node) bool {
		_, hasEvidence := node.Annotations[evidenceAnnotation]
		return conditionOf(node) == nil && !hasEvidence
	}, serveSlack}
}

// says checks the message of a Node's condition. A word that starts with "!" must not be in it.
func (w *world) says(name string, words ...string) {
	w.Helper()
	message := conditionOf(w.Node(name)).Message
	for _, word := range words {
		if word, isBanned := strings.CutPrefix(word, "!"); strings.Contains(message, word) == isBanned {
			w.Errorf("%q is wrong about %q", message, word)
		}
	}
}

var deadlinePattern = regexp.MustCompile(`it is deleted at about (\S+)$`)

func (w *world) deadline(message string) time.Time {
	w.Helper()
	match := deadlinePattern.FindStringSubmatch(message)
	if match == nil {
		w.Fatalf("%q has no deadline", message)
	}
	at, err := time.Parse(time.RFC3339, match[1])
	w.must(err)
	return at
}

// A writeLog holds the times of the adapter's writes of the condition.
type writeLog struct {
	mu    sync.Mutex
	times []time.Time
}

// logWrites must be called before the CCM starts. If err is set, each write fails with it.
func (w *world) logWrites(err error) *writeLog {
	log := &writeLog{}
	react := func(action clienttesting.Action) (bool, runtime.Object, error) {
		if !strings.Contains(string(action.(clienttesting.PatchAction).GetPatch()), evidenceAnnotation) {
			return false, nil, nil
		}
		log.mu.Lock()
		defer log.mu.Unlock()
		log.times = append(log.times, time.Now())
		return err != nil, nil, err
	}
	w.Client().(*clientfake.Clientset).PrependReactor("patch", "nodes", react)
	return log
}

// counts returns the number of writes, and the most in any one second.
func (l *writeLog) counts() (total, perSecond int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := 0
	for last, at := range l.times {
		for at.Sub(l.times[first]) >= time.Second {
			first++
		}
		perSecond = max(perSecond, last-first+1)
	}
	return len(l.times), perSecond
}

func scaled(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

func TestAHealthyClusterGetsNoWrite(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", scaled(5000))
		writes := w.logWrites(nil)
		w.start()
		w.powerOff(names[:5]...)
		w.inTime(initialized(w.join("a", numbered("joiner", 5)...)...), tainted(names[:5]...))

		// A passing error is no trouble, and the sweep meets this one.
		w.after(2 * time.Minute)
		w.cloud.Inject(fake.Fault{Err: errAPI, For: 2 * time.Minute})
		w.after(6 * time.Minute)
		if total, _ := writes.counts(); total > 0 {
			w.Errorf("there were %d writes", total)
		}
	})
}

func TestAVanishedZoneStaysWithinTheClientsRate(t *testing.T) {
	run(t, func(w *world) {
		w.zone("a", 20)
		names := w.zone("b", scaled(1500))
		writes := w.logWrites(nil)
		w.start()
		w.kill(names...)

		w.after(10 * time.Second)
		w.inTime(initialized(w.join("a", numbered("joiner", 20)...)...))
		w.within(3*time.Minute, explained(instances.ReasonNoWitness, names...))
		w.after(7 * time.Minute)

		const clientRate = 20
		total, perSecond := writes.counts()
		w.Logf("%d writes for %d Nodes, and at most %d in a second", total, len(names), perSecond)
		if perSecond > clientRate || total > 5*len(names) {
			w.Errorf("%d writes in 10 minutes, and %d in one second", total, perSecond)
		}
	})
}

func TestAnEmptiedZoneSaysWhereWhenAndWhatToDo(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("a", 3)
		names := w.zone("b", 3)
		w.writes = true
		w.start()
		w.kill(names...)

		w.after(28 * time.Minute)
		w.says(names[0], `zone "b"`, "others are visible", "delete these Nodes", "!credentials")
		deadline := w.deadline(conditionOf(w.Node(names[0])).Message)
		inEvent := w.deadline(w.decision(names[0]).Message)
		w.within(4*time.Minute, deleted(names[0]))
		if time.Since(deadline).Abs() > 30*time.Second || time.Since(inEvent).Abs() > 30*time.Second {
			w.Errorf("it went at %s; the condition said %s, and the decision %s", time.Now(), deadline, inEvent)
		}
	})
}

func TestTheConditionEndsWithTheTrouble(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", 3)
		w.start()
		end := w.hide("a")
		w.within(sweepPeriod, explained(instances.ReasonKubeletReporting, names...))

		// The background notices before the next sweep does.
		end()
		w.within(time.Minute, unmarked(names...))
	})
}

func TestAConditionThatSomeoneRemovesComesBack(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", 2)
		w.start()
		w.kill(names...)
		w.within(time.Minute, explained(instances.ReasonNoWitness, names...))

		w.must(w.UpdateStatus(names[0], func(node *v1.Node) { node.Status.Conditions = node.Status.Conditions[:0] }))
		w.within(time.Minute, explained(instances.ReasonNoWitness, names[0]))
	})
}

func TestTheAdviceFitsTheError(t *testing.T) {
	for name, c := range map[string]struct {
		fault  fake.Fault
		reason instances.Reason
		advice string
	}{
		"no answer": {fake.Fault{Hang: true}, instances.ReasonTimeout, "the network to it"},
		"an error":  {fake.Fault{Err: errAPI}, instances.ReasonLookupFailed, "the state of the cloud's API"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				name := w.zone("a", 3)[0]
				w.start()
				w.cloud.Inject(c.fault)
				w.silence(name)
				w.within(5*time.Minute, explained(c.reason, name))
				w.says(name, c.advice, "!credentials")
			})
		})
	}
}

func TestAStuckNodeJoinsAsSoonAsItCan(t *testing.T) {
	for name, c := range map[string]struct {
		// obstruct returns the function that ends the trouble.
		obstruct func(*world) func()
		reason   instances.Reason
	}{
		"an outage": {
			func(w *world) func() { return w.cloud.Inject(fake.Fault{Err: errAPI}) },
			instances.ReasonLookupFailed,
		},
		"a hidden server": {
			func(w *world) func() { return w.cloud.Inject(fake.Fault{Blind: true}) },
			instances.ReasonKubeletReporting,
		},
		"failing metadata": {
			func(w *world) func() { return w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Err: errAPI}) },
			instances.ReasonMetadataFailed,
		},
		"an invalid zone": {
			func(w *world) func() {
				setZone := func(zone string) { w.cloud.Update(newID("joiner"), func(s *fake.Server) { s.Zone = zone }) }
				time.AfterFunc(time.Millisecond, func() { setZone("no label value") })
				return func() { setZone("a") }
			},
			instances.ReasonMetadataFailed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.writes = true
				w.start()
				end := c.obstruct(w)
				w.create(fake.Server{ID: newID("joiner"), Name: "joiner", Zone: "a"})
				w.after(time.Second)
				w.boot("joiner")

				w.within(time.Minute, explained(c.reason, "joiner"))
				w.stuckFor(22*time.Minute, "joiner")
				end()
				w.within(90*time.Second, initialized("joiner"))
				w.within(time.Minute, unmarked("joiner"))
			})
		})
	}
}

func TestABrokenProviderIDIsExplained(t *testing.T) {
	run(t, func(w *world) {
		w.options.ExcludeSelector = "edge"
		w.start()
		w.boot("mistyped", fake.ProviderID("fkae://1"))
		w.boot("malformed", fake.ProviderID("fake://"))
		w.boot("excluded", fake.Label("edge", ""))
		w.must(w.Add(fake.Node("others", fake.ProviderID("other://1"), func(node *v1.Node) {
			node.Status.Conditions = []v1.NodeCondition{{Type: instances.NodeCondition, Status: "True", Reason: "NoWitness"}}
		})))

		w.within(time.Minute, explained(instances.ReasonForeignProviderID, "mistyped"))
		w.within(time.Minute, explained(instances.ReasonMalformedProviderID, "malformed"))
		w.after(10 * time.Minute)
		w.within(0, unmarked("excluded"))
		w.within(0, explained(instances.ReasonNoWitness, "others"))
	})
}

func TestAnIPThatShowsLateIsAdded(t *testing.T) {
	bothWays(t, func(w *world) {
		w.writes = true
		w.start()
		for _, name := range []string{"late", "never"} {
			w.cloud.Add(fake.Server{ID: newID(name), Name: name})
			w.boot(name)
		}
		w.within(time.Second, initialized("late", "never"))

		w.after(15 * time.Second)
		server := w.create(fake.Server{ID: newID("late"), Name: "late"})
		w.within(75*time.Second, addressed("late", server))
	})
}

func TestAWriteThatFailsChangesNoVerdict(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", 3)
		held := w.zone("b", 2)
		writes := w.logWrites(errors.New("forbidden"))
		w.start()
		w.kill(names[0], held[0], held[1])

		w.inTime(deleted(names[0]))
		w.keptFor(27*time.Minute, held...)
		w.within(5*time.Minute, deleted(held...))
		if total, _ := writes.counts(); total == 0 || total > 300 {
			w.Errorf("%d writes were tried", total)
		}
	})
}

func TestNothingIsWrittenWithoutInitialize(t *testing.T) {
	run(t, func(w *world) {
		names := w.zone("a", 2)
		writes := w.logWrites(nil)
		w.writes = false
		w.start()
		w.kill(names...)
		w.after(10 * time.Minute)
		if total, _ := writes.counts(); total > 0 {
			w.Errorf("there were %d writes", total)
		}
	})
}
