// Package equinix is an instancekit backend for Equinix Metal, whose end Equinix announced for
// June 2026. It stays as a model for an API with partial name filters and numbered pages.
package equinix

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
	"github.com/instancekit/instancekit/providerid"
)

var ids = providerid.MustCompile(providerid.Spec{
	Format: "equinixmetal://{id:uuid}",
	Accept: []string{"packet://{id}", "{id}"},
})

// A failed device stays unknown.
var states = map[string]mapper.State{
	"queued":         mapper.StateStarting,
	"provisioning":   mapper.StateStarting,
	"reinstalling":   mapper.StateStarting,
	"powering_on":    mapper.StateStarting,
	"active":         mapper.StateRunning,
	"powering_off":   mapper.StateStopping,
	"inactive":       mapper.StateStopped,
	"deprovisioning": mapper.StateTerminating,
	"deleted":        mapper.StateTerminated,
}

// Device is the part of the API's device that we use.
type Device struct {
	ID, Hostname, State string
	Plan                struct{ Slug string }
	Metro, Facility     struct{ Code string }
	Created             time.Time `json:"created_at"`
	Tags                []string
	IPAddresses         []struct {
		Address string
		Family  int `json:"address_family"`
		Public  bool
	} `json:"ip_addresses"`
}

// include keeps these objects from shrinking to a link.
const include = "plan,metro,facility,ip_addresses"

type backend struct {
	api            restapi.Client
	project        string
	facilityAsZone bool
}

// LookupByID leaves a 403 a failure. A device that failed can give one, but so can a lost permission.
func (b backend) LookupByID(ctx context.Context, id providerid.ID) (Device, error) {
	return restapi.Get[Device](ctx, b.api, url.Values{"include": {include}}, "devices", id.Value())
}

// LookupByName reads every page, as the filter matches any part of a hostname.
func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]Device, error) {
	return mapper.AllPages(func(token string) ([]Device, string, error) {
		return b.page(ctx, token, url.Values{"hostname": {q.Name}})
	})
}

func (b backend) List(ctx context.Context, o mapper.ListOptions) ([]Device, string, error) {
	return b.page(ctx, o.Token, url.Values{})
}

func (b backend) page(ctx context.Context, token string, query url.Values) ([]Device, string, error) {
	query.Set("include", include)
	query.Set("page", cmp.Or(token, "1"))
	query.Set("per_page", "100")
	reply, err := restapi.Get[struct {
		Devices []Device
		Meta    struct {
			Current int `json:"current_page"`
			Last    int `json:"last_page"`
		}
	}](ctx, b.api, query, "projects", b.project, "devices")
	if reply.Meta.Current < reply.Meta.Last {
		return reply.Devices, strconv.Itoa(reply.Meta.Current + 1), err
	}
	return reply.Devices, "", err
}

func (backend) State(d Device) mapper.State { return states[d.State] }

func (backend) Identify(d Device) mapper.Identity {
	identity := mapper.Identity{
		ID:      ids.ID(d.ID),
		Name:    d.Hostname,
		Created: d.Created,
		Tags:    mapper.SplitTags(d.Tags, "="),
	}
	for _, ip := range d.IPAddresses {
		identity.IPs = append(identity.IPs, mapper.ParseIPs(ip.Address)...)
	}
	return identity
}

func (b backend) Metadata(_ context.Context, node *v1.Node, d Device) (instances.Metadata, error) {
	m := instances.Metadata{Type: d.Plan.Slug, Region: d.Metro.Code}
	if b.facilityAsZone {
		m.Zone = d.Facility.Code
	}
	m.Addresses = []v1.NodeAddress{{Type: v1.NodeHostName, Address: d.Hostname}}
	// Equinix's own CCM trusts the kubelet's IP, as the API does not know those on layer 2.
	for ip := range strings.SplitSeq(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr], ",") {
		m.Addresses = append(m.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip})
	}
	for _, ip := range d.IPAddresses {
		if ip.Family == 4 && ip.Public {
			m.Addresses = append(m.Addresses, v1.NodeAddress{Type: v1.NodeExternalIP, Address: ip.Address})
		} else if ip.Family == 4 {
			m.Addresses = append(m.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip.Address})
		}
	}
	return m, nil
}
