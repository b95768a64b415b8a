package openstack

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
)

// explain runs that command for the node "web", with the files in one folder. It returns the
// output and the error.
func explain(t *testing.T, files map[string]string, flags ...string) string {
	t.Helper()
	files["nodes.yaml"] = "{apiVersion: v1, kind: Node, metadata: {name: web}}"
	return ccmtest.Explain(t, Provider, files, flags...)
}

const otherSections = `
[LoadBalancer]
enabled
floating-network-id = 1234 ; Octavia
monitor-delay = 5s

[LoadBalancerClass "internal"]
subnet-id = 5678

[BlockStorage]
ignore-volume-az = true

[Metadata]
search-order = configDrive,metadataService
`

const cloudsYAML = `
clouds:
  broken: {region_name: RegionOne}
  by-token: {region_name: RegionOne, auth: {auth_url: "URL", token: SECRET}}
  prod:
    region_name: RegionOne
    auth:
      auth_url: URL
      username: ccm
      password: SECRET
      user_domain_name: users
      project_name: prod
      project_domain_id: id-projects
`

func TestCloudConf(t *testing.T) {
	api := mock.OpenStack()
	found := "openstack:///" + api.Add(mock.OpenStackServer{Name: "web"})
	server := httptest.NewTLSServer(api)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	fill := strings.NewReplacer("URL", server.URL+"/identity/v3", "SECRET", mock.Token).Replace

	const (
		global     = "[Global]\nauth-url = \"URL\"\nregion = RegionOne\nca-file = ca.pem\n"
		credential = global + "application-credential-id = credential-1\napplication-credential-secret = SECRET\n"
		user       = global + "username = ccm\npassword = SECRET\n"
		useClouds  = "[Global]\nuse-clouds = true\nclouds-file = clouds.yaml\nca-file = ca.pem\n"

		staleCredential = "application-credential-id = credential-1\napplication-credential-secret = stale\n"
	)
	windows := "\ufeff" + strings.ReplaceAll(credential+otherSections, "\n", "\r\n")

	for name, c := range map[string]struct{ file, want string }{
		"application credential":  {credential, found},
		"other sections and keys": {credential + "colour = blue\n" + otherSections, found},
		"saved on Windows":        {windows, found},
		"pasted from a web page":  {strings.ReplaceAll(credential, "= ", "=\u00a0"), found},
		"letter case":             {strings.Replace(credential, "[Global]\nauth", "[global]\nAuth", 1), found},
		"internal endpoints":      {credential + "os-endpoint-type = internal", found},
		"no certificate check":    {credential + "ca-file = \"\"\ntls-insecure = true", found},
		"names":                   {user + "user-domain-name=users\ntenant-name=prod\ndomain-name=projects", found},
		"names and IDs":           {user + "user-id=id-ccm\ntenant-id=id-prod\ntenant-name=x\ndomain-id=x", found},
		"domain IDs":              {user + "domain-id=id-users\ntenant-name=prod\ntenant-domain-id=id-projects", found},
		"trust":                   {global + "trust-id=trust-1\ntrustee-id=id-ccm\ntrustee-password=SECRET", found},
		"password file":           {global + "user-id=id-ccm\ntenant-id=id-prod\npassword-file=secret", found},
		"clouds.yaml":             {useClouds + "cloud = prod", found},

		"token":                {global + "token = SECRET", found},
		"token for a project":  {global + "token = SECRET\ntenant-id = id-prod", found},
		"token file":           {global + "token-file = secret", found},
		"token in clouds.yaml": {useClouds + "cloud = by-token", found},
		"wrong token":          {global + "token = lemon", "401"},

		"token before password":       {user + "password = wrong\ntoken = SECRET", found},
		"password before credential":  {user + staleCredential + "user-id = id-ccm\ntenant-id = id-prod", found},
		"password without a user":     {credential + "password = wrong", found},
		"credential beside a project": {credential + "tenant-id = id-prod", found},

		"cloud.conf is stronger": {useClouds + "cloud = prod\npassword = wrong", "Unauthorized: [token]"},
		"unknown cloud":          {useClouds + "cloud = typo", `cloud "typo" not found`},
		"cloud without auth":     {useClouds + "cloud = broken", "may lack the key auth"},
		"empty":                  {"", "auth-url is missing from [Global]"},
		"YAML":                   {"auth-url: URL", "write sections like [Global]"},
		"no secret":              {global + "username = ccm", "password (or password-file): the secret is missing"},
		"no domain":              {user, "check the user, tenant and domain keys"},
		"unknown region":         {credential + "region = Typo", `lacks Nova or Neutron in the region "Typo"`},
		"unknown endpoint type":  {credential + "os-endpoint-type = private", "use public, internal or admin"},
		"no certificate":         {credential + "ca-file = secret", "names a PEM file"},
		"unknown authority":      {credential + "ca-file = \"\"", "certificate signed by unknown authority"},
	} {
		t.Run(name, func(t *testing.T) {
			got := explain(t, map[string]string{
				"cloud.conf":  fill(c.file),
				"clouds.yaml": fill(cloudsYAML),
				"ca.pem":      string(ca),
				"secret":      mock.Token + "\n",
			})
			if !strings.Contains(got, c.want) || strings.Contains(got, mock.Token) {
				t.Errorf("want %q, and no secret, in:\n%s", c.want, got)
			}
		})
	}
}

