package acme

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// PlainAdapter returns an InstancesV2 as one would write it by hand: it reads the cloud for each call,
// and trusts one not-found.
func (m *Mock) PlainAdapter() cloudprovider.InstancesV2 { return plain{m} }

type plain struct{ cloud *Mock }

func (p plain) serverOf(node *v1.Node) (s server, exists bool) {
	id, name := strings.TrimPrefix(node.Spec.ProviderID, "acme://"), ""
	if id == "" {
		name = node.Name
	}
	found := p.cloud.find(id, name)
	if len(found) == 0 {
		return server{}, false
	}
	return found[0], true
}

func (p plain) InstanceExists(_ context.Context, node *v1.Node) (bool, error) {
	_, exists := p.serverOf(node)
	return exists, nil
}

func (p plain) InstanceShutdown(_ context.Context, node *v1.Node) (bool, error) {
	s, _ := p.serverOf(node)
	return s.Status == "off", nil
}

func (p plain) InstanceMetadata(_ context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	s, exists := p.serverOf(node)
	if !exists {
		return nil, cloudprovider.InstanceNotFound
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID:    "acme://" + s.ID,
		InstanceType:  s.Size,
		Zone:          s.Zone,
		NodeAddresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: s.IP}},
	}, nil
}
