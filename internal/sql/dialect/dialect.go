// Package dialect holds what differs between MySQL, MariaDB and SQLite.
package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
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

	variables   variables
	selectLimit int64
	limited     bool
}

// The oldest servers that have all the SQL that is sent, and whose prepared branches outlive their connections.
const (
	oldestMySQL   = 80017
	oldestMariaDB = 100600
)

// Detect asks a server what it is, and refuses one whose version or settings cannot give right answers.
func Detect(ctx context.Context, driverName string, db *sql.DB) (Dialect, error) {
	if driverName == SQLiteDriver {
		syntax := sqltext.Syntax{SQLite: true, ANSIQuotes: true, NoBackslashEscapes: true, PipesAsConcat: true}
		return Dialect{Syntax: syntax, Schema: "main"}, db.PingContext(ctx)
	}
	var (
		d                Dialect
		version, results string
	)
	// This works on any version, in any character set, and under any sql_select_limit.
	const first = "SELECT CAST(VERSION() AS BINARY), CAST(COALESCE(@@character_set_results, 'binary') AS BINARY) LIMIT 1"
	err := db.QueryRowContext(ctx, first).Scan(&version, &results)
	if err == nil {
		d.Version, d.MariaDB, err = readVersion(version)
	}
	if err != nil {
		return d, err
	}
	if UnroutableCharset(results) {
		return d, errCharset("character_set_results", results)
	}
	var (
		schema sql.NullString
		limit  string
	)
	const second = "SELECT DATABASE(), @@max_prepared_stmt_count, " +
		"CONCAT(COALESCE(@snowshard_select_limit, @@sql_select_limit)) LIMIT 1"
	if err := db.QueryRowContext(ctx, second).Scan(&schema, &d.MaxPrepared, &limit); err != nil {
		return d, err
	}
	if d.Schema = schema.String; d.Schema == "" {
		return d, Unfit("the DSN selects no database; add its name after the slash")
	}
	d.selectLimit, err = strconv.ParseInt(limit, 10, 64)
	d.limited = err == nil // the default is beyond an int64
	if d.variables, err = readVariables(ctx, db); err != nil {
		return d, err
	}
	d.variables["sql_select_limit"] = limit // it may have cut the list of variables short
	d.Syntax = d.WithMode(d.variables["sql_mode"])
	return d, d.variables.check()
}

func readVersion(text string) (version int, mariaDB bool, err error) {
	var major, minor, patch int
	// Proxies pass on the prefix with which MariaDB's handshake soothes old replicas.
	if _, err := fmt.Sscanf(strings.TrimPrefix(text, "5.5.5-"), "%d.%d.%d", &major, &minor, &patch); err != nil {
		return 0, false, Unfit("the server's version " + text + " is not one of MySQL or MariaDB")
	}
	version, mariaDB = major*10000+minor*100+patch, strings.Contains(text, "MariaDB")
	if version < oldestMySQL || mariaDB && version < oldestMariaDB {
		return 0, false, Unfit("the server's version " + text + " is too old; use MySQL 8.0.17, MariaDB 10.6 or later")
	}
	return version, mariaDB, nil
}

// Unfit says why a server that answers cannot be used.
type Unfit string

func (u Unfit) Error() string { return string(u) }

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
