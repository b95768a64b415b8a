package docs_test

// The code of the guides, over the backend in acme_test.go.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	clientfake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/docs/internal/acme"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/instances/observe"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func TestConformance(t *testing.T) {
	api := acme.NewClient("token") // of a mock, or of a real account
	backendtest.Run(t, backend{api}, ids, backendtest.Harness{
		Create: func(_ context.Context, name string) (providerid.ID, error) { return ids.ID(api.Create(name)), nil },
		Delete: func(_ context.Context, id providerid.ID) error { return api.Delete(id.Value()) },
		Stop:   func(_ context.Context, id providerid.ID) error { return api.SetPower(id.Value(), "off") },
		Start:  func(_ context.Context, id providerid.ID) error { return api.SetPower(id.Value(), "on") },
		Break: func(status int) (restore func()) {
			api.FailWith(status)
			return func() { api.FailWith(0) }
		},
		MissingID:    ids.ID("vm-0000"),
		PageSize:     2,
		Capabilities: instances.Capabilities{ServerLister: true},
	})
}

func TestTheGuidesCCMExplainsANode(t *testing.T) {
	nodes := filepath.Join(t.TempDir(), "nodes.yaml")
	const node = `
kind: Node
metadata: {name: worker-1}
spec: {providerID: acme://vm-0000}
`
	if err := os.WriteFile(nodes, []byte(node), 0o600); err != nil {
		t.Fatal(err)
	}
	explain := func() (string, error) {
		command, err := provider.Command()
		if err != nil {
			return "", err
		}
		var out strings.Builder
		command.SetOut(&out)
		command.SetArgs([]string{"explain", "--nodes", nodes, "-o", "json"})
		err = command.ExecuteContext(t.Context())
		return out.String(), err
	}

	t.Setenv("ACME_TOKEN", "")
	const noToken = "no --cloud-config given: token: it is missing or empty; " +
		"pass --cloud-config FILE with this key, or set the environment variable ACME_TOKEN"
	if _, err := explain(); fmt.Sprint(err) != noToken {
		t.Errorf("without a token: got %v, want %s", err, noToken)
	}

	t.Setenv("ACME_TOKEN", "token")
	type row struct{ Node, Verdict, Reason string }
	var got []row
	out, err := explain()
	if err := errors.Join(err, json.Unmarshal([]byte(out), &got)); err != nil {
		t.Fatal(err)
	}
	if want := []row{{"worker-1", "gone", "ServerNotFound"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

type cloud struct {
	instances *instances.Instances[*acme.VM]
}

func newCloud(api *acme.Client, recorder record.EventRecorder) (*cloud, error) {
	hooks := observe.WithEvents(observe.WithMetrics(instances.Hooks{}), recorder)
	adapter, err := instances.New(backend{api}, ids, instances.Options{Hooks: hooks})
	return &cloud{instances: adapter}, err
}

func (c *cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c.instances, true }

func (c *cloud) Initialize(clients cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	c.instances.Initialize(clients, stop)
}

func (c *cloud) SetInformers(factory informers.SharedInformerFactory) {
	c.instances.SetInformers(factory)
}

func (c *cloud) targets(ctx context.Context, nodes []*v1.Node) (ips []string, err error) {
	servers, errs := c.instances.Mapper().ForNodes(ctx, nodes)
	for i, server := range servers {
		if errs[i] == nil {
			ips = append(ips, server.Raw.IP)
		}
	}
	return ips, errors.Join(errs...)
}

func TestAnExistingCCMSharesTheMapper(t *testing.T) {
	api := acme.NewClient("token")
	api.Create("worker-1")
	c, err := newCloud(api, record.NewFakeRecorder(1))
	if err != nil {
		t.Fatal(err)
	}
	client := clientfake.NewSimpleClientset()
	factory := informers.NewSharedInformerFactory(client, 0)
	c.Initialize(oneClient{client: client}, t.Context().Done())
	c.SetInformers(factory)
	factory.Start(t.Context().Done())

	ips, err := c.targets(t.Context(), []*v1.Node{fake.Node("absent"), fake.Node("worker-1")})
	if adapter, _ := c.InstancesV2(); adapter == nil || fmt.Sprint(ips) != "[192.0.2.1]" || !errors.Is(err, mapper.ErrNotFound) {
		t.Errorf("got %v, %v", ips, err)
	}
}
