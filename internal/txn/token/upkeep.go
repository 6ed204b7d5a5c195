package token

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Unusable reports the error of a database that lacks the table of tokens, as one of an earlier release does, or hides it from the user.
func Unusable(err error) bool { return dialect.IsMissingTable(err) || dialect.IsDenied(err) }

const (
	// slotLife is how long after its second a slot is left alone, for the commits that are under way and for clocks that differ.
	slotLife = 3 * time.Second
	// maxFolded bounds the rows of one call, and foldBatch those of one transaction.
	maxFolded, foldBatch = 50_000, 200
)

// Fold replaces the rows of the slots that writers have left by one for each sum. No sum changes.
// It can run beside writers and beside itself.
func Fold(ctx context.Context, conn *sql.Conn, now time.Time) error {
	rows, err := readRows(ctx, conn, fmt.Sprintf("SELECT logical, peer, slot, token FROM snowshard_tokens WHERE slot > %d AND slot < %d "+
		"ORDER BY logical, peer, slot LIMIT %d", foldedSlot, firstSlot(now.Add(-slotLife)), maxFolded))
	if Unusable(err) {
		return nil
	} else if err != nil || rows == nil {
		return err
	}
	// Any level will do but READ COMMITTED, at which a server that logs statements allows no write.
	for _, setting := range []string{"innodb_lock_wait_timeout = 1", "TRANSACTION ISOLATION LEVEL REPEATABLE READ"} {
		if _, err := conn.ExecContext(ctx, "SET SESSION "+setting); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(rows, foldBatch) {
		// A prepared branch or another process is in the way, and the next pass will do.
		if err := foldRows(ctx, conn, batch); err != nil && !dialect.IsLockTimeout(err) && !dialect.IsDeadlock(err) {
			return err
		}
	}
	return nil
}

// foldRows does nothing unless every row is still as it was read.
func foldRows(ctx context.Context, conn *sql.Conn, rows []row) (err error) {
	var (
		listed []string
		folded []row
	)
	for _, r := range rows {
		listed = append(listed, fmt.Sprintf("SELECT %d AS logical, %d AS peer, %d AS slot, %d AS token", r.Table, r.Peer, r.slot, r.token))
		if len(folded) == 0 || folded[len(folded)-1].Entry != r.Entry {
			folded = append(folded, row{Entry: r.Entry, slot: foldedSlot})
		}
		folded[len(folded)-1].token ^= r.token
	}
	if _, err := conn.ExecContext(ctx, "START TRANSACTION"); err != nil {
		return err
	}
	end := "ROLLBACK"
	defer func() {
		if _, ended := conn.ExecContext(ctx, end); err == nil {
			err = ended
		}
	}()
	// For an IN list the server may scan the table, and so wait for commits in progress.
	result, err := conn.ExecContext(ctx, "DELETE t FROM ("+strings.Join(listed, " UNION ALL ")+") AS seen "+
		"STRAIGHT_JOIN snowshard_tokens AS t FORCE INDEX (PRIMARY) "+
		"ON t.logical = seen.logical AND t.peer = seen.peer AND t.slot = seen.slot AND t.token = seen.token")
	if err != nil {
		return err
	}
	if deleted, err := result.RowsAffected(); err != nil || deleted != int64(len(rows)) {
		return err
	}
	if err := store(ctx, conn, folded, "token ^ VALUES(token)"); err != nil {
		return err
	}
	end = "COMMIT"
	return nil
}

func store(ctx context.Context, conn *sql.Conn, rows []row, merged string) error {
	values := make([]string, len(rows))
	for i, r := range rows {
		values[i] = r.values()
	}
	_, err := conn.ExecContext(ctx, upsert(values, merged))
	return err
}

func readRows(ctx context.Context, conn *sql.Conn, query string) (rows []row, err error) {
	result, err := conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	for result.Next() {
		var r row
		if err := result.Scan(&r.Table, &r.Peer, &r.slot, &r.token); err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, result.Err()
}

// Ledger is all the sums of a database, and the part of each that lies in the level slot. It is zero for a database that has no table.
type Ledger struct{ sums, levels Sums }

// ReadLedger reads a database's ledger in one snapshot.
func ReadLedger(ctx context.Context, conn *sql.Conn) (Ledger, error) {
	const query = "SELECT logical, peer, LEAST(slot, %d), BIT_XOR(token) FROM snowshard_tokens GROUP BY 1, 2, 3" + noLimit
	rows, err := readRows(ctx, conn, fmt.Sprintf(query, foldedSlot))
	if Unusable(err) {
		return Ledger{}, nil
	}
	l := Ledger{Sums{}, Sums{}}
	for _, r := range rows {
		l.sums[r.Entry] ^= r.token
		if r.slot == levelSlot {
			l.levels[r.Entry] = r.token
		}
	}
	return l, err
}

// Corrections takes the ledgers by their databases' indexes. It returns for each the values that its level slots need, so that every
// pair agrees. The lower database of a pair takes the correction. Later commits change both sums alike, so a value stays right,
// and storing it twice does no harm.
func Corrections(ledgers []Ledger) []Sums {
	corrections := make([]Sums, len(ledgers))
	for database, ledger := range ledgers {
		for entry := range ledger.sums {
			if entry.Peer >= len(ledgers) || ledgers[entry.Peer].sums == nil {
				continue
			}
			p := pairOf(entry.Table, database, entry.Peer)
			low, high := Entry{p.table, p.high}, Entry{p.table, p.low}
			if difference := ledgers[p.low].sums[low] ^ ledgers[p.high].sums[high]; difference != 0 {
				if corrections[p.low] == nil {
					corrections[p.low] = Sums{}
				}
				corrections[p.low][low] = ledgers[p.low].levels[low] ^ difference
			}
		}
	}
	return corrections
}

// Correct stores one database's Corrections.
func Correct(ctx context.Context, conn *sql.Conn, corrections Sums) error {
	var rows []row
	for entry, token := range corrections {
		rows = append(rows, row{entry, levelSlot, token})
	}
	return store(ctx, conn, rows, "VALUES(token)")
}