func TestTheRegionalVariable(t *testing.T) {
	t.Setenv("OS_CCM_REGIONAL", "true")
	api := mock.OpenStack()
	id := api.Add(mock.OpenStackServer{Name: "web"})
	file := cloudConf(mock.Serve(t, api))

	for file, want := range map[string]string{
		file:                 "openstack://RegionOne/" + id,
		file + `region = ""`: "OS_CCM_REGIONAL is true, but there is no region",
	} {
		if got := explain(t, map[string]string{"cloud.conf": file}); !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestARotatedSecretIsUsed(t *testing.T) {
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{Name: "web"})
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(mock.Token), 0o600))

	keys := "application-credential-secret = \"\"\napplication-credential-secret-file = " + path
	adapter := open(t, api, keys, instances.Options{})
	mock.Expect(t, adapter, map[*v1.Node]string{fake.Node("web"): "type=m1.small"})

	api.Rotate("another-secret")
	must(t, os.WriteFile(path, []byte("another-secret"), 0o600))
	mock.Expect(t, adapter, map[*v1.Node]string{fake.Node("web"): "logging in to Keystone"})
	mock.Expect(t, adapter, map[*v1.Node]string{fake.Node("web"): "type=m1.small"})
}

func TestAFailedLoginSaysThatAValueWasCut(t *testing.T) {
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{Name: "web"})
	global := "[Global]\nauth-url = " + mock.Serve(t, api) + "/identity/v3\nregion = RegionOne\n"
	const (
		user       = "\nuser-id = id-ccm\ntenant-id = id-prod"
		credential = "\napplication-credential-id = credential-1"
	)

	for _, c := range []struct{ keys, secret, want string }{
		{"password=lemon#tree" + user, "lemon#tree", "password on line 4 was cut"},
		{"password = lemon;tree" + user, "lemon;tree", "password on line 4 was cut"},
		{"password = lemon #tree" + user, "lemon #tree", "password on line 4 was cut"},
		{"password = #lemontree" + user, "#lemontree", "password on line 4 was cut"},
		{"application-credential-secret=lemon#tree" + credential, "lemon#tree", "-secret on line 4 was cut"},
		{"user-id = id-#ccm\ntenant-id = id-prod\npassword = lemon", "lemon", "user-id on line 4 was cut"},

		{`password = "lemon#tree"` + user, "lemon#tree", "ServerFound"},
		{"password = lemon#tree" + user, "lemon", "ServerFound"},
		{"password = lemon ; tree" + user, "other", "401"},
		{`password = "lemon"#tree` + user, "other", "401"},
		{"password = lemon" + user + "\n[LoadBalancer]\nsubnet-id = 1#2", "other", "401"},
	} {
		api.Rotate(c.secret)
		got := explain(t, map[string]string{"cloud.conf": global + c.keys})
		if !strings.Contains(got, c.want) || strings.Contains(got, "lemon") || strings.Contains(got, "tree") {
			t.Errorf("%q: want %q, and no secret, in:\n%s", c.keys, c.want, got)
		}
		if strings.Contains(got, "double quotes") != strings.HasSuffix(c.want, "was cut") {
			t.Errorf("%q: the advice to quote is missing, or misplaced, in:\n%s", c.keys, got)
		}
	}
}

func TestTheUserAgentFlag(t *testing.T) {
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{Name: "web"})
	url := mock.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.UserAgent(), "b/2 a,1 gophercloud/") {
			t.Errorf("%s came from %q", r.URL, r.UserAgent())
		}
		api.ServeHTTP(w, r)
	}))

	got := explain(t, map[string]string{"cloud.conf": cloudConf(url)}, "--user-agent=a,1", "--user-agent=b/2")
	if !strings.Contains(got, "ServerFound") {
		t.Errorf("the server was not found:\n%s", got)
	}
}
