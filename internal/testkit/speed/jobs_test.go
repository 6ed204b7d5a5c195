package speed

import (
	"database/sql/driver"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// roundFor returns how many times a job runs in about a duration.
func roundFor(d time.Duration, run func(int)) int {
	run(5)
	start := time.Now()
	run(5)
	return 1 + int(5*d/time.Since(start))
}

// BenchmarkShop compares a year of a shop's orders on four databases with plain GORM on one.
func BenchmarkShop(b *testing.B) {
	sharded, plain := openShops(b, realMySQL(b), usualShop)
	var logs []float64
	for _, j := range slices.Concat(readJobs, writeJobs) {
		b.Run(j.name, func(b *testing.B) {
			n := roundFor(30*time.Millisecond, j.on(b, plain))
			logs = append(logs, math.Log(bench.Compare(b, n, j.on(b, sharded), j.on(b, plain))))
		})
	}
	b.Run("GeometricMean", func(b *testing.B) {
		var sum float64
		for _, log := range logs {
			sum += log
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(math.Exp(sum/float64(len(logs))), "ratio")
	})
}

// behindProxy makes databases that are all reached through the proxy that it returns.
func behindProxy(tb testing.TB, create func(testing.TB) string) (newDatabase, *testserver.Proxy) {
	first, err := mysql.ParseDSN(create(tb))
	check(tb, err)
	proxy := testserver.NewProxy(tb, first.Addr)
	return func() driver.Connector {
		connector, err := fleet.Connector("mysql", strings.Replace(create(tb), first.Addr, proxy.Addr(), 1))
		check(tb, err)
		return connector
	}, proxy
}

// BenchmarkShopUnderLoad runs each job from 32 clients on a server that syncs its binary log,
// at no distance and with a millisecond added to each round trip.
func BenchmarkShopUnderLoad(b *testing.B) {
	const clients = 32
	durable := append(testserver.BinlogArgs(testserver.MySQL, 1),
		"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1", "--innodb-flush-method=fsync")
	database, proxy := behindProxy(b, testserver.Start(b, testserver.MySQL, durable...).NewDatabase)
	sharded, plain := openShops(b, database, usualShop)
	for _, s := range []*shop{sharded, plain} {
		pool, err := s.db.DB()
		check(b, err)
		pool.SetMaxIdleConns(clients)
	}
	for _, j := range slices.Concat(readJobs, writeJobs) {
		for _, delay := range []time.Duration{0, time.Millisecond} {
			b.Run(j.name+"/"+delay.String(), func(b *testing.B) {
				proxy.Delay(delay)
				for b.Loop() {
					rate, p99 := j.load(b, sharded, clients)
					plainRate, plainP99 := j.load(b, plain, clients)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(rate, "jobs/s")
					b.ReportMetric(plainRate, "their-jobs/s")
					b.ReportMetric(p99.Seconds()*1000, "p99-ms")
					b.ReportMetric(plainP99.Seconds()*1000, "their-p99-ms")
				}
			})
		}
	}
}

// load repeats a job from many clients for a second and a half, once each has run it a few times.
func (j job) load(tb testing.TB, s *shop, clients int) (perSecond float64, p99 time.Duration) {
	const warmUp, length = 8, 1500 * time.Millisecond
	times := make([][]time.Duration, clients)
	each := func(goOn func(done int) bool) {
		var wg sync.WaitGroup
		for i := range times {
			wg.Go(func() {
				for times[i] = nil; goOn(len(times[i])); {
					start := time.Now()
					if err := j.do(s); err != nil {
						tb.Error(err)
						return
					}
					times[i] = append(times[i], time.Since(start))
				}
			})
		}
		wg.Wait()
	}
	each(func(done int) bool { return done < warmUp })
	start := time.Now()
	each(func(done int) bool { return done == 0 || time.Since(start) < length })
	all := slices.Sorted(slices.Values(slices.Concat(times...)))
	if len(all) == 0 {
		tb.FailNow()
	}
	return float64(len(all)) / time.Since(start).Seconds(), all[len(all)*99/100]
}
