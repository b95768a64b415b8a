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
		{"--cloud-config", "maxStaleness: 1m", `"maxStaleness"; it belongs under instances;`},
		{"--cloud-config", "Addresses: {order: backend}", `"Addresses"; it belongs under instances;`},
		{"--cloud-config", "instances:\nsync: {labels: true}", `:2: unknown key "sync"; it belongs under instances;`},
		{"--cloud-config", "tag: pool", "it belongs under nodeGroups;"},
		{"--cloud-config", "instances: {misses: 2}", "it belongs under instances.deletion;"},
		{"--cloud-config", "instances: {prefer: []}", "it belongs under instances.addresses;"},
		{"--cloud-config", "instances: {parts: {a: {sync: {}}}}", "it belongs under instances;"},
		{"--cloud-config", "instances: {project: p}", `"project"; it belongs at the top of the file;`},
		{"--cloud-config", "instances: {nodeGroups: {}}", "it belongs at the top of the file;"},
		{"--cloud-config", "instances: {projects: p}", `"projects"; the keys here are`},
		{"--instances-config", "tagLabels: {a: b}", "it belongs under instances;"},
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

func TestAnEditedNodeIsToldWhatToWrite(t *testing.T) {
	for item, want := range map[string]string{
		`{kind: " Node", metadata: {name: a}}`:                                `"a" has the kind " Node", and not Node`,
		`{metadata: {name: a, creationTimestamp: 2026-01-05 09:00:00+00:00}}`: "write a time such as 2026-01-05T09",
	} {
		nodes := write(t, "nodes.yaml", "kind: List\nitems: ["+item+"]")
		_, err := run(t, over(newCloud()), "explain", "--nodes", nodes)
		mentions(t, fmt.Sprint(err), want)
	}
}
