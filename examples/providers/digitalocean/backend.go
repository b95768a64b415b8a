// Package digitalocean is an instancekit backend for DigitalOcean droplets.
package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
	"github.com/instancekit/instancekit/providerid"
)

var ids = providerid.MustCompile(providerid.Spec{Format: "digitalocean://{id:int}"})

// An archived droplet stays unknown: nothing says that it can never run again.
var states = map[string]mapper.State{
	"new":    mapper.StateStarting,
	"active": mapper.StateRunning,
	"off":    mapper.StateStopped,
}

type backend struct {
	droplets godo.DropletsService
	token    *restapi.Secret
}

type listFunc func(context.Context, *godo.ListOptions) ([]godo.Droplet, *godo.Response, error)

func (b backend) LookupByID(ctx context.Context, id providerid.ID) (godo.Droplet, error) {
	droplet, response, err := b.droplets.Get(ctx, int(id.Int()))
	return *cmp.Or(droplet, &godo.Droplet{}), b.classify(response, err)
}

func (b backend) LookupByName(ctx context.Context, q mapper.Query) ([]godo.Droplet, error) {
	// kops names a node by its droplet's IPv4 address. The API has no filter for that.
	if ip, err := netip.ParseAddr(q.Name); err == nil && ip.Is4() {
		return nil, errors.ErrUnsupported
	}

	named := func(ctx context.Context, o *godo.ListOptions) ([]godo.Droplet, *godo.Response, error) {
		return b.droplets.ListByName(ctx, url.QueryEscape(q.Name), o) // godo does not escape it
	}
	return mapper.AllPages(func(token string) ([]godo.Droplet, string, error) { return b.page(ctx, named, token) })
}

func (b backend) List(ctx context.Context, o mapper.ListOptions) ([]godo.Droplet, string, error) {
	return b.page(ctx, b.droplets.List, o.Token)
}

// page reads the pages of list, and then those of the GPU droplets, which it may omit. The
// tokens run "", "2", ..., "gpus:1", "gpus:2".
func (b backend) page(ctx context.Context, list listFunc, token string) ([]godo.Droplet, string, error) {
	prefix, next := "", "gpus:1"
	if strings.HasPrefix(token, "gpus:") {
		list, prefix, next = b.droplets.ListWithGPUs, "gpus:", ""
	}
	number, err := strconv.Atoi(cmp.Or(strings.TrimPrefix(token, prefix), "1"))
	if err != nil {
		return nil, "", err
	}
	droplets, response, err := list(ctx, &godo.ListOptions{Page: number, PerPage: 200})
	if err != nil {
		return nil, "", b.classify(response, err)
	}
	if response.Links != nil && !response.Links.IsLastPage() {
		next = prefix + strconv.Itoa(number+1)
	}
	return droplets, next, nil
}

func (b backend) classify(response *godo.Response, err error) error {
	return b.token.Classify(cmp.Or(response, &godo.Response{}).Response, err)
}

func (backend) State(d godo.Droplet) mapper.State { return states[d.Status] }

func (backend) Identify(d godo.Droplet) mapper.Identity {
	private, public, public6 := addresses(d)
	created, _ := time.Parse(time.RFC3339, d.Created) // The zero time says that it is not known.
	identity := mapper.Identity{
		ID:      ids.ID(strconv.Itoa(d.ID)),
		Name:    d.Name,
		Created: created,
		Tags:    mapper.SplitTags(d.Tags, ":"),
		IPs:     mapper.ParseIPs(private, public, public6),
	}

	// As aliases, these match only a node's name. The ip matcher would also trust its --node-ip.
	for _, ip := range mapper.ParseIPs(private, public) {
		identity.Aliases = append(identity.Aliases, ip.String())
	}
	return identity
}

// addresses returns an empty string for an address that the droplet lacks.
func addresses(d godo.Droplet) (private, public, public6 string) {
	// These fail only for a droplet without networks.
	private, _ = d.PrivateIPv4()
	public, _ = d.PublicIPv4()
	public6, _ = d.PublicIPv6()
	return private, public, public6
}

func (backend) Metadata(_ context.Context, _ *v1.Node, d godo.Droplet) (instances.Metadata, error) {
	private, public, public6 := addresses(d) // the adapter drops empty ones
	return instances.Metadata{
		Type:   d.SizeSlug,
		Region: cmp.Or(d.Region, &godo.Region{}).Slug,
		Addresses: []v1.NodeAddress{
			{Type: v1.NodeHostName, Address: d.Name},
			{Type: v1.NodeInternalIP, Address: private},
			{Type: v1.NodeExternalIP, Address: public},
			{Type: v1.NodeExternalIP, Address: public6},
		},
	}, nil
}
