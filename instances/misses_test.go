package instances_test

// What counts as a miss, and what starts the count again.

import (
	"context"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestPersistenceRule(t *testing.T) {
	// interrupt has one miss counted, and then one read of the server made under a fault.
	interrupt := func(w *world, fault fake.Fault, reason instances.Reason) {
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())
		w.steps(w.Node("n"), confirming)

		w.cloud.Add(fake.Server{Name: "n"})
		w.cloud.Inject(fault)
		w.steps(w.Node("n"), reason)
		w.cloud.Remove("n")
		w.after(time.Second)
	}
	everyWay(t, "a hit starts the count again", func(w *world) {
		interrupt(w, fake.Fault{}, instances.ReasonServerFound)
		w.steps(w.Node("n"), confirming, confirming, notFound)
	})
	everyWay(t, "an error neither counts nor starts the count again", func(w *world) {
		interrupt(w, fake.Fault{Err: errAPI, For: time.Second}, instances.ReasonLookupFailed)
		w.steps(w.Node("n"), confirming, notFound)
	})
	everyWay(t, "a miss while the API is blind does not count", func(w *world) {
		interrupt(w, fake.Fault{Blind: true, For: time.Second}, blind)
		w.steps(w.Node("n"), confirming, notFound)
	})
	everyWay(t, "nor does one while the silent witnesses are missing", func(w *world) {
		w.fleet("off", 1, "")
		w.add(oldNode("n"))
		w.sync(w.watch())
		w.steps(w.Node("n"), confirming)
		w.cloud.Inject(fake.Fault{Blind: true, For: time.Second})
		w.steps(w.Node("n"), blind)
		w.decides(w.Node("off0"), instances.ReasonServerFound)
		w.steps(w.Node("n"), confirming, notFound)
	})
	everyWay(t, "a report from the kubelet starts the count again", func(w *world) {
		w.options.Deletion.BlindHold = mapper.Off // The report also contradicts the cloud.
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())
		w.steps(w.Node("n"), confirming, confirming)
		must(w, w.UpdateStatus("n", ready))
		must(w, w.UpdateStatus("n", silent))
		w.after(time.Second)
		w.steps(w.Node("n"), confirming, confirming, notFound)
	})
	everyWay(t, "a report between two reads contradicts the cloud", func(w *world) {
		w.fleet("up", 1, "", ready)
		w.add(oldNode("n"))
		w.sync(w.watch())
		w.steps(w.Node("n"), confirming)
		// Without a new heartbeat, only the update itself shows the report.
		reports := func(node *v1.Node) { node.Status.Conditions[0].Status = v1.ConditionTrue }
		for _, status := range []fake.NodeOption{reports, silent} {
			w.setStatus(status, "n")
			w.after(time.Second)
		}
		w.decides(w.Node("n"), contradicted)
	})
	everyWay(t, "minutes of errors add nothing to a wait", func(w *world) {
		w.build()
		node := oldNode("n")
		w.decides(node, blind, "T00:30:00Z")
		w.after(20 * time.Second)
		w.cloud.Inject(fake.Fault{Err: errAPI, For: time.Minute})
		w.decides(node, instances.ReasonLookupFailed)
		w.after(100 * time.Second)
		w.decides(node, blind, "T00:32:00Z")
	})
	everyWay(t, "a new Node of the same name does not inherit the count", func(w *world) {
		w.build()
		w.showPeer()
		first := oldNode("n")
		w.steps(first, confirming, confirming)

		second := first.DeepCopy()
		fake.Age(time.Hour)(second) // This gives it another UID.
		w.steps(second, confirming, confirming, notFound)
	})
	everyWay(t, "quick misses count once", func(w *world) {
		w.build()
		w.showPeer()
		node := oldNode("n")
		for range 60 {
			w.decides(node, confirming)
			w.after(time.Second)
		}
		w.decides(node, notFound)
	})
	everyWay(t, "a slow miss does not count after a later hit", func(w *world) {
		var once sync.Once
		w.byID = func(s fake.Server, err error) (fake.Server, error) {
			var delay time.Duration
			once.Do(func() { delay = 10 * time.Second })
			time.Sleep(delay)
			return s, err
		}
		w.add(oldNode("n"), oldNode("dead"))
		w.sync(w.watch())
		slow := make(chan instances.Decision, 1)
		go func() { slow <- w.ccm.Decide(w.Context(), w.Node("n")) }()
		w.after(time.Second)

		// The server is read a second time as the dead node's witness.
		w.cloud.Add(fake.Server{Name: "n"})
		w.decides(w.Node("dead"), confirming)
		w.fleet("up", 1, "", ready)
		if d := <-slow; d.Verdict == instances.Gone || d.Reason == confirming {
			w.Errorf("got %+v", d)
		}
	})
	everyWay(t, "a caller that gives up changes nothing", func(w *world) {
		w.build()
		w.showPeer()
		node := oldNode("n")
		w.steps(node, confirming, confirming)
		ctx, cancel := context.WithCancel(w.Context())
		cancel()
		if d := w.ccm.Decide(ctx, node); d.Verdict != instances.Unknown {
			w.Errorf("got %+v", d)
		}
		w.after(0)
		w.steps(node, notFound)
	})
}
