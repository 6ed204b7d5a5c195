package otelsharding_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/snowshard/snowshard/configfile"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/otelsharding"
	"github.com/snowshard/snowshard/sharding"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestSpansAndMetricsFollowTheStatements(t *testing.T) {
	k, spans, reader := testserver.SQLite, tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	cluster, err := sharding.Open(t.Context(), sharding.Config{
		Driver: k.Driver(), Tracer: otelsharding.Tracer(provider), Tables: []sharding.Table{{Name: "notes"}},
		Databases: []sharding.Database{{Name: "db0", DSN: k.NewDatabase(t)}},
	})
	must(t, err)
	defer cluster.Close()
	_, err = otelsharding.Observe(cluster, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	must(t, err)
	_, err = migrations.DB(cluster).Exec("CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT)")
	must(t, err)
	id, err := cluster.NewID(t.Context(), "notes", nil)
	must(t, err)
	at, err := cluster.Locate("notes", id)
	must(t, err)

	ctx, request := provider.Tracer("").Start(t.Context(), "request")
	const insert = "INSERT INTO notes VALUES (?, 'private')"
	for _, query := range []string{insert, insert, "UPDATE notes SET id = id + 1 WHERE id = ?"} {
		_, _ = cluster.DB().ExecContext(ctx, query, id) // the second is a duplicate, and the third is refused
	}
	var statuses []codes.Code
	for _, span := range spans.Ended() {
		if text := fmt.Sprint(span.Attributes(), span.Status(), span.Events()); span.Name() == "INSERT db0" {
			statuses = append(statuses, span.Status().Code)
			if !span.Parent().Equal(request.SpanContext()) || !strings.Contains(text, at.Table) || strings.Contains(text, "private") {
				t.Errorf("got the span %s", text)
			}
		}
	}
	if len(statuses) != 2 || statuses[0] != codes.Unset || statuses[1] != codes.Error {
		t.Errorf("got spans with %v, want one good and one failed", statuses)
	}

	var collected metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &collected))
	values := map[string]float64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[float64]:
			values[m.Name] = data.DataPoints[0].Value
		case metricdata.Gauge[float64]:
			values[m.Name] = data.DataPoints[0].Value
		}
	}
	if values["snowshard.statements"] != 3 || values["snowshard.refusals"] != 1 || values["snowshard.plan_cache.hits"] != 1 ||
		values["snowshard.tables_touched"] < 2 || values["snowshard.lease.headroom"] <= 0 || len(values) != 12 {
		t.Errorf("got %v", values)
	}
}

func Example() {
	config, err := configfile.Load("snowshard.yaml")
	if err != nil {
		log.Fatal(err)
	}
	config.Tracer = otelsharding.Tracer(nil)
	cluster, err := sharding.Open(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	if _, err := otelsharding.Observe(cluster, nil); err != nil {
		log.Fatal(err)
	}
}
