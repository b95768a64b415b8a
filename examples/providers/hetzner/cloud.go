// Package hetzner has instancekit backends for Hetzner's two APIs, Cloud and Robot, and a CCM that
// serves both.
package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
	"github.com/instancekit/instancekit/providerid"
)

const providedBy = "instance.hetzner.cloud/provided-by"

var cloudIDs = providerid.MustCompile(providerid.Spec{Format: "hcloud://{id:int}"})

var cloudStates = map[hcloud.ServerStatus]mapper.State{
	hcloud.ServerStatusInitializing: mapper.StateStarting,
	hcloud.ServerStatusStarting:     mapper.StateStarting,
	hcloud.ServerStatusRunning:      mapper.StateRunning,
	hcloud.ServerStatusStopping:     mapper.StateStopping,
	hcloud.ServerStatusOff:          mapper.StateStopped,
	hcloud.ServerStatusDeleting:     mapper.StateTerminating,
}

// dataCentres has the zone of each location that once had a data centre. The API no longer names
// them, but Nodes and volumes still do.
var dataCentres = map[string]string{
	"nbg1": "nbg1-dc3",
	"hel1": "hel1-dc2",
	"fsn1": "fsn1-dc14",
	"ash":  "ash-dc1",
	"hil":  "hil-dc1",
	"sin":  "sin-dc1",
}

type cloud struct {
	client    *hcloud.Client
	token     *restapi.Secret
	family    addressFamily
	zoneLabel bool
	// network is the name or ID of the network whose IPs are internal. It may be empty.
	network    string
	networkIDs *mapper.Related[int64]
}

func (c cloud) LookupByID(ctx context.Context, id providerid.ID) (*hcloud.Server, error) {
	server, response, err := c.client.Server.GetByID(ctx, id.Int())
	if err == nil && server == nil {
		return nil, mapper.ErrNotFound
	}
	return server, c.classify(response, err)
}

func (c cloud) LookupByName(ctx context.Context, q mapper.Query) ([]*hcloud.Server, error) {
	return mapper.AllPages(func(token string) ([]*hcloud.Server, string, error) { return c.page(ctx, q.Name, token) })
}

func (c cloud) List(ctx context.Context, o mapper.ListOptions) ([]*hcloud.Server, string, error) {
	return c.page(ctx, "", o.Token)
}

func (c cloud) page(ctx context.Context, name, token string) ([]*hcloud.Server, string, error) {
	number, err := strconv.Atoi(cmp.Or(token, "1"))
	if err != nil {
		return nil, "", err
	}

	options := hcloud.ServerListOpts{Name: name, ListOpts: hcloud.ListOpts{Page: number, PerPage: 50}}
	servers, response, err := c.client.Server.List(ctx, options)
	if err != nil {
		return nil, "", c.classify(response, err)
	}
	if pages := response.Meta.Pagination; pages != nil && pages.NextPage != 0 {
		return servers, strconv.Itoa(pages.NextPage), nil
	}
	return servers, "", nil
}

func (c cloud) readNetworkID(ctx context.Context, nameOrID string) ([]int64, error) {
	network, response, err := c.client.Network.Get(ctx, nameOrID)
	if err != nil {
		return nil, c.classify(response, err)
	}
	if network == nil {
		return nil, fmt.Errorf("the project has no network %q; correct HCLOUD_NETWORK", nameOrID)
	}
	return []int64{network.ID}, nil
}

func (c cloud) classify(response *hcloud.Response, err error) error {
	switch {
	case hcloud.IsError(err, hcloud.ErrorCodeRateLimitExceeded):
		// RateLimit-Reset says when the whole hour's quota is back, which is far too long to wait.
		return mapper.Throttled(c.token.Classify(nil, err), 0)
	case response == nil || response.Response == nil:
		return c.token.Classify(nil, err)
	case response.StatusCode == http.StatusNotFound:
		// The SDK turns Hetzner's own not-found into a nil server, so this 404 is someone else's.
		// Without its headers, it does not pass for absence.
		return c.token.Classify(&http.Response{StatusCode: http.StatusNotFound}, err)
	default:
		return c.token.Classify(response.Response, err)
	}
}

func (cloud) State(s *hcloud.Server) mapper.State { return cloudStates[s.Status] }

func (cloud) Identify(s *hcloud.Server) mapper.Identity {
	ips := []string{s.PublicNet.IPv4.IP.String(), firstHost(s.PublicNet.IPv6.IP.String())}
	for _, private := range s.PrivateNet {
		ips = append(ips, private.IP.String())
	}
	id := cloudIDs.ID(strconv.FormatInt(s.ID, 10))
	return mapper.Identity{ID: id, Name: s.Name, Created: s.Created, Tags: s.Labels, IPs: mapper.ParseIPs(ips...)}
}

func (c cloud) Metadata(ctx context.Context, _ *v1.Node, s *hcloud.Server) (instances.Metadata, error) {
	m := instances.Metadata{
		Type:      s.ServerType.Name,
		Region:    s.Location.Name,
		Addresses: []v1.NodeAddress{{Type: v1.NodeHostName, Address: s.Name}},
		Labels:    map[string]string{providedBy: "cloud"},
	}
	if c.zoneLabel {
		m.Zone = cmp.Or(dataCentres[m.Region], m.Region)
	}

	if public := s.PublicNet.IPv4; c.family.ipv4 && !public.IsUnspecified() {
		m.Addresses = append(m.Addresses, externalIP(public.IP.String()))
	}
	if public := s.PublicNet.IPv6; c.family.ipv6 && !public.IsUnspecified() {
		m.Addresses = append(m.Addresses, externalIP(firstHost(public.IP.String())))
	}
	if c.network == "" {
		return m, nil
	}

	networkIDs, err := c.networkIDs.Get(ctx, c.network)
	if err != nil {
		return instances.Metadata{}, err
	}
	for _, private := range s.PrivateNet {
		if slices.Contains(networkIDs, private.Network.ID) {
			m.Addresses = append(m.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: private.IP.String()})
		}
	}
	return m, nil
}

func externalIP(ip string) v1.NodeAddress {
	return v1.NodeAddress{Type: v1.NodeExternalIP, Address: ip}
}

// firstHost returns a server's address in its IPv6 network, which ends in "::". A server without a
// network has none.
func firstHost(network string) string {
	if network == "" {
		return ""
	}
	return network + "1"
}
