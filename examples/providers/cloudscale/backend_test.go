package cloudscale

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

func open(t *testing.T, c Config, o instances.Options) *instances.Instances[Server] {
	t.Helper()
	adapter, err := Provider.New(t.Context(), ccm.Setup[Config]{Config: c, Options: o})
	if err != nil {
		t.Fatal(err)
	}
	return adapter
}

func TestConformance(t *testing.T) {
	api := mock.Cloudscale(t)
	b := backend{restapi.Client{Endpoint: api.URL, Token: mock.Token}}
	harness := api.Harness(ids, func(name string) mock.Machine { return mock.Machine{Name: name} })
	backendtest.Run(t, b, ids, harness)
	ccmtest.ExpectStatuses(t, b, harness)
}

func TestAnswers(t *testing.T) {
	api := mock.Cloudscale(t)
	api.Add(mock.Machine{Name: "web", PublicIPv4: "192.0.2.1", PublicIPv6: "2001:db8::1"})
	for _, status := range []string{"stopped", "paused", "rescue_stopped", "error"} {
		api.Add(mock.Machine{Name: status, Status: status})
	}
	mock.Expect(t, open(t, Config{Endpoint: api.URL, Token: mock.Token}, instances.Options{}), map[*v1.Node]string{
		fake.Node("web"): "shutdown=false id=cloudscale://1b4e28ba-2fa1-41d2-883f-000000000001 type=flex-4-2 region=rma zone=rma1 " +
			"[{Hostname web} {ExternalIP 192.0.2.1} {ExternalIP 2001:db8::1} {InternalIP 10.0.0.1}]",
		fake.Node("n", fake.ProviderID("cloudscale://1B4E28BA2FA141D2883F000000000001")): "id=cloudscale://1B4E28BA2FA141D2883F000000000001 type",
		fake.Node("stopped"): "shutdown=true", fake.Node("paused"): "shutdown=false",
		fake.Node("rescue_stopped"): "shutdown=false", fake.Node("error"): "shutdown=false",
		fake.Node("none"): "gone",
	})
	mock.Expect(t, open(t, Config{Endpoint: api.URL, Token: "wrong"}, instances.Options{}), map[*v1.Node]string{fake.Node("web"): "401"})
	mock.Expect(t, open(t, Config{Endpoint: api.URL + "/wrong", Token: mock.Token}, instances.Options{}), map[*v1.Node]string{
		fake.Node("n", fake.ProviderID("cloudscale://1b4e28ba-2fa1-41d2-883f-000000000001")): "404 page not found",
	})
}

func TestMatchingByIP(t *testing.T) {
	api := mock.Cloudscale(t)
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

func TestTheCreationTime(t *testing.T) {
	api := mock.Cloudscale(t)
	api.Add(mock.Machine{Created: ccmtest.Created})
	ccmtest.ExpectCreated(t, backend{restapi.Client{Endpoint: api.URL, Token: mock.Token}})
}
