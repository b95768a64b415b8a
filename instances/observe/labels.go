package observe

// This file leaves the label "part" off the metrics of a CCM that has no parts. Prometheus treats an
// empty label as absent, but other readers of /metrics do not.

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics"
)

type vector interface {
	metrics.Registerable
	Reset()
}

type withoutEmptyLabels struct{ vector }

func (v withoutEmptyLabels) Collect(out chan<- prometheus.Metric) {
	all := make(chan prometheus.Metric)
	go func() {
		defer close(all)
		v.vector.Collect(all)
	}()
	for metric := range all {
		out <- trimmedMetric{metric}
	}
}

type trimmedMetric struct{ prometheus.Metric }

func (m trimmedMetric) Write(out *dto.Metric) error {
	err := m.Metric.Write(out)
	out.Label = slices.DeleteFunc(slices.Clone(out.Label), func(l *dto.LabelPair) bool { return l.GetValue() == "" })
	return err
}
