package nodesync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
)

var (
	outOfService = v1.Taint{Key: v1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: v1.TaintEffectNoExecute}
	shutdown     = v1.Taint{Key: cloudproviderapi.TaintNodeShutdown, Effect: v1.TaintEffectNoSchedule}
)

func withTaint(taint v1.Taint) fake.NodeOption {
	return func(node *v1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) }
}

func isOutOfServiceTaint(t v1.Taint) bool { return t.Key == v1.TaintNodeOutOfService }

func withoutOutOfService(node *v1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOutOfServiceTaint)
}

// powerOff stops a server, and waits for the shutdown taint, which starts the time.
func (w *world) powerOff(name string) {
	w.Helper()
	w.cloud.Stop(name)
	w.must(w.UpdateStatus(name, silent))
	for range 60 {
		w.after(time.Second)
		if slices.ContainsFunc(w.Node(name).Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&shutdown) }) {
			return
		}
	}
	w.Fatalf("node %s did not get the shutdown taint", name)
}

func (w *world) isOutOfService(name string, want bool) {
	w.Helper()
	taints := w.Node(name).Spec.Taints
	if slices.ContainsFunc(taints, isOutOfServiceTaint) != want {
		w.Fatalf("node %s has the taints %v; want out of service %t", name, taints, want)
	}
}

// isTaintedIn checks that the taint comes within two seconds of that time, and not earlier.
func (w *world) isTaintedIn(name string, d time.Duration) {
	w.Helper()
	w.after(d - 2*time.Second)
	w.isOutOfService(name, false)
	w.after(4 * time.Second)
	w.isOutOfService(name, true)
}

func TestTheTaintIsSetAfterTheTimeAndLiftedWhenTheKubeletReports(t *testing.T) {
	for _, report := range []fake.NodeOption{ready, notReady} {
		inWorld(t, everything, func(w *world) {
			s := w.spyWith(&spy{})
			w.start()
			w.join("a", withTaint(v1.Taint{Key: "dedicated", Effect: v1.TaintEffectNoSchedule}))
			w.powerOff("a")
			w.isTaintedIn("a", 2*time.Minute)

			taint := w.Node("a").Spec.Taints[2]
			if taint.ToString() != "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute" {
				w.Errorf("the taint is %v", taint)
			}

			// A running server is not enough, and a restart forgets nothing.
			w.cloud.Start("a")
			w.after(time.Hour)
			if _, checks := s.questions(); checks != 2 {
				w.Errorf("it took %d direct reads, want 2", checks)
			}
			w.wrap = nil
			w.start()
			w.isOutOfService("a", true)

			w.must(w.UpdateStatus("a", report))
			w.after(time.Second)
			w.isOutOfService("a", false)
			if node := w.Node("a"); node.Spec.Taints[0].Key != "dedicated" || len(node.Annotations) != 1 {
				w.Errorf("the taints are %v, and the annotations %v", node.Spec.Taints, node.Annotations)
			}
		})
	}
}

func TestOnlyAStoppedServerWithASilentKubeletIsTainted(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		w.options.Deletion.Never = true
		add := func(name string, state mapper.State, options ...fake.NodeOption) {
			w.cloud.Add(server(name))
			w.cloud.SetState(name, state)
			defaults := []fake.NodeOption{silent, fake.ProviderID("fake://" + name), withTaint(shutdown)}
			w.must(w.Add(fake.Node(name, append(defaults, options...)...)))
		}
		for i, state := range []mapper.State{
			mapper.StateUnknown, mapper.StateStarting, mapper.StateRunning, mapper.StateStopping,
			mapper.StateTerminating, mapper.StateTerminated,
		} {
			add(fmt.Sprint("state-", i), state)
		}
		add("stopped", mapper.StateStopped)
		add("reporting", mapper.StateStopped, notReady)
		add("unbound", mapper.StateStopped, fake.ProviderID(""))
		add("foreign", mapper.StateStopped, fake.ProviderID("other://foreign"))
		add("missing", mapper.StateStopped)
		w.cloud.Remove("missing")

		w.start()
		w.after(time.Hour)
		for _, node := range w.Nodes() {
			w.isOutOfService(node.Name, node.Name == "stopped")
		}
	})
}

func TestACachedReadNeverTaints(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		w.options.MaxStaleness = time.Hour
		w.cloud.Add(server("a"))
		w.cloud.Stop("a")
		w.must(w.Add(fake.Node("a", silent, fake.ProviderID("fake://a"))))
		w.start()

		w.after(time.Minute)
		w.cloud.Start("a")
		w.after(10 * time.Minute)
		w.isOutOfService("a", false)
	})
}

func TestTheTimeStartsAgain(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"the kubelet reports once": func(w *world) {
			w.must(w.UpdateStatus("a", notReady))
			w.must(w.UpdateStatus("a", silent))
		},
		"the informer misses a report": func(w *world) {
			w.must(w.UpdateStatus("a", func(node *v1.Node) {
				notReady(node)
				silent(node)
			}))
		},
		"the CCM restarts": (*world).start,
		"the Node is replaced": func(w *world) {
			node := w.Node("a")
			w.must(w.Delete("a"))
			w.must(w.Add(node))
		},
		"the server runs at the end": func(w *world) {
			w.cloud.Start("a")
			w.after(time.Minute)
			w.cloud.Stop("a")
		},
		"the read fails at the end": func(w *world) {
			w.after(58 * time.Second)
			w.cloud.Inject(fake.Fault{Err: errors.New("500"), For: 2500 * time.Millisecond})
			w.after(2 * time.Second)
		},
		"an operator lifts the taint": func(w *world) {
			w.after(2 * time.Minute)
			w.isOutOfService("a", true)
			w.edit("a", withoutOutOfService)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, everything, func(w *world) {
				w.start()
				w.join("a")
				w.powerOff("a")
				w.after(time.Minute)

				interrupt(w)
				w.isTaintedIn("a", 2*time.Minute)
			})
		})
	}
}

