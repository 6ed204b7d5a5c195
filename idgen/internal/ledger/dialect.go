package ledger

import "fmt"

// dialect is all that differs between MySQL (with MariaDB) and SQLite.
type dialect struct {
	replicates   bool   // whether a pool can lead to a server that is no longer the primary
	now          string // the server's clock, in Unix milliseconds
	autocommit   string // whether a statement is durable by itself
	hasTable     string // counts the tables with the bound name
	run          string // changes when the server starts, and when a dump replaces the tables
	inherited    string // whether the database may have been in use under another run
	tableOptions string
	insertIgnore string
	greatest     string
	least        string
	// advance is the SET clause that moves a counter to the bound floor, if it is
	// below, and on by the bound count. The new value is the statement's insert ID,
	// or, where returning is set, its one row.
	advance, returning string
}

const (
	// startedAt is the server's start in Unix seconds, which UUID_SHORT keeps in its middle bits. Reading it takes no privilege.
	startedAt = "(UUID_SHORT() >> 24 & 0xFFFFFFFF)"
	// Each product runs only its own comment.
	wasReplica = "/*!80000 GTID_SUBTRACT(@@global.gtid_executed, CONCAT(@@server_uuid, ':1-9223372036854775806')) <> '' OR */ " +
		"/*M! @@global.gtid_slave_pos <> '' OR */ FALSE"
	restartedLately = "UNIX_TIMESTAMP() < " + startedAt + " + 3600 AND (SELECT UNIX_TIMESTAMP(MIN(create_time)) " +
		"FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name NOT LIKE 'snowshard_id_%') <= " + startedAt
)

func createdAt(table string) string {
	return "(SELECT UNIX_TIMESTAMP(create_time) FROM information_schema.tables " +
		"WHERE table_schema = DATABASE() AND table_name = 'snowshard_id_" + table + "')"
}

func dialectOf(driver string) (dialect, error) {
	switch driver {
	case "mysql":
		return dialect{
			replicates:   true,
			now:          "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
			autocommit:   "@@autocommit",
			hasTable:     "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?",
			run:          "CONCAT_WS(' ', " + startedAt + ", " + createdAt("workers") + ", " + createdAt("counters") + ")",
			inherited:    wasReplica + " OR " + restartedLately,
			tableOptions: " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin",
			insertIgnore: "INSERT IGNORE", greatest: "GREATEST", least: "LEAST",
			advance: "next_position = LAST_INSERT_ID(GREATEST(next_position, ?) + ?)",
		}, nil
	case "sqlite3":
		return dialect{
			now:          "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
			autocommit:   "1",
			run:          "'the only run'",
			inherited:    "0",
			hasTable:     "SELECT COUNT(*) FROM sqlite_master WHERE type = 'table' AND name = ?",
			insertIgnore: "INSERT OR IGNORE", greatest: "MAX", least: "MIN",
			advance: "next_position = MAX(next_position, ?) + ?", returning: " RETURNING next_position",
		}, nil
	}
	return dialect{}, fmt.Errorf(`unknown Driver %q: use "mysql" (also for MariaDB) or "sqlite3"`, driver)
}
