package ccm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/component-base/configz"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

type (
	setup      = ccm.Setup[settings]
	fakeMapper = mapper.Mapper[fake.Server]
	controller = ccm.Controller[settings, fake.Server]
)

// A liveCCM is the root command, running against a loopback API server with fixed Nodes.
type liveCCM struct {
	t *testing.T
	// happened receives each write to the API server, and what a provider's code reports.
	happened chan string
}

func newLiveCCM(t *testing.T) liveCCM { return liveCCM{t: t, happened: make(chan string, 1000)} }

func (l liveCCM) start(p provider, nodes []*v1.Node, args ...string) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Query().Has("sendInitialEvents"):
			// A newer client-go asks for a streamed list first, and then falls back to a plain one.
			w.WriteHeader(http.StatusBadRequest)
		case r.URL.Query().Has("watch"):
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case r.URL.Path == "/api/v1/nodes":
			fmt.Fprint(w, nodesJSON(nodes...))
		case r.Method == http.MethodGet:
			fmt.Fprint(w, "{}")
		default:
			body, _ := io.ReadAll(r.Body)
			l.happened <- fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, body)
			fmt.Fprint(w, "{}")
		}
	}))
	l.t.Cleanup(api.Close)

	// Upstream configures logging on each run, and allows only one by default.
	logsapi.ReapplyHandling = logsapi.ReapplyHandlingIgnoreUnchanged
	// It also registers its config, and newer versions refuse to do that twice.
	configz.Delete("cloudcontrollermanager.config.k8s.io")

	args = append(args, "--master", api.URL, "--secure-port=0", "--leader-elect=false")
	stopped := make(chan error)
	go func() {
		_, err := run(l.t, p, args...)
		l.happened <- fmt.Sprint("the CCM stopped: ", err)
		stopped <- err
	}()
	l.t.Cleanup(func() {
		if err := <-stopped; err != nil {
			l.t.Error(err)
		}
	})
}

// expect waits until each of the texts has been part of something that happened.
func (l liveCCM) expect(texts ...string) {
	l.t.Helper()
	var log string
	for _, text := range texts {
		for !strings.Contains(log, text) {
			select {
			case line := <-l.happened:
				log += line + "\n"
			case <-time.After(time.Minute):
				l.t.Fatalf("no %q in:\n%s", text, log)
			}
		}
	}
}

// routeTable has one stale route, and reports what the route controller does.
type routeTable struct {
	servers  *fakeMapper
	happened chan<- string
}

func (r routeTable) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {
	r.happened <- "routes initialized"
}

func (routeTable) ListRoutes(context.Context, string) ([]*cloudprovider.Route, error) {
	return []*cloudprovider.Route{{TargetNode: "left", DestinationCIDR: "10.244.9.0/24"}}, nil
}

func (r routeTable) CreateRoute(ctx context.Context, cluster, _ string, route *cloudprovider.Route) error {
	server, err := r.servers.ForNode(ctx, fake.Node(string(route.TargetNode)))
	r.happened <- fmt.Sprintf("%s routes %s to %s", cluster, route.DestinationCIDR, server.ID)
	return err
}

func (r routeTable) DeleteRoute(_ context.Context, cluster string, route *cloudprovider.Route) error {
	r.happened <- fmt.Sprintf("%s drops %s", cluster, route.DestinationCIDR)
	return nil
}

func TestRoutesAndAProvidersControllerRun(t *testing.T) {
	live := newLiveCCM(t)
	var greeting string

	p := over(newCloud())
	p.Flags = func(flags *pflag.FlagSet) { flags.StringVar(&greeting, "greeting", "", "What to say.") }
	p.NewRoutes = func(_ context.Context, _ setup, servers *fakeMapper) (cloudprovider.Routes, error) {
		return routeTable{servers, live.happened}, nil
	}
	greet := func(ctx context.Context, s setup, servers *fakeMapper, cluster ccm.Cluster) error {
		_, err := cluster.Informers.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) {
				node := object.(*v1.Node)
				server, _ := servers.ForNode(ctx, node)
				s.Recorder.Eventf(node, v1.EventTypeNormal, "Greeted", "%s %s in %s %s",
					greeting, server.Raw.Type, s.ClusterName, s.ClusterCIDRs)
			},
		})
		live.happened <- "connected as " + cluster.Config.UserAgent
		return err
	}
	p.Controllers = map[string]controller{
		"greeter": greet,
		"unwanted": func(context.Context, setup, *fakeMapper, ccm.Cluster) error {
			t.Error("a controller ran that --controllers leaves out")
			return nil
		},
	}

	node := old("up", ready)
	node.Spec.PodCIDRs = []string{"10.244.1.0/24"}
	live.start(p, []*v1.Node{node},
		"--controllers=route,greeter", "--greeting=hello", "--cluster-name=prod", "--cluster-cidr=10.244.0.0/16")
	live.expect(
		"routes initialized",
		"prod routes 10.244.1.0/24 to fake://up",
		"prod drops 10.244.9.0/24",
		"RouteCreated",
		"/greeter",
		"hello small in prod [10.244.0.0/16]",
	)
}

