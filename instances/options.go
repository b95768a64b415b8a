package instances

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/internal/cloud"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/topology"
)

// Options configures the adapter. The zero value is what a CCM runs with.
type Options struct {
	// MaxStaleness is how long a read may be reused. The default is 30 seconds; it can be [mapper.Off].
	MaxStaleness time.Duration
	// Timeout is the deadline of each backend call. It holds even if the backend ignores its context.
	// The default is 30 seconds; it can be [mapper.Off].
	Timeout time.Duration
	// RequestsPerSecond, if set, limits the request rate, in bursts of up to one second's worth.
	RequestsPerSecond float64

	// Matchers find the server of a node that has no provider ID. They run in order until one finds
	// something. The default is [mapper.ByName] alone.
	Matchers []mapper.Matcher
	// ClusterTags, each "key" or "key=value", are the tags that a server needs to be matched to a node
	// or returned by the mapper's All. A server that is found by its provider ID exists, tagged or not.
	ClusterTags []string
	// AnyClusterTag makes one of the ClusterTags enough.
	AnyClusterTag bool
	// NamesakeMaxAge is for a [Part] with a small quota. Once another part has matched a node,
	// this one rules out a namesake from a list of up to this age, and not by a request for
	// each node. A namesake that is newer than the list goes unnoticed. Such a list also
	// serves the retries for a node that matches nothing while its kubelet reports.
	NamesakeMaxAge time.Duration

	// ExcludeSelector is a label selector for nodes to leave alone.
	ExcludeSelector string
	// Exclude, if set, reports whether to leave a node alone. It must not block.
	Exclude func(*v1.Node) bool
	// InitializeExcluded lifts the uninitialized taint from the nodes that are left alone for either of
	// those, and gives them nothing. Leave it off if another CCM serves them. For a node that has no provider
	// ID, or has a --node-ip, it takes [Adapter.Initialize].
	InitializeExcluded bool

	// TagLabels maps a server's tag to the label of its Node that gets the tag's value.
	TagLabels map[string]string

	Deletion  Deletion        // the evidence needed to delete a Node
	Topology  topology.Policy // from the backend's region and zone to the node's
	Addresses nodeaddr.Policy // from the backend's addresses to the node's
	Hooks     Hooks           // for metrics and events
}

// Deletion tunes the evidence needed before a Node whose server is not found is
// deleted. Zero stands for the default, and [mapper.Off] turns a wait or a count off.
type Deletion struct {
	// Never keeps every Node, even that of a terminated server.
	Never bool
	// MinNodeAge keeps younger Nodes, as cloud APIs show new servers late. The default
	// is 2 minutes.
	MinNodeAge time.Duration
	// Misses is how many reads must miss the server, with none between them that finds it. The
	// default is 3; 1 deletes on the first.
	Misses int
	// MissInterval is how far apart the misses that count must be, on average. The default is 30
	// seconds.
	MissInterval time.Duration
	// Witnesses is how many other nodes' servers are tried, to show that the backend
	// can see anything at all. If reporting nodes' servers are missing, as many of
	// silent nodes may be tried too. The default is 3.
	Witnesses int
	// BlindHold is how long the cloud must deny a silent node's server when there is a reason to
	// doubt it. The default is 30 minutes.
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
func (o Options) Validate() error {
	errs := []error{o.Topology.Validate(), o.Addresses.Validate(), validateTagLabels(o.TagLabels)}
	for _, m := range o.Matchers {
		errs = append(errs, cloud.CheckMatcher(m))
	}
	for _, tag := range o.ClusterTags {
		if key, _, _ := strings.Cut(tag, "="); strings.TrimSpace(key) == "" {
			errs = append(errs, fmt.Errorf(`clusterTags: %q has no key; write "key" or "key=value"`, tag))
		}
	}
	if r := o.RequestsPerSecond; r < 0 || math.IsNaN(r) || math.IsInf(r, 0) {
		errs = append(errs, fmt.Errorf("requestsPerSecond: %v is no rate; use a positive number, or 0 for no limit", r))
	}
	if _, err := labels.Parse(o.ExcludeSelector); err != nil {
		errs = append(errs, fmt.Errorf("excludeSelector: %w; write it as for kubectl -l, such as site=edge", err))
	}

	d := o.Deletion
	for _, option := range []struct {
		name     string
		negative bool
	}{
		{"maxStaleness", o.MaxStaleness < mapper.Off},
		{"timeout", o.Timeout < mapper.Off},
		{"namesakeMaxAge", o.NamesakeMaxAge < mapper.Off},
		{"deletion.minNodeAge", d.MinNodeAge < mapper.Off},
		{"deletion.misses", d.Misses < mapper.Off},
		{"deletion.missInterval", d.MissInterval < mapper.Off},
		{"deletion.witnesses", d.Witnesses < mapper.Off},
		{"deletion.blindHold", d.BlindHold < mapper.Off},
	} {
		if option.negative {
			errs = append(errs, fmt.Errorf(
				"%s is negative; give a positive value, or leave it out for the default", option.name))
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

// withDefaults returns the values in force, with zero for off. It shares no memory with o.
func (o Options) withDefaults() Options {
	o.MaxStaleness = inForce(o.MaxStaleness, 30*time.Second)
	o.Timeout = inForce(o.Timeout, 30*time.Second)
	o.NamesakeMaxAge = inForce(o.NamesakeMaxAge, 0)
	o.ClusterTags = slices.Clone(o.ClusterTags)
	o.TagLabels = maps.Clone(o.TagLabels)
	o.Matchers = slices.Clone(o.Matchers)
	if len(o.Matchers) == 0 {
		o.Matchers = []mapper.Matcher{mapper.ByName}
	}

	d := &o.Deletion
	d.MinNodeAge = inForce(d.MinNodeAge, 2*time.Minute)
	d.Misses = max(inForce(d.Misses, 3), 1)
	d.MissInterval = inForce(d.MissInterval, 30*time.Second)
	d.Witnesses = inForce(d.Witnesses, 3)
	d.BlindHold = inForce(d.BlindHold, 30*time.Minute)
	return o
}

func (o Options) forReader() cloud.Options {
	return cloud.Options{
		Matchers:          o.Matchers,
		ClusterTags:       o.ClusterTags,
		AnyClusterTag:     o.AnyClusterTag,
		Timeout:           o.Timeout,
		MaxStaleness:      o.MaxStaleness,
		NamesakeMaxAge:    o.NamesakeMaxAge,
		RequestsPerSecond: o.RequestsPerSecond,
		OnRequest:         o.Hooks.OnRequest,
		OnCache:           o.Hooks.OnCache,
	}
}

// strictest returns the rules that keep a Node whenever either of these would.
func (d Deletion) strictest(other Deletion) Deletion {
	return Deletion{
		Never:        d.Never || other.Never,
		MinNodeAge:   max(d.MinNodeAge, other.MinNodeAge),
		Misses:       max(d.Misses, other.Misses),
		MissInterval: max(d.MissInterval, other.MissInterval),
		Witnesses:    max(d.Witnesses, other.Witnesses),
		BlindHold:    max(d.BlindHold, other.BlindHold),
		Unclaimed:    d.Unclaimed && other.Unclaimed,
	}
}

func inForce[T int | time.Duration](value, fallback T) T {
	if value == 0 {
		return fallback
	}
	return max(value, 0)
}
