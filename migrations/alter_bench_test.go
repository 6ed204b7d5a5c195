//go:build linux

package migrations_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

var alterRows = flag.Int("alter.rows", 1_000_000, "how many rows BenchmarkTypeChange converts")

const createWideOrders = "CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, user_id BIGINT, total INT, note VARCHAR(60), KEY (user_id))"

// onOneServer is a fleet of some databases with orders in each month since one.
func onOneServer(b *testing.B, k testserver.Kind, databases int, since time.Time) (*site, *testserver.Server) {
	server, s := testserver.Start(b, k, "--innodb-buffer-pool-size=512M"), unopened(b, k, 0)
	for i := range databases {
		dsn := server.NewDatabase(b)
		s.cfg.Databases = append(s.cfg.Databases, sharding.Database{Name: fmt.Sprint("db", i), DSN: dsn})
		s.direct = append(s.direct, k.Open(b, dsn))
	}
	s.setClock(december)
	s = s.reopen(unkeyed, func(cfg *sharding.Config) { cfg.Since, cfg.CatalogTrust = since, 0 })
	s.run(s.db, createWideOrders)
	return s, server
}

var december = time.Date(2025, time.December, 15, 0, 0, 0, 0, time.UTC)

// nthID is the ID of one of the rows that fill makes.
func nthID(month time.Time, shard, n int) int64 {
	id, _ := idgen.Classic().Compose(idgen.Parts{Time: month.Add(-time.Duration(n) * time.Millisecond), Shard: shard}) // which is in range
	return int64(id)
}

// fill writes straight to a table.
func (s *site) fill(db *sql.DB, table string, month time.Time, shard, rows int) {
	const thousand = "WITH RECURSIVE t (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM t WHERE n < 999)"
	first, step := nthID(month, shard, rows-1), nthID(month, shard, 0)-nthID(month, shard, 1)
	s.run(db, fmt.Sprintf("INSERT INTO %s %s SELECT %d + n * %d, CRC32(n) %% 50000, n %% 1000, MD5(n) FROM "+
		"(SELECT a.n * 1000 + b.n AS n FROM t a, t b WHERE a.n <= %d) AS every WHERE n < %d ORDER BY n",
		table, thousand, first, step, rows/1000, rows))
}

// BenchmarkTypeChange sets a fleet of two databases beside one plain table on the same server. The time of the CPU is the server's
// and this process's together. The heap is the most that was live here, which must not grow with -alter.rows.
func BenchmarkTypeChange(b *testing.B) {
	for _, k := range servers {
		b.Run(string(k), func(b *testing.B) {
			s, server := onOneServer(b, k, 2, december)
			plain := k.Open(b, server.NewDatabase(b))
			s.run(plain, createWideOrders)
			s.fill(plain, "orders", december, 0, *alterRows)
			for shard, db := range s.direct {
				s.fill(db, "orders_202512", december, shard, *alterRows/len(s.direct))
			}
			// An INSERT converts the first two pairs. For the last, the server alters each chunk in a stage.
			for _, types := range [][]string{{"BIGINT", "INT"}, {"DOUBLE", "INT"}, {"VARBINARY(12)", "INT"}} {
				b.Run(types[0], func(b *testing.B) {
					var (
						seconds, cpu [2][]float64
						heap         uint64
					)
					for _, to := range slices.Repeat(types, b.N) {
						for side, db := range []*sql.DB{s.db, plain} {
							stop := watchHeap()
							began, used := time.Now(), server.CPUTime(b)+testserver.OwnCPUTime(b)
							s.run(db, "ALTER TABLE orders MODIFY total "+to)
							seconds[side] = append(seconds[side], time.Since(began).Seconds())
							cpu[side] = append(cpu[side], (server.CPUTime(b) + testserver.OwnCPUTime(b) - used).Seconds())
							heap = max(heap, stop())
						}
					}
					s.want(*alterRows, "SELECT COUNT(*) FROM orders")
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(mean(seconds[0]), "s")
					b.ReportMetric(mean(seconds[0])/mean(seconds[1]), "ratio")
					b.ReportMetric(mean(cpu[0]), "cpu-s")
					b.ReportMetric(mean(cpu[0])/mean(cpu[1]), "cpu-ratio")
					b.ReportMetric(float64(heap)/(1<<20), "heap-MiB")
				})
			}
		})
	}
}

func mean(values []float64) (m float64) {
	for _, v := range values {
		m += v / float64(len(values))
	}
	return m
}

// watchHeap collects garbage twice a second, and gives the most that was left.
func watchHeap() (stop func() uint64) {
	stopped, most := make(chan struct{}), make(chan uint64)
	go func() {
		live, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for {
			select {
			case <-stopped:
				most <- peak
				return
			case <-time.After(time.Second / 2):
				runtime.GC()
				metrics.Read(live)
				peak = max(peak, live[0].Value.Uint64())
			}
		}
	}()
	return func() uint64 { close(stopped); return <-most }
}

// BenchmarkHoldUp finds the longest that a statement of the app takes during a change, in two
// databases on one server with a table for each month of a year. The case with no change shows the noise.
func BenchmarkHoldUp(b *testing.B) {
	const rows = 1000
	for _, k := range servers {
		b.Run(string(k), func(b *testing.B) {
			s, _ := onOneServer(b, k, 2, january)
			for month := range 12 {
				for shard, db := range s.direct {
					s.fill(db, fmt.Sprintf("orders_2025%02d", 12-month), december.AddDate(0, -month, 0), shard, rows)
				}
			}
			app := s.reopen()
			write := func() error {
				id := nthID(december.AddDate(0, -rand.IntN(12), 0), rand.IntN(2), rand.IntN(rows))
				return failure(app.db.Exec("UPDATE orders SET total = total + 1 WHERE id = ?", id))
			}
			for _, c := range []struct{ name, do, undo string }{
				{"nothing", "SELECT SLEEP(1)", "SELECT SLEEP(1)"},
				{"column", "ALTER TABLE orders ADD paid INT", "ALTER TABLE orders DROP paid"},
				{"type", "ALTER TABLE orders MODIFY total BIGINT", "ALTER TABLE orders MODIFY total INT"},
				{"staged", "ALTER TABLE orders MODIFY total VARBINARY(12)", "ALTER TABLE orders MODIFY total INT"},
				{"index", "CREATE INDEX by_total ON orders (total)", "DROP INDEX by_total ON orders"},
			} {
				b.Run(c.name, func(b *testing.B) {
					var longest []float64
					for _, statement := range slices.Repeat([]string{c.do, c.undo}, 2*b.N) {
						longest = append(longest, longestDuring(b, write, func() { s.run(s.db, statement) }).Seconds()*1000)
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(bench.Median(longest), "median-ms")
					b.ReportMetric(slices.Max(longest), "longest-ms")
				})
			}
		})
	}
}

// longestDuring has two clients repeat a statement while work runs.
func longestDuring(b *testing.B, statement func() error, work func()) time.Duration {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var (
		clients sync.WaitGroup
		longest [2]time.Duration
	)
	for i := range longest {
		clients.Go(func() {
			for ; running.Err() == nil; time.Sleep(5 * time.Millisecond) {
				began := time.Now()
				if err := statement(); err != nil {
					b.Error(err)
				}
				longest[i] = max(longest[i], time.Since(began))
			}
		})
	}
	work()
	stop()
	clients.Wait()
	return slices.Max(longest[:])
}
