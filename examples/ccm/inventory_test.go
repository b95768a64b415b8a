package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/instancekit/instancekit/mapper"
)

const twoServers = "servers:\n- {id: 1, name: a, state: running}\n- id: 2\n  name: b\n  state: running\n  zone: north-a\n"

// save writes the file as it would be some time ago.
func save(t *testing.T, path, content string, age time.Duration) {
	t.Helper()
	if err := errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-age))); err != nil {
		t.Fatal(err)
	}
}

func newBackend(t *testing.T) (backend, string) {
	path := filepath.Join(t.TempDir(), "servers.yaml")
	return backend{&inventoryFile{path: path}}, path
}

func TestScalarsMeanWhatWasTyped(t *testing.T) {
	inv, err := parseInventory("f", []byte("Servers:\n- {ID: 0123, name: 1e3, State: RUNNING, zone: no, addresses: [{type: internalip, address: 192.0.2.1}], tags: {on: 1.10}}"))
	if err != nil {
		t.Fatal(err)
	}
	want := &server{ID: "0123", Name: "1e3", State: "running", Zone: "no", Addresses: []address{{"InternalIP", "192.0.2.1"}}, Tags: map[string]string{"on": "1.10"}}
	if diff := cmp.Diff(want, inv.byID["0123"]); diff != "" {
		t.Error(diff)
	}
}

func TestABrokenFileIsAFailureAndNeverNoServers(t *testing.T) {
	for content, want := range map[string]string{
		"":                               "servers: it is missing or empty",
		"# a comment\n":                  "servers: it is missing or empty",
		"servers:\n":                     "servers: it is missing or empty",
		"servers:\n- id: 1\n  id: 2\n":   `add the "- " that starts a new item`,
		"servers: [{id: 1, zonee: a}]":   `unknown key "zonee"`,
		strings.Repeat(",", maxValues+1): "than the limit",
		"servers: [null]":                "the item is empty",
		`{"servers": [{"id": "1",`:       "check that it is complete",
		twoServers[:len(twoServers)-3]:   "cut off within a line",
		twoServers + "\x00\x00":          "control characters are not allowed",
	} {
		b, path := newBackend(t)
		for _, version := range []string{twoServers, content, twoServers} {
			save(t, path, version, time.Second)
			_, idErr := b.LookupByID(t.Context(), ids.ID("2"))
			_, _, listErr := b.List(t.Context(), mapper.ListOptions{})
			for _, err := range []error{idErr, listErr} {
				if broken := version == content; broken != (err != nil) || broken && (!strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path)) {
					t.Errorf("%.80q: got %v, want %s only while it is broken", content, err, want)
				}
			}
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	b, path := newBackend(t)
	for _, step := range []struct {
		prepare func() error
		want    string
	}{
		{func() error { return nil }, "restore the file"},
		{func() error { return errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 1<<36)) }, "the limit is 8"},
		{func() error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) }, "not a regular file"},
	} {
		if err := step.prepare(); err != nil {
			t.Fatal(err)
		}
		if _, err := b.LookupByID(t.Context(), ids.ID("1")); !strings.Contains(fmt.Sprint(err), step.want) {
			t.Errorf("got %v, want %s", err, step.want)
		}
	}
}

func TestAFileBeingWrittenIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, path := newBackend(t)
		save(t, path, twoServers[:strings.Index(twoServers, "- id: 2")], 0)
		time.AfterFunc(settleTime/2, func() { save(t, path, twoServers, 0) })
		if _, err := b.LookupByID(t.Context(), ids.ID("2")); err != nil {
			t.Error(err)
		}
	})
}

func TestEditsAreSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, path := newBackend(t)
		// Same size and same time: only a file system with coarse times allows that.
		for _, state := range []string{"running", "stopped"} {
			save(t, path, strings.ReplaceAll(twoServers, "running", state), time.Second)
			if s, err := b.LookupByID(t.Context(), ids.ID("2")); err != nil || string(b.State(s)) != state {
				t.Errorf("got %v, %v; want %s", s, err, state)
			}
		}
		save(t, path, "servers: []", time.Hour)
		if _, err := b.LookupByID(t.Context(), ids.ID("2")); !errors.Is(err, mapper.ErrNotFound) {
			t.Errorf("after an explicit empty list: %v", err)
		}
	})
}

func TestSampleFiles(t *testing.T) {
	got := execute(t, "explain", "--cloud-config=deploy/config.yaml", "--nodes=nodes.yaml", "worker-1", "worker-2")
	const want = `NODE       VERDICT    REASON          PROVIDER-ID      TYPE    REGION   ZONE      ADDRESSES
worker-1   present    ServerFound     example://1001   small   north    north-a   192.0.2.10
worker-2   shutdown   ServerStopped   example://1002   small   north    north-a   192.0.2.11
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	checkSampleVerdicts(t, "deploy/config.yaml", "nodes.yaml")
}

func FuzzInventory(f *testing.F) {
	f.Add([]byte(twoServers))
	f.Add([]byte(`{"servers": [{"id": 1, "name": "a", "state": "unknown", "addresses": [{"type": "Hostname", "address": "a"}], "tags": {"a": null}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		inv, err := parseInventory("file", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "file") {
				t.Errorf("%v does not name the file", err)
			}
			return
		}
		if inv.Servers == nil || len(inv.byID) > len(inv.Servers) {
			t.Errorf("%d servers, %d IDs", len(inv.Servers), len(inv.byID))
		}
		for _, s := range inv.Servers {
			if id := (backend{}).Identify(s).ID; s.Err == nil && (id.Value() != s.ID || s.Name == "" || s.State == "") {
				t.Errorf("accepted %+v", s)
			}
		}
	})
}
