package redisstore_test

import (
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// BenchmarkCounter compares Next with one INCR for each ID, on the same Redis.
func BenchmarkCounter(b *testing.B) {
	f := newFleet(b, testserver.MySQL)
	f.cfg.Layout, f.cfg.Now = idgen.Counter(), nil
	c, ctx := f.start(), b.Context()
	rate := func(n int, next func() error) func() float64 {
		return func() float64 {
			start := time.Now()
			for range n {
				if err := next(); err != nil {
					b.Fatal(err)
				}
			}
			return float64(n) / time.Since(start).Seconds()
		}
	}
	var r bench.Result
	for b.Loop() {
		r = bench.Alternate(
			rate(1_000_000, func() error { _, err := c.Next(ctx); return err }),
			rate(4_000, func() error { return f.admin.Incr(ctx, "naive").Err() }))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(r.Ours, "IDs/s")
	b.ReportMetric(r.Theirs, "INCRs/s")
	b.ReportMetric(r.Ratio, "x-INCR-rate")
}
