package instances_test

// The budget of package nodesync. Its case joins the table of budget_test.go.

import (
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	clientfake "k8s.io/client-go/kubernetes/fake"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
)

func init() {
	// The bar is a tenth more than four sweeps of 100 pages, the first with up to 10 direct reads.
	budget = append(budget, budgetCase{
		"O", "nodesync on, 5,000 steady nodes, 4 sweeps", 50, []measure{{requests: 451}}, steadySync,
	})
}

// syncing starts the controller as an existing CCM does.
type syncing struct {
	*adapter
	w *world
}

func (s syncing) SetInformers(factory informers.SharedInformerFactory) {
	s.adapter.SetInformers(factory)
	must(s.w, nodesync.Start(s.w.Context(), s.adapter, s.w.Client(), factory, nodesync.Options{
		InstanceType: true, Labels: true, Topology: true, ProviderID: true, OutOfServiceAfter: 2 * time.Minute,
	}))
}

// steadySync runs the CCM without the controller, and then with it for long enough to resync.
func steadySync(w *world) []measure {
	const nodes = 5000
	const length = 16 * time.Minute
	for i := range nodes {
		addSyncedNode(w, fmt.Sprint("n", i))
	}

	var described atomic.Int64
	w.options.TagLabels = map[string]string{"pool": "example.com/pool"}
	w.options.Hooks.OnRequest = func(r mapper.Request) {
		if r.Op == mapper.OpMetadata {
			described.Add(1)
		}
	}

	w.startCold()
	without := w.spent(length)[0].requests
	describedWithout := described.Swap(0)

	client, _ := w.Client().(*clientfake.Clientset)
	client.ClearActions()
	w.build()
	must(w, w.Start(syncing{w.ccm, w}))
	with := w.spent(length)

	w.Logf("%d requests with the controller, and %d without", with[0].requests, without)
	if with[0].requests > without+without/10 || described.Load() > describedWithout+describedWithout/10 {
		w.Errorf("the controller raised the requests from %d to %d, and the calls of Metadata from %d to %d",
			without, with[0].requests, describedWithout, described.Load())
	}
	for _, action := range client.Actions() {
		if verb := action.GetVerb(); verb != "list" && verb != "watch" {
			w.Fatalf("a steady cluster got a request: %v", action)
		}
	}

	// This shows that the controller was running.
	w.cloud.Update("n0", func(s *fake.Server) { s.Type = "large" })
	w.after(7 * time.Minute)
	if got := w.Node("n0").Labels[v1.LabelInstanceTypeStable]; got != "large" {
		w.Errorf("a resized node has the type %q", got)
	}
	return with
}

// addSyncedNode adds a server, and a Node that matches it.
func addSyncedNode(w *world, name string) {
	w.cloud.Add(fake.Server{Name: name, Type: "small", Tags: map[string]string{"pool": "web"}})

	node := oldNode(name, ready)
	node.Labels = map[string]string{
		v1.LabelInstanceTypeStable: "small", v1.LabelInstanceType: "small", "example.com/pool": "web",
	}
	node.Annotations = map[string]string{"nodesync.instancekit/labels": "example.com/pool=web"}
	w.add(node)
}
