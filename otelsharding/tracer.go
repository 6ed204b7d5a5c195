// Package otelsharding reports a cluster to OpenTelemetry: a span for each
// physical statement, and the cluster's counters as metrics. A program that does
// not import it links no OpenTelemetry.
package otelsharding

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
	"github.com/snowshard/snowshard/sharding"
)

const scope = "github.com/snowshard/snowshard/otelsharding"

// Tracer returns a value for Config.Tracer. A nil provider is the global one.
//
// A span follows the conventions for database clients. It is named for its verb and for the
// database's name in the config, which is also its db.namespace, and lists the physical tables. It
// holds neither the SQL nor an error's text, since both can quote users' values.
func Tracer(provider trace.TracerProvider) sharding.Tracer {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	return tracer{provider.Tracer(scope)}
}

type tracer struct{ spans trace.Tracer }

func (t tracer) Start(ctx context.Context, step sharding.Step) context.Context {
	operation := cmp.Or(classify.Keyword(sqltext.Syntax{}, step.SQL), "SQL")
	ctx, _ = t.spans.Start(ctx, operation+" "+step.Database, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
		attribute.String("db.system.name", step.System),
		attribute.String("db.namespace", step.Database),
		attribute.String("db.operation.name", operation),
		attribute.StringSlice("snowshard.tables", step.Tables),
	))
	return ctx
}

func (tracer) End(ctx context.Context, _ sharding.Step, err error) {
	span := trace.SpanFromContext(ctx)
	if err != nil {
		kind := fmt.Sprintf("%T", err)
		var server *mysql.MySQLError
		if errors.As(err, &server) {
			kind = fmt.Sprint(server.Number)
			span.SetAttributes(attribute.String("db.response.status_code", kind))
		}
		span.SetAttributes(attribute.String("error.type", kind))
		span.SetStatus(codes.Error, kind)
	}
	span.End()
}
