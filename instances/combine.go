package instances

// This file serves several APIs from one CCM. A node with a provider ID goes to the part that owns
// it. unbound.go has the nodes without one.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/providerid"
)

// Part is an adapter with a name, for [Combine].
type Part struct {
	name    string
	adapter partAdapter

	ids      *providerid.Codec
	tracker  *tracker
	reporter *reporter
	nodes    *clusterNodes
}

// partAdapter is an Instances of any server type.
type partAdapter interface {
	answerer
	cloudprovider.InformerUser
	searchesLast() bool
	search(ctx context.Context, in inquiry, shortcut shortcut) searchResult
}

// Part names the adapter as one of a CCM's several. The name appears in decisions, and is a
// key in a config file: use letters, digits, "-", "_" and ".".
func (i *Instances[S]) Part(name string) Part {
	if i == nil {
		return Part{name: name} // Combine says what is wrong.
	}
	return Part{name: name, adapter: i, ids: i.mapper.IDs(), tracker: i.tracker, reporter: i.reporter, nodes: i.nodes}
}

// Combined implements [cloudprovider.InstancesV2] over several adapters, such as one for a cloud's
// VMs and one for its bare metal. Each keeps its own cache, throttle and witnesses, so one part's
// trouble stays with its own nodes. It is safe for concurrent use.
type Combined struct {
	parts []Part
	// pacer is shared, because all parts hold up the same controllers.
	pacer    *pacer
	watchers metadataWatchers
}

var (
	_ cloudprovider.InstancesV2  = (*Combined)(nil)
	_ cloudprovider.InformerUser = (*Combined)(nil)
)

// Combine returns one InstancesV2 for all the parts.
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
		case p.adapter == nil:
			errs = append(errs, fmt.Errorf("part %q has no adapter; make it with Instances.Part", p.name))
		case p.name == "" || len(validation.IsValidLabelValue(p.name)) > 0:
			errs = append(errs, fmt.Errorf(`%q is no name for a part; use letters, digits, "-", "_" and "."`, p.name))
		case slices.ContainsFunc(earlier, func(other Part) bool { return other.name == p.name }):
			errs = append(errs, fmt.Errorf("two parts are named %q; rename one", p.name))
		case slices.ContainsFunc(earlier, func(other Part) bool { return other.tracker == p.tracker }):
			errs = append(errs, fmt.Errorf("part %q has the adapter of an earlier one; give each its own", p.name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return &Combined{parts: slices.Clone(parts), pacer: newPacer(parts[0].nodes)}, nil
}

// SetInformers is [Instances.SetInformers] for every part.
func (c *Combined) SetInformers(factory informers.SharedInformerFactory) {
	for _, p := range c.parts {
		p.adapter.SetInformers(factory)
	}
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

func (c *Combined) owners(providerID string) []string {
	var names []string
	for _, p := range c.parts {
		if _, err := p.ids.Parse(providerID); err == nil {
			names = append(names, p.name)
		}
	}
	return names
}

// Decide is [Instances.Decide].
func (c *Combined) Decide(ctx context.Context, node *v1.Node) Decision {
	return ask(ctx, c.route(node, askShutdown)).Decision
}

// InstanceExists is [Instances.InstanceExists].
func (c *Combined) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	return c.pacer.poll(ctx, c.route(node, askExists)).exists()
}

// InstanceShutdown is [Instances.InstanceShutdown].
func (c *Combined) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	return c.pacer.poll(ctx, c.route(node, askShutdown)).isShutDown()
}

// InstanceMetadata is [Instances.InstanceMetadata].
func (c *Combined) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	a := c.pacer.metadata(ctx, c.route(node, askMetadata))
	c.watchers.notify(node, a)
	return a.instanceMetadata(node)
}

// route says who answers a question. The first part keeps the state of a node that none owns.
func (c *Combined) route(node *v1.Node, q question) inquiry {
	first := c.parts[0]
	if node == nil || node.Spec.ProviderID == "" {
		return newInquiry(unboundNodes{c}, first.tracker, node, q)
	}

	// Two codecs may share a scheme, so an ID that one parses may be malformed to the other.
	var parsed, malformed []Part
	for _, p := range c.parts {
		if _, err := p.ids.Parse(node.Spec.ProviderID); err == nil {
			parsed = append(parsed, p)
		} else if !isForeign(err) {
			malformed = append(malformed, p)
		}
	}
	if len(parsed) > 1 {
		return newInquiry(overlappingIDs{c}, first.tracker, node, q)
	}

	for _, p := range append(parsed, malformed...) {
		in := newInquiry(p.adapter, p.tracker, node, q)
		in.part = p.name
		return in
	}
	return newInquiry(first.adapter, first.tracker, node, q) // It says that the ID is foreign.
}

// overlappingIDs answers for a node whose provider ID several parts parse.
type overlappingIDs struct{ *Combined }

func (c overlappingIDs) answer(ctx context.Context, in inquiry) answer {
	d := c.overlap(in.node, in.node.Spec.ProviderID)
	c.parts[0].reporter.decision(ctx, in, d)
	return answer{Decision: d}
}

func (c *Combined) overlap(node *v1.Node, providerID string) Decision {
	text := fmt.Sprintf("the parts %s all take the provider ID %q for theirs; "+
		"their codecs must not overlap, so report this bug to the CCM's maintainers",
		strings.Join(c.owners(providerID), " and "), providerID)
	return newDecision(node, Unknown, ReasonAmbiguousMatch, text)
}
