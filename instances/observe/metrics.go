// Package observe shows operators what the adapter does, as metrics and Node events. Each
// function adds to a set of [instances.Hooks], and keeps those that are there.
package observe

import (
	"context"
	"errors"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// No metric has a label for the node: there may be thousands.
var (
	requests = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "instancekit_requests_total",
		Help: "Calls to the cloud backend.",
	}, []string{"operation", "result", "part"})
	latency = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:    "instancekit_request_duration_seconds",
		Help:    "Duration of calls to the cloud backend.",
		Buckets: []float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30},
	}, []string{"operation", "part"})
	lookups = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "instancekit_cache_lookups_total",
		Help: "Look-ups that the cache was asked for.",
	}, []string{"result", "part"})
	decisions = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "instancekit_decisions_total",
		Help: "Answers given about nodes.",
	}, []string{"verdict", "reason", "part"})
	held = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "instancekit_nodes_held",
		Help: "Nodes that are kept although their server is missing or terminated.",
	}, []string{"reason", "part"})
	skipped = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "instancekit_skipped_records_total",
		Help: "Server records that could not be read.",
	}, []string{"operation", "part"})
	unmanagedJoins = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "instancekit_unmanaged_joins_total",
		Help: "Answers about nodes that wait to be initialized, and that this CCM leaves alone.",
	}, []string{"reason", "part"})

	register = sync.OnceFunc(func() {
		for _, v := range []vector{requests, latency, lookups, decisions, held, skipped, unmanagedJoins} {
			legacyregistry.MustRegister(withoutEmptyLabels{v})
		}
	})
)

// WithMetrics adds hooks that feed the CCM's own /metrics. The metrics belong to the
// process, so use it for one adapter.
func WithMetrics(next instances.Hooks) instances.Hooks { return WithPartMetrics(next, "") }

// WithPartMetrics is [WithMetrics] for one of several adapters. Its metrics have the label "part".
func WithPartMetrics(next instances.Hooks, part string) instances.Hooks {
	register()
	return instances.Hooks{
		OnRequest: func(r mapper.Request) {
			requests.WithLabelValues(string(r.Op), result(r.Err), part).Inc()
			latency.WithLabelValues(string(r.Op), part).Observe(r.Duration.Seconds())
			if r.Skipped > 0 {
				skipped.WithLabelValues(string(r.Op), part).Add(float64(r.Skipped))
			}
			if next.OnRequest != nil {
				next.OnRequest(r)
			}
		},
		OnCache: func(hit bool) {
			label := "miss"
			if hit {
				label = "hit"
			}
			lookups.WithLabelValues(label, part).Inc()
			if next.OnCache != nil {
				next.OnCache(hit)
			}
		},
		OnDecision: func(node *v1.Node, d instances.Decision, changed bool) {
			decisions.WithLabelValues(string(d.Verdict), string(d.Reason), part).Inc()
			if isLeftUninitialized(node, d) {
				unmanagedJoins.WithLabelValues(string(d.Reason), part).Inc()
			}
			if next.OnDecision != nil {
				next.OnDecision(node, d, changed)
			}
		},
		OnHeld: func(reason instances.Reason, nodes int) {
			held.WithLabelValues(string(reason), part).Set(float64(nodes))
			if next.OnHeld != nil {
				next.OnHeld(reason, nodes)
			}
		},
	}
}

// isLeftUninitialized reports whether a node waits for a CCM and is not ours, as with a mistyped scheme.
func isLeftUninitialized(node *v1.Node, d instances.Decision) bool {
	return d.Verdict == instances.Unmanaged && mapper.Uninitialized(node)
}

func result(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, mapper.ErrNotFound):
		return "not_found"
	case errors.Is(err, mapper.ErrThrottled):
		return "throttled"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	default:
		return "error"
	}
}
