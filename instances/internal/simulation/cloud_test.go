package simulation

// This file makes a fake cloud into the backend that a part describes.

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// damageTag marks an unreadable record.
const damageTag = "damage"

// A cloud is a part during one run. It has every optional method; backend picks from them.
type cloud struct {
	*fake.Backend
	part  *part
	meter *meter
	// powerAPI has no servers. It plays the faults of PowerState, which the fake lacks.
	powerAPI  *fake.Backend
	endFaults []func()
}

func newCloud(p *part, m *meter) *cloud {
	c := &cloud{Backend: fake.New(), part: p, meter: m, powerAPI: fake.New()}
	c.SetPageSize(p.pageSize)
	c.SetQuota(p.quota)
	c.inject(fake.Fault{Latency: p.latency})

	for i := range p.strangers {
		c.addStranger(fmt.Sprint("other-", i))
	}
	return c
}

// addStranger adds a server that is not in the cluster. It has a value for every matcher to compare.
func (c *cloud) addStranger(name string) {
	c.Add(fake.Server{
		Name:       name,
		SystemUUID: "0fffffff-1234-4abc-8def-0123456789ab",
		Addresses:  []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.1.0.1"}},
	})
}

func (c *cloud) inject(f fake.Fault) {
	api := c.Backend
	if f.Op == mapper.OpPowerState {
		api = c.powerAPI
		f.Op = mapper.OpLookupByID
	}
	c.endFaults = append(c.endFaults, api.Inject(f))
}

// close releases the calls that still hang.
func (c *cloud) close() {
	for _, end := range c.endFaults {
		end()
	}
}

func (c *cloud) damage(id string, lacks damage) {
	c.Update(id, func(s *fake.Server) { s.Tags = map[string]string{damageTag: string(lacks)} })
}

func (c *cloud) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	if !c.part.hasByID {
		return fake.Server{}, errors.ErrUnsupported
	}

	key := c.part.key(id)
	start := c.meter.now()
	server, err := c.Backend.LookupByID(ctx, fake.IDs.ID(key))
	c.meter.record(request{op: mapper.OpLookupByID, subject: key, start: start, err: err}, server)
	return server, err
}

func (c *cloud) LookupByName(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
	if !c.part.hasByName {
		return nil, errors.ErrUnsupported
	}

	start := c.meter.now()
	servers, err := c.Backend.LookupByName(ctx, q)
	c.meter.record(request{op: mapper.OpLookupByName, subject: q.Name, start: start, err: err}, servers...)
	return servers, err
}

func (c *cloud) List(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
	start := c.meter.now()
	page, next, err := c.Backend.List(ctx, o)
	c.meter.record(request{op: mapper.OpList, subject: o.Token, start: start, err: err}, page...)

	if c.part.check == thinCheck {
		for i := range page {
			page[i].SystemUUID = ""
		}
	}
	return page, next, err
}

// PowerState costs a request, and also suffers from the faults of a look-up by ID.
func (c *cloud) PowerState(ctx context.Context, server fake.Server) (mapper.State, error) {
	id := fake.IDs.ID(server.ID)
	start := c.meter.now()

	_, err := c.powerAPI.LookupByID(ctx, id)
	if errors.Is(err, mapper.ErrNotFound) {
		server, err = c.Backend.LookupByID(ctx, id)
	}
	c.meter.record(request{op: mapper.OpPowerState, subject: id.Value(), start: start, err: err}, server)
	return server.State, err
}

// State cannot tell a stopped server from a running one if that takes PowerState.
func (c *cloud) State(server fake.Server) mapper.State {
	if c.part.hasPowerState && server.State == mapper.StateStopped {
		return mapper.StateRunning
	}
	return server.State
}

func (c *cloud) Identify(server fake.Server) mapper.Identity {
	identity := c.Backend.Identify(server)
	identity.ID = c.part.providerID(server.ID)

	switch damage(server.Tags[damageTag]) {
	case noID:
		identity.ID = c.part.ids.ID("")
	case noIDOrName:
		identity = mapper.Identity{ID: c.part.ids.ID("")}
	}
	return identity
}

func (c *cloud) Replaced(node *v1.Node, server fake.Server) bool {
	switch c.part.check {
	case noCheck:
		return false
	case nameCheck:
		return server.Name != node.Name
	default:
		return server.SystemUUID != "" && server.SystemUUID != node.Status.NodeInfo.SystemUUID
	}
}

type (
	backend     = instances.Backend[fake.Server]
	lister      = mapper.ServerLister[fake.Server]
	checker     = mapper.ReplacementChecker[fake.Server]
	powerReader = mapper.PowerStateReader[fake.Server]
)

// backend returns the cloud with only the optional interfaces that its part has.
func (c *cloud) backend() backend {
	lists, checks, readsPower := c.part.hasList, c.part.check != noCheck, c.part.hasPowerState

	switch {
	case lists && checks && readsPower:
		return c
	case lists && checks:
		return struct {
			backend
			lister
			checker
		}{c, c, c}
	case lists && readsPower:
		return struct {
			backend
			lister
			powerReader
		}{c, c, c}
	case checks && readsPower:
		return struct {
			backend
			checker
			powerReader
		}{c, c, c}
	case lists:
		return struct {
			backend
			lister
		}{c, c}
	case checks:
		return struct {
			backend
			checker
		}{c, c}
	case readsPower:
		return struct {
			backend
			powerReader
		}{c, c}
	default:
		return struct{ backend }{c}
	}
}
