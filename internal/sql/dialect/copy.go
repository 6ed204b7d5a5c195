package dialect

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Copy is the SQL that takes a column's stored values to a column of the same definition on another server.
// Both connections must have NAMES binary and one time zone, and their statements must be prepared.
type Copy struct {
	// Read gives a value that no DSN option converts, and Placeholder takes it.
	Read, Placeholder string
	// Hashed is short text that is equal for equal values. It is never NULL, and may be joined to others with commas.
	Hashed string
}

// CopyOf returns the Copy of a column of MySQL or MariaDB.
func CopyOf(column Column) Copy {
	name := sqltext.Quote(column.Name)
	kind, _, _ := strings.Cut(strings.Fields(column.Declared)[0], "(")
	c := Copy{Read: name, Placeholder: "?"}
	switch kind {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		c.Read = name + " + 0"
	case "float", "double":
		c.Read = name + " * 1e0"
	case "bit", "enum", "set", "year":
		c.Read, c.Placeholder = "CAST("+name+" AS UNSIGNED)", "CAST(? AS UNSIGNED)"
	case "decimal", "date", "time", "datetime", "timestamp", "uuid", "inet4", "inet6":
		c.Read, c.Placeholder = "CONVERT("+name+" USING ascii)", "CONVERT(? USING ascii)"
	case "char", "varchar", "binary", "varbinary":
		c.Hashed = "QUOTE(CAST(" + name + " AS BINARY))"
		return c
	case "json":
		// JSON travels as text, from which a decimal returns as a double. That is no change if it is the same number.
		text := "CONVERT(" + name + " USING utf8mb4)"
		again := "CAST(" + text + " AS JSON)"
		return Copy{text, "CONVERT(? USING utf8mb4)",
			"QUOTE(SHA2(IF(" + again + " = " + name + ", CONVERT(" + again + " USING utf8mb4), " + text + "), 256))"}
	default:
		c.Hashed = "QUOTE(SHA2(" + name + ", 256))"
		return c
	}
	c.Hashed = "QUOTE(" + c.Read + ")"
	return c
}

// ShareLockOrFail is ShareLock for a read that must fail rather than wait.
func (d Dialect) ShareLockOrFail() string {
	if d.MariaDB {
		return "LOCK IN SHARE MODE NOWAIT"
	}
	return "FOR SHARE NOWAIT"
}
