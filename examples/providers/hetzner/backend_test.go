package hetzner

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setupAt adds the mocks' credentials to a config, and puts both APIs at url.
func setupAt(url string, c Config) ccm.Setup[Config] {
	c.Endpoint = url + "/v1"
	c.Token = mock.Token
	c.RobotEnabled = true
	c.RobotEndpoint = url
	c.RobotUser = mock.RobotUser
	if c.RobotPasswordFile == "" {
		c.RobotPassword = mock.Token
	}
	return ccm.Setup[Config]{Config: c}
}

func cloudOn(t *testing.T, api http.Handler, c Config) cloud {
	t.Helper()
	backend, err := newCloud(setupAt(mock.Serve(t, api), c), http.DefaultTransport)
	must(t, err)
	return backend
}

func robotOn(t *testing.T, api http.Handler, c Config) robot {
	t.Helper()
	backend, err := newRobot(setupAt(mock.Serve(t, api), c), http.DefaultTransport)
	must(t, err)
	return backend
}

func TestCloudConformance(t *testing.T) {
	api := mock.HetznerCloud()
	harness := api.Harness(cloudIDs)
	harness.Capabilities = instances.Capabilities{ServerLister: true}
	backend := cloudOn(t, api, Config{Network: mock.HetznerNetworkName})
	backendtest.Run(t, backend, cloudIDs, harness)
	ccmtest.ExpectStatuses(t, backend, harness)
}

func TestRobotConformance(t *testing.T) {
	api := mock.HetznerRobot()
	harness := api.Harness(robotIDs)
	harness.Capabilities = instances.Capabilities{ServerLister: true, ReplacementChecker: true, PowerStateReader: true}
	harness.Reuse = func(_ context.Context, id providerid.ID, name string) error {
		return api.Rename(int(id.Int()), name)
	}

	// A refused password is not tried again for minutes, so a 401 ends with a new one.
	password := mock.Token
	path, store := ccmtest.SecretFile(t, password)
	harness.Break = func(status int) func() {
		restore := api.Break(status)
		return func() {
			restore()
			if status == http.StatusUnauthorized {
				password += "+"
				api.Rotate(password)
				store(password)
			}
		}
	}

	backend := robotOn(t, api, Config{RobotPasswordFile: path})
	backendtest.Run(t, backend, robotIDs, harness)
	ccmtest.ExpectStatuses(t, backend, harness)
}

func TestCloudMetadata(t *testing.T) {
	api := mock.HetznerCloud()
	private := map[int]string{1: "10.9.0.2", mock.HetznerNetworkID: "10.0.0.2"}
	api.Add(mock.HetznerServer{Name: "web", IPv4: "192.0.2.1", IPv6: "2001:db8:0:7::", PrivateIPs: private})
	api.Add(mock.HetznerServer{Name: "private", Location: "new1", Status: "off", PrivateIPs: private})
	api.Add(mock.HetznerServer{Name: "leaving", Status: "deleting", Location: "ash"})

	const web = "shutdown=false id=hcloud://1 type=cx22 region=fsn1 zone=fsn1-dc14 [{Hostname web} "
	const label = "] map[instance.hetzner.cloud/provided-by:cloud]"
	for _, c := range []struct {
		config Config
		node   *v1.Node
		want   string
	}{
		{Config{}, fake.Node("web"), web + "{ExternalIP 192.0.2.1}" + label},
		{Config{Network: "4711"}, fake.Node("web"), web + "{ExternalIP 192.0.2.1} {InternalIP 10.0.0.2}" + label},
		{
			Config{Network: "cluster", AddressFamily: "ipv6"}, fake.Node("web"),
			web + "{ExternalIP 2001:db8:0:7::1} {InternalIP 10.0.0.2}" + label,
		},
		{
			Config{AddressFamily: "dualstack"}, fake.Node("renamed", fake.ProviderID("hcloud://1")),
			web + "{ExternalIP 192.0.2.1} {ExternalIP 2001:db8:0:7::1}" + label,
		},
		{
			Config{Network: "cluster", AddressFamily: "dualstack"}, fake.Node("private"),
			"shutdown=true id=hcloud://2 type=cx22 region=new1 zone=new1 [{Hostname private} {InternalIP 10.0.0.2}]",
		},
		{Config{ZoneLabel: new(false)}, fake.Node("web"), "region=fsn1 zone= ["},
		{
			Config{}, fake.Node("leaving", fake.ProviderID("hcloud://3")),
			"shutdown=false id=hcloud://3 type=cx22 region=ash zone=ash-dc1",
		},
		{Config{Network: "typo"}, fake.Node("web"), `no network "typo"; correct HCLOUD_NETWORK`},
		{Config{}, fake.Node("web", fake.ProviderID("hcloud://9")), "gone"},
	} {
		adapter, err := instances.New(cloudOn(t, api, c.config), cloudIDs, instances.Options{})
		must(t, err)
		mock.Expect(t, adapter, map[*v1.Node]string{c.node: c.want})
	}
}

