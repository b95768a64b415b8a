package equinix

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
)

func open(t *testing.T, c Config, o instances.Options) *instances.Instances[Device] {
	t.Helper()
	adapter, err := Provider.New(t.Context(), ccm.Setup[Config]{Config: c, Options: o})
	if err != nil {
		t.Fatal(err)
	}
	return adapter
}

func TestConformance(t *testing.T) {
	api := mock.Equinix(t)
	token, err := restapi.NewSecret(mock.Token, "")
	if err != nil {
		t.Fatal(err)
	}
	b := newBackend(Config{Endpoint: api.URL, Project: mock.Project}, token)
	harness := api.Harness(ids, func(name string) mock.Machine { return mock.Machine{Name: name} })
	backendtest.Run(t, b, ids, harness)
	ccmtest.ExpectStatuses(t, b, harness)
}

func TestAnswers(t *testing.T) {
	api := mock.Equinix(t)
	id := api.Add(mock.Machine{Name: "node-1", PublicIPv4: "192.0.2.1", PublicIPv6: "2001:db8::1"})
	api.Add(mock.Machine{Name: "node-10"})
	failed := api.Add(mock.Machine{Name: "failed", Forbidden: true})
	deleted := api.Add(mock.Machine{Name: "deleted", Status: "deleted"})
	config := Config{Endpoint: api.URL, Token: mock.Token, Project: mock.Project}
	mock.Expect(t, open(t, config, instances.Options{}), map[*v1.Node]string{
		fake.Node("node-1", fake.NodeIP("172.16.0.5")): "shutdown=false id=equinixmetal://" + id + " type=c3.small.x86 region=da zone= " +
			"[{Hostname node-1} {InternalIP 172.16.0.5} {ExternalIP 192.0.2.1} {InternalIP 10.0.0.1}]",
		fake.Node("n", fake.ProviderID("packet://"+id)): "id=packet://" + id,
		fake.Node("n", fake.ProviderID(id)):             "id=" + id,
		fake.Node("n", fake.ProviderID(failed)):         "403 Forbidden",
		fake.Node("n", fake.ProviderID(deleted)):        "gone",
		fake.Node("node"):                               "gone",
	})
	config.FacilityAsZone = true
	mock.Expect(t, open(t, config, instances.Options{}), map[*v1.Node]string{fake.Node("node-1"): "region=da zone=da11"})
	config.Project = "unknown"
	mock.Expect(t, open(t, config, instances.Options{}), map[*v1.Node]string{fake.Node("node-1"): "404 Not Found"})
	api.Break(429)
	mock.Expect(t, open(t, config, instances.Options{}), map[*v1.Node]string{fake.Node("node-1"): "throttled for 7s"})
}

func TestMatchingByIP(t *testing.T) {
	api := mock.Equinix(t)
	api.Add(mock.Machine{Name: "other"})
	id := api.Add(mock.Machine{Name: "web", PublicIPv4: "192.0.2.1", PublicIPv6: "2001:db8::1"})

	byIP := instances.Options{Matchers: []mapper.Matcher{mapper.ByIP}}
	adapter := open(t, Config{Endpoint: api.URL, Token: mock.Token, Project: mock.Project}, byIP)
	found := "id=" + ids.ID(id).String()
	mock.Expect(t, adapter, map[*v1.Node]string{
		fake.Node("n", fake.NodeIP("10.0.0.2")):    found,
		fake.Node("n", fake.NodeIP("192.0.2.1")):   found,
		fake.Node("n", fake.NodeIP("192.0.2.9")):   "gone",
		fake.Node("n", fake.NodeIP("2001:db8::1")): found,
	})
}

func TestTheCreationTime(t *testing.T) {
	api := mock.Equinix(t)
	api.Add(mock.Machine{Created: ccmtest.Created})
	token, err := restapi.NewSecret(mock.Token, "")
	if err != nil {
		t.Fatal(err)
	}
	ccmtest.ExpectCreated(t, newBackend(Config{Endpoint: api.URL, Project: mock.Project}, token))
}
