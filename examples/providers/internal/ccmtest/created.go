package ccmtest

import (
	"testing"
	"time"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// Created is a time at which a mock's server may have been created.
var Created = time.Date(2026, time.January, 5, 9, 30, 15, 0, time.UTC)

// ExpectCreated checks that the backend lists one server, and that it was created at [Created].
// The conformance suite passes a backend that gives no such time.
func ExpectCreated[S any](t *testing.T, backend interface {
	instances.Backend[S]
	mapper.ServerLister[S]
}) {
	t.Helper()
	servers, err := mapper.AllPages(func(token string) ([]S, string, error) {
		return backend.List(t.Context(), mapper.ListOptions{Token: token})
	})
	if err != nil || len(servers) != 1 {
		t.Fatalf("got %d servers and %v, want one", len(servers), err)
	}
	if got := backend.Identify(servers[0]).Created; !got.Equal(Created) {
		t.Errorf("the server was created at %s, want %s", got, Created)
	}
}
