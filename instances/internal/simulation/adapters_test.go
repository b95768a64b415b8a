package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// A builder makes the InstancesV2 at each start of the CCM. It gets a backend for each part.
type builder func([]backend) (cloudprovider.InstancesV2, error)

func buildOurs(backends []backend) (cloudprovider.InstancesV2, error) {
	var parts []instances.Part
	for _, b := range backends {
		options := instances.Options{Matchers: b.matchers, MaxStaleness: mapper.Off}
		if b.reuse {
			options.MaxStaleness = 0
		}
		adapter, err := instances.New(b.withOptionalMethods(), b.part.ids, options)
		if err != nil || len(backends) == 1 {
			return adapter, err
		}
		parts = append(parts, adapter.Part(b.part.name))
	}
	return instances.Combine(parts...)
}

func buildPlain(backends []backend) (cloudprovider.InstancesV2, error) { return plain(backends), nil }

// plain is what most CCMs have: it reads the cloud for each call, and believes one not-found.
type plain []backend

const plainTimeout = 30 * second

func (p plain) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	found, err := p.find(ctx, node)
	if errors.Is(err, mapper.ErrNotFound) {
		return false, nil
	}
	return err == nil && found.state != mapper.StateTerminated, err
}

func (p plain) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	found, err := p.find(ctx, node)
	return found.state == mapper.StateStopped, err
}

func (p plain) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	found, err := p.find(ctx, node)
	if err != nil {
		return nil, err
	}
	metadata, err := p[0].Metadata(ctx, node, found)
	return &cloudprovider.InstanceMetadata{
		ProviderID:    found.providerID,
		InstanceType:  metadata.Type,
		Region:        metadata.Region,
		Zone:          metadata.Zone,
		NodeAddresses: metadata.Addresses,
	}, err
}

// find reads the part that a provider ID names. Without one it needs an answer from every part,
// unless a match has the Node's system UUID.
func (p plain) find(ctx context.Context, node *v1.Node) (server, error) {
	var matches []server
	var failure error
	for _, b := range p {
		if node.Spec.ProviderID != "" && !strings.HasPrefix(node.Spec.ProviderID, b.part.name) {
			continue
		}
		found, err := b.find(ctx, node)
		if len(found) > 0 && b.givesUUID && !found[0].lacksUUID && found[0].uuid == node.Status.NodeInfo.SystemUUID {
			return found[0], nil
		}
		matches, failure = append(matches, found...), cmp.Or(failure, err)
	}
	if failure != nil || len(matches) == 0 {
		return server{}, cmp.Or(failure, mapper.ErrNotFound)
	}
	return matches[0], nil
}

func (b backend) find(ctx context.Context, node *v1.Node) ([]server, error) {
	ctx, cancel := context.WithTimeout(ctx, plainTimeout)
	defer cancel()

	if node.Spec.ProviderID != "" {
		_, id, _ := strings.Cut(node.Spec.ProviderID, "://")
		servers, err := b.read(ctx, b.part.idOp(), id)
		return slices.DeleteFunc(servers, func(s server) bool {
			return s.garbled || s.id != id || checker{b}.Replaced(node, s)
		}), err
	}

	for _, matcher := range b.matchers {
		key := node.Name
		if matcher == byLabel {
			key = node.Labels[idLabel]
		}
		servers, err := b.read(ctx, b.part.searchOp(matcher), key)
		servers = slices.DeleteFunc(servers, func(s server) bool {
			return s.garbled || s.state.Ending() || !b.matches(matcher, node, s)
		})
		if err != nil || len(servers) > 0 {
			return servers, err
		}
	}
	return nil, nil
}

func (b backend) read(ctx context.Context, op mapper.Op, key string) ([]server, error) {
	switch op {
	case mapper.OpLookupByID:
		found, err := b.LookupByID(ctx, b.part.ids.ID(key))
		if errors.Is(err, mapper.ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return []server{found}, nil
	case mapper.OpLookupByName:
		return b.LookupByName(ctx, mapper.Query{Name: key})
	default:
		return mapper.AllPages(func(token string) ([]server, string, error) {
			return lister{b}.List(ctx, mapper.ListOptions{Token: token})
		})
	}
}

func (b backend) matches(matcher mapper.Matcher, node *v1.Node, s server) bool {
	switch matcher {
	case byLabel:
		return s.id == node.Labels[idLabel]
	case mapper.BySystemUUID, mapper.ByIP: // No two machines share either.
		return s.uuid == node.Status.NodeInfo.SystemUUID
	default:
		return s.name == b.serverName(node.Name)
	}
}
