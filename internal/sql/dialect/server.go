package dialect

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Server is what a new connection to MySQL or MariaDB has shown of its server and its session.
type Server struct {
	Dialect
	// MaxPacket is the connection's max_allowed_packet.
	MaxPacket int

	variables variables
}

// Before MySQL 8.0.30 a crash can lose a prepared branch from the binary log, and JSON_TABLE returns NULL as text.
// Before 8.0.33 an outer hash join can match an empty string with NULL, and carried rows have no index to be joined by.
// Before MariaDB 10.6 there is no JSON_TABLE.
const (
	oldestMySQL   = 80033
	oldestMariaDB = 100600
)

// Detect asks a server what it is, and refuses one whose version or settings cannot give right answers.
func Detect(ctx context.Context, driverName string, db *sql.DB) (s Server, err error) {
	if driverName == SQLiteDriver {
		s.Syntax, s.Schema = sqltext.Syntax{SQLite: true, ANSIQuotes: true, NoBackslashEscapes: true, PipesAsConcat: true}, "main"
		return s, db.PingContext(ctx)
	}
	if s, err = Inspect(ctx, db, Dialect{}, "NULL", new(sql.NullString)); err != nil {
		return s, err
	}
	return s, s.Check(s, false)
}

// Inspect reads a server's version and a session's variables, and scans more columns into dest.
// That takes one round trip if the server has the variables of one that is like it.
func Inspect(ctx context.Context, db *sql.DB, like Dialect, more string, dest ...any) (s Server, err error) {
	if like.Version != 0 {
		s, err = readServer(ctx, db, like, more, dest)
		if !is(err, "", 1193) { // an unknown variable
			return s, err
		}
	}
	var version string
	if err := db.QueryRowContext(ctx, "SELECT CAST(VERSION() AS BINARY) LIMIT 1").Scan(&version); err != nil {
		return s, err
	}
	if like.Version, like.MariaDB, err = readVersion(version); err != nil {
		return s, err
	}
	return readServer(ctx, db, like, more, dest)
}

// readServer works in any character set, and under any sql_select_limit.
func readServer(ctx context.Context, db *sql.DB, like Dialect, more string, dest []any) (s Server, err error) {
	names, expressions := like.product().inspected()
	query := "SELECT " + asList(expressions) + ", DATABASE(), " + more + " LIMIT 1"
	var (
		list   string
		schema sql.NullString
	)
	if err := db.QueryRowContext(ctx, query).Scan(append([]any{&list, &schema}, dest...)...); err != nil {
		return s, err
	}
	v := readList(names, list)
	if s.Version, s.MariaDB, err = readVersion(v["version"]); err != nil {
		return s, err
	}
	s.Schema, s.Syntax, s.variables = schema.String, s.WithMode(v["sql_mode"]), v
	s.sqlMode, s.namesHaveCase = v["sql_mode"], v["lower_case_table_names"] == "0"
	s.SafeUpdates = v["sql_safe_updates"] == "ON" || v["sql_safe_updates"] == "1"
	s.FixedZone = FixedZone(v["time_zone"], v["system_time_zone"])
	s.Isolation = IsolationNamed(v["transaction_isolation"] + v["tx_isolation"])
	s.MaxPrepared, _ = strconv.Atoi(v["max_prepared_stmt_count"]) // these are the server's own digits
	s.MaxPacket, _ = strconv.Atoi(v["max_allowed_packet"])
	s.selectLimit, err = strconv.ParseInt(v["sql_select_limit"], 10, 64)
	s.limited = err == nil // the default is beyond an int64
	return s, nil
}

func readVersion(text string) (version int, mariaDB bool, err error) {
	var major, minor, patch int
	// Proxies pass on the prefix with which MariaDB's handshake soothes old replicas.
	if _, err := fmt.Sscanf(strings.TrimPrefix(text, "5.5.5-"), "%d.%d.%d", &major, &minor, &patch); err != nil {
		return 0, false, Unfit("the server's version " + text + " is not one of MySQL or MariaDB")
	}
	version, mariaDB = major*10000+minor*100+patch, strings.Contains(text, "MariaDB")
	if version < oldestMySQL || mariaDB && version < oldestMariaDB {
		return 0, false, Unfit("the server's version " + text + " is too old; use MySQL 8.0.33, MariaDB 10.6 or later")
	}
	return version, mariaDB, nil
}

// Unfit says why a server that answers cannot be used.
type Unfit string

func (u Unfit) Error() string { return string(u) }

// Volatile lists the settings under which a crash of a server's machine can lose commits that it has acknowledged.
func Volatile(ctx context.Context, q Querier) (settings []string, err error) {
	rows, err := Texts(ctx, q, "SELECT @@innodb_flush_log_at_trx_commit, IF(@@log_bin, @@sync_binlog, 1)")
	if err != nil {
		return nil, err
	}
	if flush := rows[0][0]; flush == "0" || flush == "2" { // MariaDB also has 3, which is durable
		settings = append(settings, "innodb_flush_log_at_trx_commit="+flush)
	}
	if sync := rows[0][1]; sync != "1" {
		settings = append(settings, "sync_binlog="+sync)
	}
	return settings, nil
}
