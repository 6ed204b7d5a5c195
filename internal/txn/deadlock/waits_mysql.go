package deadlock

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// MySQL names the holders of locks in performance_schema.data_lock_waits. Its neighbour data_locks is never read:
// that has a row for each locked row, and no transaction can begin or commit while the server lists them.

// takeTurn lets one process at a time read data_lock_waits, which holds up all locking while it is filled.
const (
	takeTurn = "SELECT GET_LOCK('snowshard_lock_waits', 1) IS TRUE LIMIT 1"
	endTurn  = "DO RELEASE_LOCK('snowshard_lock_waits')"
)

var errNoTurn = errors.New("other processes are reading the server's lock waits")

// mysqlBlockers is a blockerReader.
func mysqlBlockers(ctx context.Context, conn *sql.Conn, waiters []innodbTransaction) (map[string][]uint64, error) {
	var turn bool
	if err := conn.QueryRowContext(ctx, takeTurn).Scan(&turn); err != nil {
		return nil, err
	}
	if !turn {
		return nil, errNoTurn
	}
	read := dataLockWaits
	if len(waiters) > crowd {
		read = queueBlockers
	}
	blockers, err := read(ctx, conn, waiters)
	if err != nil {
		return nil, err // and the connection is closed
	}
	_, err = conn.ExecContext(ctx, endTurn)
	return blockers, err
}

func dataLockWaits(ctx context.Context, conn *sql.Conn, waiters []innodbTransaction) (map[string][]uint64, error) {
	ids := make([]string, len(waiters))
	for i, t := range waiters {
		ids[i] = strconv.FormatUint(t.id, 10)
	}
	return lockWaits(ctx, conn, "SELECT REQUESTING_ENGINE_LOCK_ID, BLOCKING_ENGINE_TRANSACTION_ID FROM performance_schema.data_lock_waits "+
		"WHERE ENGINE = 'INNODB' AND REQUESTING_ENGINE_TRANSACTION_ID IN ("+strings.Join(ids, ", ")+")")
}

// queueBlockers asks about one waiter for each row, and leaves out the waits within that row's queue.
// Whatever blocks one of a queue from outside also holds up the others, directly or through those ahead of them.
func queueBlockers(ctx context.Context, conn *sql.Conn, waiters []innodbTransaction) (map[string][]uint64, error) {
	queueOf, byID, asked := map[uint64]string{}, map[uint64]innodbTransaction{}, map[string]innodbTransaction{}
	for _, t := range waiters {
		// A lock's ID ends in "space:page:record:address". An insert waits for the gap, and so for other holders.
		parts := strings.Split(t.lock, ":")
		queue := strings.Join(parts[max(0, len(parts)-4):len(parts)-1], ":") + t.operation
		queueOf[t.id], byID[t.id], asked[queue] = queue, t, t
	}
	holders := map[string][]uint64{}
	for round := 0; len(asked) > 0 && round < maxQueueRounds; round++ {
		found, err := dataLockWaits(ctx, conn, slices.Collect(maps.Values(asked)))
		if err != nil {
			return nil, err
		}
		for queue, t := range asked {
			ahead := found[t.lock]
			holders[queue] = slices.DeleteFunc(slices.Clone(ahead), func(id uint64) bool { return queueOf[id] == queue })
			if len(holders[queue]) == 0 && len(ahead) > 0 {
				asked[queue] = byID[ahead[0]] // it shares the holders' mode, and waits only for this one
			} else {
				delete(asked, queue)
			}
		}
	}
	blockers := map[string][]uint64{}
	for _, t := range waiters {
		blockers[t.lock] = holders[queueOf[t.id]]
	}
	return blockers, nil
}

const maxQueueRounds = 3
