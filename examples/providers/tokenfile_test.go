package providers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/examples/providers/cloudscale"
	"github.com/instancekit/instancekit/examples/providers/digitalocean"
	"github.com/instancekit/instancekit/examples/providers/equinix"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances/ccm"
)

func TestTokenFilesAreRotated(t *testing.T) {
	checkRotation(t, cloudscale.Provider, mock.Cloudscale(t), "CLOUDSCALE_API_TOKEN", "")
	checkRotation(t, digitalocean.Provider, mock.DigitalOcean(t), "DO_ACCESS_TOKEN", "")
	checkRotation(t, equinix.Provider, mock.Equinix(t), "METAL_API_KEY", "project: "+mock.Project)
}

// checkRotation starts a provider with a revoked token in a file, and then replaces the token.
func checkRotation[C, S any](t *testing.T, p ccm.Provider[C, S], api *mock.API, variable, keys string) {
	t.Helper()
	api.Add(mock.Machine{Name: "web"})
	path := filepath.Join(t.TempDir(), "token")
	store := func(token string) {
		if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	store("revoked")
	t.Setenv(variable, "")
	t.Setenv(variable+"_FILE", path)
	config, err := ccm.Decode[C]("config", []byte("endpoint: "+api.URL+"\n"+keys))
	if err != nil {
		t.Fatal(err)
	}
	adapter, err := p.New(t.Context(), ccm.Setup[C]{Config: config})
	if err != nil {
		t.Fatal(err)
	}

	_, err = adapter.Mapper().ForNode(t.Context(), fake.Node("web"))
	if err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "revoked") {
		t.Errorf("%s: got %v, want a 401 without the token", p.Name, err)
	}

	store(mock.Token)
	if server, err := adapter.Mapper().ForNode(t.Context(), fake.Node("web")); server.Name != "web" {
		t.Errorf("%s: after the rotation, got %q, %v", p.Name, server.Name, err)
	}
}
