package hetzner

import (
	"maps"
	"strings"
	"testing"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
)

const nodesFile = `{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: Node, metadata: {name: vm}},
  {apiVersion: v1, kind: Node, metadata: {name: twin}},
  {apiVersion: v1, kind: Node, metadata: {name: metal}, status: {addresses: [{type: InternalIP, address: 10.0.1.2}]}},
  {apiVersion: v1, kind: Node, metadata: {name: new-id}, spec: {providerID: "hrobot://3"}},
  {apiVersion: v1, kind: Node, metadata: {name: old-id}, spec: {providerID: "hcloud://bm-4"}}]}`

type variables = map[string]string

// explain runs that command on nodesFile. It returns the output or the error, with single spaces.
func explain(t *testing.T, config string, env variables) string {
	t.Helper()
	for name, value := range env {
		t.Setenv(name, value)
	}

	out := ccmtest.Explain(t, Provider, map[string]string{
		"cloud.conf": config,
		"nodes.yaml": nodesFile,
		"user":       mock.RobotUser,
		"secret":     mock.Token + "\n",
	})
	return strings.Join(strings.Fields(out), " ") + " "
}

func TestVariables(t *testing.T) {
	cloud, robot := mock.HetznerCloud(), mock.HetznerRobot()
	tags := map[string]string{"cluster": "prod"}
	private := map[int]string{mock.HetznerNetworkID: "10.0.0.2"}
	cloud.Add(mock.HetznerServer{Name: "vm", IPv4: "192.0.2.1", IPv6: "2001:db8::", PrivateIPs: private, Labels: tags})
	cloud.Add(mock.HetznerServer{Name: "twin"})
	for _, name := range []string{"metal", "twin", "new-id", "old-id"} {
		robot.Add(mock.HetznerServer{Name: name, IPv4: "198.51.100.1"})
	}
	url := mock.Serve(t, both(cloud, robot))

	const (
		vm    = "vm cloud present ServerFound hcloud://1 cx22 fsn1 "
		metal = "metal robot present ServerFound hrobot://1 AX41-NVMe hel1 hel1-dc2 metal,"
	)
	for name, c := range map[string]struct {
		env    variables
		config string
		want   []string
	}{
		"defaults": {want: []string{
			vm + "fsn1-dc14 vm,192.0.2.1 ", metal + "10.0.1.2,198.51.100.1 ", "unknown AmbiguousMatch",
			"new-id robot present", "old-id robot present",
		}},
		"every setting": {
			env: variables{
				"HCLOUD_NETWORK":                      "cluster",
				"HCLOUD_INSTANCES_ADDRESS_FAMILY":     "dualstack",
				"HCLOUD_INSTANCES_ZONE_LABEL_ENABLED": "false",
				"ROBOT_FORWARD_INTERNAL_IPS":          "false",
			},
			want: []string{vm + "- vm,192.0.2.1,2001:db8::1,10.0.0.2 ", metal + "198.51.100.1 "},
		},
		"files": {
			env: variables{
				"HCLOUD_TOKEN": "", "HCLOUD_TOKEN_FILE": "secret",
				"ROBOT_USER": "", "ROBOT_USER_FILE": "user",
				"ROBOT_PASSWORD": "", "ROBOT_PASSWORD_FILE": "secret",
			},
			want: []string{vm, metal},
		},
		"a value beside its file": {
			env:  variables{"HCLOUD_TOKEN_FILE": "user", "ROBOT_USER_FILE": "secret", "ROBOT_PASSWORD_FILE": "missing"},
			want: []string{vm, metal},
		},
		"durations": {
			env:  variables{"ROBOT_CACHE_TIMEOUT": "10m", "ROBOT_RATE_LIMIT_WAIT_TIME": "5m"},
			want: []string{vm, metal},
		},
		"bad duration": {env: variables{"ROBOT_CACHE_TIMEOUT": "soon"}, want: []string{"ROBOT_CACHE_TIMEOUT"}},
		"cluster tags narrow only Cloud": {
			config: "instances: {clusterTags: [cluster=prod]}",
			want:   []string{vm, metal, "twin robot present"},
		},
		"Robot is off": {
			env: variables{"ROBOT_ENABLED": ""},
			want: []string{
				"twin present ServerFound hcloud://2", "ForeignProviderID", "old-id unknown MalformedProviderID",
			},
		},
		"no token":    {env: variables{"HCLOUD_TOKEN": ""}, want: []string{"HCLOUD_TOKEN_FILE"}},
		"no password": {env: variables{"ROBOT_PASSWORD": ""}, want: []string{"ROBOT_PASSWORD_FILE"}},
		"bad family": {
			env:  variables{"HCLOUD_INSTANCES_ADDRESS_FAMILY": "both"},
			want: []string{`is "both"; use ipv4, ipv6 or dualstack`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			env := variables{
				"HCLOUD_ENDPOINT": url + "/v1",
				"HCLOUD_TOKEN":    mock.Token,
				"ROBOT_ENABLED":   "true",
				"ROBOT_USER":      mock.RobotUser,
				"ROBOT_PASSWORD":  mock.Token,
			}
			maps.Copy(env, c.env)

			got := explain(t, "robotEndpoint: "+url+"\n"+c.config, env)
			for _, want := range c.want {
				if !strings.Contains(got, want) {
					t.Errorf("want %q in:\n%s", want, got)
				}
			}
		})
	}
}

func TestVariablesWithoutEffectAreNamed(t *testing.T) {
	for variable, replacement := range map[string]string{
		"HCLOUD_METRICS_ADDRESS":      "--secure-port",
		"HCLOUD_METRICS_ENABLED":      "--secure-port",
		"HCLOUD_DEBUG":                "-v=4",
		"HCLOUD_SERVER_CACHE_MODE":    "maxStaleness",
		"HCLOUD_SERVER_CACHE_MAX_AGE": "maxStaleness",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "1")
			var log strings.Builder
			ctx := klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log))))

			_, err := Provider.NewParts(ctx, setupAt(mock.InMemoryURL, Config{}))
			must(t, err)
			got := log.String()
			namesBoth := strings.Contains(got, variable) && strings.Contains(got, replacement)
			if !namesBoth || strings.Count(got, "\n") != 1 {
				t.Errorf("want one line that names %s, and got:\n%s", replacement, got)
			}
		})
	}
}
