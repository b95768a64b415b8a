package mapper_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func TestBothFormsOfANameTakeOneRoundTrip(t *testing.T) {
	const (
		whole, short = "w1.example.com", "w1"
		roundTrip    = time.Second
	)
	for name, tc := range map[string]struct {
		matcher mapper.Matcher
		servers []string
		fault   fake.Fault
		want    string
	}{
		"a short name":            {matcher: mapper.ByShortName, servers: []string{short}, want: short},
		"no such name":            {matcher: mapper.ByShortName, want: "not found"},
		"the first label as ID":   {matcher: mapper.ByNameAsID, servers: []string{short}, want: short},
		"no such ID":              {matcher: mapper.ByNameAsID, want: "not found"},
		"the whole name is first": {matcher: mapper.ByNameAsID, servers: []string{short, whole}, want: whole},
		"both names count": {
			matcher: mapper.ByShortName, servers: []string{short, whole},
			want: "several [fake://w1 fake://w1.example.com]",
		},
		"a needless read is not waited for": {
			matcher: mapper.ByNameAsID, servers: []string{short, whole},
			fault: fake.Fault{ID: short, Hang: true}, want: whole,
		},
		"the label does not stand in for a failed read": {
			matcher: mapper.ByNameAsID, servers: []string{short, whole},
			fault: fake.Fault{ID: whole, Err: errAPI}, want: "error",
		},
		"a failed read of the label proves nothing": {
			matcher: mapper.ByNameAsID, servers: []string{short},
			fault: fake.Fault{ID: short, Err: errAPI}, want: "error",
		},
	} {
		virtually(t, name, func(t *testing.T) {
			cloud := fake.New()
			for _, server := range tc.servers {
				cloud.Add(fake.Server{Name: server})
			}
			cloud.Inject(fake.Fault{Latency: roundTrip})
			cloud.Inject(tc.fault)
			withoutList := struct{ instances.Backend[fake.Server] }{cloud}
			m := newMapper(t, withoutList, instances.Options{Matchers: []mapper.Matcher{tc.matcher}})

			start := time.Now()
			got := outcome(m.ForNode(t.Context(), fake.Node(whole)))
			if took := time.Since(start); got != tc.want || took != roundTrip {
				t.Errorf("got %s after %s, want %s after %s", got, took, tc.want, roundTrip)
			}
		})
	}
}

// labelByList can read the server "w1" only from its list, where that record has lost its ID and name.
type labelByList struct{ *fake.Backend }

func (b labelByList) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	if id.Value() == "w1" {
		time.Sleep(time.Second)
		return fake.Server{}, errors.ErrUnsupported
	}
	return b.Backend.LookupByID(ctx, id)
}

func (labelByList) Identify(fake.Server) mapper.Identity { return mapper.Identity{} }

func TestAnUnreadableRecordInAReadAheadForbidsAbsence(t *testing.T) {
	virtually(t, "nameAsID", func(t *testing.T) {
		cloud := labelByList{fake.New(fake.Server{Name: "w1"})}
		m := newMapper(t, cloud, instances.Options{Matchers: []mapper.Matcher{mapper.ByNameAsID}})

		_, err := m.ForNode(t.Context(), fake.Node("w1.example.com"))
		if err == nil || errors.Is(err, mapper.ErrNotFound) {
			t.Errorf("got %v, want an error that is not ErrNotFound", err)
		}
	})
}
