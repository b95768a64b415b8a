package backendtest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// scaleSetHarness returns a cloud that puts all new servers into one scale set.
func scaleSetHarness() (*fake.Backend, backendtest.Harness) {
	cloud, h := harness(0)
	created := 0
	h.Create = func(_ context.Context, name string) (providerid.ID, error) {
		created++
		id := fmt.Sprintf("web.%04d", created)
		cloud.Add(fake.Server{ID: id, Name: name})
		return fake.IDs.ID(id), nil
	}
	h.MissingID = fake.IDs.ID("deleted.0")
	return cloud, h
}

// scoped is a backend with a ListScope method.
type scoped struct {
	broken
	scope func(providerid.ID) string
}

func (s scoped) ListScope(id providerid.ID) string { return s.scope(id) }

func TestScopedLists(t *testing.T) {
	const rule = "a scope has its own list"
	type result struct {
		page []fake.Server
		next string
		err  error
	}
	// Each case spoils the options or the result of a scope's list, and leaves that of all servers alone.
	for name, c := range map[string]struct {
		options      func(*mapper.ListOptions)
		result       func(*result)
		rule, detail string
	}{
		"sound":                {},
		"the scope is ignored": {func(o *mapper.ListOptions) { o.Scope = "" }, nil, rule, "pass ListOptions.Scope"},
		"another scope":        {func(o *mapper.ListOptions) { o.Scope += "2" }, nil, rule, "lacks servers"},
		"the first page only":  {nil, func(r *result) { r.next = "" }, rule, "lacks servers"},
		"a failure as no server": {
			nil, func(r *result) { r.err = nil }, "failure is not absence", "List of a scope",
		},
		"a deleted scope as an error": {
			nil,
			func(r *result) {
				if r.err == nil && len(r.page) == 0 {
					r.err = errors.New("404")
				}
			},
			rule, "or be empty",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, h := scaleSetHarness()
				backend := scoped{broken{Backend: cloud}, fake.ScaleSets{}.ListScope}
				backend.list = func(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
					isScoped := o.Scope != ""
					if isScoped && c.options != nil {
						c.options(&o)
					}
					var r result
					r.page, r.next, r.err = cloud.List(ctx, o)
					if isScoped && c.result != nil {
						c.result(&r)
					}
					return r.page, r.next, r.err
				}
				expect(t, backend, h, c.rule, c.detail)
			})
		})
	}
}

func TestAScopeFoldsLetterCaseWhereTheCodecDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := scaleSetHarness()
		folding := providerid.MustCompile(providerid.Spec{Format: "fake://{id}", FoldCase: []string{"id"}})
		backend := scoped{broken{Backend: cloud}, fake.ScaleSets{}.ListScope}
		r := &report{}
		backendtest.Run(r, backend, folding, h)
		r.broke(t, "a scope has its own list", "fold the letter case")

		backend.scope = func(id providerid.ID) string { return strings.ToLower(fake.ScaleSets{}.ListScope(id)) }
		backendtest.Run(t, backend, folding, h)
	})
}
