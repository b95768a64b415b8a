package nodegroup_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/providerid"
)

func Example() {
	cloud := fake.New(
		fake.Server{Name: "web-1", Tags: map[string]string{"pool": "web"}},
		fake.Server{Name: "web-2", Tags: map[string]string{"pool": "web"}})
	adapter, _ := instances.New(cloud, fake.IDs, instances.Options{})
	m := adapter.Mapper()
	nodes := []*v1.Node{fake.Node("web-1", fake.ProviderID("fake://web-1"), fake.Ready(v1.ConditionTrue))}
	ctx := context.Background()

	layout := nodegroup.Layout{Tag: "pool", Groups: []nodegroup.Group{{Name: "web", Min: 1, Max: 5, Target: 2}}}
	servers, err := m.All(ctx)
	if err != nil {
		return // a failed list is never "healthy"
	}
	for _, failure := range nodegroup.Validate(m, layout, servers, nodes).Failures {
		fmt.Println(failure.Message)
	}
	// Output: server "web-2" (fake://web-2) of group "web" has no Node, and its state is running; check its kubelet
}

// A cluster starts healthy: the group web has the servers a and b, each with a Node.
type cluster struct {
	*fake.Backend
	options instances.Options
	layout  nodegroup.Layout
	nodes   []*v1.Node
}

func newCluster() *cluster {
	c := &cluster{Backend: fake.New(), options: instances.Options{ClusterTags: []string{"cluster=prod"}}, layout: nodegroup.Layout{
		Tag: "pool", DetachedTag: "detached", RevisionTag: "revision",
		Groups: []nodegroup.Group{{Name: "web", Role: "node", Min: 1, Max: 3, Target: 2}},
	}}
	c.join("a", "web")
	c.join("b", "web")
	return c
}

func node(name, providerID string, options ...fake.NodeOption) *v1.Node {
	return fake.Node(name, append([]fake.NodeOption{fake.ProviderID(providerID), fake.Ready(v1.ConditionTrue)}, options...)...)
}

func (c *cluster) boot(name, group string) {
	c.Add(fake.Server{Name: name, Tags: tags{"cluster": "prod", "pool": group}})
}

func (c *cluster) join(name, group string) {
	c.boot(name, group)
	c.nodes = append(c.nodes, node(name, "fake://"+name))
}

func (c *cluster) tag(id, key, value string) {
	c.Update(id, func(s *fake.Server) { s.Tags[key] = value })
}

func (c *cluster) declare(g ...nodegroup.Group) { c.layout.Groups = append(c.layout.Groups, g...) }