func TestAKubeletThatReportsDuringTheSecondReadIsNotTainted(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		w.spyWith(&spy{afterIsStopped: func(_ context.Context, node *v1.Node) {
			// The informer may or may not have the report when the read returns.
			if time.Since(node.Status.Conditions[0].LastHeartbeatTime.Time) >= 2*time.Minute {
				if err := w.UpdateStatus(node.Name, notReady); err != nil {
					w.Error(err)
				}
			}
		}})
		w.start()
		w.join("a")
		w.powerOff("a")
		w.after(time.Hour)

		if !mapper.Reporting(w.Node("a")) || w.events()["OutOfService"] > 0 {
			w.Errorf("the events are %v, and the status %v", w.events(), w.Node("a").Status)
		}
	})
}

func TestAFailedWriteNeedsANewRead(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		var hasFailed atomic.Bool
		w.onPatch(func(patch string) error {
			if !strings.Contains(patch, v1.TaintNodeOutOfService) || hasFailed.Swap(true) {
				return nil
			}
			if !strings.Contains(patch, `"uid"`) || !strings.Contains(patch, `"resourceVersion"`) {
				w.Errorf("the patch has no preconditions: %s", patch)
			}
			w.cloud.Start("a")
			return errors.New("503")
		})
		w.start()
		w.join("a")
		w.powerOff("a")
		w.after(time.Hour)

		w.isOutOfService("a", false)
		if !hasFailed.Load() {
			w.Error("no write was tried")
		}
	})
}

func TestSomeoneElsesTaintIsNeverTouched(t *testing.T) {
	stamped := outOfService
	stamped.TimeAdded = &metav1.Time{Time: time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)}
	noSchedule := v1.Taint{Key: v1.TaintNodeOutOfService, Effect: v1.TaintEffectNoSchedule}

	for _, theirs := range []v1.Taint{outOfService, stamped, noSchedule} {
		inWorld(t, everything, func(w *world) {
			w.start()
			w.join("first", withTaint(theirs))
			w.join("in-place-of-ours")
			w.powerOff("first")
			w.powerOff("in-place-of-ours")
			w.after(time.Hour)

			w.isOutOfService("in-place-of-ours", true)
			w.edit("in-place-of-ours", func(node *v1.Node) {
				withoutOutOfService(node)
				withTaint(theirs)(node)
			})

			for _, name := range []string{"first", "in-place-of-ours"} {
				w.must(w.UpdateStatus(name, ready))
				w.after(time.Minute)
				if diff := cmp.Diff([]v1.Taint{theirs}, w.Node(name).Spec.Taints); diff != "" {
					w.Errorf("%s: %s", name, diff)
				}
			}
		})
	}
}

func TestHangingReadsDoNotDelayLifting(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		s := w.spyWith(&spy{afterIsStopped: func(ctx context.Context, node *v1.Node) {
			if node.Name != "a" {
				<-ctx.Done()
			}
		}})
		w.start()
		w.join("a")
		w.powerOff("a")
		w.isTaintedIn("a", 2*time.Minute)

		for i := range 40 {
			name := fmt.Sprint("hangs-", i)
			w.must(w.Add(fake.Node(name, silent, fake.Age(0), fake.ProviderID("fake://"+name), withTaint(shutdown))))
		}
		w.after(time.Second)
		if _, checks := s.questions(); checks >= 40 {
			w.Fatalf("%d reads have begun, so the workers are not all busy", checks)
		}

		w.must(w.UpdateStatus("a", notReady))
		w.after(time.Millisecond)
		w.isOutOfService("a", false)
	})
}

func TestSilentRunningNodesCostNoRead(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		s := w.spyWith(&spy{})
		w.start()
		w.join("a")
		w.must(w.UpdateStatus("a", silent))
		w.after(time.Hour)

		if inspections, checks := s.questions(); inspections+checks > 0 {
			w.Errorf("the controller made %d and %d reads", inspections, checks)
		}
	})
}

func TestWithTheOptionOffTheTaintIsOnlyLifted(t *testing.T) {
	inWorld(t, everything, func(w *world) {
		w.start()
		w.join("a")
		w.powerOff("a")
		w.isTaintedIn("a", 2*time.Minute)
		w.Stop()

		w.cloud.Add(fake.Server{Name: "b", State: mapper.StateStopped})
		w.must(w.Add(fake.Node("b", silent, fake.ProviderID("fake://b"), withTaint(shutdown))))
		w.edit("a", func(node *v1.Node) { node.Spec.Taints = node.Spec.Taints[1:] }) // Ours is the only one.
		w.must(w.UpdateStatus("a", ready))

		factory := informers.NewSharedInformerFactory(w.Client(), 12*time.Hour)
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		w.must(nodesync.Start(ctx, w.newAdapter(), w.Client(), factory, nodesync.Options{Labels: true}))
		factory.Start(ctx.Done())

		w.after(time.Hour)
		w.isOutOfService("a", false)
		w.isOutOfService("b", false)
	})
}
