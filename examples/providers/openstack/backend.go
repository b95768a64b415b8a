// Package openstack is an instancekit backend for OpenStack. Servers and flavors come from Nova, and
// ports from Neutron.
package openstack

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Paused, suspended and shelved servers stay unknown, so their nodes get no shutdown taint. So does a
// soft-deleted one, which can be restored.
var states = map[string]mapper.State{
	"BUILD":   mapper.StateStarting,
	"ACTIVE":  mapper.StateRunning,
	"SHUTOFF": mapper.StateStopped,
	"DELETED": mapper.StateTerminated,
}

// hostLabel is set by no release of OpenStack's own CCM, so only a Node that has it already gets it.
const hostLabel = "topology.openstack.org/host-id"

var notInLabelValue = regexp.MustCompile(`[^\w.-]+`)

// Server is the part of Nova's server that we use.
type Server struct {
	ID, Name, Status       string
	Zone                   string `json:"OS-EXT-AZ:availability_zone"`
	Created                time.Time
	HostID                 string
	AccessIPv4, AccessIPv6 string
	Metadata               map[string]string
	// Flavor has only its ID before microversion 2.47, and only its name from then on.
	Flavor struct {
		ID   string
		Name string `json:"original_name"`
	}
	// Addresses has the IPs in each network, by the network's name.
	Addresses map[string][]address
}

type address struct {
	IP   string `json:"addr"`
	Type string `json:"OS-EXT-IPS:type"`
}

type backend struct {
	client  *client
	ids     *providerid.Codec
	network network
	flavors flavorReader
}

func newBackend(c *client, ids *providerid.Codec, settings Networking) backend {
	return backend{client: c, ids: ids, network: newNetwork(c, settings), flavors: newFlavorReader(c)}
}

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (*Server, error) {
	var server Server
	err := b.client.readServers(ctx, func(nova *gophercloud.ServiceClient) error {
		return servers.Get(ctx, nova, id.Value()).ExtractInto(&server)
	})
	return &server, err
}

func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]*Server, error) {
	pattern := "^" + regexp.QuoteMeta(q.Name) + "$"
	return mapper.AllPages(func(marker string) ([]*Server, string, error) { return b.page(ctx, pattern, marker) })
}

func (b backend) List(ctx context.Context, o mapper.ListOptions) ([]*Server, string, error) {
	return b.page(ctx, "", o.Token)
}

func (b backend) page(ctx context.Context, pattern, marker string) (page []*Server, next string, err error) {
	err = b.client.readServers(ctx, func(nova *gophercloud.ServiceClient) (err error) {
		pager := servers.List(nova, servers.ListOpts{Name: pattern, Marker: marker, Limit: pageSize})
		page, next, err = firstPage[*Server](ctx, pager, servers.ExtractServersInto)
		return err
	})
	return page, next, err
}

func (backend) State(s *Server) mapper.State { return states[s.Status] }

func (b backend) Identify(s *Server) mapper.Identity {
	ips := []string{s.AccessIPv4, s.AccessIPv6}
	for _, network := range s.Addresses {
		for _, a := range network {
			ips = append(ips, a.IP)
		}
	}

	// The ID is the system UUID only under Nova's libvirt driver, and nothing tells us the driver.
	return mapper.Identity{
		ID:      b.ids.ID(s.ID),
		Name:    s.Name,
		Created: s.Created,
		Tags:    s.Metadata,
		IPs:     mapper.ParseIPs(ips...),
	}
}

func (b backend) Metadata(ctx context.Context, node *v1.Node, s *Server) (instances.Metadata, error) {
	instanceType, err := b.flavors.instanceType(ctx, node, s)
	if err != nil {
		return instances.Metadata{}, err
	}
	addresses, err := b.network.addresses(ctx, s)
	if err != nil {
		return instances.Metadata{}, err
	}

	m := instances.Metadata{
		Type:      instanceType,
		Region:    b.client.endpoints.Region,
		Zone:      zoneLabel(s.Zone),
		Addresses: addresses,
	}
	if s.HostID != "" && node.Labels[hostLabel] != "" {
		m.Labels = map[string]string{hostLabel: s.HostID}
	}
	return m, nil
}

// zoneLabel repairs a zone's name as OpenStack's own CCM does, so that volumes keep matching their nodes.
func zoneLabel(zone string) string {
	label := strings.Trim(notInLabelValue.ReplaceAllString(zone, "-"), "-_.")
	return strings.TrimRight(label[:min(len(label), 63)], "-_.")
}
