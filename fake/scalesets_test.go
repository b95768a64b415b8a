package fake_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func scaleSets() fake.ScaleSets {
	cloud := fake.New()
	for _, name := range []string{"db.0", "lone", "web.0", "web.1", "web.2", "web2.0"} {
		cloud.Add(fake.Server{Name: name})
	}
	cloud.SetPageSize(2)
	return fake.ScaleSets{Backend: cloud}
}

// listOf returns the IDs in a scope's list, or its error.
func listOf(t *testing.T, cloud fake.ScaleSets, scope string) string {
	servers, err := mapper.AllPages(func(token string) ([]fake.Server, string, error) {
		return cloud.List(t.Context(), mapper.ListOptions{Scope: scope, Token: token})
	})
	if err != nil {
		return err.Error()
	}
	var ids []string
	for _, s := range servers {
		ids = append(ids, s.ID)
	}
	return strings.Join(ids, " ")
}

func TestAnIDNamesItsScaleSet(t *testing.T) {
	cloud := scaleSets()
	for id, want := range map[string]string{"web.0": "web", "gone.7": "gone", "lone": ""} {
		if got := cloud.ListScope(fake.IDs.ID(id)); got != want {
			t.Errorf("%s is in %q, want %q", id, got, want)
		}
	}

	var plain instances.Backend[fake.Server] = cloud.Backend
	if _, ok := plain.(mapper.ListScoper); ok {
		t.Error("the plain cloud has scopes")
	}
}

func TestAScaleSetHasItsOwnPages(t *testing.T) {
	cloud := scaleSets()
	if got := listOf(t, cloud, "web"); got != "web.0 web.1 web.2" {
		t.Errorf("listed %s", got)
	}
	want := []fake.Call{{Op: mapper.OpList, Subject: "web/"}, {Op: mapper.OpList, Subject: "web/web.2"}}
	if got := cloud.Calls(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFaultSelectsAScaleSet(t *testing.T) {
	forbidden := errors.New("403")
	for name, c := range map[string]struct {
		fault    fake.Fault
		web, all string
		byID     error
	}{
		"its list":   {fake.Fault{Scope: "web", Op: mapper.OpList, Err: forbidden}, "403", "403", nil},
		"every call": {fake.Fault{Scope: "web", Err: forbidden}, "403", "403", forbidden},
		"blind":      {fake.Fault{Scope: "web", Blind: true}, "", "db.0 lone web2.0", mapper.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			cloud := scaleSets()
			cloud.Inject(c.fault)

			got := []string{listOf(t, cloud, "web"), listOf(t, cloud, ""), listOf(t, cloud, "db")}
			if want := []string{c.web, c.all, "db.0"}; !slices.Equal(got, want) {
				t.Errorf("listed %q, want %q", got, want)
			}
			for id, want := range map[string]error{"web.0": c.byID, "db.0": nil} {
				if _, err := cloud.LookupByID(t.Context(), fake.IDs.ID(id)); !errors.Is(err, want) {
					t.Errorf("%s: got %v, want %v", id, err, want)
				}
			}
		})
	}
}
