package backendtest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

// uuidHarness returns a cloud that reuses IDs, and gives each machine a UUID that its Node has too.
func uuidHarness(delay time.Duration) (*fake.Backend, backendtest.Harness) {
	cloud, h := harness(delay)
	uuids := map[string]string{} // by ID, as the machine knows it before the API shows it
	machines := 0
	boot := func(id providerid.ID, name string) {
		machines++
		uuid := fmt.Sprintf("1b4e28ba-2fa1-41d2-883f-%012x", machines)
		uuids[id.Value()] = uuid
		server := fake.Server{ID: id.Value(), Name: name, SystemUUID: uuid}
		if delay == 0 {
			cloud.Add(server)
			return
		}
		time.AfterFunc(delay, func() { cloud.Add(server) })
	}

	h.Create = func(_ context.Context, name string) (providerid.ID, error) {
		id := fake.IDs.ID(fmt.Sprintf("%04d", machines+1))
		boot(id, name)
		return id, nil
	}
	h.Reuse = func(_ context.Context, id providerid.ID, name string) error {
		boot(id, name)
		return nil
	}
	h.Node = func(_ context.Context, name string, id providerid.ID) (*v1.Node, error) {
		return fake.Node(name, fake.SystemUUID(uuids[id.Value()])), nil
	}
	h.Capabilities.ReplacementChecker = true
	return cloud, h
}

// checking is a backend with a Replaced method.
type checking struct {
	broken
	replaced func(*v1.Node, fake.Server) bool
}

func (c checking) Replaced(node *v1.Node, s fake.Server) bool { return c.replaced(node, s) }

func otherName(node *v1.Node, s fake.Server) bool { return s.Name != node.Name }

func otherUUID(node *v1.Node, s fake.Server) bool {
	nodeUUID := node.Status.NodeInfo.SystemUUID
	return nodeUUID != "" && s.SystemUUID != "" && s.SystemUUID != nodeUUID
}

// listWithoutUUIDs is the cloud, with a list whose records lack what Replaced compares.
func listWithoutUUIDs(cloud *fake.Backend) broken {
	return broken{
		Backend: cloud,
		list: func(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
			page, next, err := cloud.List(ctx, o)
			for i := range page {
				page[i].SystemUUID = ""
			}
			return page, next, err
		},
	}
}

func TestSoundReplacementCheckersPass(t *testing.T) {
	for name, replaced := range map[string]func(*v1.Node, fake.Server) bool{"name": otherName, "UUID": otherUUID} {
		for _, delay := range []time.Duration{0, 2 * time.Minute} {
			t.Run(fmt.Sprintf("by %s, with a delay of %s", name, delay), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					cloud, h := uuidHarness(delay)
					r := &report{}
					backendtest.Run(r, checking{listWithoutUUIDs(cloud), replaced}, fake.IDs, h)
					if len(r.failures)+len(r.logs) > 0 {
						t.Errorf("failures %q, logs %q; want none", r.failures, r.logs)
					}
				})
			})
		}
	}
}

func TestBrokenReplacementCheckersFail(t *testing.T) {
	for name, tc := range map[string]struct {
		replaced func(*v1.Node, fake.Server) bool
		detail   string
	}{
		"always false": {
			func(*v1.Node, fake.Server) bool { return false },
			"Replaced says false of the new machine",
		},
		"always true": {
			func(*v1.Node, fake.Server) bool { return true },
			"LookupByID: the method Replaced says true",
		},
		"true of a list's thin record": {
			func(node *v1.Node, s fake.Server) bool { return s.SystemUUID != node.Status.NodeInfo.SystemUUID },
			"List: the method Replaced says true",
		},
		"true of any machine under a reused ID": {
			func(_ *v1.Node, s fake.Server) bool { return strings.HasSuffix(s.Name, "b") },
			"after Reuse: LookupByID: the method Replaced says true",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, h := uuidHarness(0)
				r := &report{}
				backendtest.Run(r, checking{listWithoutUUIDs(cloud), tc.replaced}, fake.IDs, h)
				r.broke(t, "reused IDs are noticed", tc.detail)
			})
		})
	}
}

func TestACloudThatReusesIDsNeedsUUIDsOrAReplacementChecker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := uuidHarness(0)
		h.Capabilities.ReplacementChecker = false
		expect(t, cloud, h, "", "")

		noUUID := func(identity *mapper.Identity) { identity.SystemUUID = "" }
		expect(t, broken{Backend: cloud, identity: noUUID}, h, "reused IDs are noticed", "no ReplacementChecker")

		h.Node = nil
		expect(t, cloud, h, "reused IDs are noticed", "no ReplacementChecker")
	})
}

func TestWithoutReuseAReplacementCheckerIsNotChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := uuidHarness(0)
		h.Reuse = nil
		r := &report{}
		never := func(*v1.Node, fake.Server) bool { return false }
		backendtest.Run(r, checking{broken{Backend: cloud}, never}, fake.IDs, h)
		if len(r.failures) > 0 || len(r.logs) != 1 || !strings.Contains(r.logs[0], "no Reuse") {
			t.Errorf("failures %q, logs %q; want none, and the one rule not checked", r.failures, r.logs)
		}
	})
}

// needsUUID is the cloud, with a look-up by name and a Metadata that need the Node's system UUID.
func needsUUID(cloud *fake.Backend) broken {
	return broken{
		Backend: cloud,
		byName: func(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
			servers, err := cloud.LookupByName(ctx, q)
			if q.Node.Status.NodeInfo.SystemUUID == "" {
				return nil, err
			}
			return servers, err
		},
		metadata: func(node *v1.Node, _ *instances.Metadata) {
			if node.Status.NodeInfo.SystemUUID == "" {
				panic("the Node has no system UUID")
			}
		},
	}
}

func TestTheHarnessNodeIsUsedForEveryCreatedServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := uuidHarness(0)
		h.Options.Matchers = []mapper.Matcher{mapper.BySystemUUID}
		b := checking{needsUUID(cloud), otherUUID}
		backendtest.Run(t, b, fake.IDs, h)

		h.Node = nil
		r := &report{}
		backendtest.Run(r, b, fake.IDs, h)
		r.broke(t, "IDs round-trip", "systemUUID")
	})
}

func TestABackendThatDisagreesWithTheHarnessNodeFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, h := harness(0)
		h.Node = func(_ context.Context, name string, _ providerid.ID) (*v1.Node, error) {
			return fake.Node(name, fake.NodeIP("192.0.2.1")), nil
		}
		backendtest.Run(t, cloud, fake.IDs, h)

		noAddresses := func(_ *v1.Node, m *instances.Metadata) { m.Addresses = nil }
		r := &report{}
		backendtest.Run(r, broken{Backend: cloud, metadata: noAddresses}, fake.IDs, h)
		r.broke(t, "metadata is valid and stable", "--node-ip 192.0.2.1")
	})
}

func TestAHarnessThatMakesNoNodeIsReported(t *testing.T) {
	for detail, err := range map[string]error{"returned nil": nil, "no console": errors.New("no console")} {
		synctest.Test(t, func(t *testing.T) {
			cloud, h := harness(0)
			h.Node = func(context.Context, string, providerid.ID) (*v1.Node, error) { return nil, err }
			r := &report{}
			backendtest.Run(r, cloud, fake.IDs, h)
			r.broke(t, "IDs round-trip", detail)
		})
	}
}
