package ccm_test

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/topology"
)

func ExampleDecode() {
	type settings struct {
		Project string        `json:"project" required:"true"`
		Wait    time.Duration `json:"wait"`
	}
	fmt.Println(ccm.Decode[settings]("cloud.yaml", []byte("project: 0123\nwait: 2m")))
	_, err := ccm.Decode[settings]("cloud.yaml", []byte("project: a\nwait: 120"))
	fmt.Println(err)
	// Output:
	// {0123 2m0s} <nil>
	// cloud.yaml:2: wait: "120" does not fit; write a duration with a unit, such as 30s or 2m
}

const everyOption = `
maxStaleness: 1m
timeout: 5s
requestsPerSecond: 2.5
matchers: [name, "label:id"]
clusterTags: [a=b]
anyClusterTag: yes
excludeSelector: edge
namesakeMaxAge: 5m
deletion: {never: true, minNodeAge: 1m, misses: 4, missInterval: 10s, witnesses: 0, blindHold: 0s, unclaimed: true}
topology: {regionFromZone: dropLetter, regions: {no: 010}, zones: {Main Hall: main}}
addresses: {families: [IPv6], include: [10.0.0.0/8], exclude: [10.1.0.0/16], trusted: [172.16.0.0/12],
  external: [192.0.2.0/24], prefer: [10.2.0.0/16], order: backend}
tagLabels: {pool: example.com/pool}
initializeExcluded: true
`

func TestEveryOptionThatIsDataCanBeSet(t *testing.T) {
	config, err := ccm.Decode[ccm.Config]("f", []byte(everyOption))
	if err != nil {
		t.Fatal(err)
	}
	network := func(s string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(s)} }
	want := instances.Options{
		MaxStaleness: time.Minute, Timeout: 5 * time.Second, RequestsPerSecond: 2.5, Matchers: []mapper.Matcher{mapper.ByName, mapper.ByLabel("id")},
		ClusterTags: []string{"a=b"}, AnyClusterTag: true, ExcludeSelector: "edge", NamesakeMaxAge: 5 * time.Minute,
		Deletion: instances.Deletion{Never: true, MinNodeAge: time.Minute, Misses: 4, MissInterval: 10 * time.Second, Witnesses: mapper.Off, BlindHold: mapper.Off, Unclaimed: true},
		Topology: topology.Policy{RegionFromZone: topology.DropLetter, Regions: map[string]string{"no": "010"}, Zones: map[string]string{"Main Hall": "main"}},
		Addresses: nodeaddr.Policy{Families: []v1.IPFamily{"IPv6"}, Include: network("10.0.0.0/8"), Exclude: network("10.1.0.0/16"), Trusted: network("172.16.0.0/12"),
			External: network("192.0.2.0/24"), Prefer: network("10.2.0.0/16"), Order: nodeaddr.BackendOrder},
		TagLabels:          map[string]string{"pool": "example.com/pool"},
		InitializeExcluded: true,
	}
	if diff := cmp.Diff(want, config.Options(), cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Error(diff)
	}
	var check func(name string, v reflect.Value)
	check = func(name string, v reflect.Value) {
		if v.Kind() == reflect.Struct {
			for i := range v.NumField() {
				check(v.Type().Field(i).Name, v.Field(i))
			}
		} else if v.Kind() != reflect.Func && v.IsZero() {
			t.Errorf("the config file cannot set %s", name)
		}
	}
	check("", reflect.ValueOf(config.Options()))

	if diff := cmp.Diff(instances.Options{MaxStaleness: 30 * time.Second}, ccm.Config{}.Options()); diff != "" {
		t.Errorf("defaults: %s", diff)
	}
}

type sample struct {
	ID    string            `json:"id" required:"true"`
	Zone  string            `json:"zone"`
	Count int8              `json:"count"`
	Tags  map[string]string `json:"tags"`
	Items []struct{ Name string }
	Auth  struct {
		Token string `json:"token" env:"SAMPLE_TOKEN"`
		Retry bool   `json:"retry" env:"SAMPLE_RETRY"`
	} `json:"auth"`
	Limits ccm.Config `json:"limits"`
	Bad    chan int   `json:"bad"`
}

