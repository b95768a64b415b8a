package ccm_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
)

const heldUntil = "the Node is kept; if nothing changes, it is deleted at about 2031-01-05T09:30:00Z"

func withProblem(status v1.ConditionStatus, reason, message string) fake.NodeOption {
	return func(node *v1.Node) {
		node.Status.Conditions = append(node.Status.Conditions,
			v1.NodeCondition{Type: instances.NodeCondition, Status: status, Reason: reason, Message: message})
	}
}

func TestExplainShowsWhatTheRunningCCMSays(t *testing.T) {
	held := withProblem(v1.ConditionTrue, "Contradicted", heldUntil)
	inEmptyZone := fake.Label(v1.LabelTopologyZone, "emptied")
	type row struct {
		Verdict, Reason string
		CCM             struct{ Reason, DeletesAt string }
	}

	for name, c := range map[string]struct {
		node *v1.Node
		// want is the verdict and reason, and then the running CCM's reason and deadline.
		want string
	}{
		"one read says gone":      {old("lost", held), "unknown Contradicted Contradicted 2031-01-05T09:30:00Z"},
		"one read begins a wait":  {old("lost", held, inEmptyZone), "unknown Contradicted Contradicted 2031-01-05T09:30:00Z"},
		"one read finds it":       {old("up", held), "present ServerFound Contradicted 2031-01-05T09:30:00Z"},
		"there is no deadline":    {old("lost", withProblem(v1.ConditionTrue, "NoWitness", "")), "unknown NoWitness NoWitness"},
		"there is no condition":   {old("lost"), "gone ServerNotFound"},
		"the condition is False":  {old("lost", withProblem(v1.ConditionFalse, "NoWitness", "")), "gone ServerNotFound"},
		"the CCM says it is gone": {old("lost", withProblem(v1.ConditionTrue, "ServerNotFound", "")), "gone ServerNotFound ServerNotFound"},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := write(t, "nodes", nodesJSON(c.node, old("odd", ready)))
			out, err := run(t, over(newCloud()), "explain", "--nodes", nodes, "-o", "json", c.node.Name)
			var rows []row
			if err := errors.Join(err, json.Unmarshal([]byte(out), &rows)); err != nil {
				t.Fatal(err)
			}
			r := rows[0]
			got := strings.TrimSpace(strings.Join([]string{r.Verdict, r.Reason, r.CCM.Reason, r.CCM.DeletesAt}, " "))
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestExplainSaysWhoseVerdictItPrints(t *testing.T) {
	held := old("held", withProblem(v1.ConditionTrue, "Contradicted", "\x1b[2J"+heldUntil))
	nodes := write(t, "nodes", nodesJSON(held, old("lost"), old("up", ready)))

	out, err := run(t, over(newCloud()), "explain", "--nodes", nodes, "held")
	mentions(t, out, "the running CCM says", heldUntil)
	if err != nil || strings.Contains(out, "gone") || strings.Contains(out, "to be deleted") || strings.Contains(out, "\x1b") {
		t.Errorf("got %v and:\n%s", err, out)
	}

	out, _ = run(t, over(newCloud()), "explain", "--nodes", nodes, "lost")
	mentions(t, out, "gone", "one read")
}

func TestExplainGivesTheRemedyForATakeover(t *testing.T) {
	const uuid = "4c4c4544-0042-3510-8052-b4c04f564433"
	cloud := newCloud()
	cloud.Add(fake.Server{ID: "successor", Name: "taken", SystemUUID: uuid})
	nodes := write(t, "nodes", nodesJSON(old("taken", ready, fake.SystemUUID(uuid)), old("up", ready)))

	out, _ := run(t, over(cloud), "explain", "--nodes", nodes, "taken")
	mentions(t, out, "TakenOver", "successor", "restart that kubelet")
}

func TestTheCCMWritesTheCondition(t *testing.T) {
	for name, p := range map[string]provider{"one API": over(newCloud()), "parts": twoParts(newCloud(), "b")} {
		t.Run(name, func(t *testing.T) {
			live := newLiveCCM(t)
			live.start(p, []*v1.Node{old("lost", ready)}, "--controllers=cloud-node")
			live.expect("PATCH /api/v1/nodes/lost/status", string(instances.NodeCondition))
		})
	}
}
