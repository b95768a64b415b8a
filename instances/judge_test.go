package instances

// One case for each rule of judge.go. Each changes one thing about a Node that would be deleted.

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/internal/store"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const (
	nodesUUID   = "4c4c4544-0042-3510-8052-b4c04f564433"
	anotherUUID = "ec2e1916-9099-7caf-fd21-012345abcdef"
)

var (
	// noon is the time of the look-up that is judged.
	noon     = time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)
	judgeIDs = providerid.MustCompile(providerid.Spec{Format: "test://{id}"})
)

// stampAt returns the stamp of a read that began this long after noon.
func stampAt(d time.Duration) store.Stamp {
	return store.Stamp{Seq: uint64((24*time.Hour + d).Milliseconds()), Time: noon.Add(d)}
}

// nodeWith returns a Node of a day's age, whose kubelet last wrote its status an hour before noon.
func nodeWith(ready v1.ConditionStatus) *v1.Node {
	node := &v1.Node{}
	node.CreationTimestamp = metav1.NewTime(noon.Add(-24 * time.Hour))
	node.Spec.ProviderID = "test://own"
	node.Status.NodeInfo.SystemUUID = nodesUUID
	node.Status.Conditions = []v1.NodeCondition{
		{Type: v1.NodeReady, Status: ready, LastHeartbeatTime: metav1.NewTime(noon.Add(-time.Hour))},
	}
	return node
}

func withNewHeartbeat(node *v1.Node) *v1.Node {
	node.Status.Conditions[0].LastHeartbeatTime = metav1.NewTime(noon)
	return node
}

func serverWith(id, systemUUID string, created time.Time) *cloud.Server {
	return &cloud.Server{Identity: mapper.Identity{ID: judgeIDs.ID(id), SystemUUID: systemUUID, Created: created}}
}

// A situation is all that judge is given.
type situation struct {
	rules    Deletion
	evidence evidence
	facts
}

// thirdMiss is a silent Node whose server has just been missed for the third time, beside a visible peer.
func thirdMiss() *situation {
	node := nodeWith(v1.ConditionUnknown)
	second, third := stampAt(-30*time.Second), stampAt(0)
	return &situation{
		rules: Options{}.withDefaults().Deletion,
		evidence: evidence{
			firstMiss: stampAt(-time.Minute),
			lastMiss:  noon,
			misses:    missCount{n: 3, last: third.Time, seq: third.Seq},
			witnessed: missCount{n: 2, last: second.Time, seq: second.Seq},
			waited:    time.Minute,
		},
		facts: facts{
			node:        node,
			now:         noon,
			lookup:      lookup{node: node, finding: serverMissing, read: third, direct: true, searched: true},
			nodesSynced: true,
			peers:       peers{sight: peerVisible},
		},
	}
}

// A change turns one situation into another.
type change func(*situation)

func seeing(sight peerSight) change { return func(s *situation) { s.peers.sight = sight } }
func showing(f finding) change      { return func(s *situation) { s.lookup.finding = f } }
func waited(d time.Duration) change { return func(s *situation) { s.evidence.waited = d } }

func aged(d time.Duration) change {
	return func(s *situation) { s.node.CreationTimestamp.Time = noon.Add(-d) }
}

func blindHold(d time.Duration) change { return func(s *situation) { s.rules.BlindHold = d } }

func succeededBy(systemUUID string) change {
	return func(s *situation) { s.successor = serverWith("successor", systemUUID, time.Time{}) }
}

func takenOverBy(id string) change {
	return func(s *situation) { s.evidence.takenOverBy = serverWith(id, "", time.Time{}) }
}

func firstMiss(s *situation) {
	s.evidence.misses.n = 1
	s.evidence.witnessed = missCount{}
	s.evidence.waited = 0
}