func TestRobotMetadata(t *testing.T) {
	api := mock.HetznerRobot()
	api.Add(mock.HetznerServer{Name: "db", Type: "Dell PowerEdge™ R640", IPv4: "192.0.2.1", IPv6: "2001:db8:0:7::"})
	api.Add(mock.HetznerServer{Name: "off", Status: "shut off", IPv4: "192.0.2.2"})
	api.Add(mock.HetznerServer{Name: "tower", Status: "not supported"})
	api.Add(mock.HetznerServer{Name: "no-reset", Status: mock.RobotNoReset})

	withInternalIPs := fake.Node("db", func(node *v1.Node) {
		for _, ip := range []string{"192.0.2.1", "10.0.1.2", "fd00::2"} {
			node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip})
		}
	})

	const db = "shutdown=false id=hrobot://1 type=Dell-PowerEdge-R640 region=hel1 zone=hel1-dc2 [{Hostname db} "
	const label = "] map[instance.hetzner.cloud/provided-by:robot]"
	dualStack := Config{AddressFamily: "dualstack"}
	for _, c := range []struct {
		config Config
		node   *v1.Node
		want   string
	}{
		{Config{}, fake.Node("db"), db + "{ExternalIP 192.0.2.1}" + label},
		{Config{AddressFamily: "ipv6"}, fake.Node("db"), db + "{ExternalIP 2001:db8:0:7::1}" + label},
		{dualStack, fake.Node("db"), db + "{ExternalIP 2001:db8:0:7::1} {ExternalIP 192.0.2.1}" + label},
		{Config{}, withInternalIPs, db + "{ExternalIP 192.0.2.1} {InternalIP 10.0.1.2}" + label},
		{Config{RobotForwardInternalIPs: new(false)}, withInternalIPs, db + "{ExternalIP 192.0.2.1}" + label},
		{
			dualStack, fake.Node("off"),
			"shutdown=true id=hrobot://2 type=AX41-NVMe region=hel1 zone=hel1-dc2 " +
				"[{Hostname off} {ExternalIP 192.0.2.2}]",
		},
		{Config{}, fake.Node("tower"), "shutdown=false id=hrobot://3"},
		{Config{}, fake.Node("no-reset"), "shutdown=false id=hrobot://4"},
		{Config{}, fake.Node("db", fake.ProviderID("hcloud://bm-1")), "id=hcloud://bm-1 type=Dell"},
		{Config{}, fake.Node("predecessor", fake.ProviderID("hrobot://1")), "gone"},
		{Config{}, fake.Node("db", fake.ProviderID("hrobot://9")), "gone"},
	} {
		adapter, err := instances.New(robotOn(t, api, c.config), robotIDs, instances.Options{})
		must(t, err)
		mock.Expect(t, adapter, map[*v1.Node]string{c.node: c.want})
	}
}