func TestRoutesNeedAClusterCIDRUnlessTheyAreOff(t *testing.T) {
	p := over(newCloud())
	p.NewRoutes = func(context.Context, setup, *fakeMapper) (cloudprovider.Routes, error) { return routeTable{}, nil }
	startUp := func(p provider, flag string) error {
		command, err := p.Command()
		if err != nil {
			t.Fatal(err)
		}
		command.SetContext(t.Context())
		return errors.Join(command.ParseFlags([]string{flag}), command.PreRunE(command, nil))
	}

	for flag, want := range map[string]string{
		"--controllers=*":                        "give --cluster-cidr",
		"--cluster-cidr=10.0.0.0":                `--cluster-cidr: "10.0.0.0" is no network`,
		"--cluster-cidr=10.0.0.0/8,fd00::/48":    "<nil>",
		"--configure-cloud-routes=false":         "<nil>",
		"--controllers=*,-route":                 "<nil>",
		"--controllers=*,-node-route-controller": "<nil>",
	} {
		mentions(t, flag+": "+fmt.Sprint(startUp(p, flag)), want)
	}
	if err := startUp(over(newCloud()), "--cluster-cidr=unused"); err != nil {
		t.Errorf("a CCM without routes stopped: %v", err)
	}
}

func TestAProvidersNamesMustBeFree(t *testing.T) {
	idle := func(context.Context, setup, *fakeMapper, ccm.Cluster) error { return nil }
	for name, want := range map[string]string{"route": "Kubernetes' own", "-x": "a name like"} {
		p := over(newCloud())
		p.Controllers = map[string]controller{name: idle}
		_, err := p.Command()
		mentions(t, fmt.Sprint(err), want)
	}

	for _, name := range []string{"leader-elect", "instances-config", "wait"} {
		p := over(newCloud())
		p.Flags = func(flags *pflag.FlagSet) { flags.Bool(name, false, "") }
		_, err := p.Command()
		mentions(t, fmt.Sprint(err), "has the flag --"+name+" already")
	}
}

func TestEveryCommandReadsBothConfigFiles(t *testing.T) {
	var site string
	p := provider{
		Name:  "fake",
		Flags: func(flags *pflag.FlagSet) { flags.StringVar(&site, "site", "", "") },
		DecodeConfig: func(data []byte) (settings, error) {
			rest, ok := strings.CutPrefix(string(data), "[Global]")
			if !ok {
				return settings{}, errors.ErrUnsupported
			}
			_, project, ok := strings.Cut(rest, "=")
			if !ok {
				return settings{}, errors.New("no project")
			}
			return settings{Project: project}, nil
		},
		New: func(_ context.Context, s setup) (*instances.Instances[fake.Server], error) {
			s.Recorder.Event(fake.Node("n"), v1.EventTypeNormal, "Opened", "")
			return nil, fmt.Errorf("got <%s> %s in %s/%s", s.Config.Project, s.Options.ClusterTags, site, s.ClusterName)
		},
	}

	const tags, groups = "instances: {clusterTags: [a]}\n", "nodeGroups: {tag: pool}\n"
	for _, c := range []struct{ cloud, own, want string }{
		{"[Global]\nproject=p", tags, "got <p> [a] in lab/kubernetes"},
		{"\ufeff[Global]\nproject=p", "", "got <p> []"},
		{"[Global]", "", "cloud.conf: no project"},
		{"project: q\n" + tags, "", "got <q> [a]"},
		{"project: q\n" + groups, tags, "got <q> [a]"},
		{"", tags, "got <> [a]"},
		{tags, tags, "the section instances is in both --cloud-config"},
		{groups, groups, "the section nodeGroups is in both --cloud-config"},
		{"", "project: q", `own.yaml:1: unknown key "project"; the keys here are instances, nodeGroups`},
		{"", "instances: {matchers: [x]}", "own.yaml: instances.matchers"},
	} {
		args := []string{"--site=lab"}
		if c.cloud != "" {
			args = append(args, "--cloud-config", write(t, "cloud.conf", c.cloud))
		}
		if c.own != "" {
			args = append(args, "--instances-config", write(t, "own.yaml", c.own))
		}
		for _, command := range [][]string{nil, {"explain"}, {"validate"}} {
			_, err := run(t, p, append(command, args...)...)
			mentions(t, fmt.Sprint(command, err), c.want)
		}
	}
}

func TestTagsApplyAfterAProvidersDecoder(t *testing.T) {
	p := ccm.Provider[secretConfig, int]{
		Name:         "test",
		DecodeConfig: func(data []byte) (secretConfig, error) { return secretConfig{Token: string(data)}, nil },
		New: func(_ context.Context, s ccm.Setup[secretConfig]) (*instances.Instances[int], error) {
			return nil, fmt.Errorf("got <%s>", s.Config.Token)
		},
	}

	for _, c := range []struct{ file, variable, want string }{
		{"a", "", "got <a>"},
		{"a", "b", "got <b>"},
		{"", "", "token: it is missing"},
	} {
		t.Setenv("TEST_SECRET", c.variable)
		command, err := p.Command()
		if err != nil {
			t.Fatal(err)
		}
		command.SetArgs([]string{"--cloud-config", write(t, "cloud.conf", c.file)})
		mentions(t, fmt.Sprint(command.ExecuteContext(t.Context())), c.want)
	}
}
