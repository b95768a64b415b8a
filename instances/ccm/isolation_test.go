package ccm_test

// explain and validate give each node its own answer, whatever fails for others.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

type nodeVerdict struct {
	Node    string            `json:"node"`
	Verdict instances.Verdict `json:"verdict"`
	Reason  instances.Reason  `json:"reason"`
	Message string            `json:"message"`

	MetadataError string `json:"metadataError"`
}

// explainNodes returns explain's answer for each node. It runs in real time, because an informer
// without a resync period stops a virtual clock.
func explainNodes(t *testing.T, cloud *fake.Backend, nodes ...*v1.Node) []nodeVerdict {
	t.Helper()
	path := write(t, "nodes.json", nodesJSON(nodes...))

	out, err := run(t, over(cloud), "explain", "--nodes", path, "-o", "json")
	var verdicts []nodeVerdict
	if err := errors.Join(err, json.Unmarshal([]byte(out), &verdicts)); err != nil {
		t.Fatal(err)
	}
	if len(verdicts) != len(nodes) {
		t.Fatalf("got %d answers for %d nodes", len(verdicts), len(nodes))
	}
	return verdicts
}

// healthyCluster returns a cloud, and a Ready Node for each of its servers.
func healthyCluster(size int) (*fake.Backend, []*v1.Node) {
	cloud := fake.New()
	var nodes []*v1.Node
	for i := range size {
		name := fmt.Sprintf("n%04d", i)
		cloud.Add(fake.Server{Name: name})
		nodes = append(nodes, old(name, fake.Ready(v1.ConditionTrue)))
	}
	return cloud, nodes
}

// unanswered drops the nodes that are present and have their metadata.
func unanswered(verdicts []nodeVerdict) []nodeVerdict {
	return slices.DeleteFunc(verdicts, func(v nodeVerdict) bool {
		return v.Verdict == instances.Present && v.MetadataError == ""
	})
}

func TestExplainHoldsAReadyNodeWithoutAHeartbeatTime(t *testing.T) {
	node := old("denied")
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}

	got := explainNodes(t, fake.New(), node)[0]
	if got.Verdict != instances.Unknown || got.Reason != instances.ReasonKubeletReporting {
		t.Errorf("got %+v, want it held because its kubelet reports", got)
	}
}

func TestExplainLargeClusterWithThreeForbiddenServers(t *testing.T) {
	cloud, nodes := healthyCluster(5000)
	for _, node := range nodes[:3] {
		cloud.Inject(fake.Fault{ID: node.Name, Op: mapper.OpLookupByID, Err: errors.New("403 Forbidden")})
		cloud.Inject(fake.Fault{ID: node.Name, Op: mapper.OpList, Blind: true})
	}

	failed := unanswered(explainNodes(t, cloud, nodes...))
	if len(failed) != 3 {
		t.Fatalf("%d nodes have no answer, want 3", len(failed))
	}
	for i, got := range failed {
		if got.Node != nodes[i].Name || got.Verdict != instances.Unknown {
			t.Errorf("got %+v, want %s unknown", got, nodes[i].Name)
		}
		mentions(t, got.Message, "403", "fake://"+got.Node)
	}
}

func TestExplainLargeClusterWaitsOutAThrottle(t *testing.T) {
	cloud, nodes := healthyCluster(5000)
	cloud.Inject(fake.Fault{Throttle: time.Second, Times: 1})

	if failed := unanswered(explainNodes(t, cloud, nodes...)); len(failed) > 0 {
		t.Errorf("%d nodes have no answer; the first: %+v", len(failed), failed[0])
	}
}

func TestExplainWaitsOutAThrottleOfMetadata(t *testing.T) {
	cloud, nodes := healthyCluster(5)
	cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Throttle: 10 * time.Millisecond, Times: 1})

	if failed := unanswered(explainNodes(t, cloud, nodes...)); len(failed) > 0 {
		t.Errorf("%d nodes have no answer; the first: %+v", len(failed), failed[0])
	}
}

// validateNodes runs validate on a virtual clock, and returns its report if that is healthy.
func validateNodes(t *testing.T, p provider, nodes ...*v1.Node) nodegroup.Report {
	t.Helper()
	path := write(t, "nodes.json", nodesJSON(nodes...))

	var report nodegroup.Report
	synctest.Test(t, func(t *testing.T) {
		out, err := run(t, p, "validate", "--nodes", path, "-o", "json")
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		if err := json.Unmarshal([]byte(out), &report); err != nil {
			t.Fatal(err)
		}
	})
	if len(report.Nodes) != len(nodes) {
		t.Fatalf("the report has %d of %d nodes", len(report.Nodes), len(nodes))
	}
	return report
}

func TestValidateWaitsOutAThrottle(t *testing.T) {
	cloud, nodes := healthyCluster(5)
	cloud.Inject(fake.Fault{Throttle: time.Second, Times: 1})

	if report := validateNodes(t, over(cloud), nodes...); len(report.Warnings) > 0 {
		t.Errorf("got the warnings %+v, want none", report.Warnings)
	}
}

// oneRecordWithoutID is a cloud in which the server named "unreadable" has no ID.
type oneRecordWithoutID struct{ *fake.Backend }

func (b oneRecordWithoutID) Identify(s fake.Server) mapper.Identity {
	identity := b.Backend.Identify(s)
	if s.Name == "unreadable" {
		identity.ID = fake.IDs.ID("")
	}
	return identity
}

func TestValidateWarnsOfAnUnreadableRecord(t *testing.T) {
	cloud, nodes := healthyCluster(5)
	cloud.Add(fake.Server{Name: "unreadable"})
	p := over(cloud)
	p.New = func(_ context.Context, s ccm.Setup[settings]) (*instances.Instances[fake.Server], error) {
		return instances.New(oneRecordWithoutID{cloud}, fake.IDs, s.Options)
	}

	report := validateNodes(t, p, nodes...)
	if len(report.Warnings) != 1 {
		t.Fatalf("got the warnings %+v, want one", report.Warnings)
	}
	mentions(t, report.Warnings[0].Message, "unreadable")
}
