package docs_test

// The code of ccm.md.

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	clientfake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/instancekit/instancekit/docs/internal/acme"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
)

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

type secretConfig struct {
	Token     string `json:"token" env:"ACME_TOKEN" required:"true"`
	TokenFile string `json:"tokenFile" env:"ACME_TOKEN_FILE" fileOf:"token"`
}

func newAPI(s ccm.Setup[secretConfig]) (restapi.Client, error) {
	token, err := s.Secret(s.Config.Token, s.Config.TokenFile)
	return restapi.Client{Endpoint: "https://api.example.com/v1", Secret: token}, err
}

func TestTheTokenComesFromAFile(t *testing.T) {
	api, err := newAPI(ccm.Setup[secretConfig]{Config: secretConfig{TokenFile: tempFile(t, "stored\n")}})
	if err != nil || api.Secret.Value() != "stored" {
		t.Errorf("got %+v, %v", api, err)
	}
}

func decodeConfig(data []byte) (config, error) {
	token, isLegacy := strings.CutPrefix(string(data), "ACME_TOKEN=")
	if !isLegacy {
		return config{}, errors.ErrUnsupported
	}
	return config{Token: strings.TrimSpace(token)}, nil
}

func TestBothConfigFormatsAreRead(t *testing.T) {
	t.Setenv("ACME_TOKEN", "")
	p := provider
	p.DecodeConfig = decodeConfig

	for content, valid := range map[string]bool{"ACME_TOKEN=a\n": true, "token: a\n": true, "ACME_TOKEN=\n": false} {
		command, err := p.Command()
		if err != nil {
			t.Fatal(err)
		}
		command.SetOut(&strings.Builder{})
		command.SetArgs([]string{
			"explain", "--cloud-config", tempFile(t, content), "--nodes", tempFile(t, "kind: List\nitems: []"),
		})
		if err := command.ExecuteContext(t.Context()); (err == nil) != valid {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func announce(_ context.Context, s ccm.Setup[config], _ *mapper.Mapper[*acme.VM], cluster ccm.Cluster) error {
	_, err := cluster.Informers.Core().V1().Nodes().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(node any) {
			s.Recorder.Event(node.(*v1.Node), v1.EventTypeNormal, "Seen", "It is in "+s.ClusterName)
		},
	})
	return err
}

func TestTheControllerAnnouncesANode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var start ccm.Controller[config, *acme.VM] = announce
		recorder := record.NewFakeRecorder(1)
		factory := informers.NewSharedInformerFactory(clientfake.NewSimpleClientset(fake.Node("worker-1")), 0)

		setup := ccm.Setup[config]{Recorder: recorder, ClusterName: "prod"}
		if err := start(t.Context(), setup, nil, ccm.Cluster{Informers: factory}); err != nil {
			t.Fatal(err)
		}
		factory.Start(t.Context().Done())

		if got := <-recorder.Events; got != "Normal Seen It is in prod" {
			t.Errorf("got %q", got)
		}
	})
}

type Machine = fake.Server

var metalIDs = fake.IDs

func newMetalBackend(string) *fake.Backend { return fake.New(Machine{Name: "rack-1"}) }

type partsConfig struct {
	Token      string `json:"token" required:"true"`
	MetalToken string `json:"metalToken"`
}

func newParts(_ context.Context, s ccm.Setup[partsConfig]) ([]ccm.Part, error) {
	cloud, err := instances.New(backend{acme.NewClient(s.Config.Token)}, ids, s.PartOptions("cloud", s.Options))
	if err != nil {
		return nil, err
	}

	var metal *instances.Instances[Machine] // A part that stays nil is switched off.
	if s.Config.MetalToken != "" {
		options := s.Options
		options.ClusterTags = nil // Machines have no tags.
		metal, err = instances.New(newMetalBackend(s.Config.MetalToken), metalIDs, s.PartOptions("metal", options))
	}
	return []ccm.Part{ccm.NewPart("cloud", cloud), ccm.NewPart("metal", metal)}, err
}

var twoAPIs = ccm.Provider[partsConfig, *acme.VM]{Name: "acme", NewParts: newParts}

func TestThePartsTakeTheGuidesConfig(t *testing.T) {
	page, err := os.ReadFile("ccm.md")
	if err != nil {
		t.Fatal(err)
	}
	_, options, _ := strings.Cut(string(page), "```yaml\n")
	options, _, _ = strings.Cut(options, "```")

	for keys, want := range map[string]string{
		"token: a\nmetalToken: b\n": "rack-1 metal present",
		"token: a\n":                "rack-1 gone",
	} {
		command, err := twoAPIs.Command()
		if err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		command.SetOut(&out)
		command.SetArgs([]string{
			"explain", "--cloud-config", tempFile(t, keys+options),
			"--nodes", tempFile(t, "kind: Node\nmetadata: {name: rack-1}"),
		})

		err = command.ExecuteContext(t.Context())
		if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.Contains(got, want) {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}
