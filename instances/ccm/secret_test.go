package ccm_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
)

type secretConfig struct {
	Token     string `json:"token" env:"TEST_SECRET" required:"true"`
	TokenFile string `json:"tokenFile" env:"TEST_SECRET_FILE" fileOf:"token"`
}

func TestSecrets(t *testing.T) {
	// The provider stops with the secret that it got.
	provider := ccm.Provider[secretConfig, int]{
		Name: "test",
		New: func(_ context.Context, s ccm.Setup[secretConfig]) (*instances.Instances[int], error) {
			secret, err := s.Secret(s.Config.Token, s.Config.TokenFile)
			if err != nil {
				return nil, err
			}
			return nil, fmt.Errorf("got <%s>", secret.Value())
		},
	}

	for _, c := range []struct{ config, variable, want string }{
		{"token: text", "", "got <text>"},
		{"tokenFile: token.txt", "", "got <stored>"},
		{"", "token.txt", "got <stored>"},
		{"tokenFile: absent", "token.txt", "got <stored>"},
		{"tokenFile: absent", "", "no such file"},
		{"token: text", "token.txt", "both token (or TEST_SECRET) and tokenFile (or TEST_SECRET_FILE) are set"},
		{"", "", "variable TEST_SECRET, or name a file that holds it with tokenFile (or TEST_SECRET_FILE)"},
	} {
		t.Setenv("TEST_SECRET_FILE", c.variable)
		dir := t.TempDir()
		for name, content := range map[string]string{"config.yaml": c.config, "token.txt": "stored\n"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}

		command, err := provider.Command()
		if err != nil {
			t.Fatal(err)
		}
		command.SetArgs([]string{"--cloud-config", filepath.Join(dir, "config.yaml")})
		if got := fmt.Sprint(command.ExecuteContext(t.Context())); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
