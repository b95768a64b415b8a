package instances

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// Instances implements [cloudprovider.InstancesV2] over a [Backend]. Build it once and
// keep it: it holds the cache and the evidence for deletions. It is safe for concurrent
// use, and there is nothing to close.
type Instances[S any] struct {
	*engine
	api    *api
	mapper *mapper.Mapper[S]
}

var (
	_ cloudprovider.InstancesV2  = (*Instances[int])(nil)
	_ cloudprovider.InformerUser = (*Instances[int])(nil)
)

// New returns the adapter for a backend and its provider IDs. The error lists every
// bad option, and any optional method with the wrong signature.
func New[S any](backend Backend[S], ids *providerid.Codec, o Options) (*Instances[S], error) {
	errs := []error{o.Validate(), cloud.CheckSource(backend)}
	if ids == nil {
		errs = append(errs, errors.New("the provider ID codec is nil; make one with providerid.Compile"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("invalid backend or options: %w", err)
	}

	o = o.withDefaults()
	a := &api{
		reader:  cloud.NewReader(backend, ids, o.forReader()),
		options: o,
		metadata: func(ctx context.Context, node *v1.Node, server *cloud.Server) (Metadata, error) {
			return backend.Metadata(ctx, node, cloud.Raw[S](server))
		},
	}
	a.selector, _ = labels.Parse(o.ExcludeSelector) // It was validated above.
	a.domainer, _ = backend.(mapper.FailureDomainer)
	return &Instances[S]{engine: newEngine(Part{api: a}), api: a, mapper: cloud.NewMapper[S](a.reader)}, nil
}

// Mapper returns the adapter's mapper, for load balancer and route code to share.
func (i *Instances[S]) Mapper() *mapper.Mapper[S] { return i.mapper }

// Capabilities reports the optional interfaces that the backend was found to have.
// Wrapping a backend hides them.
func (i *Instances[S]) Capabilities() Capabilities {
	r := i.api.reader
	return Capabilities{ServerLister: r.CanList, ReplacementChecker: r.ChecksReplacement, PowerStateReader: r.ReadsPower}
}

// Excludes reports whether the option ExcludeSelector or Exclude leaves the node alone.
func (i *Instances[S]) Excludes(node *v1.Node) bool {
	return node != nil && i.api.exclusion(node) != ""
}

// An api is a backend with its options. It holds nothing about Nodes.
type api struct {
	reader   *cloud.Reader
	options  Options         // with their defaults
	selector labels.Selector // ExcludeSelector
	metadata func(context.Context, *v1.Node, *cloud.Server) (Metadata, error)
	domainer mapper.FailureDomainer // or nil
}

func (a *api) reuses() bool { return a.options.MaxStaleness > 0 }

// exclusion says what excludes the node, or is empty.
func (a *api) exclusion(node *v1.Node) (by string) {
	if !a.selector.Empty() && a.selector.Matches(labels.Set(node.Labels)) {
		return fmt.Sprintf("it matches the option excludeSelector, %q", a.options.ExcludeSelector)
	}
	if a.options.Exclude == nil {
		return ""
	}

	defer func() {
		if value := recover(); value != nil {
			by = fmt.Sprintf("the provider's Exclude rule panicked: %v", value)
		}
	}()
	if a.options.Exclude(node) {
		return "the provider's Exclude rule says so"
	}
	return ""
}
