package deadlock

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/fleet"
)

// performanceSchema reads MySQL's data_lock_waits.
//
// That table's BLOCKING_THREAD_ID is of no use: the lock on an inserted row is made
// by the first thread to wait for it, and bears that thread's ID. A transaction's
// TABLE lock is always its own work, so threads are looked up there.
type performanceSchema struct {
	// threads maps the transactions of the last reading to their connections. A lookup walks all of a transaction's locks.
	threads map[uint64]int64
}

// firstBorrowedID is the lowest ID of a transaction that has not written. Such an ID is an address, and is used again.
const firstBorrowedID = 1 << 48

func (p *performanceSchema) read(ctx context.Context, conn *sql.Conn, run string) ([]wait, error) {
	type row struct {
		waiter, holder uint64
		request        string
	}
	var (
		r    row
		rows []row
	)
	const query = "SELECT REQUESTING_ENGINE_TRANSACTION_ID, BLOCKING_ENGINE_TRANSACTION_ID, " +
		"CONCAT(REQUESTING_ENGINE_TRANSACTION_ID, ' ', REQUESTING_ENGINE_LOCK_ID) " +
		"FROM performance_schema.data_lock_waits WHERE ENGINE = 'INNODB'"
	threads := map[uint64]int64{}
	if err := eachRow(ctx, conn, query, []any{&r.waiter, &r.holder, &r.request}, func() {
		rows, threads[r.waiter], threads[r.holder] = append(rows, r), 0, 0
	}); err != nil {
		return nil, err
	}
	if err := p.lookUp(ctx, conn, threads); err != nil {
		return nil, err
	}
	waitingIn := map[int64]uint64{}
	for _, r := range rows {
		waitingIn[threads[r.waiter]] = r.waiter
	}
	var waits []wait
	for _, r := range rows {
		waiter, holder := threads[r.waiter], threads[r.holder]
		// A prepared XA branch keeps the ID of a thread that may have gone on to another transaction.
		if current, waiting := waitingIn[holder]; waiter != 0 && holder != 0 && (!waiting || current == r.holder) {
			waits = append(waits, wait{waitID{waiter, r.request, r.holder}, fleet.Thread{ID: waiter, Run: run}, []int64{holder}})
		}
	}
	return waits, nil
}

// lookUp fills in the connection of each transaction, and leaves 0 for one that has none.
func (p *performanceSchema) lookUp(ctx context.Context, conn *sql.Conn, threads map[uint64]int64) error {
	var unknown []string
	for id := range threads {
		if thread, known := p.threads[id]; known && id < firstBorrowedID {
			threads[id] = thread
		} else {
			unknown = append(unknown, strconv.FormatUint(id, 10))
		}
	}
	if p.threads = threads; len(unknown) == 0 {
		return nil
	}
	query := "SELECT STRAIGHT_JOIN l.ENGINE_TRANSACTION_ID, t.PROCESSLIST_ID FROM performance_schema.data_locks l " +
		"JOIN performance_schema.threads t ON t.THREAD_ID = l.THREAD_ID WHERE l.ENGINE = 'INNODB' AND l.LOCK_TYPE = 'TABLE' " +
		"AND t.PROCESSLIST_ID IS NOT NULL AND l.ENGINE_TRANSACTION_ID IN (" + strings.Join(unknown, ", ") + ")"
	var (
		id     uint64
		thread int64
	)
	return eachRow(ctx, conn, query, []any{&id, &thread}, func() { threads[id] = thread })
}
