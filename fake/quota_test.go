package fake_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// answered reads server 1 a number of times, and counts the reads that work.
func answered(t *testing.T, cloud *fake.Backend, reads int) int {
	count := 0
	for range reads {
		if _, err := cloud.LookupByID(t.Context(), fake.IDs.ID("1")); err == nil {
			count++
		}
	}
	return count
}

func TestQuotaRefills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := fake.New(fake.Server{ID: "1"})
		cloud.SetQuota(fake.Quota{Burst: 5, PerSecond: 2})

		for _, step := range []struct {
			wait time.Duration
			want int
		}{{0, 5}, {0, 0}, {time.Second, 2}, {time.Hour, 5}} {
			time.Sleep(step.wait)
			if got := answered(t, cloud, 10); got != step.want {
				t.Errorf("after %v, %d reads worked, want %d", step.wait, got, step.want)
			}
		}

		cloud.SetQuota(fake.Quota{})
		if got := answered(t, cloud, 10); got != 10 {
			t.Errorf("without a quota, %d of 10 reads worked", got)
		}
	})
}

func TestQuotaCoversEveryRequest(t *testing.T) {
	server := fake.Server{ID: "1", Name: "n"}
	cloud := fake.New(server)
	cloud.SetQuota(fake.Quota{Burst: 3, RetryAfter: time.Minute})
	requests := func() []error {
		_, byID := cloud.LookupByID(t.Context(), fake.IDs.ID("1"))
		_, byName := cloud.LookupByName(t.Context(), mapper.Query{Name: "n"})
		_, _, list := cloud.List(t.Context(), mapper.ListOptions{})
		return []error{byID, byName, list}
	}

	if err := errors.Join(requests()...); err != nil {
		t.Fatalf("within the quota: %v", err)
	}
	for _, err := range requests() {
		if err == nil || err.Error() != "throttled for 1m0s: request quota exceeded" {
			t.Errorf("over the quota: got %v, want a throttle of 1m", err)
		}
	}

	if _, err := cloud.Metadata(t.Context(), fake.Node("n"), server); err != nil {
		t.Errorf("Metadata is no request, and failed: %v", err)
	}
	if calls := cloud.Calls(); len(calls) != 6 {
		t.Errorf("got calls %v, want 6", calls)
	}
}

func TestOtherClientsDrawOnTheQuota(t *testing.T) {
	// A bucket that is asked for more than it gets serves everybody the same share.
	for others, want := range map[float64]int{0: 1000, 10: 1000, 25: 770, 100: 200} {
		synctest.Test(t, func(t *testing.T) {
			cloud := fake.New(fake.Server{ID: "1"})
			cloud.SetQuota(fake.Quota{Burst: 20, PerSecond: 20, OthersPerSecond: others})

			got := 0
			for range 1000 {
				time.Sleep(time.Second)
				got += answered(t, cloud, 1)
			}
			if got < want-50 || got > want+50 || len(cloud.Calls()) != 1000 {
				t.Errorf("beside %v a second, %d of %d reads worked, want about %d of 1,000",
					others, got, len(cloud.Calls()), want)
			}
		})
	}
}
