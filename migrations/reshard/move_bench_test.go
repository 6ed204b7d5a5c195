package reshard_test

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

var moveRows = flag.Int("move.rows", 1_000_000, "the rows that BenchmarkSpreadAndUnshard copies")

// BenchmarkSpreadAndUnshard deals an adopted table out over two servers and takes it home again,
// beside mysqldump | mysql of the same table from one server to the other.
func BenchmarkSpreadAndUnshard(b *testing.B) {
	for _, k := range []testserver.Kind{testserver.MySQL, testserver.MariaDB} {
		b.Run(string(k), func(b *testing.B) {
			on := startServers(b, k, fmt.Sprintf("--innodb-buffer-pool-size=%dM", 128+*moveRows/2500), "--innodb-file-per-table=ON",
				"--innodb-log-file-size=1G", "--loose-innodb-redo-log-capacity=1G")
			s := unopened(b, on)
			s.cfg.Databases[1].DSN = on.new.NewDatabase(b)
			s = s.reopen()
			s.fillPlain(*moveRows)
			piped := s.dumpAndLoad(s.cfg.Databases[0].DSN, "orders", *moveRows)
			s.ok(migrations.Adopt(ctx, s.cluster, sharding.Table{Name: "orders", Key: "user_id"}))
			s.measure(b, "spread", piped, reshard.Spread)
			s.measure(b, "unshard", piped, reshard.Unshard)
			b.ReportMetric(piped.Seconds(), "pipe-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// fillPlain makes a plain table of orders at home, ten for each user.
func (s *site) fillPlain(rows int) {
	home := s.direct("db0")
	s.run(home, "CREATE TABLE orders (id BIGINT PRIMARY KEY AUTO_INCREMENT, user_id BIGINT, total DECIMAL(12, 2), status VARCHAR(16), "+
		"note VARCHAR(100), created DATETIME(3), KEY (user_id))")
	for id := 1; id <= rows; {
		var values strings.Builder
		for ; values.Len() < 1<<19 && id <= rows; id++ {
			fmt.Fprintf(&values, ",(%[1]d,%[2]d,%[1]d%%9973/7,'paid',MD5(%[1]d),NOW(3))", id, id/10)
		}
		s.run(home, "INSERT INTO orders VALUES "+values.String()[1:])
	}
}

func (s *site) measure(b *testing.B, name string, piped time.Duration, move func(context.Context, *sharding.Cluster, ...string) error) {
	var (
		took = map[reshard.Step]time.Duration{}
		heap uint64
	)
	watched := reshard.WithProgress(ctx, func(p reshard.Progress) {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		took[p.Step], heap = p.Elapsed, max(heap, stats.HeapInuse)
		s.run(s.db, "UPDATE orders SET total = total + 1 WHERE user_id IN (1, 2, 3, 4)") // so that the log is never idle
	})
	runtime.GC()
	began := time.Now()
	s.ok(move(watched, s.cluster, "orders"))
	all := time.Since(began)
	s.want(*moveRows, "SELECT COUNT(*) FROM orders")
	b.ReportMetric(float64(*moveRows)/took[reshard.Copying].Seconds(), name+"-rows/s")
	b.ReportMetric(took[reshard.Copying].Seconds()/piped.Seconds(), name+"-copy/pipe")
	b.ReportMetric(all.Seconds()/piped.Seconds(), name+"-all/pipe")
	b.ReportMetric(float64(heap>>20), name+"-heap-MiB")
	b.ReportMetric(float64(took[reshard.Switched].Milliseconds()), name+"-pause-ms")
}
