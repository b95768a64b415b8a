package fake_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

func TestThrottlingWithoutRetryAfter(t *testing.T) {
	faulty, rationed := fake.New(), fake.New()
	faulty.Inject(fake.Fault{Throttle: mapper.Off})
	rationed.SetQuota(fake.Quota{Burst: 1})
	answered(t, rationed, 1)

	clouds := map[string]*fake.Backend{"too many requests": faulty, "request quota exceeded": rationed}
	for cause, cloud := range clouds {
		_, err := cloud.LookupByID(t.Context(), fake.IDs.ID("1"))
		want := mapper.Throttled(errors.New(cause), 0)
		if !errors.Is(err, mapper.ErrThrottled) || err.Error() != want.Error() {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestAShareOfCallsFails(t *testing.T) {
	// failures returns which of 1,000 reads of one server fail, with other reads between them.
	failures := func(seed uint64, between int) (failed []int) {
		cloud := fake.New(fake.Server{ID: "1"})
		cloud.Inject(fake.Fault{Err: errors.New("500"), Share: 0.3, Seed: seed})
		for i := range 1000 {
			for range between {
				_, _ = cloud.LookupByID(t.Context(), fake.IDs.ID("2"))
			}
			if answered(t, cloud, 1) == 0 {
				failed = append(failed, i)
			}
		}
		return failed
	}

	first := failures(1, 0)
	if len(first) < 250 || len(first) > 350 {
		t.Errorf("%d of 1,000 reads failed, want about 300", len(first))
	}
	if !slices.Equal(first, failures(1, 2)) {
		t.Error("reads of another server changed which reads fail")
	}
	if slices.Equal(first, failures(2, 0)) {
		t.Error("another seed failed the same reads")
	}
}

func TestStaleAnswers(t *testing.T) {
	for op, want := range map[mapper.Op]string{
		mapper.OpList: "listed old, named new, the old ID is found: false",
		"":            "listed old, named old, the old ID is found: true",
	} {
		cloud := fake.New(fake.Server{ID: "old", Name: "n"})
		check := func(want string) {
			t.Helper()
			listed, _, _ := cloud.List(t.Context(), mapper.ListOptions{})
			named, _ := cloud.LookupByName(t.Context(), mapper.Query{Name: "n"})
			_, err := cloud.LookupByID(t.Context(), fake.IDs.ID("old"))
			got := fmt.Sprintf("listed %s, named %s, the old ID is found: %t", listed[0].ID, named[0].ID, err == nil)
			if got != want {
				t.Errorf("with Op %q: got %q, want %q", op, got, want)
			}
		}

		end := cloud.Inject(fake.Fault{Op: op, Stale: true})
		cloud.Replace("old", fake.Server{ID: "new"})
		check(want)
		end()
		check("listed new, named new, the old ID is found: false")
	}
}
