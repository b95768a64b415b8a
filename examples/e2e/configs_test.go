package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/examples/providers/mock"
)

// A setup is what a CCM is given. In the config and the variables, {url} stands for its mock's
// endpoint, {root} for that without a path, and {sts} for the endpoint of STS.
type setup struct {
	provider string
	config   string // none if empty
	env      []string
}

var clouds = map[string]struct {
	program string
	mock    func(testing.TB) *mock.API
}{
	"aws":          {"aws-ccm", mock.EC2},
	"cloudscale":   {"cloudscale-ccm", mock.Cloudscale},
	"digitalocean": {"digitalocean-ccm", mock.DigitalOcean},
	"equinixmetal": {"equinix-ccm", mock.Equinix},
}

var (
	awsKeys    = []string{"AWS_ACCESS_KEY_ID=" + mock.AccessKey, "AWS_SECRET_ACCESS_KEY=" + mock.Token}
	callerKeys = []string{"AWS_ACCESS_KEY_ID=" + mock.CallerKey, "AWS_SECRET_ACCESS_KEY=" + mock.Token}
	awsRole    = mock.Role{
		ARN:           "arn:aws:iam::123456789012:role/nodes",
		SourceAccount: "123456789012",
		SourceARN:     "arn:aws:eks:eu-west-1:123456789012:cluster/prod",
	}
)

const awsINI = `; The load balancers' keys are not ours.
[Global]
Zone = eu-west-1b
KubernetesClusterID = prod
VPC = vpc-1
SubnetID = subnet-1
DisableSecurityGroupIngress = true
NLBSecurityGroupMode = Managed
RoleARN = arn:aws:iam::123456789012:role/nodes
SourceARN = arn:aws:eks:eu-west-1:123456789012:cluster/prod
NodeIPFamilies = ipv6
NodeIPFamilies = ipv4

[ServiceOverride "1"]
Service = ec2
Region = eu-west-1
URL = {url}
SigningRegion = eu-west-1
SigningMethod = v4

[ServiceOverride "2"]
Service = ec2
Region = us-east-1
URL = {sts}

[ServiceOverride "3"]
Service = sts
Region = eu-west-1
URL = {sts}

[ServiceOverride "4"]
Service = elasticloadbalancing
Region = eu-west-1
URL = {sts}
`

const equinixJSON = `{
	"apiKey": "` + mock.Token + `",
	"projectId": "` + mock.Project + `",
	"base-url": "{url}/",
	"loadbalancer": "metallb:///metallb-system",
	"metro": "da",
	"localASN": 65000,
	"annotationPeerIP": "example.com/peer-ip",
	"useCRDForMetalLB": true
}`

// prepare starts the mocks, with one machine of this name, and returns the CCM's flags and variables.
func (c *cluster) prepare(s setup, machine string) (args, env []string) {
	api := clouds[s.provider].mock(c)
	api.Add(mock.Machine{
		Name: machine,
		Tags: map[string]string{"KubernetesCluster": "prod"},
		NICs: []mock.NIC{{IPv4: []string{"10.0.0.1"}, IPv6: []string{"2001:db8::1"}}},
	})
	endpoint, err := url.Parse(api.URL)
	c.must(err)
	fill := strings.NewReplacer("{url}", api.URL, "{root}", "http://"+endpoint.Host, "{sts}", mock.STS(c, awsRole))

	// A CCM that ignored its endpoint would send to this proxy, and not to a real cloud.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.Errorf("the CCM asked for %s, and not for its mock", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	c.Cleanup(proxy.Close)

	env = []string{"HTTPS_PROXY=" + proxy.URL}
	for _, variable := range s.env {
		env = append(env, fill.Replace(variable))
	}
	args = []string{"--cloud-provider=" + s.provider}
	if s.config != "" {
		args = append(args, "--cloud-config="+c.write("cloud-config", fill.Replace(s.config)))
	}
	return args, env
}

