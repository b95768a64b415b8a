package mapper_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

var errAPI = errors.New("500 Internal Server Error")

func newMapper(t *testing.T, source instances.Backend[fake.Server], o instances.Options) *mapper.Mapper[fake.Server] {
	t.Helper()
	adapter, err := instances.New(source, fake.IDs, o)
	if err != nil {
		t.Fatal(err)
	}
	return adapter.Mapper()
}

// virtually runs a named story on a virtual clock.
func virtually(t *testing.T, name string, story func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, story) })
}

func outcome(s mapper.Server[fake.Server], err error) string {
	var ambiguous *mapper.AmbiguousError
	switch {
	case errors.As(err, &ambiguous):
		return fmt.Sprint("several ", ambiguous.IDs)
	case errors.Is(err, mapper.ErrNotFound):
		return "not found"
	case errors.Is(err, mapper.ErrUnmatched):
		return "unmatched"
	case errors.Is(err, request.ErrPaused):
		return "paused"
	case err != nil:
		return "error"
	default:
		return s.Raw.ID
	}
}

func expect(t *testing.T, m *mapper.Mapper[fake.Server], id, want string) {
	t.Helper()
	if s, err := m.ForID(t.Context(), fake.IDs.ID(id)); outcome(s, err) != want {
		t.Fatalf("ByID(%s) = %s (%v), want %s", id, outcome(s, err), err, want)
	}
}

func Example() {
	cloud := fake.New(
		fake.Server{ID: "1", Name: "web", Tags: map[string]string{"cluster": "prod"}},
		fake.Server{ID: "2", Name: "web", Tags: map[string]string{"cluster": "test"}})
	adapter, _ := instances.New(cloud, fake.IDs, instances.Options{ClusterTags: []string{"cluster=prod"}})
	m := adapter.Mapper()

	server, err := m.ForNode(context.Background(), fake.Node("web"))
	fmt.Println(server.ID, server.State, err)
	// Output: fake://1 running <nil>
}

// unsupported has no look-ups, only the list.
type unsupported struct{ *fake.Backend }

func (unsupported) LookupByID(context.Context, providerid.ID) (fake.Server, error) {
	return fake.Server{}, errors.ErrUnsupported
}

func (unsupported) LookupByName(context.Context, mapper.Query) ([]fake.Server, error) {
	return nil, errors.ErrUnsupported
}

