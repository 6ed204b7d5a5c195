package migrations_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkLargeFleet times the work that grows with a fleet, at 8 databases × 36
// periods × 3 tables and at ten times the periods, on one MySQL server.
func BenchmarkLargeFleet(b *testing.B) {
	var sites []*site
	for _, periods := range []int{36, 360} {
		s := newSite(b, testserver.MySQL, 8, func(cfg *sharding.Config) {
			cfg.Now, cfg.Since, cfg.CatalogTrust = nil, time.Now().AddDate(0, 0, 2-periods), 0
			cfg.Tables = []sharding.Table{{Name: "a", Period: sharding.Day}, {Name: "b", Period: sharding.Day}, {Name: "c", Period: sharding.Day}}
		})
		for _, t := range s.cfg.Tables {
			s.run(s.ddl, "CREATE TABLE "+t.Name+" (id BIGINT PRIMARY KEY, n INT, INDEX (n))")
		}
		sites = append(sites, s)
	}
	column := 0
	for _, work := range []struct {
		name string
		do   func(*site)
	}{
		{"Open", func(s *site) { s.ok(s.reopen().cluster.Close()) }},
		{"AddColumn", func(s *site) { column++; s.run(s.ddl, fmt.Sprintf("ALTER TABLE a ADD c%d INT", column)) }},
		{"Status", func(s *site) { _, err := migrations.Status(ctx, s.cluster); s.ok(err) }},
		{"Check", func(s *site) { s.wantProblems() }},
	} {
		b.Run(work.name, func(b *testing.B) {
			var times [2][]float64
			for range 3 * b.N {
				for i, s := range sites {
					start := time.Now()
					work.do(s)
					times[i] = append(times[i], time.Since(start).Seconds())
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(bench.Median(times[0]), "s-at-864")
			b.ReportMetric(bench.Median(times[1]), "s-at-8640")
			b.ReportMetric(bench.Median(times[1])/bench.Median(times[0]), "ratio")
		})
	}
}
