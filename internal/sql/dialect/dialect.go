// Package dialect holds what differs between MySQL, MariaDB and SQLite.
//
// A [Dialect] has a server's syntax and settings, and spells the pieces of a query. Each other job is a type
// that it hands out: [Carrier], [Types], [DDL], [Locks], [Grouping] and [Status] write SQL, and [Grammar],
// [Transactions] and [Preparing] are tables of facts. [Server] checks a new connection.
package dialect

import (
	"database/sql"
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
	// FixedZone is set if a new connection's time_zone repeats no hour.
	FixedZone bool
	// Isolation is a new connection's level. SQLite has none.
	Isolation sql.IsolationLevel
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

// System names the kind of server, as OpenTelemetry does.
func System(d Dialect) string {
	switch {
	case d.SQLite:
		return "sqlite"
	case d.MariaDB:
		return "mariadb"
	}
	return "mysql"
}

// UnixNow is an expression for the server's clock, in seconds.
func (d Dialect) UnixNow() string {
	return d.pick("UNIX_TIMESTAMP()", "CAST(strftime('%s', 'now') AS INTEGER)")
}

// TableOptions ends the CREATE TABLE of one of the library's own tables.
func (d DDL) TableOptions() string {
	return d.pick(" ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin", "")
}

func (d Dialect) pick(mysql, sqlite string) string { return d.product().pick(mysql, sqlite) }

// AliasesChanged reports whether the table of an UPDATE or DELETE can be known
// by an alias throughout the statement. SQLite's RETURNING does not see one.
func (d Dialect) AliasesChanged(singleDelete bool) bool {
	return !d.SQLite && (!d.MariaDB || !singleDelete)
}
