package backendtest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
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
	cloud := fake.New()
	cloud.SetPageSize(2)
	created := 0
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
				addresses := []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}}
				cloud.Add(fake.Server{ID: id, Name: name, Zone: "a", Addresses: addresses})
				return true
			})(ctx, id)
		},
		Delete: later(cloud.Remove),
		Stop:   later(cloud.Stop),
		Start:  later(cloud.Start),
		Break: func(status int) func() {
			if status == http.StatusTooManyRequests {
				return cloud.Inject(fake.Fault{Throttle: time.Second})
			}
			return cloud.Inject(fake.Fault{Err: fmt.Errorf("status %d", status)})
		},
		Hang:         func() func() { return cloud.Inject(fake.Fault{Hang: true}) },
		MissingID:    fake.IDs.ID("0"),
		Capabilities: instances.Capabilities{ServerLister: true},
		Throttles:    true,
		PageSize:     2,
		Secret:       secret,
		Patience:     3 * delay,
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

// broke checks that the rule failed with this detail, and said what that does to a cluster.
func (r *report) broke(t *testing.T, rule, detail string) {
	t.Helper()
	found := slices.ContainsFunc(r.failures, func(failure string) bool {
		return strings.HasPrefix(failure, `rule "`+rule) &&
			strings.Contains(failure, detail) &&
			strings.Contains(failure, "In a cluster: ")
	})
	if !found {
		t.Errorf("want the rule %q to fail with %q, and got:\n%s", rule, detail, strings.Join(r.failures, "\n\n"))
	}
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

			left, _, _ := cloud.List(t.Context(), mapper.ListOptions{})
			if len(r.failures)+len(r.logs)+len(left) > 0 {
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
		backendtest.Run(t, broken{
			Backend: cloud,
			byID: func(context.Context, providerid.ID) (fake.Server, error) {
				return fake.Server{}, errors.ErrUnsupported
			},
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

func TestARunThatSkipsMostRulesFails(t *testing.T) {
	cloud, h := harness(0)
	h.Create = func(context.Context, string) (providerid.ID, error) { return providerid.ID{}, errors.ErrUnsupported }
	r := &report{}
	backendtest.Run(r, cloud, fake.IDs, h)
	if len(r.failures) != 1 || !strings.Contains(r.failures[0], "Harness.Name") {
		t.Errorf("got %q, want one failure that names the fix", r.failures)
	}
}

func TestUnusableArguments(t *testing.T) {
	cloud, h := harness(0)
	r := &report{}
	backendtest.Run(r, cloud, fake.IDs, backendtest.Harness{})
	backendtest.Run(r, cloud, nil, h)
	got := strings.Join(r.failures, "\n")
	if !strings.Contains(got, "needs Create") || !strings.Contains(got, "codec is nil") {
		t.Errorf("got %s", got)
	}
	h.Create = func(context.Context, string) (providerid.ID, error) { return providerid.ID{}, errors.New("quota") }
	backendtest.Run(r, cloud, fake.IDs, h)
	if !strings.Contains(r.failures[2], "the harness could not create") {
		t.Errorf("got %s", r.failures[2])
	}
}
