package main

// The files in testdata/v1 and testdata/v2 are accepted by a release, so they must load for good,
// with these values. Add files, and never change one.

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestStoredInventoryFiles(t *testing.T) {
	for pattern, want := range map[string][]*server{
		"none*": {},
		"added*": {{
			ID: "1", Name: "worker-1", State: "running",
			Aliases:    []string{"worker-1.lab.example", "007"},
			SystemUUID: "11223344-5566-7788-99aa-bbccddeeff00",
			Labels:     map[string]string{"example.com/rack": "07", "spot": "no"},
		}},
		"states*": {
			{ID: "1", Name: "a", State: "starting"},
			{ID: "2", Name: "b", State: "stopping"},
			{ID: "3", Name: "c", State: "terminating"},
			{ID: "4", Name: "d", State: "terminated"},
			{ID: "5", Name: "e", State: "unknown"},
		},
		"servers*": {
			{
				ID: "0123", Name: "worker-1", State: "running", Type: "1e3", Region: "no", Zone: "no-1",
				Addresses: []address{
					{"InternalIP", "192.0.2.10"},
					{"ExternalIP", "2001:db8::1"},
					{"Hostname", "worker-1"},
					{"InternalDNS", "worker-1.internal"},
					{"ExternalDNS", "worker-1.example.com"},
				},
				Tags: map[string]string{"version": "1.10", "owner": "Zoë 😀"},
			},
			{ID: "2", Name: "worker-2", State: "stopped", Region: "no"},
		},
	} {
		paths, err := filepath.Glob(filepath.Join("testdata", "v*", "inventory", pattern))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}

		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got, err := parseInventory(path, data)
			if err != nil {
				t.Error(err)
			} else if diff := cmp.Diff(want, got.Servers); diff != "" {
				t.Errorf("%s (-want +got):\n%s", path, diff)
			}
		}
	}
}
