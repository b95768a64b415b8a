package restapi_test

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"testing"

	"github.com/instancekit/instancekit/mapper/restapi"
)

func TestAnErrorKeepsTheStatusOfItsReply(t *testing.T) {
	response := &http.Response{StatusCode: http.StatusForbidden}
	err := restapi.Classify(response, errors.New("refused"), "hunter2")

	var reply interface{ HTTPStatusCode() int }
	if !errors.As(err, &reply) || reply.HTTPStatusCode() != http.StatusForbidden {
		t.Errorf("%v does not have the status 403", err)
	}
}

func TestAnErrorGivesItsNetworkFailureButNotItsURL(t *testing.T) {
	refused := &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	err := restapi.Classify(nil, &url.Error{Op: "Get", URL: "/?token=hunter2", Err: refused}, "hunter2")

	var network *net.OpError
	if !errors.As(err, &network) || network != refused {
		t.Errorf("%v does not have the network's error", err)
	}
	var request *url.Error
	if errors.As(err, &request) {
		t.Errorf("the token can be reached: %v", request)
	}
}