func TestMatching(t *testing.T) {
	tags := func(pairs ...string) map[string]string { return mapper.SplitTags(pairs, "=") }
	ip := func(ip string) []v1.NodeAddress { return []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: ip}} }
	cloud := fake.New(
		fake.Server{ID: "1", Name: "Web", Aliases: []string{"www"}, SystemUUID: "AB-CD", Addresses: ip("10.0.0.1"), Tags: tags("a=1", "b")},
		fake.Server{ID: "2", Name: "db", SystemUUID: "00-00", Addresses: ip("10.0.0.2"), Tags: tags("a=2")},
		fake.Server{ID: "3", Name: "db", Tags: tags("b")},
		fake.Server{ID: "4", Name: "w1.a.example"},
		fake.Server{ID: "5", Name: "off", State: mapper.StateStopped},
		fake.Server{ID: "6", Name: "ending", State: mapper.StateTerminating},
		fake.Server{ID: "7", Name: "10.0.0.7"},
	)
	by := func(m ...mapper.Matcher) instances.Options { return instances.Options{Matchers: m} }
	uuid := func(s string) fake.NodeOption { return func(n *v1.Node) { n.Status.NodeInfo.SystemUUID = s } }
	for name, tc := range map[string]struct {
		options instances.Options
		node    *v1.Node
		want    string
	}{
		"name, ignoring case":         {node: fake.Node("web"), want: "1"},
		"alias":                       {node: fake.Node("www"), want: "1"},
		"several":                     {node: fake.Node("db"), want: "several [fake://2 fake://3]"},
		"no short names by default":   {node: fake.Node("w1"), want: "unmatched"},
		"terminating":                 {node: fake.Node("ending"), want: "not found"},
		"stopped and silent":          {node: fake.Node("off"), want: "5"},
		"stopped and reporting":       {node: fake.Node("off", fake.Ready(v1.ConditionFalse)), want: "unmatched"},
		"an ID never falls back":      {node: fake.Node("web", fake.ProviderID("fake://9")), want: "not found"},
		"tag value":                   {instances.Options{ClusterTags: []string{"a=2"}}, fake.Node("db"), "2"},
		"tag key":                     {instances.Options{ClusterTags: []string{"b"}}, fake.Node("db"), "3"},
		"all tags":                    {instances.Options{ClusterTags: []string{"a", "b"}}, fake.Node("db"), "not found"},
		"any tag":                     {instances.Options{ClusterTags: []string{"a", "c"}, AnyClusterTag: true}, fake.Node("db"), "2"},
		"tags do not hide an ID":      {instances.Options{ClusterTags: []string{"c"}}, fake.Node("x", fake.ProviderID("fake://4")), "4"},
		"short node, long server":     {by(mapper.ByShortName), fake.Node("w1"), "4"},
		"long node, short server":     {by(mapper.ByShortName), fake.Node("web.a.example"), "1"},
		"another domain":              {by(mapper.ByShortName), fake.Node("w1.b.example"), "not found"},
		"an IP has no short name":     {by(mapper.ByShortName), fake.Node("10"), "not found"},
		"name as ID":                  {by(mapper.ByNameAsID), fake.Node("2"), "2"},
		"tags narrow a claimed ID":    {instances.Options{Matchers: []mapper.Matcher{mapper.ByNameAsID}, ClusterTags: []string{"b"}}, fake.Node("2"), "not found"},
		"label":                       {by(mapper.ByLabel("id")), fake.Node("x", fake.Label("id", "3")), "3"},
		"annotation":                  {by(mapper.ByAnnotation("id")), fake.Node("x", func(n *v1.Node) { n.Annotations = map[string]string{"id": "fake://3"} }), "3"},
		"nothing to match by":         {by(mapper.ByLabel("id")), fake.Node("web"), "unmatched"},
		"system UUID":                 {by(mapper.BySystemUUID), fake.Node("x", uuid("abcd")), "1"},
		"a placeholder UUID":          {by(mapper.BySystemUUID), fake.Node("x", uuid("00-00")), "unmatched"},
		"provided IP":                 {by(mapper.ByIP), fake.Node("x", fake.NodeIP("10.0.0.2")), "2"},
		"status IP":                   {by(mapper.ByIP), fake.Node("x", func(n *v1.Node) { n.Status.Addresses = ip("10.0.0.1") }), "1"},
		"the first matcher to find":   {by(mapper.ByNameAsID, mapper.ByIP, mapper.ByName), fake.Node("web", fake.NodeIP("10.0.0.2")), "2"},
		"several stops later matches": {by(mapper.ByName, mapper.ByIP), fake.Node("db", fake.NodeIP("10.0.0.2")), "several [fake://2 fake://3]"},
	} {
		t.Run(name, func(t *testing.T) {
			fake.Age(0)(tc.node)
			for _, source := range []instances.Backend[fake.Server]{cloud, unsupported{cloud}} {
				for _, tc.options.MaxStaleness = range []time.Duration{mapper.Off, time.Hour} {
					m := newMapper(t, source, tc.options)
					for range 2 { // before and after a list
						if s, err := m.ForNode(t.Context(), tc.node); outcome(s, err) != tc.want {
							t.Errorf("%T, cache %s: got %s (%v), want %s", source, tc.options.MaxStaleness, outcome(s, err), err, tc.want)
						}
						if _, err := m.All(t.Context()); err != nil {
							t.Fatal(err)
						}
					}
				}
			}
		})
	}
}

func TestCallsForLoadBalancers(t *testing.T) {
	cloud := fake.New(fake.Server{Name: "a", Tags: map[string]string{"k": ""}}, fake.Server{Name: "b"}, fake.Server{Name: "c", Tags: map[string]string{"k": ""}})
	cloud.SetPageSize(1)
	m := newMapper(t, cloud, instances.Options{ClusterTags: []string{"k"}})

	if id, err := m.IDForNode(t.Context(), fake.Node("x", fake.ProviderID("fake://x"))); err != nil || id.Value() != "x" || len(cloud.Calls()) > 0 {
		t.Errorf("IDForNode = %s, %v after %v; want x for no request", id, err, cloud.Calls())
	}
	if id, err := m.IDForNode(t.Context(), fake.Node("a")); err != nil || id.Value() != "a" {
		t.Errorf("IDForNode by name = %s, %v", id, err)
	}
	if _, err := m.IDForNode(t.Context(), fake.Node("x", fake.ProviderID("other://x"))); !errors.Is(err, providerid.ErrForeign) {
		t.Errorf("IDForNode of a foreign node: %v", err)
	}
	expect(t, m, "b", "b")
	expect(t, m, "no/good", "error")

	var got []string
	servers, errs := m.ForNodes(t.Context(), []*v1.Node{fake.Node("c"), fake.Node("b"), nil, fake.Node("a")})
	for i := range servers {
		got = append(got, outcome(servers[i], errs[i]))
	}
	all, err := m.All(t.Context())
	for _, s := range all {
		got = append(got, outcome(s, err))
	}
	if diff := cmp.Diff([]string{"c", "not found", "error", "a", "a", "c"}, got); diff != "" {
		t.Error(diff)
	}
	if _, err := newMapper(t, cloud.WithoutList(), instances.Options{}).All(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("All without a lister: %v", err)
	}
}

