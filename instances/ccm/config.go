package ccm

import (
	"net/netip"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm/internal/strict"
	"github.com/instancekit/instancekit/instances/nodeaddr"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/topology"
)

// Decode reads YAML or JSON into a struct, as the --cloud-config is read. file is for
// error messages, which also give the line, the key and the fix.
//
// A field's json tag is its key, in any letter case; an unknown key is an error. The tag
// required:"true" refuses a missing or empty value, and env:"NAME" lets that environment
// variable override the file. A scalar means what was typed: a string keeps 0123 and no.
// Durations are written like 30s. UTF-16, a byte order mark and CRLF are fine. Text that starts
// with "!" or "&" needs quotes.
//
// The tag fileOf:"token" marks a key that names a file with the value of the key token. Either
// of the two meets required, and both together are an error. [Setup.Secret] reads the file.
//
// A field of type any, or one that decodes its own JSON such as an intstr.IntOrString, gets
// true, false and a number in JSON's syntax as such, unless they are in quotes. Other scalars
// are text. In an any, a whole number is an int64.
func Decode[T any](file string, data []byte) (T, error) { return strict.One[T](file, data) }

// Config is the instances section of a config file: every option of the adapter that is
// data. A CCM with a config file of its own can give it a field of this type, and read
// that with [Decode]. An absent key means the default, and zero turns a default off.
type Config struct {
	MaxStaleness       *time.Duration   `json:"maxStaleness"`       // 30s if absent
	Timeout            *time.Duration   `json:"timeout"`            // of each backend call
	RequestsPerSecond  float64          `json:"requestsPerSecond"`  // no limit if absent
	Matchers           []mapper.Matcher `json:"matchers"`           // [name] if absent
	ClusterTags        []string         `json:"clusterTags"`        // each "key" or "key=value"
	AnyClusterTag      bool             `json:"anyClusterTag"`      // one of them is enough
	ExcludeSelector    string           `json:"excludeSelector"`    // as for kubectl -l
	InitializeExcluded bool             `json:"initializeExcluded"` // lifts their uninitialized taint
	NamesakeMaxAge     time.Duration    `json:"namesakeMaxAge"`     // off if absent
	// Deletion is [instances.Deletion].
	Deletion struct {
		Never        bool           `json:"never"`
		MinNodeAge   *time.Duration `json:"minNodeAge"`
		Misses       *uint16        `json:"misses"`
		MissInterval *time.Duration `json:"missInterval"`
		Witnesses    *uint16        `json:"witnesses"`
		BlindHold    *time.Duration `json:"blindHold"`
		Unclaimed    bool           `json:"unclaimed"`
	} `json:"deletion"`
	// Topology is [topology.Policy].
	Topology struct {
		RegionFromZone topology.Rule     `json:"regionFromZone"`
		Regions        map[string]string `json:"regions"`
		Zones          map[string]string `json:"zones"`
	} `json:"topology"`
	// Addresses is [nodeaddr.Policy].
	Addresses struct {
		Families []v1.IPFamily  `json:"families"`
		Include  []netip.Prefix `json:"include"`
		Exclude  []netip.Prefix `json:"exclude"`
		Trusted  []netip.Prefix `json:"trusted"`
		External []netip.Prefix `json:"external"`
		Prefer   []netip.Prefix `json:"prefer"`
		Order    nodeaddr.Order `json:"order"`
	} `json:"addresses"`
	// TagLabels is that of [instances.Options].
	TagLabels map[string]string `json:"tagLabels"`
}

// Options returns the adapter's options. MaxStaleness defaults to 30 seconds.
func (c Config) Options() instances.Options {
	o := instances.Options{
		MaxStaleness:       30 * time.Second,
		Timeout:            option[time.Duration](c.Timeout),
		RequestsPerSecond:  c.RequestsPerSecond,
		Matchers:           c.Matchers,
		ClusterTags:        c.ClusterTags,
		AnyClusterTag:      c.AnyClusterTag,
		ExcludeSelector:    c.ExcludeSelector,
		InitializeExcluded: c.InitializeExcluded,
		NamesakeMaxAge:     c.NamesakeMaxAge,
		Deletion: instances.Deletion{
			Never:        c.Deletion.Never,
			MinNodeAge:   option[time.Duration](c.Deletion.MinNodeAge),
			Misses:       option[int](c.Deletion.Misses),
			MissInterval: option[time.Duration](c.Deletion.MissInterval),
			Witnesses:    option[int](c.Deletion.Witnesses),
			BlindHold:    option[time.Duration](c.Deletion.BlindHold),
			Unclaimed:    c.Deletion.Unclaimed,
		},
		Topology:  topology.Policy(c.Topology),
		TagLabels: c.TagLabels,
		Addresses: nodeaddr.Policy{
			Families: c.Addresses.Families,
			Include:  c.Addresses.Include,
			Exclude:  c.Addresses.Exclude,
			Trusted:  c.Addresses.Trusted,
			External: c.Addresses.External,
			Prefer:   c.Addresses.Prefer,
			Order:    c.Addresses.Order,
		},
	}
	if c.MaxStaleness != nil {
		o.MaxStaleness = option[time.Duration](c.MaxStaleness)
	}
	return o
}

// option converts a wait or a count. In a file, an absent key is the default and zero is off.
// In Go, zero is the default and [mapper.Off] is off.
func option[To int | time.Duration, From uint16 | time.Duration](value *From) To {
	switch {
	case value == nil:
		return 0
	case *value == 0:
		return mapper.Off
	default:
		return To(*value)
	}
}
