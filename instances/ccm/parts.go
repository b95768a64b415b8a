package ccm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm/internal/strict"
	"github.com/instancekit/instancekit/instances/nodesync"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

// Part is one of a CCM's several APIs, for [Provider.NewParts].
type Part struct {
	name    string
	adapter partAdapter // nil for a part that is switched off
}

// NewPart names an adapter that was built with [Setup.PartOptions] of the same name.
//
// A nil adapter is a part that the provider's config has switched off. Its section may stay in the file.
func NewPart[S any](name string, adapter *instances.Instances[S]) Part {
	if adapter == nil {
		return Part{name: name}
	}
	return Part{name: name, adapter: typedAdapter[S]{adapter}}
}

// adapter is what the commands need of one adapter, or of several combined.
type adapter interface {
	cloudprovider.InstancesV2
	nodesync.Adapter
	initializer
	SetNodeLister(corelisters.NodeLister)
	Explain(context.Context, *v1.Node) (instances.Decision, *cloudprovider.InstanceMetadata, error)
}

// partAdapter is an adapter of any server type.
type partAdapter interface {
	adapter
	Capabilities() instances.Capabilities
	Part(name string) instances.Part
	list(ctx context.Context, name string, groups discovery, tag string) (nodegroup.Listing, []nodegroup.Group, error)
}

type typedAdapter[S any] struct{ *instances.Instances[S] }

// PartOptions returns the options for a part's adapter. It lays the keys of the file's
// instances.parts.NAME over base, and adds the part's hooks for metrics and events.
//
// base is s.Options, with whatever the provider sets for this part.
func (s Setup[C]) PartOptions(name string, base instances.Options) instances.Options {
	if s.partConfig == nil {
		return base
	}
	s.partConfig.asked.Store(name, true)

	section := s.partConfig.sections[name]
	own := section.Value.Options()
	overlay(reflect.ValueOf(&base).Elem(), reflect.ValueOf(own), section.Keys)

	s.partConfig.adjust(name, &base)
	return base
}

// overlay copies the options whose keys the file gives. A key of [Config] has the name of its option.
func overlay(base, own reflect.Value, given map[string]any) {
	for key, value := range given {
		isKey := func(field string) bool { return strings.EqualFold(field, key) }
		to, from := base.FieldByNameFunc(isKey), own.FieldByNameFunc(isKey)
		if to.Kind() == reflect.Struct {
			section, _ := value.(map[string]any) // An empty section is nil.
			overlay(to, from, section)
		} else {
			to.Set(from)
		}
	}
}

// partConfig is what [Setup.PartOptions] works from.
type partConfig struct {
	sections map[string]strict.Given[Config]
	adjust   adjustment
	asked    sync.Map // has the name of each part whose options were asked for
}

// PartMapper returns the mapper of a part whose server type is S. It returns false if there is no
// such part, or it is switched off. It is for load balancers, routes and controllers.
func PartMapper[S, C any](s Setup[C], name string) (*mapper.Mapper[S], bool) {
	for _, p := range s.parts {
		if typed, ok := p.adapter.(typedAdapter[S]); ok && p.name == name {
			return typed.Mapper(), true
		}
	}
	return nil, false
}

// check reports a section for a part that does not exist, and a part that has ignored its section.
func (c *partConfig) check(parts []Part) error {
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
		if _, asked := c.asked.Load(p.name); p.adapter != nil && !asked {
			return fmt.Errorf("the part %q was built without Setup.PartOptions; "+
				"report this bug to the CCM's maintainers", p.name)
		}
	}

	for _, name := range slices.Sorted(maps.Keys(c.sections)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("instances.parts: there is no part %q; the parts are %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

// combine returns the parts that are switched on, and their combination.
func combine(parts []Part) ([]Part, *instances.Combined, error) {
	var on []Part
	var named []instances.Part
	for _, p := range parts {
		if p.adapter != nil {
			on = append(on, p)
			named = append(named, p.adapter.Part(p.name))
		}
	}
	if len(on) == 0 {
		return nil, nil, errors.New("every part is switched off; switch one on in the config")
	}

	combined, err := instances.Combine(named...)
	return on, combined, err
}
