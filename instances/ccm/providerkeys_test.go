package ccm_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/instancekit/instancekit/instances/ccm"
)

// providerKeys has the types that a provider may give its own keys.
type providerKeys struct {
	Port   *intstr.IntOrString `json:"port" env:"KEYS_PORT"`
	Token  *string             `json:"token" env:"KEYS_TOKEN"`
	Wait   *time.Duration      `json:"wait" env:"KEYS_WAIT"`
	Retry  *bool               `json:"retry" env:"KEYS_RETRY"`
	Period metav1.Duration     `json:"period" env:"KEYS_PERIOD"`
	Zones  []string            `json:"zones" env:"KEYS_ZONES"`
	Value  any                 `json:"value" env:"KEYS_VALUE"`
	Extra  map[string]any      `json:"extra"`
	List   []any               `json:"list"`
	Raw    json.RawMessage     `json:"raw"`
}

func pointerTo[T any](value T) *T { return &value }

func checkKeys(t *testing.T, text string, want providerKeys) {
	t.Helper()
	got, err := ccm.Decode[providerKeys]("f", []byte(text))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%q: %v (-want +got):\n%s", text, err, diff)
	}
}

func TestATypeThatDecodesJSONGetsWhatWasTyped(t *testing.T) {
	number, text := intstr.FromInt32(80), intstr.FromString("80")
	checkKeys(t, "port: 80", providerKeys{Port: &number})
	checkKeys(t, `{"port": 80}`, providerKeys{Port: &number})
	checkKeys(t, "port: '80'", providerKeys{Port: &text})
	checkKeys(t, `{"port": "80"}`, providerKeys{Port: &text})
	checkKeys(t, "raw: {a: [1.10, 0123, True]}", providerKeys{Raw: json.RawMessage(`{"a":[1.10,"0123",true]}`)})
}

func TestFreeFormValues(t *testing.T) {
	want := providerKeys{
		Value: int64(80),
		List:  []any{nil, false},
		Extra: map[string]any{
			"id": "0123", "zone": "no", "quoted": "1", "share": 2.5, "on": true, "none": nil,
			"nested": map[string]any{"A": []any{int64(9007199254740993), "b"}},
		},
	}
	checkKeys(t, `
value: 80
list: [null, false]
extra: {id: 0123, zone: no, quoted: "1", share: 2.5, on: true, none: ~, nested: {<<: {A: [9007199254740993, b]}}}
`, want)
	checkKeys(t, `{"value": 80, "list": [null, false], "extra": {"id": "0123", "zone": "no", "quoted": "1",
		"share": 2.5, "on": true, "none": null, "nested": {"A": [9007199254740993, "b"]}}}`, want)
}

func TestTheEnvironmentSetsAnyScalar(t *testing.T) {
	t.Setenv("KEYS_PORT", "80")
	t.Setenv("KEYS_TOKEN", "0123")
	t.Setenv("KEYS_WAIT", "2m")
	t.Setenv("KEYS_RETRY", "no")
	t.Setenv("KEYS_PERIOD", "0")
	t.Setenv("KEYS_VALUE", "true")
	want := providerKeys{
		Port:  pointerTo(intstr.FromInt32(80)),
		Token: pointerTo("0123"),
		Wait:  pointerTo(2 * time.Minute),
		Retry: pointerTo(false),
		Value: true,
	}
	checkKeys(t, "", want)
	checkKeys(t, "{port: http, token: a, wait: 1s, retry: yes, period: 1s, value: [a]}", want)
}

func TestAnEnvTagOnAListIsRefused(t *testing.T) {
	t.Setenv("KEYS_ZONES", "a")
	_, err := ccm.Decode[providerKeys]("f", nil)
	mentions(t, fmt.Sprint(err), "f: zones (or KEYS_ZONES): found no list")
}

func TestEmbeddedStructs(t *testing.T) {
	type common struct {
		Zone string `json:"zone"`
	}
	type Auth struct {
		User string `json:"user"`
	}
	type keys struct {
		common
		Auth `json:"auth"`
	}
	got, err := ccm.Decode[keys]("f", []byte("zone: a\nauth: {user: b}"))
	if err != nil || got != (keys{common{"a"}, Auth{"b"}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadFreeFormValues(t *testing.T) {
	repeated := "value: [&a " + strings.Repeat("a", 10_000) + strings.Repeat(", *a", 1000) + "]"
	for text, want := range map[string]string{
		"port: [80]":               "f:1: port: found a list or a section; write a single value",
		"extra: {a: {b: 1, b: 2}}": `f:1: extra.a: the key "b" is on line 1 too`,
		"value: &a [*a]":           "nested too deeply",
		repeated:                   "aliases expand too far",
	} {
		if _, err := ccm.Decode[providerKeys]("f", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}
