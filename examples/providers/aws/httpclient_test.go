package aws

import (
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/instancekit/instancekit/instances"
)

// lateReader keeps a request's body, and sends nothing.
type lateReader struct{ body io.Reader }

var errNotSent = errors.New("not sent")

func (c *lateReader) Do(r *http.Request) (*http.Response, error) {
	c.body = r.Body
	return nil, errNotSent
}

func TestALateReadOfARequestBodyIsNoError(t *testing.T) {
	client := &lateReader{}
	sdk := aws.Config{
		Region:      "eu-west-1",
		Credentials: credentials.NewStaticCredentialsProvider("key", "secret", ""),
		HTTPClient:  client,
	}
	b, _ := newBackend(sdk, Config{Endpoint: "http://127.0.0.1:1"}, instances.Options{})
	if _, err := b.client.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{}); !errors.Is(err, errNotSent) {
		t.Fatal(err)
	}

	// This is how net/http makes sure that a body has no more than its stated length.
	if _, err := io.Copy(io.Discard, client.body); err != nil {
		t.Errorf("got %v, which would close the connection", err)
	}
}