func reporting(s *situation)          { s.node.Status.Conditions[0].Status = v1.ConditionFalse }
func noProviderID(s *situation)       { s.node.Spec.ProviderID = "" }
func claimingAll(s *situation)        { s.rules.Unclaimed = true }
func neverDeleting(s *situation)      { s.rules.Never = true }
func noMinAge(s *situation)           { s.rules.MinNodeAge = 0 }
func noWitnesses(s *situation)        { s.rules.Witnesses = 0 }
func notSynced(s *situation)          { s.nodesSynced = false }
func byList(s *situation)             { s.lookup.direct = false }
func searchFailed(s *situation)       { s.lookup.searched = false }
func contradicted(s *situation)       { s.evidence.contradicted = true }
func firstWitnessed(s *situation)     { s.evidence.witnessed = missCount{} }
func noneAtFirst(s *situation)        { s.evidence.noSuccessorAtFirst = true }
func createdLately(s *situation)      { s.successor.Created = noon }
func ownServerInSight(s *situation)   { s.peers.showsOwn = true }
func ownServerSeenSince(s *situation) { s.apiShowedOwn = true }
func peerCameBackSince(s *situation)  { s.peers.cameBack = stampAt(-time.Second).Seq }
func peerCameBackBefore(s *situation) { s.peers.cameBack = stampAt(-time.Hour).Seq }
func reportedAtRead(s *situation)     { s.lookup.node = nodeWith(v1.ConditionFalse) }

func checkedAfterRead(s *situation) { s.peers.checked = stampAt(time.Second).Seq }
func inSightBefore(s *situation)    { s.evidence.sightSince = stampAt(-time.Minute).Seq }

func beatSinceRead(s *situation) { s.node = withNewHeartbeat(s.node.DeepCopy()) }

func uninitialized(s *situation) {
	s.node.Spec.Taints = []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider}}
}

// inWords gives an outcome as the table below has it.
func inWords(o outcome) string {
	switch {
	case o.need == needPeers:
		return "needs peers"
	case o.need == needLaterRead:
		return "needs a later read"
	case o.need == needDirectRead:
		return "needs a direct read"
	case !o.goesAt.IsZero():
		return fmt.Sprint(o.held, " for ", o.goesAt.Sub(noon))
	default:
		return cmp.Or(string(o.held), "gone")
	}
}

