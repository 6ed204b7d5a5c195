package speed

import (
	"database/sql"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/sharding"
)

// BenchmarkGrowth compares each kind of work with ten times less of it, on a driver that does nothing.
func BenchmarkGrowth(b *testing.B) {
	database, mute := idle(b)
	small, cluster := openCluster(b, database, 12, sharding.Atomic)
	large, _ := openCluster(b, database, 120, sharding.Atomic)
	read := readByID(b, small)
	mute()
	query := func(db *sql.DB, text string, args ...any) {
		rows, err := db.Query(text, args...)
		check(b, err)
		check(b, rows.Err())
		check(b, rows.Close())
	}
	inList := func(length int) func(int) {
		ids := make([]any, length)
		for i := range ids {
			ids[i] = pastID(b, i/4%12, i%4, i)
		}
		text := "SELECT * FROM sales WHERE id IN (?" + strings.Repeat(",?", length-1) + ")"
		return func(n int) {
			for range n {
				query(cluster.DB(), text, ids...)
			}
		}
	}
	texts := func(count int) func(int) {
		all, id := make([]string, count), pastID(b, 0, 1, 0)
		for i := range all {
			all[i] = fmt.Sprintf("SELECT * FROM sales WHERE id = ? AND cents <> %d", i)
		}
		return func(n int) {
			for i := range n {
				query(cluster.DB(), all[i%count], id)
			}
		}
	}
	b.Run("Tables", func(b *testing.B) { bench.Compare(b, 10_000, read.on(b, large), read.on(b, small)) })
	b.Run("Batch", func(b *testing.B) {
		bench.Compare(b, 10, create(3000, 1000).on(b, small), create(300, 1000).on(b, small))
	})
	b.Run("InList", func(b *testing.B) { bench.Compare(b, 20, inList(10_000), inList(1000)) })
	b.Run("Texts", func(b *testing.B) { bench.Compare(b, 30_000, texts(3000), texts(300)) })
	b.Run("CacheAfter300000Texts", func(b *testing.B) {
		heap := func() float64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapAlloc) / (1 << 20)
		}
		for b.Loop() {
			for i := range 300_000 {
				query(cluster.DB(), fmt.Sprint("SELECT * FROM sales WHERE id = ", pastID(b, 0, 1, i)))
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(heap(), "MiB-of-heap")
	})
}
