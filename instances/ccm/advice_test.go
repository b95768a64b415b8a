package ccm_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
)

func TestAMisplacedKeyIsToldItsPlace(t *testing.T) {
	for _, c := range []struct{ flag, file, want string }{
		{"--cloud-config", "maxStaleness: 1m", `"maxStaleness"; move it to instances;`},
		{"--cloud-config", "Addresses: {order: backend}", `"Addresses"; move it to instances;`},
		{"--cloud-config", "instances:\nsync: {labels: true}", `:2: unknown key "sync"; move it to instances;`},
		{"--cloud-config", "tag: pool", "move it to nodeGroups;"},
		{"--cloud-config", "instances: {misses: 2}", "move it to instances.deletion;"},
		{"--cloud-config", "instances: {prefer: []}", "move it to instances.addresses;"},
		{"--cloud-config", "instances: {parts: {a: {sync: {}}}}", "move it to instances;"},
		{"--cloud-config", "instances: {project: p}", `"project"; move it to the top of the file;`},
		{"--cloud-config", "instances: {nodeGroups: {}}", "move it to the top of the file;"},
		{"--cloud-config", "instances: {projects: p}", `"projects"; the keys here are`},
		{"--instances-config", "tagLabels: {a: b}", "move it to instances;"},
	} {
		_, err := run(t, over(newCloud()), c.flag, write(t, "config.yaml", c.file))
		mentions(t, fmt.Sprint(err), c.want)
	}
}

func TestAnUnknownKeyOfATypeThatContainsItself(t *testing.T) {
	type chain struct {
		Next *chain `json:"next"`
	}
	const want = `f:1: unknown key "last"; the keys here are next`
	if _, err := ccm.Decode[chain]("f", []byte("last: 1")); fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAMissingConfigFileIsAskedFor(t *testing.T) {
	type keys struct {
		Token string `json:"token" env:"ADVICE_TOKEN" required:"true"`
	}
	p := ccm.Provider[keys, fake.Server]{
		Name: "test",
		New: func(context.Context, ccm.Setup[keys]) (*instances.Instances[fake.Server], error) {
			return nil, errors.New("the region is missing")
		},
	}

	t.Setenv("ADVICE_TOKEN", "")
	_, err := run(t, p)
	mentions(t, fmt.Sprint(err), "token: it is missing or empty; "+
		"pass --cloud-config FILE with this key, or set the environment variable ADVICE_TOKEN")

	_, err = run(t, p, "--cloud-config", write(t, "config.yaml", ""))
	if text := fmt.Sprint(err); !strings.Contains(text, "; add it") || strings.Contains(text, "pass --cloud-config") {
		t.Errorf("with an empty file: got %v, want the advice to add the key", err)
	}

	t.Setenv("ADVICE_TOKEN", "token")
	_, err = run(t, p)
	mentions(t, fmt.Sprint(err), "pass --cloud-config FILE", "the region is missing")
}
