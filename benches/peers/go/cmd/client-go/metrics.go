package main

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/util/workqueue"
)

// provider has the queue metrics of Kubernetes' own components, on Prometheus' types with no wrapper around them.
type provider struct{ registry prometheus.Registerer }

func (p provider) of(queue string) promauto.Factory {
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"name": queue}, p.registry)
	return promauto.With(prometheus.WrapRegistererWithPrefix("workqueue_", labelled))
}

func (p provider) histogram(queue, name string) prometheus.Histogram {
	buckets := prometheus.ExponentialBuckets(1e-8, 10, 10)
	return p.of(queue).NewHistogram(prometheus.HistogramOpts{Name: name, Buckets: buckets})
}

func (p provider) NewDepthMetric(queue string) workqueue.GaugeMetric {
	return p.of(queue).NewGauge(prometheus.GaugeOpts{Name: "depth"})
}

func (p provider) NewAddsMetric(queue string) workqueue.CounterMetric {
	return p.of(queue).NewCounter(prometheus.CounterOpts{Name: "adds_total"})
}

func (p provider) NewRetriesMetric(queue string) workqueue.CounterMetric {
	return p.of(queue).NewCounter(prometheus.CounterOpts{Name: "retries_total"})
}

func (p provider) NewLatencyMetric(queue string) workqueue.HistogramMetric {
	return p.histogram(queue, "queue_duration_seconds")
}

func (p provider) NewWorkDurationMetric(queue string) workqueue.HistogramMetric {
	return p.histogram(queue, "work_duration_seconds")
}

func (p provider) NewUnfinishedWorkSecondsMetric(queue string) workqueue.SettableGaugeMetric {
	return p.of(queue).NewGauge(prometheus.GaugeOpts{Name: "unfinished_work_seconds"})
}

func (p provider) NewLongestRunningProcessorSecondsMetric(queue string) workqueue.SettableGaugeMetric {
	return p.of(queue).NewGauge(prometheus.GaugeOpts{Name: "longest_running_processor_seconds"})
}
