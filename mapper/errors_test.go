package mapper_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper/restapi"
)

func TestTheAdviceFollowsTheCause(t *testing.T) {
	reply := func(status int) error {
		return restapi.Classify(&http.Response{StatusCode: status}, errors.New("refused"), "")
	}
	refused := &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	reset := &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}

	for _, c := range []struct {
		cause error
		want  string
	}{
		{reply(http.StatusUnauthorized), "are right and have not expired"},
		{reply(http.StatusForbidden), "have the right to read servers"},
		{reply(http.StatusNotFound), "and its path"},
		{reply(http.StatusBadGateway), "the state of the cloud's API"},
		{refused, "check the endpoint"},
		{restapi.Classify(nil, refused, ""), "check the endpoint"},
		{reset, "that the CCM can reach it"},
	} {
		cloud := fake.New()
		cloud.Inject(fake.Fault{Err: c.cause})
		_, err := newMapper(t, cloud, instances.Options{}).ForID(t.Context(), fake.IDs.ID("a"))
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
