package ccmtest

import (
	"errors"
	"net/http"
	"testing"

	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper"
)

// StatusOf returns the HTTP status that the adapter finds in an error, or 0. It repeats no request
// that got a 4xx.
func StatusOf(err error) int {
	var reply interface{ HTTPStatusCode() int }
	if !errors.As(err, &reply) {
		return 0
	}
	return reply.HTTPStatusCode()
}

// ExpectStatuses checks that the errors of a read and of a list have the status of a refusal.
func ExpectStatuses[S any](t *testing.T, backend interface {
	mapper.Source[S]
	mapper.ServerLister[S]
}, harness backendtest.Harness) {
	t.Helper()
	for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden} {
		restore := harness.Break(status)
		_, readErr := backend.LookupByID(t.Context(), harness.MissingID)
		_, _, listErr := backend.List(t.Context(), mapper.ListOptions{})
		restore()

		if StatusOf(readErr) != status || StatusOf(listErr) != status {
			t.Errorf("want the status %d from a read and a list, and got %v and %v", status, readErr, listErr)
		}
	}
}
