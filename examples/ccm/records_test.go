package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

type explained struct {
	Node, Verdict, MetadataError string
	InstanceType, Region, Zone   string
	Labels                       map[string]string
	Warnings                     []string
}

// explainSamples runs explain on the sample Nodes, whose servers are 1001, 1002 and 1003.
func explainSamples(t *testing.T, servers string, args ...string) string {
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	save(t, config, "inventory: servers.yaml\ninstances: {tagLabels: {pool: pool}}", time.Hour)
	save(t, filepath.Join(dir, "servers.yaml"), "servers:\n"+servers, time.Hour)
	return execute(t, append([]string{"explain", "--cloud-config", config, "--nodes=nodes.yaml"}, args...)...)
}

func explainSamplesAsJSON(t *testing.T, servers string) (got []explained) {
	if err := json.Unmarshal([]byte(explainSamples(t, servers, "-o=json")), &got); err != nil {
		t.Fatal(err)
	}
	return got
}

const firstSample = "- {id: 1001, name: worker-1, state: running}\n"

func TestABadRecordAffectsOnlyItself(t *testing.T) {
	const second = "id: 1002, name: worker-2, state: running"
	for _, c := range []struct{ record, verdicts, problem string }{
		{second + "}\n- {id: 7, name: Rack 3 spare, state: stopped", "present present gone", ""},
		{"id: 1002, name: worker-2, state: Suspended", "present shutdown gone", ""},
		{"id: 1002, name: worker-2, state: paused", "present present gone", `"paused" is no state`},
		{second + ", addresses: [{type: IP, address: a}]", "present present gone", "no address type"},
		{second + ", addresses: [{type: InternalIP, address: 192.0.2.1/24}]", "present present gone", "no IP address"},
		{second + ", addresses: [{type: Hostname}]", "present present gone", "has no address"},
		{second + "}\n- {id: 1002, name: b, state: terminated", "present present gone", `both have the id "1002"`},
		// These could be any server, or the end of a file that is cut short, so no server counts as missing.
		{"id: 10/02, name: worker-2, state: running", "present unknown unknown", `"10/02" is no id`},
		{"id: 1002, name: worker-2", "present present unknown", "needs an id, a name and a state"},
	} {
		got := explainSamplesAsJSON(t, firstSample+"- {"+c.record+"}\n")
		verdicts := got[0].Verdict + " " + got[1].Verdict + " " + got[2].Verdict
		problem := got[1].MetadataError
		if verdicts != c.verdicts || got[0].MetadataError != "" ||
			!strings.Contains(problem, c.problem) || (problem == "") != (c.problem == "") {
			t.Errorf("%s: got %+v, want %s and %q", c.record, got, c.verdicts, c.problem)
		}
	}
}

func TestAFileThatEndsWithinAValueLosesNoServer(t *testing.T) {
	got := explainSamplesAsJSON(t, firstSample+"- id: 1002\n  name: worker-2\n  state: runn")
	if got[2].Verdict != "unknown" {
		t.Errorf("got %+v", got[2])
	}
}

func TestSpacesAroundAValueMeanNothing(t *testing.T) {
	const record = `- {id: "_1001_", name: "_worker-1_", state: "_running_", type: "_small_", region: "_north_",
  zone: "_north-a_", addresses: [{type: "_InternalIP_", address: "_192.0.2.10_"}], aliases: ["_www_"],
  systemUUID: "_1_", tags: {"_pool_": "_web_"}, labels: {"_rack_": "_7_"}}
`
	want, err := parseInventory("f", []byte("servers:\n"+strings.ReplaceAll(record, "_", "")))
	if err != nil {
		t.Fatal(err)
	}
	for _, space := range []string{" ", "\u00a0", `\t`} {
		got, err := parseInventory("f", []byte("servers:\n"+strings.ReplaceAll(record, "_", space)))
		if err != nil {
			t.Error(err)
		} else if diff := cmp.Diff(want.Servers, got.Servers); diff != "" {
			t.Errorf("%q (-want +got):\n%s", space, diff)
		}
	}

	got := explainSamplesAsJSON(t, `- {id: 1001, name: worker-1, state: running, type: "small "}`)
	if got[0].InstanceType != "small" {
		t.Errorf("the type is %q", got[0].InstanceType)
	}
}

func TestExplainWarnsOfADroppedLabel(t *testing.T) {
	const label = "node-role.kubernetes.io/worker"
	const servers = "- {id: 1001, name: worker-1, state: running, labels: {" + label + `: ""}}`

	if got := explainSamplesAsJSON(t, servers)[0].Warnings; len(got) != 1 || !strings.Contains(got[0], label) {
		t.Errorf("the warnings are %q", got)
	}
	if got := explainSamples(t, servers); !strings.Contains(got, label) {
		t.Errorf("the table has no warning:\n%s", got)
	}
}
