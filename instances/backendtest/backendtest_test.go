package backendtest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const secret = "hunter2"

// harness returns a fake cloud whose changes take delay to show.
func harness(delay time.Duration) (*fake.Backend, backendtest.Harness) {
	cloud, created := fake.New(), 0
	cloud.SetPageSize(2)
	later := func(change func(string) bool) func(context.Context, providerid.ID) error {
		return func(_ context.Context, id providerid.ID) error {
			if delay > 0 {
				time.AfterFunc(delay, func() { change(id.Value()) })
			} else if !change(id.Value()) {
				return errors.New("no such server")
			}
			return nil
		}
	}
	return cloud, backendtest.Harness{
		Create: func(ctx context.Context, name string) (providerid.ID, error) {
			created++
			id := fake.IDs.ID(fmt.Sprintf("%04d", created))
			return id, later(func(id string) bool {
				cloud.Add(fake.Server{ID: id, Name: name, Zone: "a", Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}})
				return true
			})(ctx, id)
		},
		Delete: later(cloud.Remove), Stop: later(cloud.Stop), Start: later(cloud.Start),
		Break: func(status int) func() {
			if status == http.StatusTooManyRequests {
				return cloud.Inject(fake.Fault{Throttle: time.Second})
			}
			return cloud.Inject(fake.Fault{Err: fmt.Errorf("status %d", status)})
		},
		Hang:      func() func() { return cloud.Inject(fake.Fault{Hang: true}) },
		MissingID: fake.IDs.ID("0"), Capabilities: instances.Capabilities{ServerLister: true},
		Throttles: true, PageSize: 2, Secret: secret, Patience: 3 * delay,
	}
}

// report stands in for a test, and keeps what the suite says.
type report struct {
	testing.TB
	failures, logs []string
}

func (*report) Helper()                  {}
func (*report) Context() context.Context { return context.Background() }
func (r *report) Logf(format string, args ...any) {
	r.logs = append(r.logs, fmt.Sprintf(format, args...))
}

func (r *report) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func ExampleRun() {
	t := &report{} // in a test, its *testing.T
	cloud, h := harness(0)
	backendtest.Run(t, cloud.WithoutList(), fake.IDs, h)
	fmt.Println(strings.Split(t.failures[0], "(")[0] + "...")
	// Output: rule "capabilities" is broken: the backend's optional interfaces are not those claimed ...
}

func TestTheFakePasses(t *testing.T) {
	for _, delay := range []time.Duration{0, 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			cloud, h := harness(delay)
			r := &report{}
			backendtest.Run(r, cloud, fake.IDs, h)
			time.Sleep(delay + time.Second)
			if left, _, _ := cloud.List(t.Context(), mapper.ListOptions{}); len(r.failures)+len(r.logs)+len(left) > 0 {
				t.Errorf("with a delay of %s: failures %q, logs %q, servers left %v", delay, r.failures, r.logs, left)
			}
		})
	}
}

// switched keeps power apart from the server's state, and cannot list.
type switched struct{ instances.Backend[fake.Server] }

func (switched) State(fake.Server) mapper.State { return mapper.StateUnknown }
func (switched) PowerState(_ context.Context, s fake.Server) (mapper.State, error) {
	return s.State, nil
}

func TestOtherSoundBackendsPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := harness(0)
		backendtest.Run(t, broken{Backend: cloud,
			byID:   func(context.Context, providerid.ID) (fake.Server, error) { return fake.Server{}, errors.ErrUnsupported },
			byName: func(context.Context, mapper.Query) ([]fake.Server, error) { return nil, errors.ErrUnsupported },
		}, fake.IDs, h)
		h.Capabilities = instances.Capabilities{PowerStateReader: true}
		backendtest.Run(t, switched{cloud}, fake.IDs, h)
	})
}

func TestASmallHarnessSaysWhatWasNotChecked(t *testing.T) {
	cloud, full := harness(0)
	seen := map[string]bool{}
	r := &report{}
	backendtest.Run(r, cloud.WithoutList(), fake.IDs, backendtest.Harness{
		Delete: full.Delete, MissingID: full.MissingID,
		Create: func(ctx context.Context, name string) (providerid.ID, error) {
			if seen[name] || strings.Contains(name, "*") {
				return providerid.ID{}, errors.ErrUnsupported
			}
			seen[name] = true
			return full.Create(ctx, name)
		},
	})
	if len(r.failures) > 0 || len(r.logs) != 6 {
		t.Errorf("failures %q, logs %q; want none, and six rules not checked", r.failures, r.logs)
	}
}

