package simulation

// This file has what the events of a schedule do to a world.

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/mapper"
)

// startCCM starts the clock of each duty again, as a new adapter has no evidence.
func (w *world) startCCM() {
	for _, r := range w.records {
		for _, d := range r.open {
			if d != nil {
				d.stopClock(w.now())
			}
		}
	}

	adapter, err := w.adapter.build(w)
	w.must(err)
	w.must(w.cluster.Start(w.forControllers(refereed{referee: w.referee, adapter: adapter})))
}

func (w *world) create(m *machine) {
	m.state = mapper.StateStarting
	w.machines = append(w.machines, m)
	w.namesakes[m.name] = append(w.namesakes[m.name], m)
	w.clouds[m.part].Add(m.server())
}

func (w *world) boot(m *machine) {
	m.booted = true
	if m.state == mapper.StateStarting {
		w.setState(m, mapper.StateRunning)
	}
	w.kubelet(m)
}

// power starts or stops a machine, unless it has ended.
func (w *world) power(m *machine, state mapper.State) {
	if m.live() {
		w.setState(m, state)
	}
}

func (w *world) setState(m *machine, state mapper.State) {
	m.state = state
	w.taintReferee.noteState(m, w.now())
	if !m.live() {
		w.referee.release(m)
	}
	w.clouds[m.part].SetState(m.id, state)
}

func (w *world) remove(m *machine) {
	m.state = mapper.StateTerminated
	w.taintReferee.noteState(m, w.now())
	w.referee.release(m)
	w.clouds[m.part].Remove(m.id)
}

func (w *world) cutOff(m *machine, length time.Duration) {
	m.cutUntil = max(m.cutUntil, w.now()+length)
}

// announce puts an autoscaler's taint on the machine's Node, if it has one.
func (w *world) announce(m *machine, key string) {
	r := w.records[m.name]
	if r == nil || r.owner != m {
		return
	}

	node := w.cluster.Node(m.name)
	node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	_, err := w.cluster.Client().CoreV1().Nodes().Update(w.t.Context(), node, metav1.UpdateOptions{})
	w.must(err)
}
