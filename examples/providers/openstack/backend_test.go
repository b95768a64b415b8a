package openstack

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cloudConf is a file that logs in to the mock at url.
func cloudConf(url string) string {
	return fmt.Sprintf(`[Global]
auth-url = %s/identity/v3
region = %s
application-credential-id = %s
application-credential-secret = %s
`, url, mock.OpenStackRegion, mock.OpenStackCredentialID, mock.Token)
}

// inMemory returns a client of api, and its config. more follows the keys of [Global].
func inMemory(t *testing.T, api http.Handler, more string) (*client, Config) {
	t.Helper()
	config, err := decodeConfig([]byte(cloudConf(mock.InMemoryURL) + more))
	must(t, err)

	c, err := newClient(ccm.Setup[Config]{Config: config})
	must(t, err)
	c.transport = mock.InMemory{Handler: api}
	return c, config
}

func open(t *testing.T, api http.Handler, more string, o instances.Options) *instances.Instances[*Server] {
	t.Helper()
	c, config := inMemory(t, api, more)
	adapter, err := newAdapter(c, config, o)
	must(t, err)
	return adapter
}

func TestConformance(t *testing.T) {
	for name, regional := range map[string]bool{"plain": false, "regional": true} {
		t.Run(name, func(t *testing.T) {
			api := mock.OpenStack()
			config, err := decodeConfig([]byte(cloudConf(mock.Serve(t, api))))
			must(t, err)
			c, err := newClient(ccm.Setup[Config]{Config: config})
			must(t, err)
			ids, err := newIDs(mock.OpenStackRegion, regional)
			must(t, err)

			backend, harness := newBackend(c, ids, Networking{}), api.Harness(ids)
			backendtest.Run(t, backend, ids, harness)
			ccmtest.ExpectStatuses(t, backend, harness)
		})
	}
}

func TestStateAndLabels(t *testing.T) {
	api := mock.OpenStack()
	want := map[*v1.Node]string{}
	for i, c := range []struct {
		server mock.OpenStackServer
		want   string
	}{
		{mock.OpenStackServer{}, "type=m1.small region=RegionOne zone=nova [{InternalIP 10.0.0.1}] map[]"},
		{mock.OpenStackServer{HostID: "29d3c8"}, "map[]"},
		{mock.OpenStackServer{Zone: strings.Repeat("z", 64)}, "zone=" + strings.Repeat("z", 63) + " ["},
		{mock.OpenStackServer{Zone: strings.Repeat("z", 62) + " 1"}, "zone=" + strings.Repeat("z", 62) + " ["},
		{mock.OpenStackServer{Flavor: "4"}, "type=4 "},
		{mock.OpenStackServer{Zone: "_Rack 7: (east)"}, "zone=Rack-7-east ["},
		{mock.OpenStackServer{Status: "SHUTOFF"}, "shutdown=true"},
		{mock.OpenStackServer{Status: "PAUSED"}, "shutdown=false"},
		{mock.OpenStackServer{Status: "SUSPENDED"}, "shutdown=false"},
		{mock.OpenStackServer{Status: "SHELVED_OFFLOADED"}, "shutdown=false"},
		{mock.OpenStackServer{Status: "SOFT_DELETED"}, "shutdown=false"},
	} {
		c.server.Name = fmt.Sprint("n", i)
		api.Add(c.server)
		want[fake.Node(c.server.Name)] = c.want
	}
	mock.Expect(t, open(t, api, "", instances.Options{}), want)
}

func TestANodeThatHasTheHostLabelKeepsIt(t *testing.T) {
	const label = "topology.openstack.org/host-id"
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{Name: "web", HostID: "29d3c8"})
	node := fake.Node("web", func(node *v1.Node) { node.Labels = map[string]string{label: "earlier"} })
	mock.Expect(t, open(t, api, "", instances.Options{}), map[*v1.Node]string{node: "map[" + label + ":29d3c8]"})
}

func TestProviderIDs(t *testing.T) {
	api := mock.OpenStack()
	id := api.Add(mock.OpenStackServer{Name: "web"})

	for regional, written := range map[string]string{
		"":     "openstack:///" + id,
		"1":    "openstack:///" + id,
		"true": "openstack://RegionOne/" + id,
	} {
		c, config := inMemory(t, api, "")
		config.Regional = regional
		adapter, err := newAdapter(c, config, instances.Options{})
		must(t, err)

		want := map[*v1.Node]string{fake.Node("web"): "id=" + written + " "}
		for _, prefix := range []string{"openstack:///", "openstack://RegionOne/", "/"} {
			want[fake.Node("n", fake.ProviderID(prefix+id))] = "id=" + prefix + id + " type=m1.small"
		}
		mock.Expect(t, adapter, want)

		elsewhere := fake.Node("n", fake.ProviderID("openstack://RegionTwo/00000000-0000-0000-0000-000000000001"))
		if got := adapter.Decide(t.Context(), elsewhere); got.Reason != instances.ReasonForeignProviderID {
			t.Errorf("a node of another region: got %+v", got)
		}
	}
}

