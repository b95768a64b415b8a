package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// An adapter is a way to build the InstancesV2 for a world's clouds, at each start of the CCM.
type adapter struct {
	name  string
	build func(*world) (cloudprovider.InstancesV2, error)
}

var (
	ours  = adapter{name: "ours", build: buildOurs}
	plain = adapter{name: "plain", build: buildPlain}
)

// buildOurs uses the default options, but for the cache and the matcher.
func buildOurs(w *world) (cloudprovider.InstancesV2, error) {
	var options instances.Options
	if w.cache {
		options.MaxStaleness = 30 * time.Second
	}
	options.Hooks.OnDecision = func(_ *v1.Node, d instances.Decision, changed bool) {
		if changed && w.tracing {
			w.trace("decision", fmt.Sprintf("%s %s: %s", d.Verdict, d.Reason, d.Message))
		}
	}

	var parts []instances.Part
	for _, p := range w.parts {
		options.Matchers = []mapper.Matcher{p.matcher}
		a, err := instances.New(w.clouds[p].backend(), p.ids, options)
		if err != nil || len(w.parts) == 1 {
			return a, err
		}
		parts = append(parts, a.Part(p.name))
	}
	return instances.Combine(parts...)
}

func buildPlain(w *world) (cloudprovider.InstancesV2, error) {
	var router plainRouter
	for _, p := range w.parts {
		router = append(router, plainAdapter{w.clouds[p]})
	}
	return router, nil
}

// A plainRouter goes by the provider ID's scheme, or else takes the first part that has a match.
type plainRouter []plainAdapter

func (r plainRouter) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	exists, err := route(ctx, r, node, plainAdapter.InstanceExists)
	if errors.Is(err, cloudprovider.InstanceNotFound) {
		return false, nil
	}
	return exists, err
}

func (r plainRouter) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	return route(ctx, r, node, plainAdapter.InstanceShutdown)
}

func (r plainRouter) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	return route(ctx, r, node, plainAdapter.InstanceMetadata)
}

func route[T any](
	ctx context.Context, r plainRouter, node *v1.Node, ask func(plainAdapter, context.Context, *v1.Node) (T, error),
) (answer T, err error) {
	for _, p := range r {
		if node.Spec.ProviderID != "" && !strings.HasPrefix(node.Spec.ProviderID, p.part.name) {
			continue
		}
		answer, err = ask(p, ctx, node)
		if !errors.Is(err, cloudprovider.InstanceNotFound) {
			break
		}
	}
	return answer, err
}

const plainDeadline = 30 * time.Second

// plainAdapter is what most CCMs have: it reads the cloud for each call, and believes one not-found.
// It does compare what it finds with the node, and skips records that are unreadable or ending.
type plainAdapter struct{ *cloud }

func (p plainAdapter) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, plainDeadline)
	defer cancel()

	server, err := p.find(ctx, node)
	return server.State != mapper.StateTerminated, err
}

func (p plainAdapter) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, plainDeadline)
	defer cancel()

	server, err := p.find(ctx, node)
	if err != nil {
		return false, err
	}

	state := server.State
	if p.part.hasPowerState {
		state, err = p.PowerState(ctx, server)
	}
	return state == mapper.StateStopped, err
}

func (p plainAdapter) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, plainDeadline)
	defer cancel()

	server, err := p.find(ctx, node)
	if err != nil {
		return nil, err
	}

	metadata, err := p.Metadata(ctx, node, server)
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID:    p.Identify(server).ID.String(),
		InstanceType:  metadata.Type,
		Region:        metadata.Region,
		Zone:          metadata.Zone,
		NodeAddresses: metadata.Addresses,
	}, nil
}

func (p plainAdapter) find(ctx context.Context, node *v1.Node) (fake.Server, error) {
	if node.Spec.ProviderID == "" {
		return p.match(ctx, node)
	}

	id, err := p.part.ids.Parse(node.Spec.ProviderID)
	if err != nil {
		return fake.Server{}, err
	}

	server, err := p.read(ctx, id)
	if err == nil && p.Replaced(node, server) {
		return fake.Server{}, cloudprovider.InstanceNotFound
	}
	return server, err
}

func (p plainAdapter) read(ctx context.Context, id providerid.ID) (fake.Server, error) {
	if p.part.hasByID {
		return p.LookupByID(ctx, id)
	}

	servers, err := p.listAll(ctx)
	if err != nil {
		return fake.Server{}, err
	}

	key := p.part.key(id)
	return p.first(servers, func(s fake.Server) bool { return s.ID == key })
}

func (p plainAdapter) match(ctx context.Context, node *v1.Node) (fake.Server, error) {
	servers, err := p.candidates(ctx, node)
	if err != nil {
		return fake.Server{}, err
	}

	return p.first(servers, func(s fake.Server) bool { return !s.State.Ending() && p.matches(node, s) })
}

func (p plainAdapter) candidates(ctx context.Context, node *v1.Node) ([]fake.Server, error) {
	switch {
	case p.part.matchesByID():
		server, err := p.read(ctx, p.offeredID(node))
		return []fake.Server{server}, err
	case slices.Contains(p.part.readOps(false), mapper.OpList):
		return p.listAll(ctx)
	default:
		return p.LookupByName(ctx, mapper.Query{Name: shortName(node.Name)})
	}
}

func (p plainAdapter) offeredID(node *v1.Node) providerid.ID {
	switch p.part.matcher {
	case byLabel:
		return p.part.providerID(node.Labels[idKey])
	case byAnnotation:
		id, _ := p.part.ids.Parse(node.Annotations[idKey]) // the kubelet wrote a valid one
		return id
	default:
		return p.part.providerID(shortName(node.Name))
	}
}

func (p plainAdapter) matches(node *v1.Node, server fake.Server) bool {
	switch p.part.matcher {
	case mapper.ByName, mapper.ByShortName:
		return shortName(server.Name) == shortName(node.Name)
	case mapper.BySystemUUID:
		return server.SystemUUID == node.Status.NodeInfo.SystemUUID
	case mapper.ByIP:
		return len(server.Addresses) > 0 && slices.Contains(node.Status.Addresses, server.Addresses[0])
	default:
		return true // it was read by its ID
	}
}

// first returns the first readable server that is wanted.
func (p plainAdapter) first(servers []fake.Server, wanted func(fake.Server) bool) (fake.Server, error) {
	for _, server := range servers {
		if wanted(server) && p.Identify(server).ID.Err() == nil {
			return server, nil
		}
	}
	return fake.Server{}, cloudprovider.InstanceNotFound
}

func (p plainAdapter) listAll(ctx context.Context) ([]fake.Server, error) {
	return mapper.AllPages(func(token string) ([]fake.Server, string, error) {
		return p.List(ctx, mapper.ListOptions{Token: token})
	})
}

func shortName(name string) string { return strings.TrimSuffix(name, dnsSuffix) }
