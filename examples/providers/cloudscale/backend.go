// Package cloudscale is an instancekit backend for cloudscale.ch.
package cloudscale

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
	"github.com/instancekit/instancekit/providerid"
	"github.com/instancekit/instancekit/topology"
)

var ids = providerid.MustCompile(providerid.Spec{Format: "cloudscale://{id:uuid}"})

// No status means deleted. The others, such as paused and rescue_stopped, stay unknown, since
// cloudscale's own CCM calls only stopped shut down.
var states = map[string]mapper.State{"running": mapper.StateRunning, "stopped": mapper.StateStopped}

// Server is the part of the API's server that we use.
type Server struct {
	UUID, Name, Status string
	Zone, Flavor       struct{ Slug string }
	Created            time.Time `json:"created_at"`
	Tags               map[string]string
	Interfaces         []struct {
		Type      string
		Addresses []struct{ Address string }
	}
}

type backend struct{ api restapi.Client }

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (Server, error) {
	return restapi.Get[Server](ctx, b.api, nil, "servers", id.Value())
}

// LookupByName leaves it to the list, as the API has no name filter.
func (backend) LookupByName(context.Context, mapper.Query) ([]Server, error) {
	return nil, errors.ErrUnsupported
}

func (b backend) List(ctx context.Context, _ mapper.ListOptions) ([]Server, string, error) {
	servers, err := restapi.Get[[]Server](ctx, b.api, nil, "servers")
	return servers, "", err
}

func (backend) State(s Server) mapper.State { return states[s.Status] }

func (backend) Identify(s Server) mapper.Identity {
	identity := mapper.Identity{ID: ids.ID(s.UUID), Name: s.Name, Created: s.Created, Tags: s.Tags}
	for _, nic := range s.Interfaces {
		for _, a := range nic.Addresses {
			identity.IPs = append(identity.IPs, mapper.ParseIPs(a.Address)...)
		}
	}
	return identity
}

func (backend) Metadata(_ context.Context, _ *v1.Node, s Server) (instances.Metadata, error) {
	addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: s.Name}}
	for _, nic := range s.Interfaces {
		kind := v1.NodeInternalIP
		if nic.Type == "public" {
			kind = v1.NodeExternalIP
		}
		for _, a := range nic.Addresses {
			addresses = append(addresses, v1.NodeAddress{Type: kind, Address: a.Address})
		}
	}
	return instances.Metadata{
		Type:      s.Flavor.Slug,
		Region:    topology.DropDigits.Region(s.Zone.Slug),
		Zone:      s.Zone.Slug,
		Addresses: addresses,
	}, nil
}
