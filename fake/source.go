package fake

// This file has the methods that an adapter calls.

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

const defaultPageSize = 100

// LookupByID implements [mapper.Source].
func (b *Backend) LookupByID(ctx context.Context, id providerid.ID) (server Server, err error) {
	var found bool
	call := Call{Op: mapper.OpLookupByID, Subject: id.Value()}
	err = b.serve(ctx, call, func(faults faultSet) {
		stored, ok := faults.view(b).servers[id.Value()]
		server = stored.clone()
		found = ok && !faults.hide(stored)
	})
	if err != nil {
		return Server{}, err
	}
	if !found {
		return Server{}, mapper.ErrNotFound
	}
	return server, nil
}

// LookupByName implements [mapper.Source]. Like many real filters it matches any part
// of a name or an alias, ignoring case.
func (b *Backend) LookupByName(ctx context.Context, q mapper.Query) (servers []Server, err error) {
	part := strings.ToLower(q.Name)
	contains := func(name string) bool { return strings.Contains(strings.ToLower(name), part) }

	call := Call{Op: mapper.OpLookupByName, Subject: q.Name}
	err = b.serve(ctx, call, func(faults faultSet) {
		view := faults.view(b)
		for _, id := range view.ids() {
			s := view.servers[id]
			matches := contains(s.Name) || slices.ContainsFunc(s.Aliases, contains)
			if matches && !faults.hide(s) {
				servers = append(servers, s.clone())
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return servers, nil
}

// List implements [mapper.ServerLister], in the order of IDs. A scope is one of the [ScaleSets].
func (b *Backend) List(ctx context.Context, o mapper.ListOptions) (page []Server, next string, err error) {
	call := Call{Op: mapper.OpList, Subject: o.Token}
	if o.Scope != "" {
		call.Subject = o.Scope + "/" + o.Token
	}
	err = b.serve(ctx, call, func(faults faultSet) {
		page, next = faults.view(b).page(o, faults)
	})
	if err != nil {
		return nil, "", err
	}
	return page, next, nil
}

// page returns the scope's visible servers from the token on. A token is the ID of a page's
// first server. The caller holds the lock.
func (b *Backend) page(o mapper.ListOptions, faults faultSet) (page []Server, next string) {
	ids := b.ids()
	first, _ := slices.BinarySearch(ids, o.Token)
	for _, id := range ids[first:] {
		if o.Scope != "" && scaleSetOf(id) != o.Scope {
			continue
		}
		s := b.servers[id]
		if faults.hide(s) {
			continue
		}
		if len(page) == cmp.Or(b.pageSize, defaultPageSize) {
			return page, id
		}
		page = append(page, s.clone())
	}
	return page, ""
}

// ids returns the servers' IDs in order. The caller holds the lock.
func (b *Backend) ids() []string {
	if b.sorted == nil {
		b.sorted = slices.Sorted(maps.Keys(b.servers))
	}
	return b.sorted
}

// State implements [mapper.Source].
func (*Backend) State(s Server) mapper.State { return s.State }

// Identify implements [mapper.Source].
func (*Backend) Identify(s Server) mapper.Identity {
	identity := mapper.Identity{
		ID:         IDs.ID(s.ID),
		Name:       s.Name,
		Aliases:    s.Aliases,
		Tags:       s.Tags,
		SystemUUID: s.SystemUUID,
		Created:    s.Created,
	}
	for _, address := range s.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil {
			identity.IPs = append(identity.IPs, ip)
		}
	}
	return identity
}

// Metadata implements [instances.Backend]. As in most clouds it needs no request, so it
// is not in [Backend.Calls], and only a fault with its Op affects it.
func (b *Backend) Metadata(ctx context.Context, _ *v1.Node, s Server) (instances.Metadata, error) {
	call := Call{Op: mapper.OpMetadata, Subject: s.ID}
	if err := b.serve(ctx, call, func(faultSet) {}); err != nil {
		return instances.Metadata{}, err
	}
	return instances.Metadata{
		Type:      s.Type,
		Region:    s.Region,
		Zone:      s.Zone,
		Addresses: s.Addresses,
		Labels:    s.Labels,
	}, nil
}
