package observe

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/instancekit/instancekit/instances"
)

var (
	comparisons = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "instancekit_shadow_comparisons_total",
		Help: "Answers of the present adapter, by how the candidate's compared.",
	}, []string{"call", "outcome"})

	registerComparisons = sync.OnceFunc(func() { legacyregistry.MustRegister(comparisons) })
)

// CountComparison is an observer for [instances.Shadow] that feeds the CCM's own /metrics.
func CountComparison(c instances.Comparison) {
	registerComparisons()
	comparisons.WithLabelValues(string(c.Call), string(c.Outcome)).Inc()
}
