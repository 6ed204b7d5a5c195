package speed

import (
	"database/sql"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/sharding"
)

// Buyer is the small side of the joins, and is not sharded.
type Buyer struct {
	ID     int64
	Region int
}

// market is a cluster with a year of sales by a thousand buyers.
type market struct {
	*sharding.Cluster
	conn *sql.Conn
}

func newMarket(b *testing.B, sales int) market {
	const months, databases = 12, 4
	db, cluster := openCluster(b, realMySQL(b), months, sharding.Atomic)
	buyers, homes := make([]Buyer, 1000), make([][]string, databases)
	for i := range buyers {
		buyers[i] = Buyer{ID: int64(i + 1), Region: i % 10}
		id, err := cluster.NewID(b.Context(), "sales", buyers[i].ID)
		check(b, err)
		home := layout().Decode(id).Shard
		homes[home] = append(homes[home], fmt.Sprint(buyers[i].ID))
	}
	check(b, db.AutoMigrate(&Buyer{}))
	check(b, db.Create(&buyers).Error)
	conn, err := cluster.DB().Conn(b.Context())
	check(b, err)
	b.Cleanup(func() { conn.Close() })
	for database, own := range homes {
		for month := range months {
			// The server makes the rows, one a millisecond, each for a buyer that belongs in its database.
			_, err := conn.ExecContext(sharding.WithDatabase(b.Context(), fmt.Sprint("db", database)), fmt.Sprintf(
				"INSERT /*+ SET_VAR(cte_max_recursion_depth = 1M) */ INTO sales_%s (id, user_id, product, cents) "+
					"WITH RECURSIVE r(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i + 1 < %d) "+
					"SELECT %d + (i << 22), ELT(1 + i %% %d, %s), 'skis', CRC32(i) %% 100000 FROM r",
				monthsAgo(month).Format("200601"), sales/months/databases, pastID(b, month, database, 0), len(own), strings.Join(own, ",")))
			check(b, err)
		}
	}
	return market{cluster, conn}
}

// read runs a query to its end, and checks its number of rows.
func (m market) read(b *testing.B, query string, want int) {
	rows, err := m.conn.QueryContext(b.Context(), query)
	check(b, err)
	defer rows.Close()
	got := 0
	for rows.Next() {
		got++
	}
	if check(b, rows.Err()); got != want {
		b.Fatalf("%s gave %d rows, want %d", query, got, want)
	}
}

// rowsRead is how many rows the servers have read for the market's connection.
func (m market) rowsRead(b *testing.B) (total float64) {
	for database := range 4 {
		ctx := sharding.WithDatabase(b.Context(), fmt.Sprint("db", database))
		rows, err := m.conn.QueryContext(ctx, "SHOW SESSION STATUS LIKE 'Handler_read%'")
		check(b, err)
		for rows.Next() {
			var n float64
			check(b, rows.Scan(new(string), &n))
			total += n
		}
		check(b, rows.Err())
		check(b, rows.Close())
	}
	return total
}

// peakHeap is the most memory, in MiB, that any collection found in use during some work.
func peakHeap(work func()) float64 {
	runtime.GC()
	done, result := make(chan struct{}), make(chan uint64)
	go func() {
		live, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for {
			metrics.Read(live)
			peak = max(peak, live[0].Value.Uint64())
			select {
			case <-done:
				result <- peak
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	work()
	close(done)
	return float64(<-result) / (1 << 20)
}

// BenchmarkJoinGrowth compares what a join costs among two million sales with what it costs among
// 200,000, at the default limits. Both sizes are past MaxHeldBytes.
func BenchmarkJoinGrowth(b *testing.B) {
	small, large := newMarket(b, 200_000), newMarket(b, 2_000_000)
	compare := func(name, unit string, cost func(*testing.B, market) float64) {
		b.Run(name, func(b *testing.B) {
			var less, more float64
			for b.Loop() {
				less, more = cost(b, small), cost(b, large)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(less, "small-"+unit)
			b.ReportMetric(more, "large-"+unit)
			if b.ReportMetric(more/less, "ratio"); less == 0 || more > 1.5*less {
				b.Errorf("ten times the sales took %.0f %s for %.0f", more, unit, less)
			}
		})
	}
	compare("Newest20", "rows-read", func(b *testing.B, m market) float64 {
		const newest = "SELECT s.*, u.region FROM sales s LEFT JOIN buyers u ON u.id = s.user_id ORDER BY s.id DESC LIMIT 20"
		m.read(b, newest, 20) // opening a table reads the data dictionary
		before := m.rowsRead(b)
		m.read(b, newest, 20)
		return m.rowsRead(b) - before
	})
	compare("Report", "rows-moved", func(b *testing.B, m market) float64 {
		before := m.Stats().RowsMoved
		m.read(b, "SELECT u.region, COUNT(*), SUM(s.cents) FROM sales s JOIN buyers u ON u.id = s.user_id GROUP BY u.region", 10)
		return float64(m.Stats().RowsMoved - before)
	})
	compare("Spill", "MiB-of-heap", func(b *testing.B, m market) float64 {
		const ranked = "SELECT s.id, RANK() OVER (PARTITION BY u.region ORDER BY s.cents DESC) AS place " +
			"FROM sales s JOIN buyers u ON u.id = s.user_id ORDER BY place LIMIT 10"
		return peakHeap(func() { m.read(b, ranked, 10) })
	})
}
