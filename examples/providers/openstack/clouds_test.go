package openstack

import (
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/instancekit/instancekit/examples/providers/mock"
)

func TestNothingWeakerOverridesTheFiles(t *testing.T) {
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{Name: "web"})
	server := httptest.NewTLSServer(api)
	t.Cleanup(server.Close)

	dir := t.TempDir()
	ours := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	another, key, err := cert.GenerateSelfSignedCertKey("another.example", nil, nil)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "ours.pem"), ours, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "another.pem"), another, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "key.pem"), key, 0o600))
	fill := strings.NewReplacer("URL", server.URL+"/identity/v3", "SECRET", mock.Token, "DIR", dir).Replace

	const (
		global = "[Global]\nuse-clouds = true\nclouds-file = clouds.yaml\ncloud = prod\n"
		auth   = "{auth_url: 'URL', application_credential_id: credential-1, application_credential_secret: SECRET}"
		sound  = "region_name: RegionOne, cacert: DIR/ours.pem"

		found   = "RegionOne"
		refused = "certificate signed by unknown authority"
	)
	for name, c := range map[string]struct{ global, entry, variable, want string }{
		"verify beside ca-file":  {global: "ca-file = DIR/another.pem", entry: sound + ", verify: false", want: refused},
		"verify beside cacert":   {entry: "cacert: DIR/another.pem, verify: false", want: refused},
		"verify alone":           {entry: "verify: false", want: refused},
		"verify, and a sound CA": {entry: sound + ", verify: false", want: found},
		"tls-insecure":           {global: "tls-insecure = true", entry: "region_name: RegionOne", want: found},

		"ca-file beside a missing cacert": {
			global: "ca-file = DIR/ours.pem", entry: "region_name: RegionOne, cacert: DIR/missing", want: found,
		},
		"cert-file beside a missing cert": {
			global: "cert-file = DIR/another.pem\nkey-file = DIR/key.pem",
			entry:  sound + ", cert: DIR/missing, key: DIR/missing",
			want:   found,
		},

		"OS_REGION_NAME":          {entry: sound, variable: "OS_REGION_NAME=RegionTwo", want: found},
		"OS_REGION_NAME fills in": {entry: "cacert: DIR/ours.pem", variable: "OS_REGION_NAME=RegionOne", want: found},
		"OS_INTERFACE":            {entry: sound + ", interface: internal", variable: "OS_INTERFACE=admin", want: found},
		"OS_CACERT":               {entry: "cacert: DIR/another.pem", variable: "OS_CACERT=DIR/ours.pem", want: refused},
		"OS_CERT":                 {entry: sound, variable: "OS_CERT=DIR/another.pem", want: found},
		"OS_KEY":                  {entry: sound, variable: "OS_KEY=DIR/another.pem", want: found},
	} {
		t.Run(name, func(t *testing.T) {
			if variable, value, ok := strings.Cut(fill(c.variable), "="); ok {
				t.Setenv(variable, value)
			}
			got := explain(t, map[string]string{
				"cloud.conf":  fill(global + c.global),
				"clouds.yaml": fill("clouds: {prod: {auth: " + auth + ", " + c.entry + "}}"),
			})
			if !strings.Contains(got, c.want) || strings.Contains(got, "ServerFound") != (c.want == found) {
				t.Errorf("want %q in:\n%s", c.want, got)
			}
		})
	}
}
