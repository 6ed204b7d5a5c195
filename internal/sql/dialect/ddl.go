package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// SharesIndexNames reports whether all tables of a database take their index names from one set.
func (d DDL) SharesIndexNames() bool { return d.SQLite }

// SharesCheckNames reports the same of CHECK constraints.
func (d DDL) SharesCheckNames() bool { return !d.SQLite && !d.MariaDB }

// Strictly makes a session's ALTER TABLE fail rather than change a value.
func (d DDL) Strictly() string {
	return d.pick("SET SESSION sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')", "SELECT 1")
}

// Rename renames tables, all or none.
func (d DDL) Rename(ctx context.Context, conn *sql.Conn, from, to []string) error {
	pairs := make([]string, len(from))
	for i := range from {
		pairs[i] = sqltext.Quote(from[i]) + d.pick(" TO ", " RENAME TO ") + sqltext.Quote(to[i])
	}
	if !d.SQLite {
		_, err := conn.ExecContext(ctx, "RENAME TABLE "+strings.Join(pairs, ", "))
		return err
	}
	return inTransaction(ctx, conn, "ALTER TABLE "+strings.Join(pairs, "; ALTER TABLE "))
}

// TableLockWait is how long the connection's DDL waits for transactions. SQLite has no such setting, and gets 20 seconds.
func (d DDL) TableLockWait(ctx context.Context, conn *sql.Conn) (time.Duration, error) {
	var seconds int64
	err := conn.QueryRowContext(ctx, d.pick("SELECT @@lock_wait_timeout", "SELECT 20")).Scan(&seconds)
	return time.Duration(seconds) * time.Second, err
}

// ShortenLockWaits has a connection wait no longer for a table than patience, or a second if the server
// counts in seconds. It returns the statement that undoes this.
func (d DDL) ShortenLockWaits(ctx context.Context, conn *sql.Conn, patience time.Duration) (restore string, err error) {
	if !d.SQLite {
		// MariaDB waits within InnoDB for a prepared branch whose owner has died.
		_, err = conn.ExecContext(ctx, "SET @table_wait = @@lock_wait_timeout, @row_wait = @@innodb_lock_wait_timeout, "+
			"lock_wait_timeout = 1, innodb_lock_wait_timeout = 1")
		return "SET lock_wait_timeout = @table_wait, innodb_lock_wait_timeout = @row_wait", err
	}
	var before int64
	if err = conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&before); err == nil {
		_, err = conn.ExecContext(ctx, fmt.Sprint("PRAGMA busy_timeout = ", patience.Milliseconds()))
	}
	return fmt.Sprint("PRAGMA busy_timeout = ", before), err
}

// TryLock takes a lock that lasts until the connection closes, waiting some
// seconds for it. On SQLite the lock is the connection's whole file.
func (d DDL) TryLock(ctx context.Context, conn *sql.Conn, name string, seconds int) (taken bool, err error) {
	if !d.SQLite {
		err = conn.QueryRowContext(ctx, "SELECT COALESCE(GET_LOCK(?, ?), 0)", name, seconds).Scan(&taken)
		return taken, err
	}
	_, err = conn.ExecContext(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d; BEGIN IMMEDIATE", seconds*1000))
	if is(err, "database is locked") {
		return false, nil
	}
	return err == nil, err
}

// Unlock frees TryLock's lock at once; a server may be slow to notice a closed connection.
func (d DDL) Unlock() string { return d.pick("DO RELEASE_ALL_LOCKS()", "ROLLBACK") }

// PrintsExactly reports whether Definition gives back the very text that made a table.
func (d DDL) PrintsExactly() bool { return d.SQLite }
