package reshard_test

import (
	"flag"
	"fmt"
	"net"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/migrations/reshard"
	"github.com/snowshard/snowshard/sharding"
)

var benchRows = flag.Int("split.rows", 1_000_000, "the rows that BenchmarkSplit copies")

// BenchmarkSplit splits a database in two on another server, beside mysqldump | mysql of the same table to that server.
func BenchmarkSplit(b *testing.B) {
	for _, k := range []testserver.Kind{testserver.MySQL, testserver.MariaDB} {
		b.Run(string(k), func(b *testing.B) {
			on := startServers(b, k, "--innodb-buffer-pool-size=4G", "--innodb-file-per-table=ON", "--innodb-log-file-size=1G",
				"--loose-innodb-redo-log-capacity=1G")
			s := filled(b, on).withTargets("db2", "db3")
			piped := s.dumpAndLoad(s.cfg.Databases[1].DSN, "orders_202504", *benchRows)
			var (
				took = map[reshard.Step]time.Duration{}
				heap uint64
			)
			watched := reshard.WithProgress(ctx, func(p reshard.Progress) {
				var stats runtime.MemStats
				runtime.ReadMemStats(&stats)
				took[p.Step], heap = p.Elapsed, max(heap, stats.HeapInuse)
				// The log is never idle, and the fence has changes to apply.
				s.run(s.db, "UPDATE orders SET total = total + 1 WHERE user_id IN (1, 2, 3, 4)")
			})
			s.ok(reshard.Split(watched, s.cluster, "db1", "db2", "db3"))
			s.want(*benchRows, "SELECT COUNT(*) FROM orders")
			b.ReportMetric(float64(*benchRows)/took[reshard.Copying].Seconds(), "rows/s")
			b.ReportMetric(took[reshard.Copying].Seconds()/piped.Seconds(), "copy/pipe")
			b.ReportMetric((took[reshard.Checking]+took[reshard.Copying]+took[reshard.Verifying]).Seconds()/piped.Seconds(), "all/pipe")
			b.ReportMetric(float64(heap>>20), "heap-MiB")
			b.ReportMetric(float64(took[reshard.Switched].Milliseconds()), "pause-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// filled has all its orders in db1, ten for each user.
func filled(b *testing.B, on servers) *site {
	s := unopened(b, on, sharding.Table{Name: "orders", Key: "user_id"}).reopen()
	s.run(s.ddl, "CREATE TABLE orders (id BIGINT PRIMARY KEY, user_id BIGINT, total DECIMAL(12, 2), status VARCHAR(16), "+
		"note VARCHAR(100), created DATETIME(3), KEY (user_id))")
	direct := s.direct("db1")
	direct.SetMaxOpenConns(1)
	for user, rows := 0, 0; rows < *benchRows; {
		values := make([]byte, 0, 1<<20)
		for ; len(values) < 1<<19 && rows < *benchRows; user++ {
			for range min(10, *benchRows-rows) {
				id, err := s.cluster.NewID(ctx, "orders", user)
				s.ok(err)
				if s.cluster.Layout().Decode(id).Shard%2 == 1 {
					values, rows = fmt.Appendf(values, ",(%[1]d,%[2]d,%[1]d%%9973/7,'paid',MD5(%[1]d),NOW(3))", id, user), rows+1
				}
			}
		}
		s.run(direct, "INSERT INTO orders_202504 VALUES "+string(values[1:]))
	}
	return s
}

func (s *site) dumpAndLoad(from, table string, want int) time.Duration {
	programs := [2]string{"mysqldump", "mysql"}
	if s.kind == testserver.MariaDB {
		programs = [2]string{"mariadb-dump", "mariadb"}
	}
	client := func(program, dsn string, args ...string) *exec.Cmd {
		cfg, err := mysql.ParseDSN(dsn)
		s.ok(err)
		host, port, err := net.SplitHostPort(cfg.Addr)
		s.ok(err)
		cmd := exec.Command(program, append([]string{"--no-defaults", "-uroot", "-h" + host, "-P" + port, cfg.DBName}, args...)...)
		if cmd.Err != nil {
			s.Skip(cmd.Err)
		}
		return cmd
	}
	to := s.new.NewDatabase(s)
	dump := client(programs[0], from, table, "--single-transaction", "--loose-set-gtid-purged=OFF")
	load := client(programs[1], to)
	var err error
	load.Stdin, err = dump.StdoutPipe()
	s.ok(err)
	began := time.Now()
	s.ok(dump.Start())
	s.ok(load.Run())
	s.ok(dump.Wait())
	took := time.Since(began)
	loaded := s.kind.Open(s, to)
	if rows := s.text(loaded, "SELECT COUNT(*) FROM "+table); rows != fmt.Sprint(want) {
		s.Fatalf("the pipe has loaded %s rows", rows)
	}
	s.run(loaded, "DROP TABLE "+table)
	return took
}