func TestJudge(t *testing.T) {
	const held = 30 * time.Minute
	terminated, unknownSuccessor := showing(serverTerminated), succeededBy("")
	type with = []change
	for _, tc := range []struct {
		name    string
		changes with
		want    string
	}{
		{"three misses beside a visible peer", nil, "gone"},

		{"taken over by system UUID", with{succeededBy(nodesUUID)}, "TakenOver"},
		{"taken over from a terminated server", with{terminated, succeededBy(nodesUUID)}, "TakenOver"},
		{"taken over and reporting", with{reporting, succeededBy(nodesUUID)}, "TakenOver"},
		{"a contradiction and a new successor", with{contradicted, unknownSuccessor, createdLately}, "TakenOver"},
		{"a contradiction beside own servers", with{contradicted, unknownSuccessor, ownServerSeenSince}, "TakenOver"},
		{"a takeover lasts", with{contradicted, unknownSuccessor, takenOverBy("successor")}, "TakenOver"},
		{"it lasts through a failed search", with{takenOverBy("successor"), searchFailed}, "TakenOver"},
		{"it ends with its successor", with{takenOverBy("successor")}, "gone"},
		{"it does not pass on", with{contradicted, unknownSuccessor, takenOverBy("other")}, "Contradicted for 29m0s"},
		{"a namesake may be another cluster's", with{contradicted, unknownSuccessor}, "Contradicted for 29m0s"},
		{"another system UUID", with{contradicted, succeededBy(anotherUUID), noneAtFirst}, "Contradicted for 29m0s"},

		{"a reporting kubelet", with{reporting}, "KubeletReporting"},
		{"a reporting kubelet and a terminated server", with{reporting, terminated}, "KubeletReporting"},
		{"no provider ID", with{noProviderID}, "Unclaimed"},
		{"no provider ID yet", with{noProviderID, uninitialized}, "gone"},
		{"no provider ID, and the option", with{noProviderID, claimingAll}, "gone"},
		{"a young Node", with{aged(2*time.Minute - time.Second)}, "NodeTooNew"},
		{"a Node of the least age", with{aged(2 * time.Minute)}, "gone"},
		{"a young Node of a terminated server", with{aged(0), terminated}, "gone"},
		{"a Node from the future, with no least age", with{aged(-time.Minute), noMinAge}, "gone"},
		{"the Nodes are not known", with{notSynced, terminated}, "NodesNotSynced"},

		{"a terminated server", with{terminated, firstMiss, seeing(peersUnchecked)}, "gone"},
		{"a successor that was created lately", with{firstMiss, unknownSuccessor, createdLately}, "gone"},
		{"a successor that an earlier search lacked", with{firstMiss, unknownSuccessor, noneAtFirst}, "gone"},
		{"a successor beside an own server", with{firstMiss, unknownSuccessor, ownServerInSight}, "gone"},
		{
			"a successor, and then the first own server",
			with{firstMiss, unknownSuccessor, seeing(peersUnchecked), ownServerInSight, checkedAfterRead}, "needs a later read",
		},
		{"the last miss, and then the first peer", with{checkedAfterRead}, "needs a later read"},
		{"the last miss, between two peers", with{inSightBefore, checkedAfterRead}, "gone"},
		{"a namesake and nothing else", with{firstMiss, unknownSuccessor}, "ConfirmingAbsence for 1m0s"},

		{"the peers are not checked", with{seeing(peersUnchecked)}, "needs peers"},
		{"witnesses are off", with{seeing(peersUnchecked), noWitnesses}, "gone"},
		{"reporting peers are missing", with{seeing(peersHidden), waited(time.Hour)}, "NoWitness"},
		{"reporting peers are other machines", with{seeing(peersReplaced), waited(time.Hour)}, "NoWitness"},
		{"a contradiction", with{contradicted}, "Contradicted for 29m0s"},
		{"a contradiction, after the hold", with{contradicted, waited(held)}, "gone"},
		{"a peer came back", with{peerCameBackSince}, "Contradicted for 29m0s"},
		{"a peer came back, after the hold", with{peerCameBackSince, waited(held)}, "gone"},
		{"a peer came back before the first miss", with{peerCameBackBefore}, "gone"},
		{"only Replaced rejects it", with{showing(serverRejected)}, "Contradicted for 29m0s"},
		{"only Replaced rejects it, after the hold", with{showing(serverRejected), waited(held)}, "gone"},
		{"its system UUID differs", with{showing(serverReplaced)}, "gone"},
		{"the first miss", with{firstMiss}, "ConfirmingAbsence for 1m0s"},
		{"the first miss beside a visible peer", with{firstWitnessed}, "ConfirmingAbsence for 1m0s"},
		{"a peer shows when the hold is over", with{firstWitnessed, waited(held)}, "gone"},
		{"an announced domain", with{seeing(peersAnnounced)}, "gone"},
		{"an announced domain's first miss", with{seeing(peersAnnounced), firstMiss}, "ConfirmingAbsence for 1m0s"},
		{"alone", with{seeing(peersNone)}, "NoWitness for 4m0s"},
		{"alone, after the wait", with{seeing(peersNone), waited(5 * time.Minute)}, "gone"},
		{"alone, with a shorter hold", with{seeing(peersNone), blindHold(3 * time.Minute)}, "NoWitness for 2m0s"},
		{"alone, with no hold", with{seeing(peersNone), blindHold(0), firstMiss}, "ConfirmingAbsence for 1m0s"},
		{"no peer is found", with{seeing(peersNotFound)}, "NoWitness for 29m0s"},
		{"no peer is found, after the hold", with{seeing(peersNotFound), waited(held)}, "gone"},

		{"the last miss is a list's", with{byList}, "needs a direct read"},
		{"the kubelet reported when the read began", with{reportedAtRead}, "NodeChanged"},
		{"the kubelet has run since the read began", with{beatSinceRead}, "NodeChanged"},
		{"deletion is off", with{neverDeleting}, "DeletionOff"},
		{"deletion is off, and the server terminated", with{neverDeleting, terminated}, "DeletionOff"},
		{"deletion is off, and another rule holds", with{neverDeleting, seeing(peersHidden)}, "NoWitness"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := thirdMiss()
			for _, change := range tc.changes {
				change(s)
			}

			first, next := s.rules.judge(s.evidence, s.facts)
			if got := inWords(first); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
			if again, last := s.rules.judge(next, s.facts); again != first || last != next {
				t.Errorf("a repeat gives %+v and %+v, after %+v and %+v", again, last, first, next)
			}
		})
	}
}