func TestUnusableArguments(t *testing.T) {
	cloud, h := harness(0)
	r := &report{}
	backendtest.Run(r, cloud, fake.IDs, backendtest.Harness{})
	backendtest.Run(r, cloud, nil, h)
	if got := strings.Join(r.failures, "\n"); !strings.Contains(got, "needs Create") || !strings.Contains(got, "codec is nil") {
		t.Errorf("got %s", got)
	}
	h.Create = func(context.Context, string) (providerid.ID, error) { return providerid.ID{}, errors.New("quota") }
	if backendtest.Run(r, cloud, fake.IDs, h); !strings.Contains(r.failures[2], "the harness could not create") {
		t.Errorf("got %s", r.failures[2])
	}
}

// broken is the fake, with some methods replaced.
type broken struct {
	*fake.Backend
	byID     func(context.Context, providerid.ID) (fake.Server, error)
	byName   func(context.Context, mapper.Query) ([]fake.Server, error)
	list     func(context.Context, mapper.ListOptions) ([]fake.Server, string, error)
	state    func(fake.Server) mapper.State
	identity func(*mapper.Identity)
	metadata func(*v1.Node, *instances.Metadata)
}

func (b broken) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	if b.byID != nil {
		return b.byID(ctx, id)
	}
	return b.Backend.LookupByID(ctx, id)
}

func (b broken) LookupByName(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
	if b.byName != nil {
		return b.byName(ctx, q)
	}
	return b.Backend.LookupByName(ctx, q)
}

func (b broken) List(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
	if b.list != nil {
		return b.list(ctx, o)
	}
	return b.Backend.List(ctx, o)
}

func (b broken) State(s fake.Server) mapper.State {
	if b.state != nil {
		return b.state(s)
	}
	return s.State
}

func (b broken) Identify(s fake.Server) mapper.Identity {
	identity := b.Backend.Identify(s)
	if b.identity != nil {
		b.identity(&identity)
	}
	return identity
}

func (b broken) Metadata(ctx context.Context, node *v1.Node, s fake.Server) (instances.Metadata, error) {
	metadata, err := b.Backend.Metadata(ctx, node, s)
	if b.metadata != nil {
		b.metadata(node, &metadata)
	}
	return metadata, err
}

