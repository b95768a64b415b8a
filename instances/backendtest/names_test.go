package backendtest_test

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// namingHarness returns a cloud that chooses its servers' names.
func namingHarness() (*fake.Backend, backendtest.Harness) {
	cloud, plain := harness(0)
	h := plain
	created := 0
	h.Create = func(ctx context.Context, _ string) (providerid.ID, error) {
		created++
		return plain.Create(ctx, fmt.Sprint("pool-", created))
	}
	h.Name = func(ctx context.Context, id providerid.ID) (string, error) {
		server, err := cloud.LookupByID(ctx, id)
		return server.Name, err
	}
	return cloud, h
}

func TestACloudThatChoosesNamesIsChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := namingHarness()
		r := &report{}
		backendtest.Run(r, cloud, fake.IDs, h)
		if len(r.failures) > 0 || len(r.logs) != 1 || !strings.Contains(r.logs[0], "every duplicate is returned") {
			t.Errorf("failures %q, logs %q; want none, and only duplicates not checked", r.failures, r.logs)
		}

		asPattern := func(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
			all, err := cloud.LookupByName(ctx, mapper.Query{})
			return slices.DeleteFunc(all, func(s fake.Server) bool {
				matches, _ := path.Match(q.Name, s.Name)
				return !matches
			}), err
		}
		expect(t, broken{Backend: cloud, byName: asPattern}, h, "names are text", "escape the name")

		nameless := func(i *mapper.Identity) { i.Name = "" }
		expect(t, broken{Backend: cloud, identity: nameless}, h, "IDs round-trip", "pool-")
	})
}
