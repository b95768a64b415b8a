// Command demo shows the life of some nodes under Kubernetes' own cloud controllers, with
// a fake cloud behind instancekit.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// Every wait is this many times shorter than in a real cluster.
const speed = 60

func main() {
	klog.SetLogger(logr.Discard())
	if err := run(os.Stdout, instances.Deletion{}); err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
}

type demo struct {
	out     io.Writer
	cloud   *fake.Backend
	cluster *fakecluster.Cluster

	mu   sync.Mutex
	news []string // the decisions since the last step
}

func run(out io.Writer, rules instances.Deletion) error {
	d := &demo{
		out:     out,
		cloud:   fake.New(),
		cluster: fakecluster.New(fakecluster.Options{MonitorPeriod: 5 * time.Second / speed}),
	}

	rules.MinNodeAge = 2 * time.Minute / speed
	rules.MissInterval = 30 * time.Second / speed
	adapter, err := instances.New(d.cloud, fake.IDs, instances.Options{
		MaxStaleness: 30 * time.Second / speed,
		Deletion:     rules,
		Hooks:        instances.Hooks{OnDecision: d.note},
	})
	if err != nil {
		return err
	}
	if err := d.cluster.Start(adapter); err != nil {
		return err
	}
	defer d.cluster.Stop()

	fmt.Fprintf(out, "Kubernetes' node and node lifecycle controllers are running over a fake cloud.\n")
	fmt.Fprintf(out, "Waits are shortened %d times: a second here is a minute in a real cluster.\n", speed)
	for i, step := range []struct {
		title string
		do    func() error
	}{
		{"Three nodes join, and are initialized.", d.join},
		{"worker-2's server is stopped. Its node is tainted, and stays.", d.stop},
		{"worker-3's server is deleted. Its node goes, once the absence is proven.", d.remove},
		{"The API lies: every server is \"not found\". Nothing is removed.", d.lie},
	} {
		fmt.Fprintf(out, "\n%d. %s\n\n", i+1, step.title)
		err := step.do()
		if err := errors.Join(err, d.show()); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (d *demo) join() error {
	for i := 1; i <= 3; i++ {
		name := fmt.Sprint("worker-", i)
		d.cloud.Add(fake.Server{
			ID: fmt.Sprint(100 + i), Name: name, Type: "small", Region: "north", Zone: "north-a",
			Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", i)}},
		})
		if err := d.cluster.Add(fake.Node(name, fake.Uninitialized(), fake.Ready(v1.ConditionTrue))); err != nil {
			return err
		}
	}
	return eventually("the nodes were not initialized", func() bool {
		return !slices.ContainsFunc(d.cluster.Nodes(), func(n v1.Node) bool {
			return mapper.Uninitialized(&n) || len(n.Status.Addresses) == 0
		})
	})
}

func (d *demo) stop() error {
	d.cloud.Stop("102")
	if err := d.silence("worker-2"); err != nil {
		return err
	}

	isShutdown := func(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintNodeShutdown }
	return eventually("worker-2 was not tainted", func() bool {
		node := d.cluster.Node("worker-2")
		return node != nil && slices.ContainsFunc(node.Spec.Taints, isShutdown)
	})
}

func (d *demo) remove() error {
	d.cloud.Remove("103")
	if err := d.silence("worker-3"); err != nil {
		return err
	}
	return eventually("worker-3 was not deleted", func() bool { return d.cluster.Node("worker-3") == nil })
}

func (d *demo) lie() error {
	d.cloud.Inject(fake.Fault{Blind: true})
	time.Sleep(3 * time.Minute / speed) // twice what the cache and three misses take
	if n := len(d.cluster.Nodes()); n != 2 {
		return fmt.Errorf("%d of 2 nodes are left", n)
	}
	return nil
}

// silence does what kube-controller-manager does when a kubelet's heartbeats stop.
func (d *demo) silence(name string) error {
	return d.cluster.UpdateStatus(name, fake.Ready(v1.ConditionUnknown))
}

func eventually(failure string, done func() bool) error {
	err := wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, 8*time.Second, true,
		func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		return errors.New(failure)
	}
	return nil
}

func (d *demo) note(node *v1.Node, decision instances.Decision, changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if changed || mapper.Uninitialized(node) {
		d.news = append(d.news, fmt.Sprintf("%s (%s): %s", decision.Verdict, decision.Reason, decision.Message))
	}
}

// show prints the cluster's Nodes, and the decisions and requests since the last step.
func (d *demo) show() error {
	table := tabwriter.NewWriter(d.out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "   NAME\tSTATUS\tPROVIDER-ID\tZONE\tINTERNAL-IP\tTAINTS")
	for _, node := range d.cluster.Nodes() {
		status := "NotReady"
		if mapper.Reporting(&node) {
			status = "Ready"
		}
		ip := "<none>"
		if len(node.Status.Addresses) > 0 {
			ip = node.Status.Addresses[0].Address
		}
		var taints []string
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.Key)
		}
		fmt.Fprintf(table, "   %s\t%s\t%s\t%s\t%s\t%s\n", node.Name, status, node.Spec.ProviderID,
			node.Labels[v1.LabelTopologyZone], ip, cmp.Or(strings.Join(taints, ","), "<none>"))
	}
	if err := table.Flush(); err != nil {
		return err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprintln(d.out)
	for _, line := range slices.Compact(d.news) {
		fmt.Fprintln(d.out, "   "+line)
	}
	d.news = nil
	_, err := fmt.Fprintf(d.out, "   Requests to the cloud: %d\n", len(d.cloud.ResetCalls()))
	return err
}