func TestEachClassicMistakeFailsForTheRightReason(t *testing.T) {
	var cloud *fake.Backend
	type ctx = context.Context
	mapError := func(change func(error) error) broken {
		return broken{byID: func(ctx ctx, id providerid.ID) (fake.Server, error) {
			s, err := cloud.LookupByID(ctx, id)
			if err != nil {
				err = change(err)
			}
			return s, err
		}}
	}
	swap := func(from string, to error) broken {
		return mapError(func(err error) error {
			if strings.Contains(err.Error(), from) {
				return to
			}
			return err
		})
	}
	filterNames := func(change func(mapper.Query, []fake.Server) []fake.Server) broken {
		return broken{byName: func(ctx ctx, q mapper.Query) ([]fake.Server, error) {
			servers, err := cloud.LookupByName(ctx, q)
			return change(q, servers), err
		}}
	}
	editList := func(change func([]fake.Server, string) ([]fake.Server, string)) broken {
		return broken{list: func(ctx ctx, o mapper.ListOptions) ([]fake.Server, string, error) {
			page, next, err := cloud.List(ctx, o)
			page, next = change(page, next)
			return page, next, err
		}}
	}
	stoppedAs := func(state mapper.State) broken {
		return broken{state: func(s fake.Server) mapper.State {
			if s.State == mapper.StateStopped {
				return state
			}
			return s.State
		}}
	}
	var counter atomic.Int64
	var shared atomic.Pointer[providerid.ID]

	for mistake, tc := range map[string]struct {
		backend      broken
		rule, detail string
		only         bool // no other rule may fail
	}{
		"403 as not found":           {swap("403", mapper.ErrNotFound), "failure is not absence", "answers 403: LookupByID", true},
		"404 as a plain error":       {swap("not found", errors.New("404")), "absence is ErrNotFound", "must return mapper.ErrNotFound", true},
		"404 as no server, no error": {swap("not found", nil), "absence is ErrNotFound", "must return mapper.ErrNotFound", true},
		"429 unmarked":               {swap("throttled", errors.New("429")), "throttling is marked", "mapper.Throttled", true},
		"the token in an error":      {mapError(func(err error) error { return fmt.Errorf("token %s: %w", secret, err) }), "secrets stay out of errors", "[secret]", true},
		"stopped as terminated":      {stoppedAs(mapper.StateTerminated), "stopped is not terminated", "passes for deleted", true},
		"stopped as running":         {stoppedAs(mapper.StateRunning), "stopped is not terminated", "the state after Stop", true},
		"a list of running servers only": {editList(func(p []fake.Server, next string) ([]fake.Server, string) {
			return slices.DeleteFunc(p, func(s fake.Server) bool { return s.State != mapper.StateRunning }), next
		}), "stopped is not terminated", "while it is stopped: List", true},
		"the first page only": {editList(func(p []fake.Server, _ string) ([]fake.Server, string) { return p, "" }), "every page is read", "the list lacks servers", true},
		"a list of summaries": {editList(func(p []fake.Server, next string) ([]fake.Server, string) {
			for i := range p {
				p[i].Zone = ""
			}
			return p, next
		}), "look-ups and the list agree", "Zone", false},
		"a failed list as an empty one": {broken{list: func(ctx ctx, o mapper.ListOptions) ([]fake.Server, string, error) {
			page, next, _ := cloud.List(ctx, o)
			return page, next, nil
		}}, "failure is not absence", "List", false},
		"the first namesake only": {filterNames(func(q mapper.Query, s []fake.Server) []fake.Server {
			s = slices.DeleteFunc(s, func(s fake.Server) bool { return s.Name != q.Name })
			return s[:min(len(s), 1)]
		}), "every duplicate is returned", "lacks servers", true},
		"one page of a partial filter": {filterNames(func(_ mapper.Query, s []fake.Server) []fake.Server { return s[:min(len(s), 3)] }), "near matches do not hide a server", "no server matches", true},
		"a name as a pattern": {broken{byName: func(ctx ctx, q mapper.Query) ([]fake.Server, error) {
			all, err := cloud.LookupByName(ctx, mapper.Query{})
			return slices.DeleteFunc(all, func(s fake.Server) bool { ok, _ := path.Match(q.Name, s.Name); return !ok }), err
		}}, "names are text", "escape the name", true},
		"no context": {broken{byID: func(_ ctx, id providerid.ID) (fake.Server, error) {
			return cloud.LookupByID(context.Background(), id)
		}}, "contexts are honoured", "a context that has ended", true},
		"the context checked only first": {broken{byID: func(c ctx, id providerid.ID) (fake.Server, error) {
			if c.Err() != nil {
				return fake.Server{}, c.Err()
			}
			return cloud.LookupByID(context.Background(), id)
		}}, "contexts are honoured", "while the API hangs", true},
		"the name as the ID":   {broken{identity: func(i *mapper.Identity) { i.ID = fake.IDs.ID(i.Name) }}, "IDs round-trip", "is identified as", false},
		"a zone with a space":  {broken{metadata: func(_ *v1.Node, m *instances.Metadata) { m.Zone = "Main Hall" }}, "metadata is valid and stable", "Main Hall", true},
		"a reserved label":     {broken{metadata: func(_ *v1.Node, m *instances.Metadata) { m.Labels = map[string]string{"k8s.io/a": "b"} }}, "metadata is valid and stable", "k8s.io/a", true},
		"metadata that varies": {broken{metadata: func(_ *v1.Node, m *instances.Metadata) { m.Type = fmt.Sprint(counter.Add(1)) }}, "metadata is valid and stable", "the next read differs", false},
		"editing the Node":     {broken{metadata: func(n *v1.Node, _ *instances.Metadata) { n.Spec.Unschedulable = true }}, "metadata is valid and stable", "changed the Node", true},
		"a panic":              {broken{state: func(fake.Server) mapper.State { panic("nil map") }}, "IDs round-trip", "panicked: nil map", false},
		"one request object for all calls": {broken{byID: func(ctx ctx, id providerid.ID) (fake.Server, error) {
			shared.Store(&id)
			time.Sleep(time.Millisecond)
			return cloud.LookupByID(ctx, *shared.Load())
		}}, "concurrent use is safe", "is identified as", true},
	} {
		t.Run(mistake, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var h backendtest.Harness
				cloud, h = harness(0)
				tc.backend.Backend = cloud
				r := &report{}
				backendtest.Run(r, tc.backend, fake.IDs, h)
				right := slices.ContainsFunc(r.failures, func(f string) bool {
					return strings.HasPrefix(f, `rule "`+tc.rule) && strings.Contains(f, tc.detail) && strings.Contains(f, "In a cluster: ")
				})
				if all := strings.Join(r.failures, "\n\n"); !right || tc.only && len(r.failures) != 1 || strings.Contains(all, secret) {
					t.Errorf("want the rule %q to fail with %q, and got:\n%s", tc.rule, tc.detail, all)
				}
			})
		})
	}
}
