package otelsharding_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/otelsharding"
	"github.com/snowshard/snowshard/sharding"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEverySpanLiesInTheRequestsTraceAndNamesItsSystem(t *testing.T) {
	testserver.Each(t, func(t *testing.T, k testserver.Kind) {
		spans := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		cluster, err := sharding.Open(t.Context(), sharding.Config{
			Driver: k.Driver(), Tracer: otelsharding.Tracer(provider), Tables: []sharding.Table{{Name: "notes", Key: "n"}},
			Databases: []sharding.Database{{Name: "db0", DSN: k.NewDatabase(t)}, {Name: "db1", DSN: k.NewDatabase(t)}},
		})
		must(t, err)
		defer cluster.Close()
		_, err = migrations.DB(cluster).Exec("CREATE TABLE notes (id BIGINT PRIMARY KEY, n INT)")
		must(t, err)
		spans.Reset()

		ctx, request := provider.Tracer("").Start(t.Context(), "request")
		// A context that can end takes another path through a commit.
		for _, ctx := range []context.Context{ctx, context.WithoutCancel(ctx)} {
			for _, rows := range []string{"(1)", "(1), (2), (3), (4), (5), (6), (7), (8), (12)"} {
				_, err := cluster.DB().ExecContext(ctx, "INSERT INTO notes (n) VALUES "+rows)
				must(t, err)
				for _, commits := range []bool{true, false} {
					tx, err := cluster.DB().BeginTx(ctx, nil)
					must(t, err)
					_, err = tx.ExecContext(ctx, "INSERT INTO notes (n) VALUES "+rows)
					must(t, err)
					if commits {
						must(t, tx.Commit())
					} else {
						must(t, tx.Rollback())
					}
				}
			}
		}
		if _, err := cluster.DB().ExecContext(ctx, "SELECT nothing_such"); err == nil {
			t.Fatal("an unknown column was read")
		}

		system := map[testserver.Kind]string{testserver.MySQL: "mysql", testserver.MariaDB: "mariadb", testserver.SQLite: "sqlite"}[k]
		names, code := map[string]bool{}, ""
		for _, span := range spans.Ended() {
			names[span.Name()] = true
			attributes := attribute.NewSet(span.Attributes()...)
			if got, _ := attributes.Value("db.system.name"); got.AsString() != system || !span.Parent().Equal(request.SpanContext()) {
				t.Errorf("%s has the system %q and the parent %v", span.Name(), got.AsString(), span.Parent().SpanID())
			}
			got, _ := attributes.Value("db.response.status_code")
			code += got.AsString()
		}
		if !names["COMMIT db0"] && !names["COMMIT db1"] || k != testserver.SQLite && (code != "1054" || !names["XA db1"] && !names["XA db0"]) {
			t.Errorf("got the spans %v and the status codes %q", names, code)
		}
	})
}
