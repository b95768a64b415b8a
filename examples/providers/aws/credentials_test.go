package aws

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/instances"
)

const (
	roleARN        = "arn:aws:iam::123456789012:role/nodes"
	credentialsURL = "http://127.0.0.1:1"
)

// pipeClient returns a client whose every connection is a pipe to answer, so that a virtual clock runs.
func pipeClient(answer func(*http.Request) *http.Response) *awshttp.BuildableClient {
	serve := func(conn net.Conn) {
		defer conn.Close()
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || request.ParseForm() != nil {
			return
		}

		time.Sleep(time.Millisecond) // The client finishes its request first; plainBodies says why that matters.
		if response := answer(request); response != nil {
			defer response.Body.Close()
			response.Close = true
			_ = response.Write(conn) // The client may have left.
			return
		}
		_ = conn.SetDeadline(time.Now().Add(time.Hour))
		_, _ = io.Copy(io.Discard, conn) // Without a response, hang until the client leaves.
	}

	return awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
		transport.Proxy = nil
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go serve(server)
			return client, nil
		}
	})
}

// issueCredentials answers as STS does, or to a GET as a container's credentials agent does.
func issueCredentials(r *http.Request) *http.Response {
	w := httptest.NewRecorder()
	if r.Method == http.MethodGet {
		fmt.Fprintf(w, `{"AccessKeyId": %q, "SecretAccessKey": %q}`, mock.AccessKey, mock.Token)
	} else {
		mock.WriteCredentials(w, r.FormValue("Action"))
	}
	return w.Result()
}

func TestOneHangingReplyWithCredentialsBlocksNoRead(t *testing.T) {
	write := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_CONFIG_FILE", write("config", ""))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write("credentials", ""))
	t.Setenv("AWS_ENDPOINT_URL_STS", credentialsURL)

	const profile = "[default]\nrole_arn = " + roleARN + "\nsource_profile = caller\n" +
		"[profile caller]\naws_access_key_id = a\naws_secret_access_key = b\n"

	for name, c := range map[string]struct {
		variables map[string]string
		fileRole  string
	}{
		"web identity": {variables: map[string]string{
			"AWS_WEB_IDENTITY_TOKEN_FILE": write("token", "jwt"),
			"AWS_ROLE_ARN":                roleARN,
		}},
		"a profile's role": {variables: map[string]string{"AWS_CONFIG_FILE": write("config", profile)}},
		"pod identity":     {variables: map[string]string{"AWS_CONTAINER_CREDENTIALS_FULL_URI": credentialsURL}},
		"RoleARN": {
			variables: map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"},
			fileRole:  roleARN,
		},
	} {
		t.Run(name, func(t *testing.T) {
			for variable, value := range c.variables {
				t.Setenv(variable, value)
			}
			var file cloudConfig
			file.Global.RoleARN = c.fileRole
			api := mock.EC2(t)
			id := api.Add(mock.Machine{Name: "web"})

			synctest.Test(t, func(t *testing.T) {
				defer time.Sleep(2 * time.Hour) // Let a connection that still hangs end.

				// EC2 takes longer than credentials may, and is within the adapter's deadline all the same.
				api.SetLatency(15 * time.Second)
				var asked atomic.Int32
				client := pipeClient(func(r *http.Request) *http.Response {
					if r.FormValue("Action") == "DescribeInstances" {
						response, _ := api.Do(r) // Its only error is that of the context.
						return response
					}
					if asked.Add(1) == 1 {
						return nil
					}
					return issueCredentials(r)
				})

				sdk, err := loadSDKConfig(t.Context(), "eu-west-1", file, client)
				must(t, err)
				b, o := newBackend(sdk, Config{Endpoint: api.URL}, instances.Options{})
				adapter, err := instances.New(b, ids, o)
				must(t, err)

				if _, err := adapter.Mapper().ForNode(t.Context(), oldNode("web", id, v1.ConditionTrue)); err != nil {
					t.Error(err)
				}
				if got := asked.Load(); got != 2 {
					t.Errorf("credentials were asked for %d times, want 2", got)
				}
			})
		})
	}
}
