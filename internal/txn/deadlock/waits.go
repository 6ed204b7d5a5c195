package deadlock

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// waitReader reads a server's lock waits: first who waits, in INNODB_TRX, and only if somebody does, for whom.
//
// INNODB_TRX comes from a cache that is refreshed only after 100 ms in which nobody has read
// it, so a few processes that polled freely would freeze it. Instead all read at the
// same moments, the multiples of a period on the server's clock, and share one refresh. When a
// reading is stale or slow they double the period, and so meet again at the multiples of that.
type waitReader struct {
	// blockers is nil on MySQL without performance_schema, which shows who waits but not for whom.
	blockers blockerReader
	// live is set if blockers does not come from the cache, and so can be read again at once.
	live bool

	last []innodbTransaction
	// fresh counts the readings that were up to date, and stale those since that were not.
	fresh, stale int
	// slow is how often the period is doubled because the last reading was costly to the server.
	slow int
}

// blockerReader maps each lock that the waiters ask for to the transactions that block it.
type blockerReader func(ctx context.Context, conn *sql.Conn, waiters []innodbTransaction) (map[string][]uint64, error)

const (
	// InnoDB refreshes its tables of transactions only after nobody has read them for 100 ms.
	// readPeriod also leaves time for the refresh itself, which takes 15 to 40 ms with 200 waiters.
	readPeriod   = 150 * time.Millisecond
	maxDoublings = 3
	// manyTransactions is the number below which a slow reading is put down to chance.
	manyTransactions = 50
	// crowd is the number of waiters above which queues are looked for, since a queue of n has n²/2 waits.
	crowd = 32
)

var errStale = errors.New("the server's list of transactions is out of date")

// frozen reports that some other client keeps the cache from being refreshed.
func (s *waitReader) frozen() bool { return s.stale > 2*maxDoublings }

// innodbTransaction is a row of INNODB_TRX.
type innodbTransaction struct {
	// id is 0 on MariaDB for all that have only read, even with shared locks.
	id     uint64
	thread int64
	// lock is the lock that it waits for, if any, and since when.
	lock, since string
	// operation is what it is doing, such as "inserting".
	operation string
	// holds is set unless it has no lock, or only waits for its first.
	holds bool
}

// read returns errStale if the server has answered from its cache. Again asks only whether the last waits still hold.
func (s *waitReader) read(ctx context.Context, conn *sql.Conn, server string, again bool) ([]wait, error) {
	start := time.Now()
	if !again || !s.live {
		var err error
		start, err = s.list(ctx, conn)
		if err != nil {
			return nil, err
		}
	}
	var (
		blockers map[string][]uint64
		err      error
	)
	waiters := slices.DeleteFunc(slices.Clone(s.last), func(t innodbTransaction) bool { return t.lock == "" })
	if len(waiters) > 0 && s.blockers != nil {
		blockers, err = s.blockers(ctx, conn, waiters)
	}
	s.slow = 0
	for s.slow < maxDoublings && len(s.last) > manyTransactions && 3*time.Since(start) > readPeriod<<s.slow {
		s.slow++
	}
	if err != nil {
		return nil, err
	}
	return s.waits(waiters, blockers, server), nil
}

// list reads INNODB_TRX at the next agreed moment, and returns that.
func (s *waitReader) list(ctx context.Context, conn *sql.Conn) (start time.Time, err error) {
	// The reader shows up in a fresh list at a level that the last one did not show.
	level := []string{"REPEATABLE READ", "READ COMMITTED"}[s.fresh%2]
	period := readPeriod << max(min(s.stale, maxDoublings), s.slow)
	for _, statement := range []string{
		"SET TRANSACTION ISOLATION LEVEL " + level,
		"START TRANSACTION WITH CONSISTENT SNAPSHOT",
		fmt.Sprintf("DO SLEEP(%[1]g - MOD(UNIX_TIMESTAMP(NOW(6)), %[1]g))", period.Seconds()),
	} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return start, err
		}
	}
	query := "SELECT trx_id, trx_mysql_thread_id, IFNULL(trx_requested_lock_id, ''), IFNULL(CAST(trx_wait_started AS CHAR), ''), " +
		"IFNULL(trx_operation_state, ''), trx_lock_structs > 0 AND (trx_requested_lock_id IS NULL OR trx_rows_locked > 1), " +
		"trx_mysql_thread_id = CONNECTION_ID() AND trx_isolation_level = '" + level + "' FROM information_schema.INNODB_TRX"
	var (
		t          innodbTransaction
		own, fresh bool
	)
	start, s.last = time.Now(), nil
	err = eachRow(ctx, conn, query, []any{&t.id, &t.thread, &t.lock, &t.since, &t.operation, &t.holds, &own}, func() {
		s.last, fresh = append(s.last, t), fresh || own
	})
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	switch {
	case err != nil:
		return start, err
	case !fresh:
		s.last, s.stale = nil, s.stale+1
		return start, errStale
	}
	s.fresh, s.stale = s.fresh+1, 0
	return start, nil
}

// mariaDBBlockers is a blockerReader.
//
// A queue of n has n²/2 rows in INNODB_LOCK_WAITS, but n in INNODB_LOCKS, which lists only locks
// that wait or block. Where a row's waiters all ask for one mode, each of the others blocks them all.
func mariaDBBlockers(ctx context.Context, conn *sql.Conn, waiters []innodbTransaction) (map[string][]uint64, error) {
	if len(waiters) > crowd {
		blockers := map[string][]uint64{}
		for _, t := range waiters {
			blockers[t.lock] = nil
		}
		var (
			lock, mode string
			id         uint64
		)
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
	return lockWaits(ctx, conn, "SELECT requested_lock_id, blocking_trx_id FROM information_schema.INNODB_LOCK_WAITS")
}

// lockWaits runs a query for requested locks and the transactions that block them.
func lockWaits(ctx context.Context, conn *sql.Conn, query string) (map[string][]uint64, error) {
	var (
		lock string
		id   uint64
	)
	blockers := map[string][]uint64{}
	return blockers, eachRow(ctx, conn, query, []any{&lock, &id}, func() { blockers[lock] = append(blockers[lock], id) })
}

// waits gives a holder that the server does not name as any of the transactions that it could be.
func (s *waitReader) waits(waiters []innodbTransaction, blockers map[string][]uint64, server string) (waits []wait) {
	const unnamed = 0
	threads := map[uint64][]int64{}
	for _, t := range s.last {
		if s.blockers != nil && t.id != unnamed {
			threads[t.id] = []int64{t.thread}
		} else if t.holds {
			threads[unnamed] = append(threads[unnamed], t.thread)
		}
	}
	for _, t := range waiters {
		holders := blockers[t.lock]
		if s.blockers == nil {
			holders = []uint64{unnamed}
		}
		request := fmt.Sprint(t.id, " ", t.lock, " ", t.since)
		for _, holder := range holders {
			waits = append(waits, wait{waitID{t.thread, request, holder}, threadID{id: t.thread, server: server}, threads[holder]})
		}
	}
	return waits
}
