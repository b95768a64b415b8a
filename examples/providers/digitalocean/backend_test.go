package digitalocean

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/digitalocean/godo"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/instances/ccm"
)

func open(t *testing.T, c Config, o instances.Options) *instances.Instances[godo.Droplet] {
	t.Helper()
	adapter, err := Provider.New(t.Context(), ccm.Setup[Config]{Config: c, Options: o})
	if err != nil {
		t.Fatal(err)
	}
	return adapter
}

func TestConformance(t *testing.T) {
	for name, gpu := range map[string]bool{"plain": false, "GPU": true} {
		t.Run(name, func(t *testing.T) {
			api := mock.DigitalOcean(t)
			b, err := newBackend(Config{Endpoint: api.URL, Token: mock.Token})
			if err != nil {
				t.Fatal(err)
			}
			backendtest.Run(t, b, ids, api.Harness(ids, func(name string) mock.Machine { return mock.Machine{Name: name, GPU: gpu} }))
		})
	}
}

func TestAnswers(t *testing.T) {
	api := mock.DigitalOcean(t)
	ours := map[string]string{"k8s": "prod"}
	api.Add(mock.Machine{Name: "Web", Tags: ours, PublicIPv4: "192.0.2.1", PublicIPv6: "2001:db8::1"})
	api.Add(mock.Machine{Name: "web", Tags: map[string]string{"k8s": "test"}})
	api.Add(mock.Machine{Name: "archived", Tags: ours, Status: "archive"})
	config := Config{Endpoint: api.URL, Token: mock.Token}
	for _, tag := range []string{"k8s=prod", "k8s:prod"} {
		mock.Expect(t, open(t, config, instances.Options{ClusterTags: []string{tag}}), map[*v1.Node]string{
			fake.Node("web"): "shutdown=false id=digitalocean://4001 type=s-2vcpu-4gb region=fra1 zone= " +
				"[{Hostname Web} {InternalIP 10.0.0.1} {ExternalIP 192.0.2.1} {ExternalIP 2001:db8::1}]",
			fake.Node("archived"):                               "shutdown=false",
			fake.Node("n", fake.ProviderID("digitalocean://9")): "gone",
		})
	}
	api.Break(429)
	mock.Expect(t, open(t, config, instances.Options{}), map[*v1.Node]string{fake.Node("web"): "throttled for 5m0s"})
}