func inUTF16(order binary.AppendByteOrder, text string) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const yaml = "id: 0123\nzone: no\ncount: 010\ntags: {A: 1.10, b: é😀}\n"
	const json = "{\n\t\"id\": \"0123\", \"zone\": \"no\", \"count\": 10, \"items\": null,\n\t\"tags\": {\"A\": 1.10, \"b\": \"\\u00e9\\ud83d\\ude00\"}\n}"
	for name, data := range map[string][]byte{
		"YAML": []byte(yaml), "JSON": []byte(json),
		"BOM": []byte("\ufeff" + yaml), "JSON with a BOM": []byte("\ufeff" + json),
		"CRLF":       []byte(strings.ReplaceAll(yaml, "\n", "\r\n")),
		"PowerShell": inUTF16(binary.LittleEndian, "\ufeff"+yaml), "UTF-16BE JSON": inUTF16(binary.BigEndian, "\ufeff"+json),
		"letter case":                  []byte(strings.NewReplacer("id", "ID", "zone", "Zone").Replace(yaml)),
		"colons on lines of their own": []byte(strings.ReplaceAll(json, ":", "\n:")),
		"markers":                      []byte("---\n" + yaml + "auth:\n---\n"),
		"merges":                       []byte("<<: [{id: 0123, zone: overridden}, {count: 10}]\nzone: no\ntags: {<<: {A: 1.10}, b: é😀}"),
	} {
		got, err := ccm.Decode[sample]("f", data)
		if diff := cmp.Diff(sample{ID: "0123", Zone: "no", Count: 10, Tags: map[string]string{"A": "1.10", "b": "é😀"}}, got); diff != "" || err != nil {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}

func TestBadFilesNameTheLineTheKeyAndTheFix(t *testing.T) {
	bomb := "id: a\ntags:\n  <<:\n  - &a0 {k: v}\n"
	for i := range 40 {
		bomb += fmt.Sprintf("  - &a%d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	for data, want := range map[string]string{
		"":                               "f: id: it is missing or empty; add it",
		"idd: a":                         `f:1: unknown key "idd"; the keys here are Items, auth, bad, count, id,`,
		"{\"id\": \"a\",\n\"x\": 1}":     `f:2: unknown key "x"`,
		"id: a\nID: b":                   `f:2: the key "ID" is on line 1 too`,
		"id: [a]":                        "f:1: id: found a list or a section; write a single value",
		"id: null":                       "f:1: id: null could be text or nothing",
		"id: a\ncount: 300":              `f:2: count: "300" does not fit; write a whole number`,
		"id: a\nitems: a":                "f:2: Items: found no list",
		"id: a\nitems:\n-\n":             "Items[0]: the item is empty",
		"id: a\nauth: hunter2":           `f:2: auth: found a single value or a list; write "key: value" pairs`,
		"id: a\nauth: {token:hunter2}":   `put a space after the colon of "token"`,
		"id: a\nauth: {retry: maybe}":    "auth.retry: \"maybe\" does not fit; write true or false",
		"id: a\nlimits: {timeout: -1ns}": "limits.timeout:",
		"id: a\nlimits: {requestsPerSecond: '2,5'}":  "such as 2.5",
		"id: a\nlimits: {deletion: {misses: -1}}":    "limits.deletion.misses:",
		"id: a\nlimits: {addresses: {include: [a]}}": "limits.addresses.include[0]: \"a\" does not fit; write a network",
		"id: a\nbad: 1":                 "cannot be read from a file",
		"id: a\ntags: {{x}}":            "template",
		"id: a\n---\nid: b":             "f:3: a second document",
		"id: a\ntags:\u00a0{}\nzone: b": "f: line 2: could not find expected ':'; the file is not valid YAML or JSON",
		"id:\u00a0a\nzone: b":           "no-break spaces",
		"```yaml\nid: a\n```":           "the file is not valid YAML or JSON",
		"id: a\ntags:\n\tk: v":          "spaces, not tabs",
		`{"id": "a", "tags": {`:         "check that it is complete",
		"id: caf\xe9":                   "invalid UTF-8; the file is not valid YAML or JSON",
		"\ufeffid: caf\xe9":             "invalid UTF-8",
		"{\"id\": \"caf\xe9\"}":         "invalid UTF-8",
		"i\x00d\x00":                    "saved as UTF-8",
		"id: a\ntags: &t {<<: *t}":      "nested too deeply",
		"id: a\ntags: {<<: b}":          "<< needs an alias of another section",
		`{"id": "a", "id": "b"}`:        `the key "id" is on line 1 too`,
		bomb:                            "aliases expand too far",
	} {
		_, err := ccm.Decode[sample]("f", []byte(data))
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%.60q: got %v, want %s", data, err, want)
		}
	}
}

func TestTheEnvironmentOverridesSecrets(t *testing.T) {
	t.Setenv("SAMPLE_TOKEN", "from-env\n")
	for _, data := range []string{"id: a", "id: a\nauth: {token: from-file}"} {
		if got, err := ccm.Decode[sample]("f", []byte(data)); err != nil || got.Auth.Token != "from-env" {
			t.Errorf("%q: token %q, %v", data, got.Auth.Token, err)
		}
	}
	t.Setenv("SAMPLE_RETRY", "hunter2")
	if _, err := ccm.Decode[sample]("f", []byte("id: a")); !strings.Contains(fmt.Sprint(err), "SAMPLE_RETRY") || strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("got %v, want the variable's name and not its value", err)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(everyOption))
	f.Add([]byte(`{"matchers": ["name"], "deletion": {"misses": 2}}`))
	f.Add([]byte("topology: &t {zones: {<<: *t}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := ccm.Decode[ccm.Config]("f", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Errorf("%v does not name the file", err)
			}
			return
		}
		if o := config.Options(); o.Validate() == nil {
			if _, err := instances.New(newCloud(), ids, o); err != nil {
				t.Errorf("valid options were refused: %v", err)
			}
		}
	})
}

