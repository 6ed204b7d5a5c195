package deadlock

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
)

// informationSchema reads INNODB_TRX, and on MariaDB INNODB_LOCK_WAITS.
//
// Both come from a cache that is refreshed only after 100 ms in which nobody has read
// it, so a few processes that polled freely would freeze it. Instead all read at the
// same moments, the multiples of a period on the server's clock. When a reading is
// stale or slow they double the period, and so meet again at the multiples of that.
type informationSchema struct {
	// namesHolders is set for MariaDB. MySQL shows here who waits, but not for whom.
	namesHolders bool
	// fresh counts the readings that were up to date, and stale those since that were not.
	fresh, stale int
	slow         bool
}

const (
	cacheIdle = 100 * time.Millisecond
	// readPeriod leaves time for the refresh itself, which takes 15 to 40 ms with 200 waiters.
	readPeriod   = 150 * time.Millisecond
	maxDoublings = 3
)

var errStale = errors.New("the server's list of transactions is out of date")

// starved reports that some other client keeps the cache from being refreshed.
func (s *informationSchema) starved() bool { return s.stale > 2*maxDoublings }

// innodbTransaction is a row of INNODB_TRX.
type innodbTransaction struct {
	// id is 0 on MariaDB for all that have only read, even with shared locks.
	id     uint64
	thread int64
	// lock is the lock that it waits for, if any, and since when.
	lock, since string
	// holds is set unless it has no lock, or only waits for its first.
	holds bool
}

func (s *informationSchema) read(ctx context.Context, conn *sql.Conn, run string) ([]wait, error) {
	// The reader shows up in a fresh list at a level that the last one did not show.
	level := []string{"REPEATABLE READ", "READ COMMITTED"}[s.fresh%2]
	doublings := min(s.stale, maxDoublings)
	if s.slow {
		doublings = max(doublings, 1)
	}
	for _, statement := range []string{
		"SET TRANSACTION ISOLATION LEVEL " + level,
		"START TRANSACTION WITH CONSISTENT SNAPSHOT",
		fmt.Sprintf("DO SLEEP(%[1]g - MOD(UNIX_TIMESTAMP(NOW(6)), %[1]g))", (readPeriod << doublings).Seconds()),
	} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	l, err := s.list(ctx, conn, level)
	if err != nil {
		return nil, err
	}
	s.slow = time.Since(start) > readPeriod-cacheIdle && len(l.transactions) > manyTransactions
	if _, err := conn.ExecContext(ctx, "COMMIT"); err != nil {
		return nil, err
	}
	if !l.fresh {
		s.stale++
		return nil, errStale
	}
	s.fresh, s.stale = s.fresh+1, 0
	return s.waits(l, run), nil
}

// manyTransactions is the number below which a slow reading is put down to chance.
const manyTransactions = 50

// listing is one state of the server's cache.
type listing struct {
	transactions []innodbTransaction
	blockers     map[string][]uint64 // the transactions that block each requested lock
	fresh        bool                // it shows the reader's own transaction at the level expected
}

func (s *informationSchema) list(ctx context.Context, conn *sql.Conn, level string) (listing, error) {
	query := "SELECT trx_id, trx_mysql_thread_id, IFNULL(trx_requested_lock_id, ''), IFNULL(CAST(trx_wait_started AS CHAR), ''), " +
		"trx_lock_structs > 0 AND (trx_requested_lock_id IS NULL OR trx_rows_locked > 1), " +
		"trx_mysql_thread_id = CONNECTION_ID() AND trx_isolation_level = '" + level + "' FROM information_schema.INNODB_TRX"
	var (
		t   innodbTransaction
		own bool
		l   listing
	)
	err := eachRow(ctx, conn, query, []any{&t.id, &t.thread, &t.lock, &t.since, &t.holds, &own}, func() {
		l.transactions, l.fresh = append(l.transactions, t), l.fresh || own
	})
	if err == nil && l.fresh && s.namesHolders {
		l.blockers, err = readBlockers(ctx, conn, l.transactions)
	}
	return l, err
}

// readBlockers maps each requested lock to the transactions that block it.
//
// A queue of n has n²/2 rows in INNODB_LOCK_WAITS, but n in INNODB_LOCKS, which lists only locks
// that wait or block. Where a row's waiters all ask for one mode, each of the others blocks them all.
func readBlockers(ctx context.Context, conn *sql.Conn, transactions []innodbTransaction) (map[string][]uint64, error) {
	blockers := map[string][]uint64{}
	for _, t := range transactions {
		if t.lock != "" {
			blockers[t.lock] = nil
		}
	}
	var (
		lock, mode string
		id         uint64
	)
	if len(blockers) > crowd {
		rowOf := func(lock string) string { return lock[strings.Index(lock, ":")+1:] } // "transaction:space:page:record"
		holders, modes, uniform := map[string][]uint64{}, map[string]string{}, true
		const query = "SELECT lock_id, lock_mode, lock_trx_id FROM information_schema.INNODB_LOCKS"
		if err := eachRow(ctx, conn, query, []any{&lock, &mode, &id}, func() {
			row := rowOf(lock)
			if _, waits := blockers[lock]; !waits {
				holders[row] = append(holders[row], id)
				return
			}
			// Transactions with no ID share their locks' IDs too, so a waiter may hide a holder.
			uniform, modes[row] = uniform && id != 0 && (modes[row] == "" || modes[row] == mode), mode
		}); err != nil {
			return nil, err
		}
		if uniform {
			for lock := range blockers {
				blockers[lock] = holders[rowOf(lock)]
			}
			return blockers, nil
		}
	}
	const query = "SELECT requested_lock_id, blocking_trx_id FROM information_schema.INNODB_LOCK_WAITS"
	return blockers, eachRow(ctx, conn, query, []any{&lock, &id}, func() { blockers[lock] = append(blockers[lock], id) })
}

// waits gives a holder that the server does not name as any of the transactions that it could be.
func (s *informationSchema) waits(l listing, run string) (waits []wait) {
	const unnamed = 0
	threads := map[uint64][]int64{}
	for _, t := range l.transactions {
		if s.namesHolders && t.id != unnamed {
			threads[t.id] = []int64{t.thread}
		} else if t.holds {
			threads[unnamed] = append(threads[unnamed], t.thread)
		}
	}
	for _, t := range l.transactions {
		if t.lock == "" {
			continue
		}
		holders := l.blockers[t.lock]
		if !s.namesHolders {
			holders = []uint64{unnamed}
		}
		request := fmt.Sprint(t.id, " ", t.lock, " ", t.since)
		for _, holder := range holders {
			waits = append(waits, wait{waitID{t.thread, request, holder}, fleet.Thread{ID: t.thread, Server: run}, threads[holder]})
		}
	}
	return waits
}
