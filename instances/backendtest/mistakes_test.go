package backendtest_test

import (
	"context"
	"errors"
	"fmt"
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
		"403 as not found": {
			backend: swap("403", mapper.ErrNotFound),
			rule:    "failure is not absence",
			detail:  "answers 403: LookupByID",
			only:    true,
		},
		"404 as a plain error": {
			backend: swap("not found", errors.New("404")),
			rule:    "absence is ErrNotFound",
			detail:  "must return mapper.ErrNotFound",
			only:    true,
		},
		"404 as no server, no error": {
			backend: swap("not found", nil),
			rule:    "absence is ErrNotFound",
			detail:  "must return mapper.ErrNotFound",
			only:    true,
		},
		"429 unmarked": {
			backend: swap("throttled", errors.New("429")),
			rule:    "throttling is marked",
			detail:  "mapper.Throttled",
			only:    true,
		},
		"the token in an error": {
			backend: mapError(func(err error) error {
				return fmt.Errorf("token %s: %w", secret, err)
			}),
			rule:   "secrets stay out of errors",
			detail: "[secret]",
			only:   true,
		},
		"stopped as terminated": {
			backend: stoppedAs(mapper.StateTerminated),
			rule:    "stopped is not terminated",
			detail:  "passes for deleted",
			only:    true,
		},
		"stopped as running": {
			backend: stoppedAs(mapper.StateRunning),
			rule:    "stopped is not terminated",
			detail:  "the state after Stop",
			only:    true,
		},
		"a list of running servers only": {
			backend: editList(func(p []fake.Server, next string) ([]fake.Server, string) {
				notRunning := func(s fake.Server) bool { return s.State != mapper.StateRunning }
				return slices.DeleteFunc(p, notRunning), next
			}),
			rule:   "stopped is not terminated",
			detail: "while it is stopped: List",
			only:   true,
		},
		"the first page only": {
			backend: editList(func(p []fake.Server, _ string) ([]fake.Server, string) {
				return p, ""
			}),
			rule:   "every page is read",
			detail: "the list lacks servers",
			only:   true,
		},
		"a list of summaries": {
			backend: editList(func(p []fake.Server, next string) ([]fake.Server, string) {
				for i := range p {
					p[i].Zone = ""
				}
				return p, next
			}),
			rule:   "look-ups and the list agree",
			detail: "Zone",
		},
		"a failed list as an empty one": {
			backend: broken{list: func(ctx ctx, o mapper.ListOptions) ([]fake.Server, string, error) {
				page, next, _ := cloud.List(ctx, o)
				return page, next, nil
			}},
			rule:   "failure is not absence",
			detail: "List",
		},
		"the first namesake only": {
			backend: filterNames(func(q mapper.Query, s []fake.Server) []fake.Server {
				s = slices.DeleteFunc(s, func(s fake.Server) bool { return s.Name != q.Name })
				return s[:min(len(s), 1)]
			}),
			rule:   "every duplicate is returned",
			detail: "lacks servers",
			only:   true,
		},
		"one page of a partial filter": {
			backend: filterNames(func(_ mapper.Query, s []fake.Server) []fake.Server {
				return s[:min(len(s), 3)]
			}),
			rule:   "near matches do not hide a server",
			detail: "no server matches",
			only:   true,
		},
		"a name as a pattern": {
			backend: broken{byName: func(ctx ctx, q mapper.Query) ([]fake.Server, error) {
				all, err := cloud.LookupByName(ctx, mapper.Query{})
				return slices.DeleteFunc(all, func(s fake.Server) bool {
					ok, _ := path.Match(q.Name, s.Name)
					return !ok
				}), err
			}},
			rule:   "names are text",
			detail: "escape the name",
			only:   true,
		},
		"no context": {
			backend: broken{byID: func(_ ctx, id providerid.ID) (fake.Server, error) {
				return cloud.LookupByID(context.Background(), id)
			}},
			rule:   "contexts are honoured",
			detail: "a context that has ended",
			only:   true,
		},
		"the context checked only first": {
			backend: broken{byID: func(c ctx, id providerid.ID) (fake.Server, error) {
				if c.Err() != nil {
					return fake.Server{}, c.Err()
				}
				return cloud.LookupByID(context.Background(), id)
			}},
			rule:   "contexts are honoured",
			detail: "while the API hangs",
			only:   true,
		},
		"the name as the ID": {
			backend: broken{identity: func(i *mapper.Identity) {
				i.ID = fake.IDs.ID(i.Name)
			}},
			rule:   "IDs round-trip",
			detail: "is identified as",
		},
		"a zone with a space": {
			backend: broken{metadata: func(_ *v1.Node, m *instances.Metadata) {
				m.Zone = "Main Hall"
			}},
			rule:   "metadata is valid and stable",
			detail: "Main Hall",
			only:   true,
		},
		"a reserved label": {
			backend: broken{metadata: func(_ *v1.Node, m *instances.Metadata) {
				m.Labels = map[string]string{"k8s.io/a": "b"}
			}},
			rule:   "metadata is valid and stable",
			detail: "k8s.io/a",
			only:   true,
		},
		"metadata that varies": {
			backend: broken{metadata: func(_ *v1.Node, m *instances.Metadata) {
				m.Type = fmt.Sprint(counter.Add(1))
			}},
			rule:   "metadata is valid and stable",
			detail: "the next read differs",
		},
		"editing the Node": {
			backend: broken{metadata: func(n *v1.Node, _ *instances.Metadata) {
				n.Spec.Unschedulable = true
			}},
			rule:   "metadata is valid and stable",
			detail: "changed the Node",
			only:   true,
		},
		"a panic": {
			backend: broken{state: func(fake.Server) mapper.State {
				panic("nil map")
			}},
			rule:   "IDs round-trip",
			detail: "panicked: nil map",
		},
		"one request object for all calls": {
			backend: broken{byID: func(ctx ctx, id providerid.ID) (fake.Server, error) {
				shared.Store(&id)
				time.Sleep(time.Millisecond)
				return cloud.LookupByID(ctx, *shared.Load())
			}},
			rule:   "concurrent use is safe",
			detail: "is identified as",
			only:   true,
		},
	} {
		t.Run(mistake, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var h backendtest.Harness
				cloud, h = harness(0)
				tc.backend.Backend = cloud
				r := &report{}
				backendtest.Run(r, tc.backend, fake.IDs, h)

				r.broke(t, tc.rule, tc.detail)
				all := strings.Join(r.failures, "\n\n")
				if tc.only && len(r.failures) != 1 {
					t.Errorf("want one failure, and got:\n%s", all)
				}
				if strings.Contains(all, secret) {
					t.Errorf("the report has the secret:\n%s", all)
				}
			})
		})
	}
}