func TestTextThatYAMLTakesForATagIsRefused(t *testing.T) {
	for data, key := range map[string]string{
		"excludeSelector: !example.com/managed":         "excludeSelector",
		"excludeSelector: !hunter2,!b":                  "excludeSelector",
		"excludeSelector: !hunter2 b":                   "excludeSelector",
		"excludeSelector: !!hunter2":                    "excludeSelector",
		"excludeSelector: !!binary aGk=":                "excludeSelector",
		"excludeSelector: &hunter2":                     "excludeSelector",
		"# é\r\nexcludeSelector: ! example.com/managed": "excludeSelector",
		"tagLabels: {é: ! hunter2}":                     "é",
		"clusterTags:\n- !hunter2 a":                    "clusterTags",
		"tagLabels:\n  !hunter2 a: b":                   "tagLabels",
		"deletion: !include deletion.yaml":              "deletion",
		"deletion: !custom {never: true}":               "deletion",
	} {
		_, err := ccm.Decode[ccm.Config]("f", []byte(data))
		text := fmt.Sprint(err)
		if !strings.Contains(text, key+": ") || !strings.Contains(text, "in quotes") || strings.Contains(text, "hunter2") {
			t.Errorf("%q: got %v, want advice to quote %s, without its value", data, err, key)
		}
	}

	for data, want := range map[string]string{
		`excludeSelector: "!a"`:     "!a",
		"excludeSelector: a!=b, !c": "a!=b, !c",
		"excludeSelector: !!str 1":  "1",
	} {
		if got, err := ccm.Decode[ccm.Config]("f", []byte(data)); err != nil || got.ExcludeSelector != want {
			t.Errorf("%q: got %q, %v", data, got.ExcludeSelector, err)
		}
	}
}