func (c *cluster) read(tb testing.TB) (*mapper.Mapper[fake.Server], []mapper.Server[fake.Server]) {
	tb.Helper()
	adapter, err := instances.New(c.Backend, fake.IDs, c.options)
	if err != nil {
		tb.Fatal(err)
	}
	m := adapter.Mapper()
	servers, err := m.All(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	c.ResetCalls()
	return m, servers
}

func TestEachRuleOfValidation(t *testing.T) {
	const short = `failure Group web: has 1 member, and its target is 2`
	notReady, silent := fake.Ready(v1.ConditionFalse), fake.Ready(v1.ConditionUnknown)
	network := func(status v1.ConditionStatus) fake.NodeOption {
		return func(n *v1.Node) {
			n.Status.Conditions = append(n.Status.Conditions, v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: status})
		}
	}
	for name, story := range map[string]struct {
		change func(*cluster)
		want   []string // "severity kind name: words of the message"
	}{
		"healthy":                         {func(*cluster) {}, nil},
		"a server is missing":             {func(c *cluster) { c.Remove("b"); c.nodes = c.nodes[:1] }, []string{short}},
		"a detached one does not count":   {func(c *cluster) { c.tag("b", "detached", "") }, []string{short}},
		"nor does a terminating one":      {func(c *cluster) { c.SetState("b", mapper.StateTerminating); c.nodes = c.nodes[:1] }, []string{short}},
		"nor does a terminated one":       {func(c *cluster) { c.Terminate("b") }, []string{short, "warning Node b: is terminated"}},
		"nor does one of another cluster": {func(c *cluster) { c.tag("b", "cluster", "test") }, []string{short, "warning Node b: has the cluster's tags"}},
		"a stopped one counts":            {func(c *cluster) { c.Stop("b") }, nil},
		"the tag is matched exactly":      {func(c *cluster) { c.tag("b", "pool", "Web") }, []string{short, `warning Server fake://b: "Web", which is not declared`}},
		"an empty group with target 0":    {func(c *cluster) { c.declare(nodegroup.Group{Name: "idle"}) }, nil},
		"an empty group with a target":    {func(c *cluster) { c.declare(nodegroup.Group{Name: "db", Target: 1}) }, []string{"failure Group db: 0 members"}},
		"groups share a role":             {func(c *cluster) { c.declare(nodegroup.Group{Name: "db", Role: "node", Target: 1}); c.join("c", "db") }, nil},
		"a group that is not valid":       {func(c *cluster) { c.layout.Groups[0].Err = errors.New("bad bounds") }, []string{"failure Group web: bad bounds"}},
		"a layout that is not valid":      {func(c *cluster) { c.declare(c.layout.Groups[0]) }, []string{"failure Group : twice"}},

		"a member has no Node": {func(c *cluster) { c.boot("c", "web") }, []string{`failure Server fake://c: of group "web" has no Node`}},
		"a bastion needs none": {func(c *cluster) {
			c.declare(nodegroup.Group{Name: "ssh", Role: "Bastion", Target: 1})
			c.boot("c", "ssh")
		}, nil},
		"a detached server needs none": {func(c *cluster) { c.boot("c", "web"); c.tag("c", "detached", "yes") }, nil},

		"Ready is False":              {func(c *cluster) { notReady(c.nodes[1]) }, []string{"failure Node b: Ready is False"}},
		"Ready is Unknown":            {func(c *cluster) { silent(c.nodes[1]) }, []string{"failure Node b: Ready is Unknown"}},
		"Ready is absent":             {func(c *cluster) { c.nodes[1].Status.Conditions = nil }, []string{"failure Node b: no Ready condition"}},
		"NetworkUnavailable is True":  {func(c *cluster) { network(v1.ConditionTrue)(c.nodes[1]) }, []string{"failure Node b: NetworkUnavailable"}},
		"NetworkUnavailable is False": {func(c *cluster) { network(v1.ConditionFalse)(c.nodes[1]) }, nil},
		"two Nodes claim one server": {func(c *cluster) { c.nodes = append(c.nodes, node("twin", "fake://b")) },
			[]string{"failure Node b: 2 Nodes claim server fake://b", "failure Node twin: 2 Nodes claim"}},

		"a server has no group tag":   {func(c *cluster) { c.boot("c", "") }, []string{`warning Server fake://c: give it the tag "pool"`}},
		"a Node of ours has none":     {func(c *cluster) { c.nodes = append(c.nodes, node("c", "fake://c"), nil) }, []string{"warning Node c: has no server"}},
		"a malformed provider ID":     {func(c *cluster) { c.nodes = append(c.nodes, node("c", "fake://")) }, []string{"warning Node c: malformed"}},
		"more members than max":       {func(c *cluster) { c.join("c", "web"); c.join("d", "web") }, []string{"warning Group web: 4 members, and its max is 3"}},
		"above the target, below max": {func(c *cluster) { c.join("c", "web") }, nil},
		"a group that nobody scales":  {func(c *cluster) { c.layout.Groups[0] = nodegroup.Group{Name: "web", Target: 2} }, nil},
		"a group scaled to zero":      {func(c *cluster) { c.layout.Groups[0] = nodegroup.Group{Name: "web"} }, []string{"warning Group web: should be empty"}},
		"a member of another revision": {func(c *cluster) { c.layout.Groups[0].Revision = "2"; c.tag("b", "revision", "1") },
			[]string{`warning Server fake://b: the revision "1", and its group "web" has "2"`}},

		"a Node without a provider ID is matched": {func(c *cluster) { c.nodes[1] = node("b", "") }, []string{"failure Node b: runs on server"}},
		"by the mapper's matchers": {func(c *cluster) {
			c.options.Matchers = []mapper.Matcher{mapper.ByName, mapper.ByLabel("id")}
			c.nodes[1] = node("x", "", fake.Label("id", "b"), fake.Uninitialized())
		}, []string{"failure Node x: not initialized"}},
		"and to one server only": {func(c *cluster) {
			c.nodes[1] = node("b", "")
			c.Add(fake.Server{ID: "b2", Name: "b", Tags: tags{"cluster": "prod", "pool": "web"}})
		}, []string{"failure Server fake://b: no Node", "failure Server fake://b2: no Node", "warning Node b: 2 servers match"}},

		"other controllers' Nodes fail nothing": {func(c *cluster) {
			c.layout.Exclude = func(n *v1.Node) bool { return n.Name == "edge" }
			c.nodes = append(c.nodes, node("c", "other://c"), node("d", ""), node("edge", "fake://edge", silent), node("f", "other://f", silent))
		}, []string{"warning Node edge: not ours", "warning Node f: not ours"}},
		"listed servers need no tag": {func(c *cluster) {
			c.layout = nodegroup.Layout{Groups: []nodegroup.Group{{Name: "web", Target: 2, Servers: []providerid.ID{fake.IDs.ID("a"), fake.IDs.ID("gone")}}}}
		}, []string{short, "warning Server fake://b: none of the groups"}},
		"no groups, and healthy": {func(c *cluster) { c.layout = nodegroup.Layout{} }, nil},
		"no groups still checks servers and Nodes": {func(c *cluster) { c.layout = nodegroup.Layout{}; c.boot("c", ""); silent(c.nodes[0]) },
			[]string{"failure Node a: not ready", "failure Server fake://c: no Node"}},
	} {
		t.Run(name, func(t *testing.T) { checkStory(t, story.change, story.want) })
	}
}

