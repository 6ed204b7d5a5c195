package dialect

import (
	"errors"
	"fmt"
)

// TableExists returns the error that a server gives for a name that is taken.
func TableExists(d Dialect, table string) error {
	if d.SQLite {
		return errors.New("table " + table + " already exists")
	}
	return serverError(1050, "42S01", fmt.Sprintf("Table '%s' already exists", table))
}

// IsTableExists reports that error.
func IsTableExists(err error) bool { return is(err, "already exists", 1050) }

// NoSuchTable returns the error that a server gives for a table that is missing.
func NoSuchTable(d Dialect, table string) error {
	if d.SQLite {
		return errors.New("no such table: " + table)
	}
	return serverError(1146, "42S02", fmt.Sprintf("Table '%s.%s' doesn't exist", d.Schema, table))
}

// DropTemporary returns a statement that drops a temporary table, whose name is quoted, and leaves a transaction open.
func (d DDL) DropTemporary(table string) string {
	return d.pick("DROP TEMPORARY TABLE ", "DROP TABLE ") + table
}

// IsUnfitArgument reports that MySQL could not give an argument the character set of its column.
func IsUnfitArgument(err error) bool { return is(err, "", 3988) }