func TestJudgeLeavesEvidenceForTheNextLookUp(t *testing.T) {
	for name, tc := range map[string]struct {
		change change
		isLeft func(evidence) bool
	}{
		"a takeover drops the counts": {succeededBy(nodesUUID), func(e evidence) bool { return e.misses.n == 0 }},
		"blindness stops the wait":    {seeing(peersHidden), func(e evidence) bool { return e.blind }},
		"a peer has come back":        {peerCameBackSince, func(e evidence) bool { return e.peerCameBack }},
		"blindness ends the sight": {
			func(s *situation) { inSightBefore(s); seeing(peersHidden)(s) },
			func(e evidence) bool { return e.sightSince == 0 },
		},
		"a miss was witnessed": {seeing(peerVisible), func(e evidence) bool { return e.witnessed.n == 3 }},
	} {
		s := thirdMiss()
		tc.change(s)
		if _, next := s.rules.judge(s.evidence, s.facts); !tc.isLeft(next) {
			t.Errorf("%s: got %+v", name, next)
		}
	}
}

func TestChooseSuccessor(t *testing.T) {
	node := nodeWith(v1.ConditionUnknown)
	longAgo := node.CreationTimestamp.Add(-time.Hour)
	undated, newer := serverWith("undated", "", time.Time{}), serverWith("newer", "", noon)
	older, withUUID := serverWith("older", "", longAgo), serverWith("with-uuid", nodesUUID, longAgo)
	used := serverWith("used", nodesUUID, noon)

	for name, tc := range map[string]struct {
		namesakes []*cloud.Server
		want      *cloud.Server
	}{
		"none":                           {nil, nil},
		"one without a creation time":    {[]*cloud.Server{undated}, undated},
		"an older and a newer one":       {[]*cloud.Server{older, newer}, newer},
		"two":                            {[]*cloud.Server{undated, newer}, nil},
		"one that another Node has":      {[]*cloud.Server{used}, nil},
		"the kubelet's, however old too": {[]*cloud.Server{newer, withUUID}, withUUID},
	} {
		if got := chooseSuccessor(node, tc.namesakes, func(s *cloud.Server) bool { return s == used }); got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestIsAnnounced(t *testing.T) {
	tainted := func(key string) func(*entry) {
		return func(en *entry) { en.node.Spec.Taints = []v1.Taint{{Key: key}} }
	}
	for name, tc := range map[string]struct {
		change func(*entry)
		want   bool
	}{
		"a terminating server": {func(en *entry) { en.reads.terminatingSince = &time.Time{} }, true},
		"a deletion time":      {func(en *entry) { en.node.DeletionTimestamp = &metav1.Time{Time: noon} }, true},
		"cluster-autoscaler":   {tainted("ToBeDeletedByClusterAutoscaler"), true},
		"Karpenter":            {tainted("karpenter.sh/disrupted"), true},
		"an older Karpenter":   {tainted("karpenter.sh/disruption"), true},
		"a mere candidate":     {tainted("DeletionCandidateOfClusterAutoscaler"), false},
	} {
		en := &entry{node: nodeWith(v1.ConditionUnknown)}
		tc.change(en)
		if got := en.isAnnounced(); got != tc.want {
			t.Errorf("%s: got %t, want %t", name, got, tc.want)
		}
	}
}

func TestNoDeletionIsAnnouncedWhileDeletionIsOff(t *testing.T) {
	s := thirdMiss()
	firstMiss(s)
	neverDeleting(s)
	if o, _ := s.rules.judge(s.evidence, s.facts); o.held != ReasonConfirmingAbsence || !o.goesAt.IsZero() {
		t.Errorf("got %s and a deletion at %v, want ConfirmingAbsence and no time", o.held, o.goesAt)
	}
}