func TestSplitTags(t *testing.T) {
	want := map[string]string{"web": "", "k8s": "a:1", "k8s:b": "", "k8s:a:1": ""}
	for _, tags := range [][]string{{"web", "k8s:b", "k8s", "k8s:a:1"}, {"k8s:a:1", "k8s:b", "web"}} {
		if diff := cmp.Diff(want, mapper.SplitTags(tags, ":")); diff != "" {
			t.Error(diff)
		}
	}
}

// pointers is a source whose servers are pointers, with one canned answer.
type pointers struct {
	answer   func() (*fake.Server, error)
	identify func(string) providerid.ID
}

func (p pointers) LookupByID(context.Context, providerid.ID) (*fake.Server, error) { return p.answer() }
func (pointers) State(s *fake.Server) mapper.State                                 { return s.State }
func (pointers) Replaced(node *v1.Node, _ *fake.Server) bool                       { panic(node.Name) }
func (p pointers) Identify(s *fake.Server) mapper.Identity {
	return mapper.Identity{ID: p.identify(s.ID), Name: s.Name}
}

func (pointers) Metadata(context.Context, *v1.Node, *fake.Server) (instances.Metadata, error) {
	return instances.Metadata{}, nil
}

func (p pointers) LookupByName(context.Context, mapper.Query) ([]*fake.Server, error) {
	s, err := p.answer()
	return []*fake.Server{s, s}, err
}

func TestBrokenSourcesNeverProveAbsence(t *testing.T) {
	ours := func(s string) providerid.ID { return fake.IDs.ID(s) }
	theirs := func(s string) providerid.ID { return providerid.MustCompile(providerid.Spec{Format: "x://{id}"}).ID(s) }
	give := func(s *fake.Server, err error) func() (*fake.Server, error) {
		return func() (*fake.Server, error) { return s, err }
	}
	byID, byName := fake.Node("n", fake.ProviderID("fake://1")), fake.Node("n")
	for want, tc := range map[string]struct {
		source pointers
		node   *v1.Node
	}{
		"nil server":          {pointers{give(nil, nil), ours}, byID},
		"without a valid ID":  {pointers{give(&fake.Server{Name: "n"}, nil), ours}, byName},
		"another codec":       {pointers{give(&fake.Server{ID: "1", Name: "n"}, nil), theirs}, byName},
		"panicked: n":         {pointers{give(&fake.Server{ID: "1"}, nil), ours}, byID},
		"servers named":       {pointers{give(nil, mapper.ErrNotFound), ours}, byName},
		"throttled":           {pointers{give(nil, mapper.Throttled(mapper.ErrNotFound, 0)), ours}, byID},
		"needs a List method": {pointers{give(nil, errors.ErrUnsupported), ours}, byID},
		"without an answer":   {pointers{func() (*fake.Server, error) { runtime.Goexit(); return nil, nil }, ours}, byID},
	} {
		adapter, err := instances.New(tc.source, fake.IDs, instances.Options{})
		if err != nil {
			t.Fatal(err)
		}
		m := adapter.Mapper()
		if _, err := m.ForNode(t.Context(), tc.node); errors.Is(err, mapper.ErrNotFound) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want a plain failure with %q", err, want)
		}
	}
}

func TestOneServerTwiceIsOneMatch(t *testing.T) {
	source := pointers{func() (*fake.Server, error) { return &fake.Server{ID: "1", Name: "n"}, nil }, func(s string) providerid.ID { return fake.IDs.ID(s) }}
	withoutChecker := struct {
		instances.Backend[*fake.Server]
	}{source}
	adapter, _ := instances.New(withoutChecker, fake.IDs, instances.Options{})
	m := adapter.Mapper()
	if s, err := m.ForNode(t.Context(), fake.Node("n")); err != nil || s.ID.Value() != "1" {
		t.Errorf("got %v, %v", s, err)
	}
}

func TestDeadlines(t *testing.T) {
	for timeout, want := range map[time.Duration]string{0: "error", time.Minute: "1", mapper.Off: "1"} {
		virtually(t, fmt.Sprint("a 45 s call with the timeout ", timeout), func(t *testing.T) {
			cloud := fake.New(fake.Server{ID: "1"})
			cloud.Inject(fake.Fault{Latency: 45 * time.Second, IgnoreContext: true})
			expect(t, newMapper(t, cloud, instances.Options{Timeout: timeout}), "1", want)
			time.Sleep(time.Minute)
		})
	}
	virtually(t, "stuck calls are bounded, and free their places when they end", func(t *testing.T) {
		cloud := fake.New(fake.Server{ID: "1"}, fake.Server{ID: "2"})
		release := cloud.Inject(fake.Fault{ID: "1", Hang: true, IgnoreContext: true})
		m := newMapper(t, cloud, instances.Options{})
		for _, want := range []string{"error", "error", "error", "error", "paused"} {
			expect(t, m, "1", want)
		}
		expect(t, m, "2", "2")
		release()
		synctest.Wait()
		expect(t, m, "1", "1")
	})
}
