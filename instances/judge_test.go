package instances

// These tests give the deletion function its observations directly, with no cloud and no clock.

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/mapper"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A change makes an observation differ from the usual one: a direct read has missed the server of an
// old, silent Node of ours, and a witness was found.
type change func(*observation)

func finds(f finding) change { return func(o *observation) { o.finding = f } }

func witnessed(out outcome) change { return func(o *observation) { o.witnesses.outcome = out } }

func ofNode(edit func(*v1.Node)) change { return func(o *observation) { edit(o.node) } }

func ofCurrent(edit func(*v1.Node)) change {
	return func(o *observation) {
		o.current = o.node.DeepCopy()
		edit(o.current)
	}
}

func setReady(node *v1.Node) {
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
}

var (
	hit        = finds(serverFound)
	failure    = finds(readFailed)
	update     = finds(nothingRead)
	terminated = finds(serverTerminated)
	allGone    = witnessed(blindOrAllGone)
	reports    = ofNode(setReady)
)

// A step is one observation, some seconds after the epoch, and the ruling that it must get.
type step struct {
	at      int
	want    Reason
	changes []change
}

func at(seconds int, want Reason, changes ...change) step { return step{seconds, want, changes} }

// These stand for the rulings that are no hold.
const (
	deleted Reason = "deleted"
	kept    Reason = ""
)

const (
	counting  = ReasonConfirmingAbsence
	noWitness = ReasonNoWitness
)

