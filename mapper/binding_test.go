package mapper_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func TestForIDRefusesAnotherCodecsID(t *testing.T) {
	for _, format := range []string{"other://{id}", "fake://bm-{id}"} {
		for _, staleness := range []time.Duration{0, 30 * time.Second} {
			virtually(t, fmt.Sprintf("%s,cache=%s", format, staleness), func(t *testing.T) {
				cloud := fake.New(fake.Server{ID: "1"})
				m := newMapper(t, cloud, instances.Options{MaxStaleness: staleness})
				if _, err := m.ForID(t.Context(), fake.IDs.ID("1")); err != nil {
					t.Fatal(err)
				}

				// Server 1 is another machine than the other codec's 1, and its 2 is not known to be absent.
				other := providerid.MustCompile(providerid.Spec{Format: format})
				for _, value := range []string{"1", "2"} {
					server, err := m.ForID(t.Context(), other.ID(value))
					if err == nil || errors.Is(err, mapper.ErrNotFound) {
						t.Errorf("%s: got server %q and the error %v, want a refusal", other.ID(value), server.ID, err)
					}
				}
			})
		}
	}
}
