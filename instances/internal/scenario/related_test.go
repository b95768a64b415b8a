package scenario

// A backend reads a second resource.

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// withAgents asks each server's guest agent for its type.
type withAgents struct {
	*fake.Backend
	agents *mapper.Related[string]
}

func (b withAgents) Metadata(ctx context.Context, _ *v1.Node, s fake.Server) (instances.Metadata, error) {
	types, err := b.agents.Get(ctx, s.ID)
	if err != nil {
		return instances.Metadata{}, err
	}
	return instances.Metadata{Type: types[0]}, nil
}

func memberNode(name string) *v1.Node {
	return fake.Node(name, fake.Age(time.Hour), fake.Ready(v1.ConditionTrue), fake.ProviderID("fake://"+name))
}

func TestFailingKeysDoNotPauseAHealthyOne(t *testing.T) {
	const failing = 9
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, _ *fakecluster.Cluster) {
		cloud := fake.New(fake.Server{Name: "healthy"})
		var broken []*v1.Node
		for i := range failing {
			cloud.Add(fake.Server{Name: fmt.Sprint("broken", i)})
			broken = append(broken, memberNode(fmt.Sprint("broken", i)))
		}
		agents := mapper.NewRelated("agents", func(_ context.Context, id string) ([]string, error) {
			if id != "healthy" {
				return nil, errors.New("500 the guest agent is not running")
			}
			return []string{"small"}, nil
		}, nil)
		adapter, err := instances.New(withAgents{cloud, agents}, fake.IDs, instances.Options{
			MaxStaleness: 30 * time.Second,
		})
		if err != nil {
			t.Fatal(err)
		}

		healthy := memberNode("healthy")
		for sweep := range 3 {
			for _, node := range broken {
				if _, err := adapter.InstanceMetadata(t.Context(), node); err == nil {
					t.Fatalf("node %s got metadata without its agent", node.Name)
				}
			}
			metadata, err := adapter.InstanceMetadata(t.Context(), healthy)
			if err != nil || metadata.InstanceType != "small" {
				t.Errorf("in sweep %d the healthy node got %+v, %v", sweep, metadata, err)
			}
			time.Sleep(5 * time.Minute)
		}
	})
}

// withPools needs a server's pool for each of its reads.
type withPools struct {
	*fake.Backend
	pools *mapper.Related[string]
}

func (b withPools) LookupByID(ctx context.Context, id providerid.ID) (fake.Server, error) {
	if _, err := b.pools.Get(ctx, "web"); err != nil {
		return fake.Server{}, err
	}
	return b.Backend.LookupByID(ctx, id)
}

func (b withPools) LookupByName(ctx context.Context, q mapper.Query) ([]fake.Server, error) {
	if _, err := b.pools.Get(ctx, "web"); err != nil {
		return nil, err
	}
	return b.Backend.LookupByName(ctx, q)
}

func (b withPools) List(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
	if _, err := b.pools.Get(ctx, "web"); err != nil {
		return nil, "", err
	}
	return b.Backend.List(ctx, o)
}

func TestARelatedResourceIsCachedWithinEveryRead(t *testing.T) {
	type finder = *mapper.Mapper[fake.Server]
	names := []string{"a", "b", "c"}
	forEach := func(node func(name string) *v1.Node) func(context.Context, finder) error {
		return func(ctx context.Context, f finder) (errs error) {
			for _, name := range names {
				_, err := f.ForNode(ctx, node(name))
				errs = errors.Join(errs, err)
			}
			return errs
		}
	}

	for op, readAll := range map[mapper.Op]func(context.Context, finder) error{
		mapper.OpLookupByID:   forEach(memberNode),
		mapper.OpLookupByName: forEach(func(name string) *v1.Node { return fake.Node(name) }),
		mapper.OpList: func(ctx context.Context, f finder) error {
			_, err := f.All(ctx)
			return err
		},
	} {
		t.Run(string(op), func(t *testing.T) {
			fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, _ *fakecluster.Cluster) {
				cloud := fake.New()
				cloud.SetPageSize(1)
				for _, name := range names {
					cloud.Add(fake.Server{Name: name})
				}
				var reads atomic.Int64
				pools := mapper.NewRelated("pools", func(_ context.Context, key string) ([]string, error) {
					reads.Add(1)
					return []string{key}, nil
				}, nil)

				var backend instances.Backend[fake.Server] = withPools{cloud, pools}
				if op != mapper.OpList {
					backend = struct{ instances.Backend[fake.Server] }{backend}
				}
				adapter, err := instances.New(backend, fake.IDs, instances.Options{MaxStaleness: 30 * time.Second})
				if err != nil {
					t.Fatal(err)
				}

				for want := int64(1); want <= 2; want++ {
					err := readAll(t.Context(), adapter.Mapper())
					if calls := cloud.ResetCalls(); err != nil || len(calls) != 3 || reads.Load() != want {
						t.Errorf("got %v, the requests %v and %d reads of the pool, want %d",
							err, calls, reads.Load(), want)
					}
					time.Sleep(time.Minute)
				}
			})
		})
	}
}
