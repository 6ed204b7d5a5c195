package sharding_test

import (
	"database/sql"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshard/snowshard/sharding"
)

func eachServerShowingLocks(b *testing.B, do func(*testing.B, *arena)) {
	for _, k := range servers {
		b.Run(string(k), func(b *testing.B) {
			server := startShowingLocks(b, k)
			c := newArena(b, k, 3, server)
			c.plain = k.Open(b, server.NewDatabase(b))
			c.exec(c.plain, "CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY, n BIGINT)")
			do(b, c)
		})
	}
}

// BenchmarkDeadlockTransfers has 16 clients move money among 20 accounts in any order. Run it with -benchtime 1x.
func BenchmarkDeadlockTransfers(b *testing.B) {
	eachServerShowingLocks(b, func(b *testing.B, c *arena) {
		var accounts []int64
		for i := range 20 {
			accounts = append(accounts, c.id(i%3, 0))
			c.both("INSERT INTO events VALUES (?, 0)", accounts[i])
		}
		undetected := c.withoutGrants("&innodb_lock_wait_timeout=3")
		for b.Loop() {
			b.ReportMetric(c.transferRate(c.plain, accounts), "plain/s")
			b.ReportMetric(c.transferRate(c.db, accounts), "detected/s")
			b.ReportMetric(c.transferRate(undetected, accounts), "timeouts/s")
		}
	})
}

func (c *arena) transferRate(db *sql.DB, accounts []int64) float64 {
	const clients, length = 16, 10 * time.Second
	db.SetMaxIdleConns(clients)
	var (
		wg   sync.WaitGroup
		done atomic.Int64
	)
	end := time.Now().Add(length)
	for range clients {
		wg.Go(func() {
			for pair := rand.Perm(len(accounts)); time.Now().Before(end); {
				if err := moveOne(db, accounts[pair[0]], accounts[pair[1]]); err == nil && time.Now().Before(end) {
					done.Add(1)
					pair = rand.Perm(len(accounts))
				} else if err != nil && !sharding.Retryable(err) {
					c.Error(err)
					return
				}
			}
		})
	}
	if wg.Wait(); c.number(db, "SELECT SUM(n) FROM events") != 0 {
		c.Error("the accounts do not add up")
	}
	return float64(done.Load()) / length.Seconds()
}

func moveOne(db *sql.DB, from, to int64) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.Exec("UPDATE events SET n = n - 1 WHERE id = ?", from); err != nil {
		return err
	}
	if _, err := tx.Exec(addOne, to); err != nil {
		return err
	}
	return tx.Commit()
}

// BenchmarkDeadlockDelay times a deadlock between two processes whose detectors are at rest,
// alone and while 200 other transactions queue for one row. Run it with -benchtime 5x.
func BenchmarkDeadlockDelay(b *testing.B) {
	eachServerShowingLocks(b, func(b *testing.B, c *arena) {
		var alone, crowded []time.Duration
		for b.Loop() {
			time.Sleep(2500 * time.Millisecond)
			alone = append(alone, c.run(cycles[1]))
			release := c.queue(200)
			time.Sleep(2500 * time.Millisecond)
			crowded = append(crowded, c.run(cycles[1]))
			release()
		}
		b.ReportMetric(float64(slices.Max(alone).Milliseconds()), "worst-ms")
		b.ReportMetric(float64(slices.Max(crowded).Milliseconds()), "worst-ms-with-200-waiters")
	})
}

// queue makes transactions with two branches wait for one row, all of which must succeed in the end.
func (c *arena) queue(n int) (release func()) {
	hot, holder := c.rows(0)[0], c.beginOn(c.db)
	c.exec(holder, addOne, hot)
	var results []<-chan error
	for _, own := range c.rows(slices.Repeat([]int{1}, n)...) {
		tx := c.beginOn(c.db)
		c.exec(tx, addOne, own)
		results = append(results, finish(tx, addOne, hot))
	}
	return func() {
		err := holder.Commit()
		for _, result := range results {
			err = errors.Join(err, <-result)
		}
		c.ok(err)
	}
}
