package aws

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// plainBodies hides the WriteTo method of the SDK's request bodies. The SDK closes a body when the
// reply begins, and from then on that method fails. If net/http calls it late, it takes that for a
// broken connection, and cuts the reply off. The SDK's retries would cover this, but they are off.
type plainBodies struct{ ec2.HTTPClient }

func (c plainBodies) Do(r *http.Request) (*http.Response, error) {
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return c.HTTPClient.Do(r)
}
