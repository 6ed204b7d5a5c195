package sharding_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
	"github.com/snowshard/snowshard/sharding"
)

// stillBank has accounts in three databases of a server of its own, and no clients.
func stillBank(b *testing.B, k testserver.Kind) (*bank, *testserver.Server) {
	var args []string
	if k == testserver.MySQL {
		args = []string{"--innodb-log-writer-threads=OFF"} // they spin, which would count as work
	}
	server := testserver.Start(b, k, args...)
	bank := openBank(b, []string{server.NewDatabase(b), server.NewDatabase(b), server.NewDatabase(b)}, calm)
	bank.killClients()
	bank.cluster = open(b, transferConfig(bank.dsns))
	bank.db = bank.cluster.DB()
	eventually(b, "the clients' tokens are folded", func() bool {
		bank.recoverOnce()
		return bank.number(bank.db, "SELECT COUNT(*) FROM snowshard_tokens WHERE slot > 1") == 0
	})
	return bank, server
}

// BenchmarkWholeReadsAtRest gives the server's CPU time for a read, over that with AllowTornReads, where nobody commits.
func BenchmarkWholeReadsAtRest(b *testing.B) {
	for _, k := range servers {
		b.Run(string(k), func(b *testing.B) {
			bank, server := stillBank(b, k)
			bank.exec(bank.db, "CREATE TABLE tellers (id BIGINT PRIMARY KEY, name TEXT)")
			bank.exec(bank.db, "INSERT INTO tellers VALUES (1000, 'Ann')")
			const join = "SELECT a.id, t.name FROM accounts a LEFT JOIN tellers t ON t.id = a.balance "
			for _, read := range []struct{ name, query string }{
				{"Sum", "SELECT SUM(balance) FROM accounts"},
				{"Rows", "SELECT * FROM accounts"},
				{"Newest20", "SELECT * FROM accounts ORDER BY id DESC LIMIT 20"},
				{"Newest20Joined", join + "ORDER BY a.id DESC LIMIT 20"},
				{"ByIDJoined", fmt.Sprint(join, "WHERE a.id = ", transferID(1, 0))},
				{"Subquery", "SELECT id FROM accounts WHERE balance IN (SELECT id FROM tellers) LIMIT 20"},
			} {
				b.Run(read.name, func(b *testing.B) {
					cost := func(ctx context.Context) func() float64 {
						return func() float64 {
							before := server.CPUTime(b)
							for range 20 {
								_, err := addUp(ctx, bank.db, read.query)
								bank.ok(err)
							}
							return float64(server.CPUTime(b)-before) / 20
						}
					}
					whole, torn := cost(b.Context()), cost(sharding.AllowTornReads(b.Context()))
					var ratios, added []float64
					for range 31 {
						with, without := whole(), torn()
						ratios, added = append(ratios, with/without), append(added, (with-without)/1000)
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(bench.Median(ratios), "cpu-ratio")
					b.ReportMetric(bench.Median(added), "added-µs")
				})
			}
		})
	}
}

// BenchmarkWholeReadsUnderLoad has 16 clients make transfers without rest, in seconds with ten checked sums and seconds with ten unchecked.
func BenchmarkWholeReadsUnderLoad(b *testing.B) {
	for _, k := range servers {
		b.Run(string(k), func(b *testing.B) {
			bank, _ := stillBank(b, k)
			bank.db.SetMaxIdleConns(16)
			var (
				wg                sync.WaitGroup
				serial, committed atomic.Int64
				stopped           atomic.Bool
			)
			serial.Store(10_000_000)
			defer func() { stopped.Store(true); wg.Wait() }()
			for range 16 {
				wg.Go(func() {
					for !stopped.Load() {
						if transfer(context.Background(), bank.db, serial.Add(1), calm) == nil {
							committed.Add(1)
						}
					}
				})
			}
			reader := open(b, transferConfig(bank.dsns))
			var took []time.Duration
			rate := func(ctx context.Context, checked bool) float64 {
				before, start := committed.Load(), time.Now()
				for i := range 10 {
					began := time.Now()
					total, err := addUp(ctx, reader.DB(), "SELECT SUM(balance) FROM accounts")
					if err != nil || checked && total != transferTotal {
						b.Errorf("the total is %d: %v", total, err)
					} else if checked {
						took = append(took, time.Since(began))
					}
					time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / 10)))
				}
				return float64(committed.Load()-before) / time.Since(start).Seconds()
			}
			var with, without float64
			for b.Loop() {
				with, without = with+rate(b.Context(), true), without+rate(sharding.AllowTornReads(b.Context()), false)
			}
			stats, reads := reader.Stats(), float64(len(took))
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(with/without, "rate-ratio")
			b.ReportMetric(without*10/reads, "transfers/s")
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
			b.ReportMetric(float64(stats.RepeatedReads)/reads, "repeated")
			b.ReportMetric(float64(stats.PausedReads)/reads, "paused")
			b.ReportMetric(apartShare(b, reader), "apart-after-a-write")
		})
	}
}

// apartShare is how often a read in a transaction that has written finds its snapshots apart.
func apartShare(b *testing.B, cluster *sharding.Cluster) float64 {
	const tries = 50
	in := setting{opts: &sql.TxOptions{}, first: fmt.Sprint("DELETE FROM entries WHERE id = ", transferID(1, 0))}
	before := cluster.Stats().RepeatedReads
	for range tries {
		query := fmt.Sprintf("SELECT balance FROM accounts WHERE id IN (%d, %d)", transferID(1, 0), transferID(2, 0))
		if _, err := in.addUp(b.Context(), cluster.DB(), query); err != nil && !sharding.Retryable(err) {
			b.Error(err)
		}
	}
	return float64(cluster.Stats().RepeatedReads-before) / tries
}