// checkStory validates a cluster after a change. Each wanted finding is "severity kind name: words".
func checkStory(t *testing.T, change func(*cluster), wanted []string) {
	c := newCluster()
	change(c)
	m, servers := c.read(t)
	report := nodegroup.Validate(m, c.layout, servers, c.nodes)

	var got []string
	for i, f := range slices.Concat(report.Failures, report.Warnings) {
		severity, words := "failure", f.Message
		if i >= len(report.Failures) {
			severity = "warning"
		}
		if i < len(wanted) {
			if _, want, _ := strings.Cut(wanted[i], ": "); strings.Contains(words, want) {
				words = want
			}
		}
		got = append(got, fmt.Sprintf("%s %s %s: %s", severity, f.Kind, f.Name, words))
	}
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
	if failed := len(got) > 0 && strings.HasPrefix(got[0], "failure"); report.Healthy() == failed {
		t.Errorf("healthy is %t", report.Healthy())
	}
	slices.Reverse(servers)
	slices.Reverse(c.nodes)
	if diff := cmp.Diff(report, nodegroup.Validate(m, c.layout, servers, c.nodes)); diff != "" || len(c.Calls()) > 0 {
		t.Errorf("the report depends on the order of its input, or cost the requests %v:\n%s", c.Calls(), diff)
	}
}

