package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

// blocks returns the manual's fenced blocks in one language, and moves to the checkout's root.
func blocks(t *testing.T, language string) (found []string) {
	t.Chdir("../..")
	pages, _ := filepath.Glob("docs/*.md") // the pattern is valid
	pages = append(pages, "examples/ccm/README.md")
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
			found = append(found, string(block[1]))
		}
	}
	if len(found) == 0 {
		t.Fatalf("the manual has no %s block", language)
	}
	return found
}

func execute(t *testing.T, args ...string) string {
	t.Helper()
	command, err := provider.Command()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	command.SetArgs(args)
	command.SetOut(&out)
	if err := command.ExecuteContext(t.Context()); ccm.ExitCode(err) == 1 {
		t.Errorf("%q: %v", args, err)
	}
	return out.String()
}

func TestTheManualsOutputIsReal(t *testing.T) {
	for _, block := range blocks(t, "console") {
		line, want, _ := strings.Cut(block, "\n")
		if diff := cmp.Diff(want, execute(t, strings.Fields(strings.TrimPrefix(line, "$ go run ./examples/ccm"))...)); diff != "" {
			t.Errorf("%s (-manual +got):\n%s", line, diff)
		}
	}
}

// checkSampleVerdicts expects what the sample Nodes get from the sample inventory.
func checkSampleVerdicts(t *testing.T, config, nodes string) {
	t.Helper()
	type row struct{ Node, Verdict, Reason string }
	var got []row
	out := execute(t, "explain", "--cloud-config", config, "--nodes", nodes, "-o", "json")
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err)
	}

	want := []row{
		{"worker-1", "present", "ServerFound"},
		{"worker-2", "shutdown", "ServerStopped"},
		{"worker-3", "gone", "ServerNotFound"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", config, diff)
	}
}

func TestTheManualsFilesLoad(t *testing.T) {
	checked := map[string]bool{}
	for _, block := range blocks(t, "yaml") {
		switch {
		case strings.HasPrefix(block, "servers:"):
			checked["inventory"] = true
			checkManualsInventory(t, block)
		case strings.Contains(block, "nodeGroups:"):
			checked["groups"] = true
			checkManualsGroups(t, block)
		case strings.Contains(block, "sync:"):
			checked["sync"] = true
			checkSampleVerdicts(t, sampleConfig(t, block), "examples/ccm/nodes.yaml")
		case strings.Contains(block, "parts:"):
			// This CCM has no parts. The tests in docs load the block with one that has.
		default:
			checked["defaults"] = true
			checkManualsDefaults(t, block)
		}
	}
	if len(checked) != 4 {
		t.Errorf("found only %v in the manual", checked)
	}
}

// sampleConfig writes a config file that has the block, and names the sample inventory.
func sampleConfig(t *testing.T, block string) string {
	servers, err := filepath.Abs("examples/ccm/deploy/servers.yaml")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	save(t, path, block+"inventory: "+strconv.Quote(servers), 0)
	return path
}

func checkManualsInventory(t *testing.T, block string) {
	got, err := parseInventory("the manual", []byte(block))
	if err != nil {
		t.Fatal(err)
	}

	want := []*server{{
		ID: "1001", Name: "worker-1", State: "running", Type: "small", Region: "north", Zone: "north-a",
		Addresses:  []address{{"InternalIP", "192.0.2.10"}},
		Tags:       map[string]string{"pool": "web"},
		Aliases:    []string{"worker-1.lab.example"},
		SystemUUID: "11223344-5566-7788-99aa-bbccddeeff00",
		Labels:     map[string]string{"example.com/rack": "7"},
	}}
	if diff := cmp.Diff(want, got.Servers); diff != "" {
		t.Errorf("the manual's inventory (-want +got):\n%s", diff)
	}
}

func checkManualsGroups(t *testing.T, block string) {
	config := sampleConfig(t, block)
	out := execute(t, "validate", "--cloud-config", config, "--nodes=examples/ccm/nodes.yaml", "-o=json")
	var report nodegroup.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		t.Fatal(err)
	}

	one, six := 1, 6
	want := []nodegroup.GroupStatus{
		{Name: "bastions", Role: "bastion", Min: 1, Target: 1},
		{Name: "control-plane-1", Role: "control-plane", Min: 1, Max: &one, Target: 1},
		{Name: "nodes", Role: "node", Min: 2, Max: &six, Target: 3},
	}
	if diff := cmp.Diff(want, report.Groups); diff != "" {
		t.Errorf("the manual's groups (-want +got):\n%s", diff)
	}
}

func checkManualsDefaults(t *testing.T, block string) {
	type file struct {
		Instances ccm.Config `json:"instances"`
	}
	got, err := ccm.Decode[file]("the manual", []byte(block))
	if err != nil {
		t.Fatal(err)
	}

	want := instances.Options{
		MaxStaleness: 30 * time.Second,
		Timeout:      30 * time.Second,
		Matchers:     []mapper.Matcher{mapper.ByName},
		Deletion: instances.Deletion{
			MinNodeAge:   2 * time.Minute,
			Misses:       3,
			MissInterval: 30 * time.Second,
			Witnesses:    3,
			BlindHold:    30 * time.Minute,
		},
		Addresses: nodeaddr.Policy{Order: nodeaddr.StableOrder},
	}
	if diff := cmp.Diff(want, got.Instances.Options(), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the manual's defaults (-want +got):\n%s", diff)
	}
	checkSampleVerdicts(t, sampleConfig(t, block), "examples/ccm/nodes.yaml")
}
