package ddl

import "github.com/snowshard/snowshard/internal/sql/dialect"

// LogicalText is a physical table's CREATE TABLE with the names that its logical table has.
func LogicalText(d dialect.Dialect, logical, table, text string) string {
	d = d.Printed()
	return read(d, text).moved(d, namesOf(logical, table), namesOf(logical, logical), nil)
}

// LogicalCheckName undoes CheckName, except that a name which was cut stays so.
func LogicalCheckName(logical, table, name string) string {
	return namesOf(logical, table).toLogical(name)
}
