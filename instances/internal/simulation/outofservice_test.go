package simulation

// This file runs package nodesync in a share of the schedules, and checks each out-of-service taint
// against the truth about the machine and its kubelet.

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
)

// syncStream keeps the draw apart from the schedule's own.
const syncStream = 14

// drawOutOfServiceAfter returns zero for two seeds in three.
func drawOutOfServiceAfter(seed uint64) time.Duration {
	random := rand.New(rand.NewPCG(seed, syncStream))
	if random.IntN(3) > 0 {
		return 0
	}
	return []time.Duration{10 * time.Second, 30 * time.Second, 2 * time.Minute}[random.IntN(3)]
}

func (s *schedule) syncOptions(a adapter) nodesync.Options {
	if a.name != ours.name {
		return nodesync.Options{}
	}
	return nodesync.Options{OutOfServiceAfter: s.outOfServiceAfter}
}

// A taintReferee knows when each server was stopped, and when the controller asked about it.
type taintReferee struct {
	// stops has the times in which a server was stopped, by provider ID. The last may end at forever.
	stops map[string][]span
	// lastReport is when a Node last showed a reporting kubelet, by its name.
	lastReport map[string]time.Duration

	mu    sync.Mutex
	reads map[string][]span // the calls of IsStopped, by Node name
}

func newTaintReferee() *taintReferee {
	return &taintReferee{
		stops:      map[string][]span{},
		lastReport: map[string]time.Duration{},
		reads:      map[string][]span{},
	}
}

// noteState follows a machine's change of state.
func (r *taintReferee) noteState(m *machine, now time.Duration) {
	stops := r.stops[m.providerID]
	isOpen := len(stops) > 0 && stops[len(stops)-1].to == forever

	switch isStopped := m.state == mapper.StateStopped; {
	case isStopped && !isOpen:
		r.stops[m.providerID] = append(stops, span{from: now, to: forever})
	case !isStopped && isOpen:
		stops[len(stops)-1].to = now
	}
}

func (r *taintReferee) wasStoppedDuring(providerID string, read span) bool {
	return slices.ContainsFunc(r.stops[providerID], func(stop span) bool {
		return stop.from <= read.to && read.from <= stop.to
	})
}

// objection says why a taint that is set now is wrong, or is empty.
func (r *taintReferee) objection(node *v1.Node, now, after time.Duration) string {
	r.mu.Lock()
	defer r.mu.Unlock()

	reads := r.reads[node.Name]
	if len(reads) == 0 || reads[len(reads)-1].to != now {
		return "no read has just ended"
	}
	last := reads[len(reads)-1]
	if !r.wasStoppedDuring(node.Spec.ProviderID, last) {
		return "the server was not stopped at the end of the time"
	}

	for _, first := range slices.Backward(reads) {
		switch {
		case last.from-first.to < after:
		case !r.wasStoppedDuring(node.Spec.ProviderID, first):
			return "the server was not stopped at the start of the time"
		case r.lastReport[node.Name] > first.from:
			return "the kubelet has reported within the time"
		default:
			return ""
		}
	}
	return "the time is not over"
}

// checkOutOfService looks at a change of a Node.
func (w *world) checkOutOfService(before, node *v1.Node) {
	if !silent(before) || !silent(node) {
		w.taintReferee.lastReport[node.Name] = w.now()
	}
	if hasTaint(before, v1.TaintNodeOutOfService) || !hasTaint(node, v1.TaintNodeOutOfService) {
		return
	}

	w.outOfServiceTaints++
	if objection := w.taintReferee.objection(node, w.now(), w.outOfServiceAfter); objection != "" {
		w.wrongTaint(node, objection)
	}
}

// checkTaintsAreLifted is called when the controllers have done all that is due.
func (w *world) checkTaintsAreLifted() {
	for _, r := range w.records {
		if !silent(r.Node) && hasTaint(r.Node, v1.TaintNodeOutOfService) && w.now()-r.lastStatus >= time.Second {
			w.wrongTaint(r.Node, "the kubelet reports, and the taint is still there")
		}
	}
}

func (w *world) wrongTaint(node *v1.Node, why string) {
	text := fmt.Sprintf("wrong out-of-service taint at %s on %s: %s", w.now(), node.Name, why)
	w.wrongTaints = append(w.wrongTaints, text)
	w.trace("WRONG", text)
}

// syncedAdapter is the adapter as the controllers get it when nodesync is one of them.
type syncedAdapter struct {
	refereed
	nodesync.Adapter
	taints *taintReferee
}

// forControllers adds nodesync's methods to an adapter that has them.
func (w *world) forControllers(r refereed) cloudprovider.InstancesV2 {
	if a, ok := r.adapter.(nodesync.Adapter); ok {
		return syncedAdapter{refereed: r, Adapter: a, taints: w.taintReferee}
	}
	return r
}

func (s syncedAdapter) IsStopped(ctx context.Context, node *v1.Node) (bool, error) {
	start := s.now()
	stopped, err := s.Adapter.IsStopped(ctx, node)

	s.taints.mu.Lock()
	defer s.taints.mu.Unlock()
	s.taints.reads[node.Name] = append(s.taints.reads[node.Name], span{from: start, to: s.now()})
	return stopped, err
}
