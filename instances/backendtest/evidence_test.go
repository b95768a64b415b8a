package backendtest_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// expect runs the suite. With an empty detail it must pass, and otherwise the rule must fail with that.
func expect(t *testing.T, backend instances.Backend[fake.Server], h backendtest.Harness, rule, detail string) {
	t.Helper()
	r := &report{}
	backendtest.Run(r, backend, fake.IDs, h)
	if detail != "" {
		r.broke(t, rule, detail)
	} else if len(r.failures)+len(r.logs) > 0 {
		t.Errorf("failures %q, logs %q; want none", r.failures, r.logs)
	}
}

// stamps notes the time at which the harness did something to each server.
type stamps struct{ byID sync.Map }

func (s *stamps) note(id providerid.ID) { s.byID.Store(id.Value(), time.Now()) }

func (s *stamps) of(id providerid.ID) time.Time {
	value, _ := s.byID.Load(id.Value())
	noted, _ := value.(time.Time)
	return noted
}

func TestCreationTimes(t *testing.T) {
	type times struct {
		created, started time.Time
		listed           bool
	}
	for name, c := range map[string]struct {
		give   func(times) time.Time
		detail string
	}{
		"sound":                 {func(s times) time.Time { return s.created }, ""},
		"a clock that is ahead": {func(s times) time.Time { return s.created.Add(time.Minute) }, ""},
		"a zone to the west":    {func(s times) time.Time { return s.created.Add(-time.Hour) }, "its time zone"},
		"a zone to the east":    {func(s times) time.Time { return s.created.Add(time.Hour) }, "its time zone"},
		"the last start":        {func(s times) time.Time { return s.started }, "not that of the last start"},
		"another in the list": {
			func(s times) time.Time {
				if s.listed {
					return s.created.Add(time.Second)
				}
				return s.created
			},
			"List: it has the Identity.Created",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, plain := harness(0)
				var created, started stamps
				h := plain
				h.Create = func(ctx context.Context, name string) (providerid.ID, error) {
					id, err := plain.Create(ctx, name)
					created.note(id)
					started.note(id)
					return id, err
				}
				h.Start = func(ctx context.Context, id providerid.ID) error {
					time.Sleep(time.Second)
					started.note(id)
					return plain.Start(ctx, id)
				}

				const listed = "listed"
				backend := broken{Backend: cloud}
				backend.list = func(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
					page, next, err := cloud.List(ctx, o)
					for i := range page {
						page[i].SystemUUID = listed
					}
					return page, next, err
				}
				backend.identity = func(i *mapper.Identity) {
					i.Created = c.give(times{created.of(i.ID), started.of(i.ID), i.SystemUUID == listed})
					i.SystemUUID = ""
				}
				expect(t, backend, h, "the creation time is true", c.detail)
			})
		})
	}
}

func TestSystemUUIDs(t *testing.T) {
	const shared = "03000200-0400-0500-0006-000700080019"
	for name, c := range map[string]struct {
		give        func(kubelets string) string
		withoutNode bool
		detail      string
	}{
		"the kubelet's": {give: strings.ToUpper},
		"none":          {give: func(string) string { return "" }},
		"a placeholder": {give: func(string) string { return "00000000-0000-0000-0000-000000000000" }},
		"the other byte order": {give: func(uuid string) string {
			return strings.Replace(uuid, "1b4e28ba-2fa1-41d2", "ba284e1b-a12f-d241", 1)
		}},
		"the API's own": {
			give:   func(uuid string) string { return "ec2" + uuid[3:] },
			detail: "and its Node has",
		},
		"the image's": {
			give:        func(string) string { return shared },
			withoutNode: true,
			detail:      "two servers have the system UUID",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, h := uuidHarness(0)
				h.Reuse = nil
				h.Capabilities.ReplacementChecker = false
				if c.withoutNode {
					h.Node = nil
				}
				identity := func(i *mapper.Identity) { i.SystemUUID = c.give(i.SystemUUID) }
				expect(t, broken{Backend: cloud, identity: identity}, h, "the system UUID is the machine's", c.detail)
			})
		})
	}
}

func TestOnlyADirectReadNeedsTheSystemUUID(t *testing.T) {
	for name, c := range map[string]struct{ elsewhere, detail string }{
		"the others have none":    {},
		"the others have another": {"ec2e1916-9099-7caf-fd21-012345abcdef", "SystemUUID"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, h := uuidHarness(0)
				h.Reuse = nil
				h.Capabilities.ReplacementChecker = false
				summaries := func(servers []fake.Server) []fake.Server {
					for i := range servers {
						servers[i].SystemUUID = c.elsewhere
					}
					return servers
				}

				backend := broken{Backend: cloud}
				backend.byName = func(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
					servers, err := cloud.LookupByName(ctx, q)
					return summaries(servers), err
				}
				backend.list = func(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
					page, next, err := cloud.List(ctx, o)
					return summaries(page), next, err
				}
				expect(t, backend, h, "look-ups and the list agree", c.detail)
			})
		})
	}
}

// withDomains is a backend with a FailureDomain method.
type withDomains struct {
	broken
	domain func(*v1.Node) string
}

func (w withDomains) FailureDomain(node *v1.Node) string { return w.domain(node) }

func TestFailureDomains(t *testing.T) {
	for name, c := range map[string]struct {
		domain func(*v1.Node) string
		detail string
	}{
		"sound": {func(n *v1.Node) string { return n.Labels[v1.LabelTopologyZone] }, ""},
		"the labels in a map's order": {
			func(n *v1.Node) string { return fmt.Sprint(slices.Collect(maps.Keys(n.Labels))) },
			"go by the Node alone",
		},
		"a slice of the zone": {
			func(n *v1.Node) string { return n.Labels[v1.LabelTopologyZone][:1] },
			"a Node without labels: the backend panicked",
		},
		"a part of the provider ID": {
			func(n *v1.Node) string { return strings.Split(n.Spec.ProviderID, "/")[2] },
			"or a provider ID: the backend panicked",
		},
		"editing the Node": {
			func(n *v1.Node) string {
				delete(n.Labels, v1.LabelTopologyZone)
				return ""
			},
			"it changed the Node",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, h := harness(0)
				expect(t, withDomains{broken{Backend: cloud}, c.domain}, h, "failure domains are stable", c.detail)
			})
		})
	}
}

func TestAServerMayStopAsSuspended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := harness(0)
		suspends := func(s fake.Server) mapper.State {
			if s.State == mapper.StateStopped {
				return mapper.StateSuspended
			}
			return s.State
		}
		expect(t, broken{Backend: cloud, state: suspends}, h, "", "")
	})
}