func TestJudge(t *testing.T) {
	young := ofNode(func(n *v1.Node) { n.CreationTimestamp.Time = epoch })
	unclaimed := ofNode(func(n *v1.Node) { n.Spec.ProviderID = "" })
	successor := ofNode(func(n *v1.Node) { n.UID = "next" })
	rebound := ofNode(func(n *v1.Node) { n.Spec.ProviderID = "fake://next" })
	unsynced := func(o *observation) { o.nodesSynced = false }
	slow := func(o *observation) { o.start = o.start.Add(-20 * time.Second) }
	terminating := func(o *observation) { o.state = mapper.StateTerminating }
	seenAt600 := func(o *observation) { o.witnesses.lastSeen = epoch.Add(600 * time.Second) }
	tainted := func(key string) change {
		return ofNode(func(n *v1.Node) { n.Spec.Taints = []v1.Taint{{Key: key}} })
	}
	twoMisses := []step{at(0, counting), at(30, counting)}
	then := func(first []step, rest ...step) []step { return append(first[:len(first):len(first)], rest...) }
	contradicted := []step{at(0, ReasonKubeletReporting, reports), at(120, ReasonContradicted)}

	for _, tc := range []struct {
		name  string
		rules Deletion
		steps []step
	}{
		{name: "three misses", steps: then(twoMisses, at(60, deleted))},
		{name: "misses must be apart", steps: []step{at(0, counting), at(29, counting), at(58, counting), at(88, deleted)}},
		{name: "a terminated server needs no proof", steps: []step{at(0, deleted, terminated, young, unclaimed)}},
		{name: "nor does a hand-built Node", steps: []step{
			at(0, deleted, ofNode(func(n *v1.Node) { n.CreationTimestamp = metav1.Time{} })),
		}},
		{name: "kubelet", steps: []step{at(0, ReasonKubeletReporting, reports, terminated, ofCurrent(func(n *v1.Node) {
			n.Status.Conditions = nil
		}))}},
		{name: "never", rules: Deletion{Never: true}, steps: []step{at(0, ReasonDeletionOff, terminated)}},
		{name: "claim", steps: []step{at(0, ReasonUnclaimed, unclaimed)}},
		{name: "claim turned off", rules: Deletion{Unclaimed: true}, steps: []step{at(0, counting, unclaimed)}},
		{name: "age", steps: []step{at(119, ReasonNodeTooNew, young), at(120, counting, young)}},
		{name: "sync", steps: []step{at(0, ReasonNodesNotSynced, terminated, unsynced)}},
		{name: "unread witnesses", steps: []step{at(0, noWitness, witnessed(notConsulted))}},

		{name: "a hit starts the misses again", steps: then(twoMisses, at(31, kept, hit), at(60, counting))},
		{name: "an error does", steps: then(twoMisses, at(31, kept, failure), at(60, counting))},
		{name: "a report does", steps: then(twoMisses, at(31, kept, update, reports), at(60, counting))},
		{name: "blindness does", steps: then(twoMisses, at(31, noWitness, witnessed(blind)), at(60, counting))},
		{name: "silent blindness does", steps: then(twoMisses, at(31, noWitness, allGone), at(60, counting))},
		{name: "another Node does", steps: then(twoMisses, at(60, counting, successor))},
		{name: "another provider ID does", steps: then(twoMisses, at(60, counting, rebound))},
		{name: "a request that was not sent does not", steps: then(twoMisses, at(31, kept, update), at(60, deleted))},
		{name: "a witness's error only waits", steps: then(twoMisses,
			at(60, noWitness, witnessed(witnessFailed)), at(61, deleted))},
		{name: "a slow miss does not outrank a later hit", rules: Deletion{Misses: 1}, steps: []step{
			at(0, kept, hit), at(10, counting, slow), at(11, deleted),
		}},
		{name: "nor a later error", rules: Deletion{Misses: 1}, steps: []step{
			at(0, kept, failure), at(10, counting, slow),
		}},

		{name: "the blind hold", steps: []step{
			at(0, noWitness, allGone), at(1799, noWitness, allGone), at(1800, counting, allGone),
		}},
		{name: "errors neither reset nor end it", steps: []step{
			at(0, noWitness, allGone), at(600, kept, failure), at(700, noWitness, witnessed(witnessFailed)),
			at(1800, noWitness, witnessed(witnessFailed)), at(1801, counting, allGone),
		}},
		{name: "a found witness resets it", steps: []step{
			at(0, noWitness, allGone), at(600, counting), at(1800, noWitness, allGone),
		}},
		{name: "a reporting witness does", steps: []step{
			at(0, noWitness, allGone), at(600, noWitness, witnessed(blind)), at(1800, noWitness, allGone),
		}},
		{name: "a witness that was seen meanwhile does", steps: []step{
			at(0, noWitness, allGone), at(2399, noWitness, allGone, seenAt600), at(2400, counting, allGone),
		}},
		{name: "the node's own report does", steps: []step{
			at(0, noWitness, allGone), at(600, kept, update, reports), at(601, kept, update), at(1800, noWitness, allGone),
		}},

		{name: "announced", steps: []step{
			at(0, counting, allGone, tainted("ToBeDeletedByClusterAutoscaler")),
			at(1, counting, allGone, tainted("karpenter.sh/disrupted")),
			at(2, counting, allGone, ofNode(func(n *v1.Node) { n.DeletionTimestamp = &metav1.Time{Time: epoch} })),
			at(3, noWitness, allGone, tainted("DeletionCandidateOfClusterAutoscaler")),
			at(4, noWitness, witnessed(blind), tainted("karpenter.sh/disrupted")),
		}},
		{name: "last seen terminating", steps: []step{
			at(0, kept, hit, terminating), at(1, counting, allGone), at(2, kept, hit), at(3, noWitness, allGone),
		}},

		{name: "contradiction", steps: then(contradicted,
			at(121, kept, failure), at(1919, ReasonContradicted), at(1920, counting))},
		{name: "it takes two minutes", steps: []step{at(0, ReasonKubeletReporting, reports), at(119, counting)}},
		{name: "in one stretch", steps: []step{
			at(0, ReasonKubeletReporting, reports), at(60, counting), at(200, kept, update, reports), at(260, counting),
		}},
		{name: "of absence", steps: []step{at(0, kept, update, reports), at(600, counting)}},
		{name: "a report starts its hold again", steps: then(contradicted,
			at(600, kept, update, reports), at(610, kept, update), at(2409, ReasonContradicted))},
		{name: "a hit ends it", steps: then(contradicted, at(121, kept, hit), at(122, counting))},
		{name: "it is no doubt about a terminated server", steps: then(contradicted, at(121, deleted, terminated))},

		{name: "recheck", steps: []step{
			at(0, ReasonNodeChanged, terminated, func(o *observation) { o.current = nil }),
			at(1, ReasonNodeChanged, terminated, ofCurrent(func(n *v1.Node) { n.UID = "next" })),
			at(2, ReasonNodeChanged, terminated, ofCurrent(func(n *v1.Node) { n.Spec.ProviderID = "fake://next" })),
			at(3, ReasonKubeletReporting, terminated, ofCurrent(setReady)),
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var e evidence
			for _, s := range tc.steps {
				var r ruling
				o := s.observation()
				r, e = tc.rules.withDefaults().judge(e, &o)
				if got := summary(r); got != s.want {
					t.Fatalf("at %d s: got %q (%s), want %q", s.at, got, r.why, s.want)
				}
			}
		})
	}
}

func (s step) observation() observation {
	node := &v1.Node{Spec: v1.NodeSpec{ProviderID: "fake://n"}}
	node.UID = "first"
	node.CreationTimestamp.Time = epoch.Add(-time.Hour)
	now := epoch.Add(time.Duration(s.at) * time.Second)

	o := observation{
		node:        node,
		current:     node,
		finding:     serverMissing,
		start:       now,
		end:         now,
		nodesSynced: true,
		witnesses:   testimony{outcome: canSee},
	}
	for _, c := range s.changes {
		c(&o)
	}
	return o
}

func summary(r ruling) Reason {
	if r.gone {
		return deleted + r.held // A ruling that says both matches nothing.
	}
	return r.held
}
