package digitalocean

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/digitalocean/godo"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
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
			token, err := restapi.NewSecret(mock.Token, "")
			if err != nil {
				t.Fatal(err)
			}
			b, err := newBackend(Config{Endpoint: api.URL}, token)
			if err != nil {
				t.Fatal(err)
			}
			harness := api.Harness(ids, func(name string) mock.Machine { return mock.Machine{Name: name, GPU: gpu} })
			backendtest.Run(t, b, ids, harness)
			ccmtest.ExpectStatuses(t, b, harness)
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
	mock.Expect(t, open(t, config, instances.Options{}), map[*v1.Node]string{fake.Node("web"): "throttled for 59m"})
}

func TestMatchingByIP(t *testing.T) {
	api := mock.DigitalOcean(t)
	api.Add(mock.Machine{Name: "other"})
	id := api.Add(mock.Machine{Name: "web", PublicIPv4: "192.0.2.1", PublicIPv6: "2001:db8::1"})

	byIP := instances.Options{Matchers: []mapper.Matcher{mapper.ByIP}}
	adapter := open(t, Config{Endpoint: api.URL, Token: mock.Token}, byIP)
	found := "id=" + ids.ID(id).String()
	mock.Expect(t, adapter, map[*v1.Node]string{
		fake.Node("n", fake.NodeIP("10.0.0.2")):    found,
		fake.Node("n", fake.NodeIP("192.0.2.1")):   found,
		fake.Node("n", fake.NodeIP("192.0.2.9")):   "gone",
		fake.Node("n", fake.NodeIP("2001:db8::1")): found,
	})
}

func TestANodeNamedByItsIPv4(t *testing.T) {
	api := mock.DigitalOcean(t)
	api.Add(mock.Machine{Name: "web", PublicIPv4: "192.0.2.1"})
	api.Add(mock.Machine{Name: "gpu", GPU: true})
	api.Add(mock.Machine{Name: "198.51.100.1"})
	for _, name := range []string{"in-one-vpc", "in-another-vpc"} {
		api.Add(mock.Machine{Name: name, NICs: []mock.NIC{{IPv4: []string{"10.9.0.1"}}}})
	}

	adapter := open(t, Config{Endpoint: api.URL, Token: mock.Token}, instances.Options{})
	mock.Expect(t, adapter, map[*v1.Node]string{
		fake.Node("10.0.0.1"):     "id=digitalocean://4001",
		fake.Node("192.0.2.1"):    "id=digitalocean://4001",
		fake.Node("10.0.0.2"):     "id=digitalocean://4002",
		fake.Node("198.51.100.1"): "id=digitalocean://4003",
		fake.Node("10.9.0.1"):     "2 servers match",
		fake.Node("10.0.0.99"):    "gone",

		// A kubelet cannot claim a droplet with its --node-ip.
		fake.Node("stranger", fake.NodeIP("10.0.0.1")): "gone",
	})
}

func TestOnlyANameThatIsAnIPCostsAList(t *testing.T) {
	api := mock.DigitalOcean(t)
	api.Add(mock.Machine{Name: "web"})
	lists := 0
	var o instances.Options
	o.Hooks.OnRequest = func(r mapper.Request) {
		if r.Op == mapper.OpList {
			lists++
		}
	}
	adapter := open(t, Config{Endpoint: api.URL, Token: mock.Token}, o)

	for _, name := range []string{"web", "10.0.0.1", "web", "missing"} {
		lists = 0
		adapter.Decide(t.Context(), fake.Node(name))
		if listed, want := lists > 0, name == "10.0.0.1"; listed != want {
			t.Errorf("node %s: listed is %t, want %t", name, listed, want)
		}
	}
}

func TestTheCreationTime(t *testing.T) {
	api := mock.DigitalOcean(t)
	api.Add(mock.Machine{Created: ccmtest.Created})
	token, err := restapi.NewSecret(mock.Token, "")
	if err != nil {
		t.Fatal(err)
	}
	b, err := newBackend(Config{Endpoint: api.URL}, token)
	if err != nil {
		t.Fatal(err)
	}
	ccmtest.ExpectCreated(t, b)
}
