package mapper

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Off turns off an option whose zero value stands for a default.
const Off = -1

const defaultTimeout = 30 * time.Second

// Options configures a [Mapper]. The zero value is valid and safe.
type Options struct {
	// Matchers find the server of a node that has no provider ID. They run in order
	// until one finds something. The default is [ByName] alone.
	Matchers []Matcher
	// ClusterTags, each "key" or "key=value", are the tags that a server needs to be
	// matched to a node or returned by [Mapper.All]. They only narrow a search: a
	// server found by its provider ID exists, tagged or not.
	ClusterTags []string
	// AnyClusterTag makes one of the ClusterTags enough.
	AnyClusterTag bool
	// Timeout is the deadline of each backend call. It holds even if the backend
	// ignores its context. The default is 30 seconds; it can be [Off].
	Timeout time.Duration
	// MaxStaleness is how long a read may be reused. It turns on the cache, lists
	// in place of direct reads, and back-off. At zero every answer is fresh, as unit
	// tests expect. 30 seconds suits a CCM.
	MaxStaleness time.Duration
	// RequestsPerSecond, if set, limits the request rate, in bursts of up to one
	// second's worth.
	RequestsPerSecond float64
	// OnRequest is called after each backend call. It must not block.
	OnRequest func(Request)
	// OnCache is called for each look-up that the cache was asked for. It must not
	// block.
	OnCache func(hit bool)
}

// Validate reports every bad option.
func (o Options) Validate() error {
	var errs []error
	for _, m := range o.Matchers {
		errs = append(errs, m.validate())
	}
	for _, tag := range o.ClusterTags {
		if key, _, _ := strings.Cut(tag, "="); strings.TrimSpace(key) == "" {
			errs = append(errs, fmt.Errorf(`clusterTags: %q has no key; write "key" or "key=value"`, tag))
		}
	}
	if o.Timeout < Off {
		errs = append(errs, fmt.Errorf("timeout: %s is negative; use a duration such as 30s", o.Timeout))
	}
	if o.MaxStaleness < 0 {
		errs = append(errs, fmt.Errorf(
			"maxStaleness: %s is negative; use a duration such as 30s, or 0s for no cache", o.MaxStaleness))
	}
	if r := o.RequestsPerSecond; r < 0 || math.IsNaN(r) || math.IsInf(r, 0) {
		errs = append(errs, fmt.Errorf(
			"requestsPerSecond: %v is no rate; use a positive number, or 0 for no limit", r))
	}
	return errors.Join(errs...)
}

func (o Options) inCluster(tags map[string]string) bool {
	has := func(tag string) bool {
		key, want, exact := strings.Cut(tag, "=")
		value, ok := tags[key]
		return ok && (!exact || value == want)
	}
	if o.AnyClusterTag && len(o.ClusterTags) > 0 {
		return slices.ContainsFunc(o.ClusterTags, has)
	}
	return !slices.ContainsFunc(o.ClusterTags, func(tag string) bool { return !has(tag) })
}
