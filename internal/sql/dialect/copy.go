package dialect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Copy is the SQL that takes a column's stored values to a column of the same definition on another server.
// Both connections must have NAMES binary and one time zone, and their statements must be prepared.
type Copy struct {
	// Read gives a value that no DSN option converts, and placeholder takes it.
	Read, placeholder string
	// Hashed is short text that is equal for equal values. It is never NULL, and may be joined to others with commas.
	Hashed string
	json   bool
}

// Write is the expression that stores a value of Read, and its arguments after args.
func (c Copy) Write(value any, args []any) (string, []any) {
	text, isBytes := value.([]byte)
	if isBytes && text == nil {
		return "X''", args // one of SQLite's drivers reads an empty blob so, and would bind it as NULL
	}
	args = append(args, value)
	if !c.json || !paddedDecimal.Match(text) {
		return c.placeholder, args
	}
	// The server would parse 1.50 as the double 1.5, so such numbers are put in as the decimals that they were.
	var (
		document any
		changes  strings.Builder
		walk     func(path string, node any)
	)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, member := range node {
				quoted, _ := json.Marshal(key) // a string cannot fail
				walk(path+"."+string(quoted), member)
			}
		case []any:
			for i, element := range node {
				walk(fmt.Sprint(path, "[", i, "]"), element)
			}
		case json.Number:
			if paddedDecimal.FindString(string(node)) == string(node) {
				changes.WriteString(", CONVERT(? USING utf8mb4), " + string(node))
				args = append(args, path)
			}
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&document) // a checksum shows what that would lose
	walk("$", document)
	if changes.Len() == 0 {
		return c.placeholder, args
	}
	return "JSON_SET(" + c.placeholder + changes.String() + ")", args
}

// paddedDecimal is a number as no double is printed.
var paddedDecimal = regexp.MustCompile(`-?\d+\.\d+0\b`)

// copyOf returns the Copy of a column of MySQL or MariaDB.
func copyOf(column Column) Copy {
	name := sqltext.Quote(column.Name)
	kind, _, _ := strings.Cut(strings.Fields(column.Declared)[0], "(")
	c := Copy{Read: name, placeholder: "?"}
	switch kind {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		c.Read = name + " + 0"
	case "float", "double":
		c.Read = name + " * 1e0"
	case "bit", "enum", "set", "year":
		c.Read, c.placeholder = "CAST("+name+" AS UNSIGNED)", "CAST(? AS UNSIGNED)"
	case "decimal", "date", "time", "datetime", "timestamp", "uuid", "inet4", "inet6":
		c.Read, c.placeholder = "CONVERT("+name+" USING ascii)", "CONVERT(? USING ascii)"
	case "char", "varchar", "binary", "varbinary":
		c.Hashed = "QUOTE(CAST(" + name + " AS BINARY))"
		return c
	case "json":
		// JSON travels as text, from which a date returns as a string that looks the same and is not equal.
		text := "CONVERT(" + name + " USING utf8mb4)"
		return Copy{text, "CONVERT(? USING utf8mb4)", "QUOTE(CONCAT(SHA2(" + text + ", 256), CAST(" + text + " AS JSON) = " + name + "))", true}
	default:
		c.Hashed = "QUOTE(SHA2(" + name + ", 256))"
		return c
	}
	c.Hashed = "QUOTE(" + c.Read + ")"
	return c
}

// Uncopyable has a row for each thing in the present schema that a copy of a table's rows, kept level
// by the binary log, would lose: the table, and the cause with its way out.
const Uncopyable = `SELECT table_name, CONCAT('its COMPRESSED column ', column_name, ' cannot be read from the binary log; ',
		'MODIFY it without that word')
	FROM information_schema.columns WHERE table_schema = DATABASE() AND column_type LIKE '%COMPRESSED*/'
	UNION ALL SELECT table_name, 'its history, WITH SYSTEM VERSIONING, would be lost; save that, and DROP SYSTEM VERSIONING'
	FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'SYSTEM VERSIONED'
	UNION ALL SELECT table_name, CONCAT('its engine, ', engine, ', has no row locks; use InnoDB')
	FROM information_schema.tables WHERE table_schema = DATABASE() AND engine <> 'InnoDB'
	UNION ALL SELECT event_object_table, CONCAT('its trigger ', trigger_name, ' would stay behind; drop it')
	FROM information_schema.triggers WHERE event_object_schema = DATABASE()
	UNION ALL SELECT table_name, CONCAT('its foreign key ', constraint_name, ' changes rows that the binary log does not name; drop it')
	FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()`

// ShareLockOrFail is ShareLock for a read that must fail rather than wait.
func (d Locks) ShareLockOrFail() string {
	if d.MariaDB {
		return "LOCK IN SHARE MODE NOWAIT"
	}
	return "FOR SHARE NOWAIT"
}
