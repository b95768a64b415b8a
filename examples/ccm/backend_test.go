package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func TestConformance(t *testing.T) {
	b, path := newBackend(t)
	servers := map[string]*server{"other": {ID: "other", Name: "other", State: "running"}}
	write := func() error {
		data, err := json.Marshal(inventory{Servers: slices.Collect(maps.Values(servers))})
		save(t, path, string(data), time.Second)
		return err
	}
	set := func(to string) func(context.Context, providerid.ID) error {
		return func(_ context.Context, id providerid.ID) error {
			servers[id.Value()].State = to
			return write()
		}
	}
	created := 0
	backendtest.Run(t, b, ids, backendtest.Harness{
		Create: func(_ context.Context, name string) (providerid.ID, error) {
			created++
			id := fmt.Sprint(created)
			servers[id] = &server{ID: id, Name: name, State: "running", Addresses: []address{{"InternalIP", "192.0.2.1"}}}
			return ids.ID(id), write()
		},
		Delete: func(_ context.Context, id providerid.ID) error {
			delete(servers, id.Value())
			return write()
		},
		Stop: set("stopped"), Start: set("running"),
		Break: func(int) func() {
			save(t, path, "", time.Second)
			return func() { _ = write() }
		},
		MissingID: ids.ID("0"), Capabilities: instances.Capabilities{ServerLister: true},
	})
}

func TestANodeMatchesByAliasOrSystemUUID(t *testing.T) {
	b, path := newBackend(t)
	save(t, path, `servers:
- {id: 1, name: a, state: running, aliases: [www], labels: {rack: "7"}}
- {id: 2, name: b, state: running, systemUUID: 11223344-5566-7788-99aa-bbccddeeff00}
`, time.Second)
	adapter, err := instances.New(b, ids, instances.Options{Matchers: []mapper.Matcher{mapper.ByName, mapper.BySystemUUID}})
	if err != nil {
		t.Fatal(err)
	}

	for node, want := range map[*v1.Node]string{
		fake.Node("www"): "example://1 map[rack:7]",
		fake.Node("n", fake.SystemUUID("44332211-6655-8877-99AA-BBCCDDEEFF00")): "example://2 map[]",
	} {
		metadata, err := adapter.InstanceMetadata(t.Context(), node)
		if err != nil || fmt.Sprint(metadata.ProviderID, " ", metadata.AdditionalLabels) != want {
			t.Errorf("node %s: got %+v, %v; want %s", node.Name, metadata, err, want)
		}
	}
}
