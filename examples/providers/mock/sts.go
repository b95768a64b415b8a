package mock

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// CallerKey is the access key ID that the STS mock accepts, and that the EC2 mock refuses.
const CallerKey = "MOCKCALLERKEY"

// Role is a role, and what its trust policy asks of a caller.
type Role struct {
	ARN string
	// SourceAccount and SourceARN must be in the request's headers.
	SourceAccount, SourceARN string
}

// STS starts a mock of AssumeRole, and returns its URL. The role's credentials are those of the EC2 mock.
func STS(t testing.TB, role Role) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked := Role{
			ARN:           r.FormValue("RoleArn"),
			SourceAccount: r.Header.Get("X-Amz-Source-Account"),
			SourceARN:     r.Header.Get("X-Amz-Source-Arn"),
		}
		isCaller := strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential="+CallerKey+"/")
		if r.FormValue("Action") != "AssumeRole" || asked != role || !isCaller {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
			return
		}

		WriteCredentials(w, "AssumeRole")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// WriteCredentials writes the reply of STS to an action that gives out the credentials of the EC2 mock.
func WriteCredentials(w http.ResponseWriter, action string) {
	credentials := element("AccessKeyId", AccessKey) +
		element("SecretAccessKey", Token) +
		element("SessionToken", "session") +
		element("Expiration", time.Now().Add(15*time.Minute).UTC().Format(time.RFC3339))
	fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><Credentials>%[2]s</Credentials></%[1]sResult></%[1]sResponse>",
		action, credentials)
}
