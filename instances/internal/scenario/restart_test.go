package scenario

// A new leader takes up the evidence that the last one has left on the Nodes, and trusts it no further
// than a kubelet could.

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
)

// restart stops the CCM, and starts another after a pause.
func (w *world) restart(pause time.Duration) {
	w.Helper()
	w.Stop()
	w.after(pause)
	w.launch(w.adapter())
}

// withEvidence gives a Node the condition and an annotation, as an earlier leader or its kubelet could.
func withEvidence(reason instances.Reason, text string) fake.NodeOption {
	return func(node *v1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, evidenceAnnotation, text)
		node.Status.Conditions = append(node.Status.Conditions,
			v1.NodeCondition{Type: instances.NodeCondition, Status: v1.ConditionTrue, Reason: string(reason)})
	}
}

func TestAContradictedNodeKeepsItsWaitAcrossARestart(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.start()
		w.cloud.Inject(fake.Fault{ID: oldID(name), Blind: true})
		w.after(3 * sweepPeriod)
		w.silence(name)
		w.after(2 * time.Minute)
		w.within(0, explained(instances.ReasonContradicted, name))
		deadline := w.deadline(conditionOf(w.Node(name)).Message)

		w.restart(15 * time.Second)
		w.after(time.Minute)
		if moved := w.deadline(conditionOf(w.Node(name)).Message).Sub(deadline); moved.Abs() > 5*time.Second {
			w.Errorf("the deadline has moved by %s", moved)
		}
		w.keptFor(26*time.Minute, name)
		w.within(2*time.Minute, deleted(name))
	})
}

func TestAnEmptiedZoneGoesThoughTheLeaderKeepsChanging(t *testing.T) {
	for _, term := range []time.Duration{20 * time.Minute, 7 * time.Minute} {
		t.Run(term.String(), func(t *testing.T) {
			run(t, func(w *world) {
				w.zone("a", 3)
				names := w.zone("b", 5)
				w.start()
				w.kill(names...)

				start := time.Now()
				for time.Since(start)+term < withinHold {
					w.keptFor(term, names...)
					w.restart(15 * time.Second)
				}
				w.keptFor(withinHold-time.Since(start), names...)
				w.within(pastHold-time.Since(start), deleted(names...))
			})
		})
	}
}

func TestADeadNodeGoesThoughTheCCMIsSeldomUp(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.kill(name)
		for range 2 {
			w.restart(6*time.Minute - 45*time.Second)
			w.after(45 * time.Second)
		}
		w.within(0, deleted(name))
	})
}

func TestTimeWithoutALeaderDoesNotCount(t *testing.T) {
	run(t, func(w *world) {
		w.zone("a", 3)
		names := w.zone("b", 2)
		w.start()
		w.hide("b")
		w.silence(names...)
		w.after(10 * time.Minute)

		w.restart(time.Hour)
		w.keptFor(19*time.Minute, names...)
		w.within(5*time.Minute, deleted(names...))
	})
}

func TestANewLeaderReadsTheCloudBeforeItDeletes(t *testing.T) {
	run(t, func(w *world) {
		w.zone("a", 3)
		names := w.zone("b", 2)
		w.start()
		end := w.hide("b")
		w.silence(names...)
		w.keptFor(withinHold, names...)

		w.Stop()
		end()
		w.restart(2 * time.Minute)
		w.within(time.Minute, unmarked(names...))
		w.keptFor(pastHold, names...)
	})
}

func TestTheStoredFormOfVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/evidence-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	keys := func(text string) []string {
		var object map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		return slices.Sorted(maps.Keys(object))
	}

	// The sample is of a contradicted Node that has waited for 20 minutes.
	run(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.kill(name)
		w.must(w.UpdateStatus(name, withEvidence(instances.ReasonContradicted, string(sample))))
		w.must(w.UpdateStatus(name, func(node *v1.Node) {
			node.Status.Conditions[0].LastHeartbeatTime = metav1.Date(1999, 12, 31, 23, 40, 0, 0, time.UTC)
		}))
		w.restart(0)

		w.keptFor(9*time.Minute, name)
		written := keys(w.Node(name).Annotations[evidenceAnnotation])
		if want := slices.DeleteFunc(keys(string(sample)), func(k string) bool { return k == "paused" }); !slices.Equal(written, want) {
			w.Errorf("the keys %q are written, want %q", written, want)
		}
		w.within(2*time.Minute, deleted(name))
	})
}

func TestStoredEvidenceNeverShortensAnotherNodesWait(t *testing.T) {
	forged := func(lastMiss string, count int) string {
		return fmt.Sprintf(`{"version":1,"providerID":"fake://old-b0000","lastMiss":%q,"misses":%[2]d,`+
			`"witnessedMisses":%[2]d,"waitedSeconds":%[2]d,"contradicted":true}`, lastMiss, count)
	}
	for name, text := range map[string]string{
		"huge counts":     forged("2000-01-01T00:00:00Z", 1<<31-1),
		"negative counts": forged("0001-01-01T00:00:00Z", -1<<31),
		"the future":      forged("9999-01-01T00:00:00Z", 3),
		"a newer version": `{"version":2,"providerID":"fake://old-b0000","waitedSeconds":"soon"}`,
		"no JSON":         "\x00{",
		"null":            "null",
		"200 KiB":         strings.Repeat("[", 200<<10),
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.zone("a", 2)
				names := w.zone("b", 2)
				forger, victim := names[0], names[1]
				w.must(w.UpdateStatus(forger, withEvidence(instances.ReasonTakenOver, text)))
				w.hide("b")
				w.silence(victim)
				w.restart(0)

				// The forger's kubelet reports, so the zone is known to be hidden.
				w.keptFor(time.Hour, names...)
			})
		})
	}
}

func TestUnreadableEvidenceStillProtectsItsNode(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.kill(name)
		w.must(w.UpdateStatus(name, withEvidence(instances.ReasonContradicted, `{"version":2}`)))
		w.restart(0)
		w.held(name)
	})
}
