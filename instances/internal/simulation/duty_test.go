package simulation

// This file finds what the CCM has to do for each Node, and times it.

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/mapper"
)

type dutyKind int

const (
	initializeNode dutyKind = iota
	taintNode
	deleteNode
	dutyKinds // their number
)

func (k dutyKind) String() string { return [...]string{"initialize", "taint", "delete"}[k] }

type span struct{ from, to time.Duration }

func (s span) length() time.Duration { return s.to - s.from }

// A duty lasts from when a controller could act on a Node until it has, or until the need has passed.
type duty struct {
	span
	kind    dutyKind
	machine *machine
	done    bool

	// wait is the longest stretch of the duty in which the adapter had no excuse.
	wait span
	// The clock runs during such a stretch.
	running      bool
	runningSince time.Duration
	// lastExcuse lets the timeline show only changes.
	lastExcuse excuse
}

func (d *duty) startClock(now time.Duration) {
	if !d.running {
		d.running, d.runningSince = true, now
	}
}

func (d *duty) stopClock(now time.Duration) {
	if d.running && now-d.runningSince >= d.wait.length() {
		d.wait = span{from: d.runningSince, to: now}
	}
	d.running = false
}

// needs reports whether the Node is not yet as it should be.
func (w *world) needs(r *record, kind dutyKind) bool {
	switch kind {
	case initializeNode:
		return r.owner.state == mapper.StateRunning && mapper.Uninitialized(r.Node)
	case taintNode:
		return r.owner.state == mapper.StateStopped && !hasShutdownTaint(r.Node)
	default:
		return r.owner.state == mapper.StateTerminated && !w.hasHeir(r)
	}
}

// hasHeir reports whether a successor's server can pass for that of a dead machine's Node.
func (w *world) hasHeir(r *record) bool {
	return slices.ContainsFunc(w.namesakes[r.Name], func(m *machine) bool {
		return m.state != mapper.StateTerminated && (r.Spec.ProviderID == "" || r.Spec.ProviderID == m.providerID)
	})
}

// isDue is needs, once a controller asks. The lifecycle loop skips Nodes that are Ready.
func (w *world) isDue(r *record, kind dutyKind) bool {
	return w.needs(r, kind) && (kind == initializeNode || readiness(r.Node) != v1.ConditionTrue)
}

func (w *world) reviewDuties() {
	w.reviewCalls()
	for _, r := range w.records {
		w.reviewNode(r)
	}
}

func (w *world) reviewNode(r *record) {
	for kind := range dutyKinds {
		if !w.isDue(r, kind) {
			w.closeDuty(r, kind)
			continue
		}

		if r.open[kind] == nil {
			r.open[kind] = &duty{span: span{from: w.now()}, kind: kind, machine: r.owner}
			w.duties = append(w.duties, r.open[kind])
		}

		d := r.open[kind]
		excuse := w.excuse(r, kind)
		if w.tracing && excuse != d.lastExcuse {
			w.trace("duty", fmt.Sprintf("%s %s: %s", kind, r.owner, excuse))
		}
		d.lastExcuse = excuse

		if excuse == noExcuse {
			d.startClock(w.now())
		} else {
			d.stopClock(w.now())
		}
	}
}

func (w *world) complete(r *record, kind dutyKind) {
	if d := r.open[kind]; d != nil {
		d.done = true
		w.closeDuty(r, kind)
	}
}

func (w *world) closeDuty(r *record, kind dutyKind) {
	if d := r.open[kind]; d != nil {
		d.to = w.now()
		d.stopClock(d.to)
		r.open[kind] = nil
	}
}

func (w *world) dropDuties(r *record) {
	for kind := range dutyKinds {
		w.closeDuty(r, kind)
	}
}

// leftToDo lists what keeps the cluster from being settled.
func (w *world) leftToDo() []string {
	var left []string
	for _, m := range w.machines {
		r := w.nodeOf(m)
		if r == nil {
			// A machine that waits for its predecessor's Node is covered by the duty to delete that.
			if w.reachesAPIServer(m) && !m.registered && w.records[m.name] == nil {
				left = append(left, fmt.Sprintf("unsettled: %s has not registered", m))
			}
			continue
		}

		for kind := range dutyKinds {
			if w.needs(r, kind) && !w.impossible(r, kind) {
				left = append(left, fmt.Sprintf("unsettled: still to %s the Node of %s", kind, m))
			}
		}
	}
	return left
}
