package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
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
	set := func(to state) func(context.Context, providerid.ID) error {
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
