package restapi_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
)

func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"name": %q}`, r.RequestURI)
	}))
	defer api.Close()

	type server struct{ Name string }
	client := restapi.Client{Endpoint: api.URL + "/v1", Token: "secret"}
	fmt.Println(restapi.Get[server](context.Background(), client, url.Values{"tag": {"a&b"}}, "servers", "x/y"))
	// Output: {/v1/servers/x%2Fy?tag=a%26b} <nil>
}

// reply answers every request in memory.
type reply struct {
	status       int
	header, body string
}

func (r reply) RoundTrip(request *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if name, value, ok := strings.Cut(r.header, ": "); ok {
		w.Header().Set(name, value)
	}
	w.WriteHeader(r.status)
	fmt.Fprint(w, strings.ReplaceAll(r.body, "ECHO", request.Header.Get("Authorization")+request.Header.Get("X-Auth")))
	return w.Result(), request.Context().Err()
}

func TestReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock reads 2000-01-01
		for r, want := range map[reply]string{
			{404, "Content-Type: application/json", "{}"}:           "absent: ",
			{404, "Content-Type: text/html", "<html>"}:              "failed: GET http://127.0.0.1/servers: 404",
			{401, "", "bad token ECHO"}:                             "[token]",
			{403, "Content-Type: application/json", "{}"}:           "failed: ",
			{302, "Location: http://127.0.0.1/elsewhere", ""}:       "302 Found",
			{500, "", strings.Repeat("x", 480) + "ECHO"}:            "500",
			{200, "", "null"}:                                       "the reply is null",
			{200, "", `[1, 2`}:                                      "unexpected end",
			{429, "", "ECHO"}:                                       "throttled: ",
			{503, "Retry-After: 8", ""}:                             "throttled for 8s",
			{503, "RateLimit-Reset: 8", ""}:                         "failed: GET",
			{503, "", ""}:                                           "failed: GET",
			{429, "Retry-After: 7", ""}:                             "throttled for 7s",
			{429, "Retry-After: 99999", ""}:                         "throttled for 1h0m0s",
			{429, "Retry-After: Sat, 01 Jan 2000 00:01:00 GMT", ""}: "throttled for 1m0s",
			{429, "RateLimit-Reset: 2000000000", ""}:                "throttled for 1h0m0s",
		} {
			for _, header := range []string{"", "X-Auth"} {
				_, err := restapi.Get[[]int](t.Context(), restapi.Client{Endpoint: "http://127.0.0.1", Token: "hunter2", TokenHeader: header, Transport: r}, nil, "servers")
				got := map[bool]string{true: "absent: ", false: "failed: "}[errors.Is(err, mapper.ErrNotFound)] + fmt.Sprint(err)
				if !strings.Contains(got, want) || strings.Contains(got, "hunt") || len(got) > 600 {
					t.Errorf("%v: got %s, want %s", r, got, want)
				}
			}
		}
	})
}

func TestBadClients(t *testing.T) {
	good := restapi.Client{Endpoint: "http://127.0.0.1", Token: "t", Transport: reply{status: 200, body: "1"}}
	for want, c := range map[string]restapi.Client{
		"endpoint:": {Endpoint: "api.example", Token: "t"},
		"plain URL": {Endpoint: "http://user:password@127.0.0.1", Token: "t"},
		"token:":    {Endpoint: good.Endpoint, Token: "a\nb"},
	} {
		_, err := restapi.Get[int](t.Context(), c, nil)
		if !strings.Contains(fmt.Sprint(c.Validate()), want) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := restapi.Get[int](t.Context(), good, nil, "servers", ".."); err == nil {
		t.Error("a path left the endpoint")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := restapi.Get[int](ctx, good, nil); !errors.Is(err, context.Canceled) || restapi.Classify(nil, nil, "") != nil {
		t.Errorf("got %v, want the context's error", err)
	}
}
