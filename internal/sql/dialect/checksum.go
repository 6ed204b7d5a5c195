package dialect

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Moving is the SQL by which rows go from one database to another, and are compared there.
type Moving struct{ product }

// Moving returns the dialect's Moving.
func (d Dialect) Moving() Moving { return Moving{d.product()} }

// exact has values travel as the bytes that are stored, and lets a target take whatever the source holds.
const exact = "SET NAMES binary, time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', " +
	"sql_safe_updates = 0, sql_big_selects = 1, innodb_lock_wait_timeout = 1, wait_timeout = 2147483"

// ForReading sets up a connection to a source. It takes no gap locks.
func (d Moving) ForReading() []string {
	if d.SQLite {
		return nil
	}
	return []string{exact, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"}
}

// ForWriting sets up a connection to a target. It soon gives up on a lock.
func (d Moving) ForWriting() []string { return []string{d.pick(exact, "PRAGMA busy_timeout = 250")} }

// Copy returns the Copy of a column.
func (d Moving) Copy(column Column) Copy {
	if !d.SQLite {
		return copyOf(column)
	}
	// The drivers convert by a column's declared type, which an expression lacks. QUOTE would cut a text at a NUL.
	name := sqltext.Quote(column.Name)
	hashed := "IIF(TYPEOF(" + name + ") = 'text', 't' || HEX(" + name + "), QUOTE(" + name + "))"
	return Copy{Read: "+" + name, placeholder: "?", Hashed: hashed}
}

// ChecksumBits is the width of a checksum. A row that a copy lacks is found by it alone, so it is wider than a CRC.
const ChecksumBits = 60

// Checksum takes the Hashed of each column. Row is one row's hash, and total is a select list whose results add up to the number of
// rows and the sum of their hashes. SQLite has no hash function, so there a hash is a text, which the caller must digest.
func (d Moving) Checksum(hashed []string) (row, total string) {
	if d.SQLite {
		row = strings.Join(hashed, " || ',' || ")
		return row, "1, " + row
	}
	row = "CAST(CONV(LEFT(SHA2(CONCAT_WS(',', " + strings.Join(hashed, ", ") + "), 256), 15), 16, 10) AS SIGNED)"
	return row, "COUNT(*), CAST(COALESCE(SUM(" + row + "), 0) % (1 << 60) AS SIGNED)"
}