func TestAddresses(t *testing.T) {
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{
		Name:       "web",
		AccessIPv4: "192.0.2.1",
		AccessIPv6: "2001:db8::1",
		Metadata:   map[string]string{"hostname": "web.example"},
		Ports: []mock.OpenStackPort{
			{Network: "private", FixedIPs: []string{"10.0.0.1", "fd00::1"}, FloatingIP: "198.51.100.1"},
			{Network: "down", FixedIPs: []string{"10.1.0.1"}, Down: true},
			{Network: "backup", FixedIPs: []string{"10.2.0.1"}, Subports: []mock.OpenStackPort{
				{Network: "vlan", FixedIPs: []string{"10.3.0.1"}},
			}},
		},
	})

	const access = "{ExternalIP 192.0.2.1} {ExternalIP 2001:db8::1} {Hostname web.example} "
	for settings, want := range map[string]string{
		"": "[{InternalIP 10.0.0.1} {InternalIP fd00::1} {InternalIP 10.2.0.1} " + access +
			"{InternalIP 10.1.0.1} {ExternalIP 198.51.100.1} {InternalIP 10.3.0.1}]",

		"public-network-name = backup\npublic-network-name = vlan": "[{InternalIP 10.0.0.1} {InternalIP fd00::1} " +
			access + "{ExternalIP 10.2.0.1} {InternalIP 10.1.0.1} {ExternalIP 198.51.100.1} {ExternalIP 10.3.0.1}]",

		"internal-network-name = backup": "[{InternalIP 10.2.0.1} " + access + "{ExternalIP 198.51.100.1}]",

		"internal-network-name = private\nipv6-support-disabled = true": "[{InternalIP 10.0.0.1} " +
			"{ExternalIP 192.0.2.1} {Hostname web.example} {ExternalIP 198.51.100.1}]",

		"address-sort-order = 10.3.0.9/16, typo,10.2.0.0/16": "[{InternalIP 10.3.0.1} {InternalIP 10.2.0.1} " +
			"{InternalIP 10.0.0.1} {InternalIP fd00::1} ",

		"address-sort-order = 10.0.0.0/8": "[{InternalIP 10.0.0.1} {InternalIP 10.1.0.1} {InternalIP 10.2.0.1} " +
			"{InternalIP 10.3.0.1} {InternalIP fd00::1} " + access + "{ExternalIP 198.51.100.1}]",
	} {
		adapter := open(t, api, "[Networking]\n"+settings, instances.Options{})
		mock.Expect(t, adapter, map[*v1.Node]string{fake.Node("web"): want})
	}
}

func TestMatchingByIP(t *testing.T) {
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{Name: "other"})
	id := api.Add(mock.OpenStackServer{
		Name:       "web",
		AccessIPv4: "192.0.2.1",
		Ports:      []mock.OpenStackPort{{Network: "private", FixedIPs: []string{"10.7.0.1"}, FloatingIP: "198.51.100.1"}},
	})

	adapter := open(t, api, "", instances.Options{Matchers: []mapper.Matcher{mapper.ByIP}})
	found := "id=openstack:///" + id
	mock.Expect(t, adapter, map[*v1.Node]string{
		fake.Node("n", fake.NodeIP("10.7.0.1")):     found,
		fake.Node("n", fake.NodeIP("192.0.2.1")):    found,
		fake.Node("n", fake.NodeIP("198.51.100.1")): found,
		fake.Node("n", fake.NodeIP("10.7.0.2")):     "gone",
	})
}

func TestOnlyNovasNotFoundIsAbsence(t *testing.T) {
	api := mock.OpenStack()
	id := api.Add(mock.OpenStackServer{Name: "web"})
	node := fake.Node("web", fake.ProviderID("openstack:///"+id))

	for _, path := range []string{"/identity/", "/compute/"} {
		for contentType, body := range map[string]string{
			"text/html":        "<h1>Not Found</h1>",
			"application/json": `{"error": {"code": 404, "message": "no route matched"}}`,
		} {
			proxy := http.NewServeMux()
			proxy.Handle("/", api)
			proxy.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", contentType)
				w.WriteHeader(http.StatusNotFound)
				_, _ = io.WriteString(w, body)
			})

			_, err := open(t, proxy, "", instances.Options{}).Mapper().ForNode(t.Context(), node)
			if errors.Is(err, mapper.ErrNotFound) || ccmtest.StatusOf(err) != http.StatusNotFound {
				t.Errorf("%s, as %s: got %v, want a failure with the status", path, contentType, err)
			}
		}
	}
}

func TestLoginIsLazyAndRepeatedAfterExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := mock.OpenStack()
		id := api.Add(mock.OpenStackServer{Name: "web"})
		node := fake.Node("web", fake.ProviderID("openstack:///"+id))
		adapter := open(t, api, "", instances.Options{})
		expect := func(summary string, logins int) {
			t.Helper()
			mock.Expect(t, adapter, map[*v1.Node]string{node: summary})
			if got := len(api.Keystone.Arrivals()); got != logins {
				t.Fatalf("Keystone got %d requests, want %d", got, logins)
			}
		}

		restore := api.Keystone.Break(http.StatusTooManyRequests)
		expect("logging in to Keystone: throttled for 1m0s", 1)
		restore()

		time.Sleep(2 * time.Minute)
		expect("type=m1.small", 2)

		time.Sleep(time.Hour)
		expect("type=m1.small", 3)

		// The 404 that follows a new login is absence too.
		time.Sleep(time.Hour)
		must(t, api.Delete(id))
		expect("gone", 4)
	})
}

func TestTheCreationTime(t *testing.T) {
	api := mock.OpenStack()
	api.Add(mock.OpenStackServer{Created: ccmtest.Created})
	c, _ := inMemory(t, api, "")
	ids, err := newIDs(mock.OpenStackRegion, false)
	must(t, err)
	ccmtest.ExpectCreated(t, newBackend(c, ids, Networking{}))
}
