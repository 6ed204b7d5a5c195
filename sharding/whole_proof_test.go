package sharding_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshard/snowshard/sharding"
)

var wholeReads = flag.Int("whole.reads", 15, "how many sums of each kind are read beside the kills and switchovers of the transfer tests")

// audit is one way to read the bank's total.
type audit struct {
	name string
	sum  func(context.Context, *sql.DB) (int64, error)
	// mayFail is set if its snapshots cannot be taken again.
	mayFail bool

	// Of those that were read, apart failed for that reason. The failed ones met a fault.
	read, apart, failed, tornUnchecked atomic.Int64
}

func audits() []*audit {
	const (
		plain = "SELECT SUM(balance) FROM accounts"
		even  = plain + " WHERE id % 2 = 0"
		odd   = plain + " WHERE id % 2 = 1"
	)
	in := settings("UPDATE tellers SET visits = visits + 1 WHERE id = 0")
	as := func(name string, s setting, query string) *audit {
		return &audit{name: name, sum: func(ctx context.Context, db *sql.DB) (int64, error) { return s.addUp(ctx, db, query) }}
	}
	inTurn := func(name string, mayFail bool, queries ...string) *audit {
		return &audit{name: name, mayFail: mayFail, sum: func(ctx context.Context, db *sql.DB) (total int64, err error) {
			tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
			if err != nil {
				return 0, err
			}
			defer tx.Rollback()
			for i := 0; err == nil && i < len(queries); i++ {
				var part int64
				part, err = addUp(ctx, tx, queries[i])
				total += part
			}
			return total, err
		}}
	}
	var byDatabase [3][]string
	for account := range transferAccounts {
		byDatabase[account%3] = append(byDatabase[account%3], transferID(account, 0).String())
	}
	of := func(database int) string {
		return plain + " WHERE id IN (" + strings.Join(byDatabase[database], ", ") + ")"
	}
	return []*audit{
		as("sum", in[0], plain),
		as("stream", in[0], "SELECT balance FROM accounts ORDER BY id"),
		as("join", in[0], "SELECT SUM(balance) FROM accounts a JOIN tellers t ON t.id = a.id % 2 + 1"),
		as("subqueries", in[0], "SELECT ("+even+") + ("+odd+")"),
		inTurn("read only", false, even, odd),
		inTurn("read only, a database at a time", true, of(1), of(0), of(2)),
		as("after a write", in[2], plain),
		as("read committed", in[3], plain),
	}
}

// startAudits reads the total in every way, beside the transfers. Stop returns the counts.
func (b *bank) startAudits() (all []*audit, stop func() string) {
	cluster := open(b, transferConfig(b.dsns))
	all = audits()
	db := cluster.DB()
	b.exec(db, "CREATE TABLE tellers (id INT PRIMARY KEY, visits INT)")
	b.exec(db, "INSERT INTO tellers VALUES (1, 0), (2, 0)")
	db.SetMaxIdleConns(2 * len(all))
	ctx, cancel := context.WithCancel(b.Context())
	var wg sync.WaitGroup
	for _, a := range all {
		for range min(2, 1+*wholeReads/1000) {
			wg.Go(func() {
				for ctx.Err() == nil {
					b.tryAudit(ctx, db, a)
				}
			})
		}
	}
	b.Cleanup(wg.Wait)
	return all, func() (counts string) {
		eventually(b, "every kind of read has been torn with the check off", func() bool {
			return !slices.ContainsFunc(all, func(a *audit) bool { return a.tornUnchecked.Load() == 0 })
		})
		cancel()
		wg.Wait()
		for _, a := range all {
			counts += fmt.Sprintf("\n%s: %d whole, %d apart, %d failed", a.name, a.read.Load()-a.apart.Load(), a.apart.Load(), a.failed.Load())
		}
		stats := cluster.Stats()
		return fmt.Sprintf("%s\n%d repeated, %d paused", counts, stats.RepeatedReads, stats.PausedReads)
	}
}

// awaitAudits spreads the faults of a test over its reads. It waits until each kind has had so many parts of them.
func (b *bank) awaitAudits(all []*audit, parts, of int) {
	for _, a := range all {
		for read := a.read.Load(); read < int64(*wholeReads*parts/of); read = a.read.Load() {
			eventually(b, a.name+" is read", func() bool { return a.read.Load() > read })
		}
	}
}

func (b *bank) tryAudit(ctx context.Context, db *sql.DB, a *audit) {
	if a.tornUnchecked.Load() == 0 {
		if total, err := a.sum(sharding.AllowTornReads(ctx), db); err == nil && total != transferTotal {
			a.tornUnchecked.Add(1)
		}
	}
	switch total, err := a.sum(ctx, db); {
	case ctx.Err() != nil:
	case err != nil && a.mayFail && sharding.Retryable(err) && strings.Contains(err.Error(), "half of another"):
		a.apart.Add(1)
		a.read.Add(1)
		a.rest()
	case err != nil:
		if a.failed.Add(1); !sharding.Retryable(err) && !errors.Is(err, sharding.ErrUnsupported) { // as for a stale catalog
			b.Errorf("%s failed for good: %v", a.name, err)
		}
		time.Sleep(50 * time.Millisecond)
	case total != transferTotal:
		b.Errorf("%s gives the total %d, want %d", a.name, total, transferTotal)
	default:
		a.read.Add(1)
		a.rest()
	}
}

// rest leaves the processors to the other kinds, once this one has been read enough.
func (a *audit) rest() {
	if a.read.Load() > int64(*wholeReads) && a.tornUnchecked.Load() > 0 {
		time.Sleep(500 * time.Millisecond)
	}
}
