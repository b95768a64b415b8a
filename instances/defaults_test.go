package instances_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestDeletionOffIsShownOnlyForANodeThatWouldBeDeleted(t *testing.T) {
	allWays(t, func(w *world) {
		w.options.Deletion.Never = true
		w.fleet("peer", 1, "a", ready)
		w.add(oldNode("dead", fake.Label(v1.LabelTopologyZone, "a")))
		hidden := w.fleet("hidden", 2, "b")
		w.cloud.Inject(fake.Fault{Zone: "b", Blind: true})
		w.add(oldNode("young", fake.Age(0)))
		w.start()

		w.after(10 * time.Second)
		w.decides(w.Node("dead"), instances.ReasonConfirmingAbsence)
		w.decides(w.Node("young"), instances.ReasonNodeTooNew)
		w.after(10 * time.Minute)
		w.decides(w.Node(hidden[0]), instances.ReasonNoWitness)
		w.keptFor(pastHold-10*time.Minute, "dead", "young")
		w.decides(w.Node("dead"), instances.ReasonDeletionOff)
	})
}

func TestASuspendedServerIsShutDownButNotStopped(t *testing.T) {
	allWays(t, func(w *world) {
		w.fleet("n", 1, "a")
		w.cloud.SetState("n0", mapper.StateSuspended)
		w.start()

		w.taintedWithin(serveLimit, "n0")
		if stopped, err := w.ccm.IsStopped(w.Context(), w.Node("n0")); stopped || err != nil {
			w.Fatalf("IsStopped gives %t, %v; the volumes of a machine that keeps its memory would be forced off", stopped, err)
		}
	})
}

func TestAReportingNodeIsNotBoundToASuspendedServer(t *testing.T) {
	allWays(t, func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", State: mapper.StateSuspended})
		w.build()
		w.decides(newNode("n"), instances.ReasonUnmatched, "suspended")
	})
}

func TestADroppedLabelIsAWarning(t *testing.T) {
	const label = "node-role.kubernetes.io/worker"
	cloud := fake.New(fake.Server{Name: "n", Labels: map[string]string{label: ""}})
	d, _, err := newAdapter(t, cloud, instances.Options{}).Explain(t.Context(), fake.Node("n"))
	must(t, err)
	if len(d.Warnings) != 1 {
		t.Fatalf("the warnings are %q, want one", d.Warnings)
	}
	mentions(t, d.Warnings[0], label, "reserved")
}
