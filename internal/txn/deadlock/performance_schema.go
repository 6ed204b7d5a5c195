package deadlock

import (
	"context"
	"database/sql"
	"slices"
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
	waiters int // in the last reading
}

// firstBorrowedID is the lowest ID of a transaction that has not written. Such an ID is an address, and is used again.
const firstBorrowedID = 1 << 48

// lockWait is a row of data_lock_waits.
type lockWait struct {
	waiter, holder uint64
	request        string
}

const (
	// crowd is the number of waiters above which queues are looked for. A queue of n has n²/2 rows in data_lock_waits.
	crowd = 32
	// maxLocks is the number of locks above which looking for queues would cost more than it saves.
	maxLocks = 10_000
)

// queues groups the waiting transactions, with all that want one row in one mode together.
// Such waiters have the same holders ahead of them. It returns none if there are too many locks.
func queues(ctx context.Context, conn *sql.Conn) (groups [][]lockWait, err error) {
	query := "SELECT ENGINE_TRANSACTION_ID, ENGINE_LOCK_ID, LOCK_STATUS = 'WAITING', LOCK_MODE, " +
		"IF(LOCK_DATA IS NULL OR LOCK_DATA LIKE 'supremum%', ENGINE_LOCK_ID, " +
		"CONCAT_WS('/', OBJECT_SCHEMA, OBJECT_NAME, PARTITION_NAME, SUBPARTITION_NAME, INDEX_NAME, LOCK_DATA)) " +
		"FROM (SELECT * FROM performance_schema.data_locks LIMIT " + strconv.Itoa(maxLocks) + ") locks"
	var (
		w         lockWait
		waiting   bool
		mode, row string
		locks     int
	)
	byRow, modes, mixed := map[string][]lockWait{}, map[string]string{}, map[string]bool{}
	err = eachRow(ctx, conn, query, []any{&w.waiter, &w.request, &waiting, &mode, &row}, func() {
		if locks++; waiting {
			mixed[row] = mixed[row] || modes[row] != "" && modes[row] != mode
			byRow[row], modes[row] = append(byRow[row], w), mode
		}
	})
	if err != nil || locks == maxLocks {
		return nil, err
	}
	for row, waiters := range byRow {
		if mixed[row] { // some may wait only for each other
			groups = slices.AppendSeq(groups, slices.Chunk(waiters, 1))
		} else {
			groups = append(groups, waiters)
		}
	}
	return groups, nil
}

// list reads data_lock_waits. In a crowd it asks about one waiter of each queue, and leaves out the waits within a queue.
func (p *performanceSchema) list(ctx context.Context, conn *sql.Conn) (rows []lockWait, err error) {
	query := "SELECT REQUESTING_ENGINE_TRANSACTION_ID, BLOCKING_ENGINE_TRANSACTION_ID, REQUESTING_ENGINE_LOCK_ID " +
		"FROM performance_schema.data_lock_waits WHERE ENGINE = 'INNODB'"
	var groups [][]lockWait
	if p.waiters > crowd || p.threads == nil {
		if groups, err = queues(ctx, conn); err != nil {
			return nil, err
		}
	}
	var r lockWait
	dest := []any{&r.waiter, &r.holder, &r.request}
	if len(groups) == 0 {
		err = eachRow(ctx, conn, query, dest, func() { rows = append(rows, r) })
		return rows, err
	}
	groupOf, asked := map[uint64]int{}, make([]string, len(groups))
	for i, group := range groups {
		asked[i] = strconv.FormatUint(group[0].waiter, 10)
		for _, w := range group {
			groupOf[w.waiter] = i
		}
	}
	err = eachRow(ctx, conn, query+" AND REQUESTING_ENGINE_TRANSACTION_ID IN ("+strings.Join(asked, ", ")+")", dest, func() {
		i := groupOf[r.waiter]
		if j, waits := groupOf[r.holder]; waits && i == j || groups[i][0].request != r.request { // or it has moved on since
			return
		}
		for _, w := range groups[i] {
			rows = append(rows, lockWait{w.waiter, r.holder, w.request})
		}
	})
	return rows, err
}

func (p *performanceSchema) read(ctx context.Context, conn *sql.Conn, run string) ([]wait, error) {
	rows, err := p.list(ctx, conn)
	if err != nil {
		return nil, err
	}
	threads := map[uint64]int64{}
	for _, r := range rows {
		threads[r.waiter], threads[r.holder] = 0, 0
	}
	if err := p.lookUp(ctx, conn, threads); err != nil {
		return nil, err
	}
	waitingIn := map[int64]uint64{}
	for _, r := range rows {
		waitingIn[threads[r.waiter]] = r.waiter
	}
	p.waiters = len(waitingIn)
	var waits []wait
	for _, r := range rows {
		waiter, holder := threads[r.waiter], threads[r.holder]
		// A prepared XA branch keeps the ID of a thread that may have gone on to another transaction.
		if current, waiting := waitingIn[holder]; waiter != 0 && holder != 0 && (!waiting || current == r.holder) {
			waits = append(waits, wait{waitID{waiter, r.request, r.holder}, fleet.Thread{ID: waiter, Server: run}, []int64{holder}})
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