func TestCCMsStartFromEitherConfig(t *testing.T) {
	c := newCluster(t)
	for _, row := range []struct {
		node string
		setup
		want string
	}{
		{"aws-theirs", setup{"aws", awsINI, callerKeys},
			"eu-west-1 eu-west-1b [{InternalIP 2001:db8::1} {InternalIP 10.0.0.1}"},
		{"aws-ours", setup{"aws", "region: eu-west-1\nclusterID: prod\nendpoint: {url}", awsKeys},
			"eu-west-1 eu-west-1b [{InternalIP 10.0.0.1} {InternalDNS"},

		{"cloudscale-theirs", setup{"cloudscale", "",
			[]string{"CLOUDSCALE_ACCESS_TOKEN=" + mock.Token, "CLOUDSCALE_API_URL={root}/"}}, "rma rma1"},
		{"cloudscale-ours", setup{"cloudscale", "endpoint: {url}",
			[]string{"CLOUDSCALE_API_TOKEN=" + mock.Token}}, "rma rma1"},

		{"digitalocean-theirs", setup{"digitalocean", "",
			[]string{"DO_ACCESS_TOKEN=" + mock.Token, "DO_OVERRIDE_URL={url}/"}}, "s-2vcpu-4gb fra1"},
		{"digitalocean-ours", setup{"digitalocean", "endpoint: {url}\ntoken: " + mock.Token, nil}, "s-2vcpu-4gb fra1"},

		{"equinix-theirs", setup{"equinixmetal", equinixJSON, nil}, "c3.small.x86 da"},
		{"equinix-ours", setup{"equinixmetal", "endpoint: {url}\nproject: " + mock.Project,
			[]string{"METAL_API_KEY=" + mock.Token}}, "c3.small.x86 da"},
	} {
		args, env := c.prepare(row.setup, row.node)
		args = append(args, "--kubeconfig="+c.admin, "--leader-elect=false",
			"--secure-port=0", "--webhook-secure-port=0")
		ccm := c.start(filepath.Join(bin, clouds[row.provider].program), env, args...)

		c.join(row.node, "")
		c.mentions(summary(c.waitInitialized(row.node)), row.provider+"://", row.want)
		ccm.kill()
		c.kubectl("", "delete", "node", row.node)
	}
}

// explainWorker returns all that explain prints about a node named as the mock's machine.
func explainWorker(t *testing.T, s setup, more ...string) string {
	c := &cluster{TB: t, dir: t.TempDir()}
	args, env := c.prepare(s, "worker")
	nodes := c.write("nodes.yaml", "{apiVersion: v1, kind: List, items: [{kind: Node, metadata: {name: worker}}]}")
	args = append([]string{"explain", "--nodes=" + nodes}, append(args, more...)...)

	out, errs, _ := c.run(clouds[s.provider].program, env, args...)
	if strings.Contains(out+errs, mock.Token) {
		t.Errorf("the token is in the output:\n%s%s", out, errs)
	}
	return strings.Join(strings.Fields(out+errs), " ")
}

