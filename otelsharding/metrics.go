package otelsharding

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/snowshard/snowshard/sharding"
)

type stats = sharding.Stats

var instruments = []struct {
	name, unit, description string
	gauge                   bool
	value                   func(stats) float64
}{
	{"statements", "{statement}", "Statements that named a sharded table", false, func(s stats) float64 { return float64(s.Statements) }},
	{"refusals", "{statement}", "Statements that were refused", false, func(s stats) float64 { return float64(s.Refusals) }},
	{"tables_touched", "{table}", "Physical tables that statements were routed to", false, func(s stats) float64 { return float64(s.Tables) }},
	{"rows_moved", "{row}", "Rows that were carried between databases", false, func(s stats) float64 { return float64(s.RowsMoved) }},
	{"reads.repeated", "{statement}", "Reads that took another try", false, func(s stats) float64 { return float64(s.RepeatedReads) }},
	{"reads.paused", "{statement}", "Reads that paused commits to be whole", false, func(s stats) float64 { return float64(s.PausedReads) }},
	{"plan_cache.hits", "{statement}", "Statements that needed no parsing", false, func(s stats) float64 { return float64(s.PlanCacheHits) }},
	{"id.waits", "{call}", "Calls that waited for a tick or a lease", false, func(s stats) float64 { return float64(s.IDWaits) }},
	{"id.wait_time", "s", "Time that they waited", false, func(s stats) float64 { return s.IDWaitTime.Seconds() }},
	{"lease.headroom", "s", "How long IDs would flow with home down", true, func(s stats) float64 { return s.LeaseHeadroom.Seconds() }},
	{"kept_statements", "{statement}", "Statements that are kept prepared", true, func(s stats) float64 { return float64(s.KeptStatements) }},
	{
		"prepared_branches", "{branch}", "Branches that the last recovery pass had to leave", true,
		func(s stats) float64 { return float64(s.PreparedBranches) },
	},
}

// Observe reports Cluster.Stats as metrics named snowshard.*, until the result is
// unregistered. They are read at collection, and cost statements nothing. A nil
// provider is the global one. Options can tell several clusters apart by attributes.
func Observe(cluster *sharding.Cluster, provider metric.MeterProvider, options ...metric.ObserveOption) (metric.Registration, error) {
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	meter := provider.Meter(scope)
	observables := make([]metric.Observable, len(instruments))
	for i, in := range instruments {
		name, unit, description := "snowshard."+in.name, metric.WithUnit(in.unit), metric.WithDescription(in.description)
		var err error
		if in.gauge {
			observables[i], err = meter.Float64ObservableGauge(name, unit, description)
		} else {
			observables[i], err = meter.Float64ObservableCounter(name, unit, description)
		}
		if err != nil {
			return nil, fmt.Errorf("otelsharding: %s: %w", name, err)
		}
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		now := cluster.Stats()
		for i, in := range instruments {
			o.ObserveFloat64(observables[i].(metric.Float64Observable), in.value(now), options...)
		}
		return nil
	}, observables...)
}
