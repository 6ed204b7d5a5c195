// Package dialect holds what differs between MySQL, MariaDB and SQLite.
package dialect

import (
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// The drivers that a cluster runs on.
const (
	MySQLDriver  = "mysql"
	SQLiteDriver = "sqlite3"
	// PureSQLiteDriver is modernc.org/sqlite, which needs no cgo.
	PureSQLiteDriver = "sqlite"
)

// OfDriver returns MySQLDriver or SQLiteDriver, whichever stands for a registered driver's SQL.
func OfDriver(registered string) string {
	if registered == PureSQLiteDriver {
		return SQLiteDriver
	}
	return registered
}

// Dialect describes one server.
type Dialect struct {
	sqltext.Syntax
	// Schema is the name by which SQL can qualify this database's tables.
	Schema string
	// MaxPrepared is the server's max_prepared_stmt_count.
	MaxPrepared int
	// FixedZone is set if a new connection's time_zone repeats no hour, and LocksGaps if its level is REPEATABLE READ or above.
	FixedZone, LocksGaps bool
	// SafeUpdates is a new connection's sql_safe_updates.
	SafeUpdates bool

	sqlMode       string
	namesHaveCase bool // by lower_case_table_names
	selectLimit   int64
	limited       bool
}

// WithMode is the server's syntax under a value of sql_mode.
func (d Dialect) WithMode(sqlMode string) sqltext.Syntax {
	modes := strings.Split(strings.ToUpper(sqlMode), ",")
	has := func(names ...string) bool {
		return slices.ContainsFunc(modes, func(m string) bool { return slices.Contains(names, strings.TrimSpace(m)) })
	}
	standard := has("ANSI", "DB2", "MAXDB", "MSSQL", "ORACLE", "POSTGRESQL")
	s := d.Syntax
	s.ANSIQuotes = standard || has("ANSI_QUOTES")
	s.PipesAsConcat = standard || has("PIPES_AS_CONCAT")
	s.NoBackslashEscapes = has("NO_BACKSLASH_ESCAPES")
	s.HighNot = has("HIGH_NOT_PRECEDENCE")
	return s
}

// Driver is the name of the database/sql driver.
func (d Dialect) Driver() string { return d.pick(MySQLDriver, SQLiteDriver) }

// UnixNow is an expression for the server's clock, in seconds.
func (d Dialect) UnixNow() string {
	return d.pick("UNIX_TIMESTAMP()", "CAST(strftime('%s', 'now') AS INTEGER)")
}

// TableOptions ends the CREATE TABLE of one of the library's own tables.
func (d Dialect) TableOptions() string {
	return d.pick(" ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin", "")
}

// HasXA reports whether the server has two-phase commit.
func (d Dialect) HasXA() bool { return !d.SQLite }

// TrustsOnePhase reports whether XA COMMIT … ONE PHASE is durable. With a binary
// log MariaDB acknowledges it before it is, and after a crash lists the branch as
// prepared, which a resolver would roll back. There a branch never leaves its open
// connection, so its owner can prepare and commit it with no decision.
func (d Dialect) TrustsOnePhase() bool { return !d.MariaDB }

// MislaysBranches reports a fault of MariaDB. If XA COMMIT arrives just as the
// branch's own connection closes, the server answers that it is done and drops the
// XID from XA RECOVER, but leaves the branch prepared until its next restart.
func (d Dialect) MislaysBranches() bool { return d.MariaDB }

func (d Dialect) pick(mysql, sqlite string) string {
	if d.SQLite {
		return sqlite
	}
	return mysql
}

// AliasesChanged reports whether the table of an UPDATE or DELETE can be known
// by an alias throughout the statement. SQLite's RETURNING does not see one.
func (d Dialect) AliasesChanged(singleDelete bool) bool {
	return !d.SQLite && (!d.MariaDB || !singleDelete)
}
