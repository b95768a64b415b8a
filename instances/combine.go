package instances

// This file serves several APIs from one CCM, and says which of them a Node belongs to.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/providerid"
)

// Part is an adapter with a name, for [Combine].
type Part struct {
	name string
	api  *api
}

// Part names the adapter as one of a CCM's several. The name appears in decisions, and is a
// key in a config file: use letters, digits, "-", "_" and ".".
func (i *Instances[S]) Part(name string) Part {
	if i == nil {
		return Part{name: name} // Combine says what is wrong.
	}
	return Part{name: name, api: i.api}
}

// Combined implements [cloudprovider.InstancesV2] over several adapters, such as one for a cloud's
// VMs and one for its bare metal. Each keeps its own cache, request queue and witnesses, so one part's
// trouble stays with its own nodes. It is safe for concurrent use.
type Combined struct {
	*engine
}

var (
	_ cloudprovider.InstancesV2  = (*Combined)(nil)
	_ cloudprovider.InformerUser = (*Combined)(nil)
)

// Combine returns one InstancesV2 for all the parts. Call its methods, and no longer those of the parts.
//
// A node with a provider ID belongs to the part whose codec parses it. A node without one is
// looked for in every part: it is bound if exactly one has a match, and deleted only if the
// rules of all say so. The first part's hooks count such a node while it is held.
func Combine(parts ...Part) (*Combined, error) {
	if len(parts) == 0 {
		return nil, errors.New("there are no parts to combine; make each with Instances.Part")
	}

	var errs []error
	for at, p := range parts {
		earlier := parts[:at]
		switch {
		case p.api == nil:
			errs = append(errs, fmt.Errorf("part %q has no adapter; make it with Instances.Part", p.name))
		case p.name == "" || len(validation.IsValidLabelValue(p.name)) > 0:
			errs = append(errs, fmt.Errorf(`%q is no name for a part; use letters, digits, "-", "_" and "."`, p.name))
		case slices.ContainsFunc(earlier, func(other Part) bool { return other.name == p.name }):
			errs = append(errs, fmt.Errorf("two parts are named %q; rename one", p.name))
		case slices.ContainsFunc(earlier, func(other Part) bool { return other.api == p.api }):
			errs = append(errs, fmt.Errorf("part %q has the adapter of an earlier one; give each its own", p.name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return &Combined{newEngine(parts...)}, nil
}

// Owner returns, without I/O, the name of the one part that parses the node's provider ID. Load
// balancer code can then use that part's own [Instances.Mapper].
func (c *Combined) Owner(node *v1.Node) (name string, ok bool) {
	if node == nil {
		return "", false
	}
	owners := c.owners(node.Spec.ProviderID)
	if len(owners) != 1 {
		return "", false
	}
	return owners[0], true
}

func (e *engine) owners(providerID string) []string {
	var names []string
	for _, p := range e.parts {
		if _, err := p.reader.IDs.Parse(providerID); err == nil {
			names = append(names, p.name)
		}
	}
	return names
}

// A route says where a Node's server is to be looked for.
type route struct {
	// part and id are set if the Node has a provider ID of ours.
	part *part
	id   providerid.ID
	// refusal is set if nothing is to be looked for, because the Node is not ours or its ID is broken.
	refusal *Decision
}

// routeOf runs the provider's Exclude rule, so no lock may be held.
func (e *engine) routeOf(node *v1.Node) route {
	if node.Spec.ProviderID == "" {
		if len(e.partsFor(node)) == 0 {
			return refuse(e.parts[0], e.parts[0].excluded(node, e.parts[0].exclusion(node)))
		}
		return route{}
	}

	// Two codecs may share a scheme, so the one that comes nearest says what is wrong with an ID.
	var r route
	var nearest *part
	var nearestErr error
	for _, p := range e.parts {
		id, err := p.reader.IDs.Parse(node.Spec.ProviderID)
		switch {
		case err == nil && r.part != nil:
			return refuse(nil, failed(node, e.overlap(node.Spec.ProviderID)))
		case err == nil:
			r = route{part: p, id: id}
		case nearest == nil || providerid.Fit(err) > providerid.Fit(nearestErr):
			nearest, nearestErr = p, err
		}
	}

	asked, owner := r.part, r.part
	if r.part == nil {
		asked = nearest
	}
	if r.part == nil && errors.Is(nearestErr, providerid.ErrMalformed) {
		owner = nearest
	}
	if by := asked.exclusion(node); by != "" {
		return refuse(owner, asked.excluded(node, by))
	}
	if r.part == nil {
		_, err := asked.reader.ParseID(node)
		return refuse(owner, failed(node, err))
	}
	return r
}

func refuse(p *part, d Decision) route {
	if p != nil {
		d.Part = p.name
	}
	return route{refusal: &d}
}

// partsFor returns the parts that do not exclude a node without a provider ID.
func (e *engine) partsFor(node *v1.Node) []*part {
	return slices.DeleteFunc(slices.Clone(e.parts), func(p *part) bool { return p.exclusion(node) != "" })
}

// A partsDisagree error says that several parts lay claim to a node.
type partsDisagree string

func (e partsDisagree) Error() string { return string(e) }

func (e *engine) overlap(providerID string) error {
	return partsDisagree(fmt.Sprintf("the parts %s all take the provider ID %q for theirs; "+
		"their codecs must not overlap, so report this bug to the CCM's maintainers",
		strings.Join(e.owners(providerID), " and "), providerID))
}
