package instances

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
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
	selector labels.Selector // ExcludeSelector

	tracker   *tracker
	nodes     *clusterNodes
	witnesses *witnesses
	reporter  *reporter
	pacer     *pacer
	watchers  metadataWatchers
}

var (
	_ cloudprovider.InstancesV2  = (*Instances[int])(nil)
	_ cloudprovider.InformerUser = (*Instances[int])(nil)
)

// New returns the adapter for a backend and its provider IDs. The error lists every
// bad option, and any optional method with the wrong signature.
func New[S any](backend Backend[S], ids *providerid.Codec, o Options) (*Instances[S], error) {
	m, err := mapper.New(backend, ids, o.forMapper())
	err = errors.Join(err, o.validateOwn())
	if err != nil {
		return nil, fmt.Errorf("invalid backend or options: %w", err)
	}

	o.TagLabels = maps.Clone(o.TagLabels)
	i := &Instances[S]{
		backend:  backend,
		mapper:   m,
		options:  o,
		deletion: o.Deletion.withDefaults(),
		reporter: &reporter{onDecision: o.Hooks.OnDecision},
	}
	i.power, _ = backend.(mapper.PowerStateReader[S])
	i.selector, _ = labels.Parse(o.ExcludeSelector) // It was validated above.
	i.tracker = &tracker{
		rules:      i.deletion,
		readsPower: i.power != nil,
		cacheOn:    o.MaxStaleness > 0,
		held:       &heldGauge{onHeld: o.Hooks.OnHeld, counts: map[Reason]int{}},
		states:     map[string]*nodeState{},
	}
	i.nodes = &clusterNodes{tracker: i.tracker}
	i.pacer = newPacer(i.nodes)
	i.witnesses = &witnesses{
		count:        i.deletion.Witnesses,
		maxStaleness: o.MaxStaleness,
		roster:       &roster{ttl: min(5*time.Second, i.deletion.MissInterval/2), scan: i.scanWitnesses},
		tracker:      i.tracker,
		reads:        utilcache.NewExpiring(),
		find: func(ctx context.Context, node *v1.Node) error {
			_, err := m.Find(ctx, node, mapper.Proof)
			return err
		},
	}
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

// exclusion says what excludes the node, or is empty.
func (i *Instances[S]) exclusion(node *v1.Node) (by string) {
	if !i.selector.Empty() && i.selector.Matches(labels.Set(node.Labels)) {
		return fmt.Sprintf("it matches the option excludeSelector, %q", i.options.ExcludeSelector)
	}
	if i.options.Exclude == nil {
		return ""
	}

	defer func() {
		if value := recover(); value != nil {
			by = fmt.Sprintf("the provider's Exclude rule panicked: %v", value)
		}
	}()
	if i.options.Exclude(node) {
		return "the provider's Exclude rule says so"
	}
	return ""
}

// Decide returns the decision behind the three methods. It is a question like theirs,
// so a miss counts as evidence, but it always waits for the cloud.
func (i *Instances[S]) Decide(ctx context.Context, node *v1.Node) Decision {
	return ask(ctx, i.inquire(node, askShutdown)).Decision
}

// InstanceExists returns false only for [Gone], and an error for [Unknown].
func (i *Instances[S]) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	return i.pacer.poll(ctx, i.inquire(node, askExists)).exists()
}

// InstanceShutdown returns true only for [Shutdown]. For [Gone] its error wraps
// [cloudprovider.InstanceNotFound].
func (i *Instances[S]) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	return i.pacer.poll(ctx, i.inquire(node, askShutdown)).isShutDown()
}

// InstanceMetadata returns a fresh copy of the node's metadata, or an error, and never
// nil, nil. For [Gone] the error wraps [cloudprovider.InstanceNotFound].
func (i *Instances[S]) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	a := i.pacer.metadata(ctx, i.inquire(node, askMetadata))
	i.watchers.notify(node, a)
	return a.instanceMetadata(node)
}

func (i *Instances[S]) inquire(node *v1.Node, q question) inquiry {
	return newInquiry(i, i.tracker, node, q)
}
