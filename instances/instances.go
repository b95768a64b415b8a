package instances

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Instances implements [cloudprovider.InstancesV2] over a [Backend]. Build it once and
// keep it: it holds the cache and the evidence for deletions. It is safe for concurrent
// use, and there is nothing to close.
type Instances[S any] struct {
	backend  Backend[S]
	power    mapper.PowerStateReader[S] // or nil
	mapper   *mapper.Mapper[S]
	options  Options
	deletion Deletion        // with defaults
	selector labels.Selector // or nil

	nodes  *table
	sights sights
	source atomic.Pointer[nodeSource]
}

var (
	_ cloudprovider.InstancesV2  = (*Instances[int])(nil)
	_ cloudprovider.InformerUser = (*Instances[int])(nil)
)

// New returns the adapter for a backend and its provider IDs. The error lists every
// bad option, and any optional method with the wrong signature.
func New[S any](backend Backend[S], ids *providerid.Codec, o Options) (*Instances[S], error) {
	m, err := mapper.New(backend, ids, o.forMapper())
	if err := errors.Join(err, o.validateOwn()); err != nil {
		return nil, fmt.Errorf("invalid backend or options: %w", err)
	}
	i := &Instances[S]{backend: backend, mapper: m, options: o, deletion: o.Deletion.withDefaults()}
	i.sights.life = i.deletion.sightLife()
	i.power, _ = backend.(mapper.PowerStateReader[S])
	if selector, _ := labels.Parse(o.ExcludeSelector); !selector.Empty() { // validated above
		i.selector = selector
	}
	i.nodes = newTable(func(node *v1.Node) bool {
		if node.Spec.ProviderID == "" || i.exclusion(node) != "" {
			return false
		}
		_, err := ids.Parse(node.Spec.ProviderID)
		return err == nil
	}, o.Hooks.OnHeld)
	return i, nil
}

// Mapper returns the adapter's mapper, for load balancer and route code to share.
func (i *Instances[S]) Mapper() *mapper.Mapper[S] { return i.mapper }

// Capabilities reports the optional interfaces that the backend was found to have.
// Wrapping a backend hides them.
func (i *Instances[S]) Capabilities() Capabilities {
	_, lists := i.backend.(mapper.ServerLister[S])
	_, checks := i.backend.(mapper.ReplacementChecker[S])
	return Capabilities{ServerLister: lists, ReplacementChecker: checks, PowerStateReader: i.power != nil}
}

// Excludes reports whether the option ExcludeSelector or Exclude leaves the node alone.
func (i *Instances[S]) Excludes(node *v1.Node) bool { return node != nil && i.exclusion(node) != "" }

// Decide returns the decision behind the three methods. It is a question like theirs,
// so a miss counts as evidence.
func (i *Instances[S]) Decide(ctx context.Context, node *v1.Node) Decision {
	d, _ := i.answer(ctx, node, shutdownView)
	return d
}

// InstanceExists returns false only for [Gone], and an error for [Unknown].
func (i *Instances[S]) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	d, _ := i.answer(ctx, node, existsView)
	if d.Verdict == Unknown {
		return false, decisionError{d}
	}
	return d.Verdict != Gone, nil
}

// InstanceShutdown returns true only for [Shutdown]. For [Gone] its error wraps
// [cloudprovider.InstanceNotFound].
func (i *Instances[S]) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	d, _ := i.answer(ctx, node, shutdownView)
	if d.Verdict == Unknown || d.Verdict == Gone {
		return false, decisionError{d}
	}
	return d.Verdict == Shutdown, nil
}

// InstanceMetadata returns a fresh copy of the node's metadata, or an error, and never
// nil, nil. For [Gone] the error wraps [cloudprovider.InstanceNotFound].
func (i *Instances[S]) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	d, metadata := i.answer(ctx, node, metadataView)
	switch {
	case metadata != nil:
		return metadata, nil
	case d.Verdict == Unmanaged && !mapper.Uninitialized(node):
		// This changes nothing. On an uninitialized node it would lift the taint.
		return &cloudprovider.InstanceMetadata{}, nil
	default:
		return nil, decisionError{d}
	}
}