func TestMatchingByIP(t *testing.T) {
	byIP := instances.Options{Matchers: []mapper.Matcher{mapper.ByIP}}
	web := mock.HetznerServer{
		Name:       "web",
		IPv4:       "192.0.2.1",
		IPv6:       "2001:db8:0:7::",
		PrivateIPs: map[int]string{mock.HetznerNetworkID: "10.0.0.2"},
	}
	cloudAPI, robotAPI := mock.HetznerCloud(), mock.HetznerRobot()
	for _, api := range []*mock.HetznerAPI{cloudAPI, robotAPI} {
		api.Add(mock.HetznerServer{Name: "other", IPv4: "192.0.2.2"})
		api.Add(web)
	}

	config := Config{AddressFamily: "dualstack", Network: mock.HetznerNetworkName}
	cloudAdapter, err := instances.New(cloudOn(t, cloudAPI, config), cloudIDs, byIP)
	must(t, err)
	mock.Expect(t, cloudAdapter, map[*v1.Node]string{
		fake.Node("n", fake.NodeIP("192.0.2.1")):       "id=hcloud://2",
		fake.Node("n", fake.NodeIP("2001:db8:0:7::1")): "id=hcloud://2",
		fake.Node("n", fake.NodeIP("10.0.0.2")):        "id=hcloud://2",
		fake.Node("n", fake.NodeIP("10.0.0.3")):        "gone",
	})

	robotAdapter, err := instances.New(robotOn(t, robotAPI, config), robotIDs, byIP)
	must(t, err)
	mock.Expect(t, robotAdapter, map[*v1.Node]string{
		fake.Node("web", fake.NodeIP("192.0.2.1")):       "id=hrobot://2",
		fake.Node("web", fake.NodeIP("2001:db8:0:7::1")): "id=hrobot://2",
		fake.Node("web", fake.NodeIP("192.0.2.9")):       "gone",
	})
}

func TestAnEmptyRobotAccountHasAnEmptyList(t *testing.T) {
	servers, next, err := robotOn(t, mock.HetznerRobot(), Config{}).List(t.Context(), mapper.ListOptions{})
	if len(servers) != 0 || next != "" || err != nil {
		t.Errorf("got %v, %q, %v", servers, next, err)
	}
}

func TestAProxysNotFoundIsNotAbsence(t *testing.T) {
	for contentType, body := range map[string]string{
		"text/html":        "<h1>Not Found</h1>",
		"application/json": `{"message": "no route matched"}`,
	} {
		proxy := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, body)
		})
		cloud, robot := cloudOn(t, proxy, Config{}), robotOn(t, proxy, Config{})

		errs := map[string]error{}
		_, errs["Cloud's server"] = cloud.LookupByID(t.Context(), cloudIDs.ID("1"))
		_, _, errs["Cloud's list"] = cloud.List(t.Context(), mapper.ListOptions{})
		_, errs["Robot's server"] = robot.LookupByID(t.Context(), robotIDs.ID("1"))
		_, _, errs["Robot's list"] = robot.List(t.Context(), mapper.ListOptions{})
		for read, err := range errs {
			if errors.Is(err, mapper.ErrNotFound) || ccmtest.StatusOf(err) != http.StatusNotFound {
				t.Errorf("%s, as %s: got %v, want a failure with the status", read, contentType, err)
			}
		}
	}
}

func TestAThrottledCloudGetsOneRequestAndNoPause(t *testing.T) {
	api := mock.HetznerCloud()
	api.Break(http.StatusTooManyRequests)

	_, err := cloudOn(t, api, Config{}).LookupByID(t.Context(), cloudIDs.ID("1"))
	if err == nil || !strings.HasPrefix(err.Error(), "throttled: ") || len(api.Arrivals()) != 1 {
		t.Errorf("got %v after %d requests", err, len(api.Arrivals()))
	}
}

func TestCloudsCreationTime(t *testing.T) {
	api := mock.HetznerCloud()
	api.Add(mock.HetznerServer{Created: ccmtest.Created})
	ccmtest.ExpectCreated(t, cloudOn(t, api, Config{}))
}
