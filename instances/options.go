package instances

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/topology"
)

// Options configures the adapter. The zero value is valid and safe.
type Options struct {
	// MaxStaleness is how long a read may be reused. It turns on the cache and
	// back-off. At zero every answer is fresh, as unit tests expect. 30 seconds suits
	// a CCM.
	MaxStaleness time.Duration

	// These are passed to the mapper; [mapper.Options] has the details.

	Timeout           time.Duration    // of each backend call; 30 seconds by default
	RequestsPerSecond float64          // no limit by default
	Matchers          []mapper.Matcher // for a node without a provider ID; by name by default
	ClusterTags       []string         // that a server needs to be matched
	AnyClusterTag     bool             // one of them is enough

	// NamesakeMaxAge is for a [Part] with a small quota. Once another part has matched a node,
	// this one rules out a namesake from a list of up to this age, and not by a request for
	// each node. A namesake that is newer than the list goes unnoticed. Such a list also
	// serves the retries for a node that matches nothing while its kubelet reports.
	NamesakeMaxAge time.Duration

	// ExcludeSelector is a label selector for nodes to leave alone.
	ExcludeSelector string
	// Exclude, if set, reports whether to leave a node alone. It must not block.
	Exclude func(*v1.Node) bool

	// TagLabels maps a server's tag to the label of its Node that gets the tag's value.
	TagLabels map[string]string

	Deletion  Deletion        // the evidence needed to delete a Node
	Topology  topology.Policy // from the backend's region and zone to the node's
	Addresses nodeaddr.Policy // from the backend's addresses to the node's
	Hooks     Hooks           // for metrics and events
}

// Deletion tunes the evidence needed before a Node whose server is not found is
// deleted. Zero stands for the default. MinNodeAge, MissInterval, Witnesses and
// BlindHold can be [mapper.Off].
type Deletion struct {
	// Never keeps every Node, even that of a terminated server.
	Never bool
	// MinNodeAge keeps younger Nodes, as cloud APIs show new servers late. The default
	// is 2 minutes.
	MinNodeAge time.Duration
	// Misses is how many direct reads in a row must miss. The default is 3; 1 deletes
	// on the first.
	Misses int
	// MissInterval is the least time between misses that count. The default is 30
	// seconds.
	MissInterval time.Duration
	// Witnesses is how many other nodes' servers are tried, to show that the backend
	// can see anything at all. If reporting nodes' servers are missing, as many of
	// silent nodes may be tried too. The default is 3.
	Witnesses int
	// BlindHold is how long Nodes are kept while no witness is found and none has a
	// reporting kubelet, and how long a silent node is kept whose kubelet had reported while
	// its server was absent. The default is 30 minutes.
	BlindHold time.Duration
	// Unclaimed also deletes Nodes with neither a provider ID nor the uninitialized
	// taint, which may never have been ours.
	Unclaimed bool
}

// Hooks feed package observe, or a provider's own metrics. Any may be nil. They are
// called concurrently, must not block, and must not call the adapter.
type Hooks struct {
	// OnRequest is called after each backend call.
	OnRequest func(mapper.Request)
	// OnCache is called for each look-up that the cache was asked for.
	OnCache func(hit bool)
	// OnDecision is called for each answer. changed says that the verdict or reason is
	// news for this node, or that it has been stuck for another 30 minutes. A node starts
	// out as present.
	OnDecision func(node *v1.Node, d Decision, changed bool)
	// OnHeld is called when the number of nodes changes that are kept for this reason,
	// although their server is missing or terminated.
	OnHeld func(reason Reason, nodes int)
}

// Validate reports every bad option. [New] calls it.
func (o Options) Validate() error { return errors.Join(o.forMapper().Validate(), o.validateOwn()) }

func (o Options) validateOwn() error {
	errs := []error{o.Topology.Validate(), o.Addresses.Validate(), validateTagLabels(o.TagLabels)}
	if _, err := labels.Parse(o.ExcludeSelector); err != nil {
		errs = append(errs, fmt.Errorf("excludeSelector: %w; write it as for kubectl -l, such as site=edge", err))
	}
	if o.NamesakeMaxAge < 0 {
		errs = append(errs, errors.New("namesakeMaxAge is negative; give a duration such as 5m, or leave it out"))
	}
	d := o.Deletion
	for _, option := range []struct {
		name     string
		negative bool
	}{
		{"minNodeAge", d.MinNodeAge < mapper.Off},
		{"misses", d.Misses < mapper.Off},
		{"missInterval", d.MissInterval < mapper.Off},
		{"witnesses", d.Witnesses < mapper.Off},
		{"blindHold", d.BlindHold < mapper.Off},
	} {
		if option.negative {
			errs = append(errs, fmt.Errorf(
				"deletion.%s is negative; give a positive value, or leave it out for the default", option.name))
		}
	}
	return errors.Join(errs...)
}

func validateTagLabels(tagLabels map[string]string) error {
	var errs []error
	tagOf := map[string]string{}
	for _, tag := range slices.Sorted(maps.Keys(tagLabels)) {
		label := tagLabels[tag]
		if _, dropped := topology.Labels(map[string]string{label: ""}); len(dropped) > 0 {
			errs = append(errs, fmt.Errorf("tagLabels: %q, for the tag %q, is no label key or is reserved for "+
				"Kubernetes; write it like example.com/pool", label, tag))
		} else if other, taken := tagOf[label]; taken {
			errs = append(errs, fmt.Errorf("tagLabels: the tags %q and %q both set %q; give each its own label",
				other, tag, label))
		}
		tagOf[label] = tag
	}
	return errors.Join(errs...)
}

func (o Options) forMapper() mapper.Options {
	return mapper.Options{
		Matchers:          o.Matchers,
		ClusterTags:       o.ClusterTags,
		AnyClusterTag:     o.AnyClusterTag,
		Timeout:           o.Timeout,
		MaxStaleness:      o.MaxStaleness,
		RequestsPerSecond: o.RequestsPerSecond,
		OnRequest:         o.Hooks.OnRequest,
		OnCache:           o.Hooks.OnCache,
	}
}

// withDefaults returns the values in force, with zero for off.
func (d Deletion) withDefaults() Deletion {
	d.MinNodeAge = inForce(d.MinNodeAge, 2*time.Minute)
	d.Misses = inForce(d.Misses, 3)
	d.MissInterval = inForce(d.MissInterval, 30*time.Second)
	d.Witnesses = inForce(d.Witnesses, 3)
	d.BlindHold = inForce(d.BlindHold, 30*time.Minute)
	return d
}

func inForce[T int | time.Duration](value, fallback T) T {
	if value == 0 {
		return fallback
	}
	return max(value, 0)
}