func TestConfigsAsUsersWriteThem(t *testing.T) {
	const found = "worker present ServerFound"
	ini := func(oldAndNew ...string) setup {
		return setup{"aws", strings.NewReplacer(oldAndNew...).Replace(awsINI), callerKeys}
	}
	withRegion := func(s setup, region string) setup {
		s.env = append([]string{"AWS_REGION=" + region}, s.env...)
		return s
	}
	metal := []string{"METAL_API_KEY=" + mock.Token, "METAL_PROJECT_ID=" + mock.Project}

	for name, row := range map[string]struct {
		setup
		want string
	}{
		"INI from Windows":       {ini("; The", "\ufeff; The", "\n", "\r\n"), found},
		"pasted from a web page": {ini("= ", "=\u00a0"), found},
		"in lower case":          {ini("[Global]", "[global]", "RoleARN", "rolearn"), found},
		"the SDK's service IDs":  {ini("= ec2", "= EC2", "= sts", "= STS"), found},
		"Region":                 {ini("Zone = eu-west-1b", "Region = eu-west-1"), found},
		"a local zone":           {ini("eu-west-1b", "eu-west-1-lax-1a\nRegion = us-east-1"), found},
		"the old cluster key":    {ini("ClusterID", "ClusterTag"), found},
		"AWS_REGION fills in":    {withRegion(ini("Zone =", "; Zone ="), "eu-west-1"), found},
		"and does not override":  {withRegion(ini(), "us-east-1"), found},
		"only IPv6":              {ini("= ipv4", "= IPv6"), "eu-west-1b 2001:db8::1"},
		"no role":                {ini("RoleARN", "; RoleARN"), "AuthFailure"},
		"no SourceARN":           {ini("SourceARN", "; SourceARN"), "AccessDenied"},
		"no region":              {ini("Zone =", "; Zone ="), "set the environment variable AWS_REGION"},
		"no cluster":             {ini("KubernetesClusterID", "; ID"), "KubernetesClusterID is missing"},
		"two clusters":           {ini("VPC", "KubernetesClusterTag"), "differ"},
		"a bad zone":             {ini("eu-west-1b", "b"), `the Zone "b"`},
		"a bad role":             {ini("arn:aws:iam::123456789012:role/", ""), `the RoleARN "nodes"`},
		"a bad family":           {ini("= ipv4", "= ipv4,ipv6"), "repeat the key"},
		"a bad URL":              {ini("{url}", "ec2"), `[ServiceOverride "1"] has no usable URL`},
		"an override for no one": {ini("Region = us-east-1", ""), `[ServiceOverride "2"] has no Region`},
		"an override twice":      {ini("us-east-1", "eu-west-1"), "is the second for ec2"},
		"broken INI":             {ini("[Global]", "[Global"), "write sections like [Global]"},

		"Equinix's variables":  {setup{"equinixmetal", `{"base-url": "{url}", "eipTag": "x"}`, metal}, found},
		"our JSON for Equinix": {setup{"equinixmetal", `{"endpoint": "{url}", "instances": {}}`, metal}, found},
		"a trailing comma":     {setup{"equinixmetal", `{"base-url": "{url}",}`, metal}, "is not valid JSON"},
		"ours without quotes":  {setup{"equinixmetal", `{endpoint: "{url}",}`, metal}, found},
		"a number for text":    {setup{"equinixmetal", `{"projectId": 1}`, metal}, "put the value in quotes"},

		"cloudscale's URL with its version": {setup{"cloudscale", "",
			[]string{"CLOUDSCALE_ACCESS_TOKEN=" + mock.Token + "\n", "CLOUDSCALE_API_URL={url}/"}}, found},
		"our keys before cloudscale's variables": {setup{"cloudscale", "endpoint: {url}\ntoken: " + mock.Token,
			[]string{"CLOUDSCALE_ACCESS_TOKEN=other", "CLOUDSCALE_API_URL={sts}"}}, found},
		"our key before DigitalOcean's variable": {setup{"digitalocean", "endpoint: {url}\ntoken: " + mock.Token,
			[]string{"DO_OVERRIDE_URL={sts}"}}, found},
		"no token for cloudscale": {setup{"cloudscale", "endpoint: {url}", nil}, "CLOUDSCALE_ACCESS_TOKEN"},
		"no URL for cloudscale": {setup{"cloudscale", "token: x", []string{"CLOUDSCALE_API_URL=api"}},
			"CLOUDSCALE_API_URL is no URL"},

		"a typo for AWS":          {setup{"aws", "# [Global]\nregoin: x", nil}, `unknown key "regoin"`},
		"a typo for cloudscale":   {setup{"cloudscale", "tokn: x", nil}, `unknown key "tokn"`},
		"a typo for DigitalOcean": {setup{"digitalocean", "tokn: x", nil}, `unknown key "tokn"`},
		"a typo for Equinix":      {setup{"equinixmetal", "projectId: x", metal}, `unknown key "projectId"`},
		"a typo in JSON":          {setup{"equinixmetal", `{"endpont": "x"}`, metal}, `unknown key "endpont"`},
		"both formats":            {setup{"equinixmetal", `{"project": "x", "metro": "da"}`, metal}, `unknown key "metro"`},
	} {
		t.Run(name, func(t *testing.T) {
			if got := explainWorker(t, row.setup); !strings.Contains(got, row.want) {
				t.Errorf("got %s\nwant %s", got, row.want)
			}
		})
	}
}

func TestOurAddressFamiliesComeBeforeTheINIFiles(t *testing.T) {
	c := &cluster{TB: t, dir: t.TempDir()}
	options := c.write("instances.yaml", "instances: {addresses: {families: [IPv4]}}")
	got := explainWorker(t, setup{"aws", awsINI, callerKeys}, "--instances-config="+options)
	if !strings.Contains(got, "10.0.0.1") || strings.Contains(got, "2001:db8::1") {
		t.Errorf("got %s, want only IPv4", got)
	}
}

func TestAServiceOverrideChangesTheSignature(t *testing.T) {
	// Each service is behind a gateway that has a signing name and region of its own.
	gateway := func(service string) string {
		target := mock.STS(t, awsRole)
		if service == "ec2" {
			api := mock.EC2(t)
			api.Add(mock.Machine{Name: "worker", Tags: map[string]string{"KubernetesCluster": "prod"}})
			target = api.URL
		}
		server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			if signature := r.In.Header.Get("Authorization"); !strings.Contains(signature, "/home/gateway/") {
				t.Errorf("%s got the signature %s", service, signature)
			}
			parsed, _ := url.Parse(target) // A mock's URL is valid.
			r.SetURL(parsed)
		}})
		t.Cleanup(server.Close)
		return fmt.Sprintf("[ServiceOverride %q]\nService = %[1]s\nRegion = eu-west-1\nURL = %s\n"+
			"SigningRegion = home\nSigningName = gateway\n", service, server.URL)
	}

	global, _, _ := strings.Cut(awsINI, "[ServiceOverride")
	got := explainWorker(t, setup{"aws", global + gateway("ec2") + gateway("sts"), callerKeys})
	if !strings.Contains(got, "ServerFound") {
		t.Errorf("got %s", got)
	}
}