func TestTheReportCounts(t *testing.T) {
	c := newCluster()
	c.declare(nodegroup.Group{Name: "any", Max: nodegroup.NoMax})
	c.nodes = []*v1.Node{node("b", "fake://b", fake.Ready(v1.ConditionFalse)), node("a", "fake://a")}
	m, servers := c.read(t)
	got, err := json.Marshal(nodegroup.Validate(m, c.layout, servers, c.nodes))
	want := `{"groups":[{"name":"any","role":"","min":0,"max":null,"target":0,"members":0,"ready":0},{"name":"web","role":"node","min":1,"max":3,"target":2,"members":2,"ready":1}],` +
		`"nodes":[{"name":"a","group":"web","role":"node","providerID":"fake://a","ready":true},{"name":"b","group":"web","role":"node","providerID":"fake://b","ready":false}],` +
		`"failures":[{"kind":"Node","name":"b","message":"node \"b\" is not ready: Ready is False; check its server and its kubelet"}],"warnings":[]}`
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestTheGroupOfANode(t *testing.T) {
	for _, c := range []struct {
		group, server       string
		upToDate, outOfDate bool
	}{{"2", "2", true, false}, {"2", "1", false, true}, {"2", "", false, false}, {"", "1", false, false}} {
		cluster := newCluster()
		cluster.layout.Groups[0].Revision = c.group
		cluster.tag("a", "revision", c.server)
		m, _ := cluster.read(t)
		got, err := nodegroup.ForNode(t.Context(), m, cluster.layout, cluster.nodes[0])
		if err != nil || got.Group != "web" || got.Detached || got.UpToDate != c.upToDate || got.OutOfDate != c.outOfDate {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
		if _, err := nodegroup.ForNode(t.Context(), m, cluster.layout, node("c", "fake://c")); !errors.Is(err, mapper.ErrNotFound) {
			t.Errorf("without a server: %v", err)
		}
	}
}

func TestGroupsFromTags(t *testing.T) {
	c := newCluster()
	for _, group := range []string{"gpu", "db", "old", "theirs", ""} {
		c.boot("x"+group, group)
	}
	c.tag("xgpu", "spot", "")
	c.Terminate("xold")
	c.tag("xtheirs", "cluster", "test")
	_, servers := c.read(t)
	for texts, want := range map[string]string{"": "db gpu web", "tag:spot": "gpu", "tag:pool=web tag:spot tag:pool=gpu": "gpu web", "clusterapi:": ""} {
		var specs []nodegroup.Spec
		for text := range strings.FieldsSeq(texts) {
			spec, _ := nodegroup.ParseSpec(text)
			specs = append(specs, spec)
		}
		var got []string
		for _, g := range nodegroup.Discover("pool", servers, specs...) {
			got = append(got, g.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", texts, got, want)
		}
	}
}

func TestBounds(t *testing.T) {
	g := nodegroup.Group{Name: "web", Min: 1, Max: 3}
	for size, want := range map[int]string{0: `min of group "web", 1`, 1: "<nil>", 3: "<nil>", 4: `max of group "web", 3`} {
		if got := fmt.Sprint(g.CheckSize(size)); !strings.Contains(got, want) {
			t.Errorf("size %d: got %s, want %s", size, got, want)
		}
	}
	if !g.Scalable() || (nodegroup.Group{}).Scalable() || (nodegroup.Group{Max: 3, Paused: true}).Scalable() {
		t.Error("want a group to be scalable unless its max is 0 or it is paused")
	}
	got := fmt.Sprint(nodegroup.Layout{Groups: []nodegroup.Group{{}, g, g, {Name: "a", Min: -1}, {Name: "b", Min: 2, Max: 1}}}.Validate())
	for _, want := range []string{"no name", `"web" is there twice`, `"a" has a negative`, `"b" has max 1, below its min, 2`} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %s", want, got)
		}
	}
}

// BenchmarkValidate has 10 servers in a group, and one Node in ten without a provider ID.
func BenchmarkValidate(b *testing.B) {
	for _, size := range []int{500, 5_000, 50_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := newCluster()
			for i := range size {
				group := fmt.Sprint("group", i/10)
				if c.join(fmt.Sprint("server", i), group); i%10 == 0 {
					c.declare(nodegroup.Group{Name: group, Target: 10})
					c.nodes[len(c.nodes)-1].Spec.ProviderID = ""
				}
			}
			m, servers := c.read(b)
			for b.Loop() {
				if report := nodegroup.Validate(m, c.layout, servers, c.nodes); !report.Healthy() {
					b.Fatal(report.Failures[0])
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/server")
		})
	}
}
