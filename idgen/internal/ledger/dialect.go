package ledger

import "fmt"

// dialect is all that differs between MySQL (with MariaDB) and SQLite.
type dialect struct {
	replicates   bool   // whether a pool can lead to a server that is no longer the primary
	now          string // the server's clock, in Unix milliseconds
	autocommit   string // whether a statement is durable by itself
	hasTable     string // counts the tables with the bound name
	tableOptions string
	insertIgnore string
	greatest     string
	least        string
	// advance is the SET clause that moves a counter to the bound floor, if it is
	// below, and on by the bound count. The new value is the statement's insert ID,
	// or, where returning is set, its one row.
	advance, returning string
}

func dialectOf(driver string) (dialect, error) {
	switch driver {
	case "mysql":
		return dialect{
			replicates:   true,
			now:          "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
			autocommit:   "@@autocommit",
			hasTable:     "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?",
			tableOptions: " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin",
			insertIgnore: "INSERT IGNORE", greatest: "GREATEST", least: "LEAST",
			advance: "next_position = LAST_INSERT_ID(GREATEST(next_position, ?) + ?)",
		}, nil
	case "sqlite3":
		return dialect{
			now:          "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
			autocommit:   "1",
			hasTable:     "SELECT COUNT(*) FROM sqlite_master WHERE type = 'table' AND name = ?",
			insertIgnore: "INSERT OR IGNORE", greatest: "MAX", least: "MIN",
			advance: "next_position = MAX(next_position, ?) + ?", returning: " RETURNING next_position",
		}, nil
	}
	return dialect{}, fmt.Errorf(`unknown Driver %q: use "mysql" (also for MariaDB) or "sqlite3"`, driver)
}
