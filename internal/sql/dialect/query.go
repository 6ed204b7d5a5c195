package dialect

import (
	"fmt"
	"slices"
	"strings"
)

// Wrap is text that goes around other SQL.
type Wrap struct{ Before, After string }

// MaxParams is the most placeholders that one statement may hold.
func (d Dialect) MaxParams() int {
	if d.SQLite {
		return 32766
	}
	return 65535
}

// InProcess reports that a statement costs no round trip, and that a connection
// can have several cursors open.
func (d Dialect) InProcess() bool { return d.SQLite }

// MaxArms is the most queries that one UNION should hold. SQLite allows 500, and MySQL keeps 250 tables open for a connection.
const MaxArms = 200

// Arm encloses one query of a UNION, so that its ORDER BY, LIMIT and lock are its own.
func (d Dialect) Arm(limited bool) Wrap {
	switch {
	case !d.SQLite:
		return Wrap{"(", ")"}
	case limited:
		return Wrap{"SELECT * FROM (", ")"}
	}
	return Wrap{}
}

// ClearWarnings is a statement that empties a connection's list of warnings, or nothing if every statement does.
// MariaDB keeps the list until one names a table.
func (d Dialect) ClearWarnings() string {
	if d.MariaDB {
		return "SELECT 1 FROM (SELECT 1) AS cleared"
	}
	return ""
}

// NullBeside is a NULL that leaves the values of a column as they are in a UNION with it, given the driver's name for its type.
// MariaDB takes a bare NULL for signed, and would make a DECIMAL of an unsigned integer.
func (d Dialect) NullBeside(typeName string) string {
	if d.MariaDB && strings.HasPrefix(typeName, "UNSIGNED ") {
		return "CAST(NULL AS UNSIGNED)"
	}
	return "NULL"
}

// ShareLock makes a read see, and hold, the newest rows, as a write's subquery does.
func (d Locks) ShareLock() string { return d.pick("LOCK IN SHARE MODE", "") }

// UpdateLock locks the rows that a read finds.
func (d Locks) UpdateLock() string { return d.pick("FOR UPDATE", "") }

// NamesHaveCase reports whether two names of a table, a schema or an alias can differ in case alone.
func (d Dialect) NamesHaveCase() bool { return d.namesHaveCase }

// SameTable reports whether two such names are one.
func (d Dialect) SameTable(a, b string) bool {
	return a == b || !d.namesHaveCase && strings.EqualFold(a, b)
}

// SQLMode is that of a new connection.
func (d Dialect) SQLMode() string { return d.sqlMode }

// SameCTE is SameTable for the name of a CTE.
func (d Dialect) SameCTE(a, b string) bool {
	return d.SameTable(a, b) || d.MariaDB && strings.EqualFold(a, b)
}

// NoLimit is a LIMIT that keeps every row. A derived table with one is materialized, in its own order.
func (d Dialect) NoLimit() string { return d.product().noLimit() }

func (p product) noLimit() string { return p.pick(" LIMIT 18446744073709551615", " LIMIT -1") }

// UnsetFullGroupBy returns the hint that lifts ONLY_FULL_GROUP_BY from a statement, or nothing.
// MySQL lets a query select what its GROUP BY determines, but does not see keys through a union or JSON_TABLE.
func (d Grouping) UnsetFullGroupBy(sqlMode string) string {
	modes := strings.Split(sqlMode, ",")
	if d.SQLite || d.MariaDB || !slices.Contains(modes, "ONLY_FULL_GROUP_BY") {
		return ""
	}
	modes = slices.DeleteFunc(modes, func(m string) bool { return m == "ONLY_FULL_GROUP_BY" || m == "ANSI" })
	return "SET_VAR(sql_mode = '" + strings.Join(modes, ",") + "')"
}

// Strict reports whether an INSERT of one row and one of several treat a NULL in a NOT NULL column alike.
func (d Dialect) Strict(sqlMode string) bool { return d.SQLite || strings.Contains(sqlMode, "STRICT_") }

// NoIndexLookup is the clause that keeps MySQL from answering an IN subquery by a lookup in the index that it
// makes for a derived table. There 8.4.2 compares only the first column of a row, finds no BIT, gives NULL for false,
// and may drop the WHERE.
func (d Dialect) NoIndexLookup() string {
	if d.SQLite || d.MariaDB {
		return ""
	}
	return " HAVING TRUE"
}

// LookupMissesNull reports whether a lookup in a subquery's stored rows gives false for NULL, when it fails to make a key of the value.
func (d Dialect) LookupMissesNull() bool { return d.MariaDB }

// NoSemijoin is the hint that keeps a subquery out of its parent's join, where that is unsafe.
func (d Dialect) NoSemijoin() string {
	if d.SQLite || d.MariaDB {
		return ""
	}
	return "NO_SEMIJOIN()"
}

// AnyValue is a column that is neither grouped nor aggregated.
func (d Grouping) AnyValue(column string) string {
	if d.SQLite || d.MariaDB {
		return column
	}
	return "ANY_VALUE(" + column + ")"
}

// SumOfCounts adds up counts, with the type that COUNT has.
func (d Grouping) SumOfCounts(column string) string {
	return "CAST(COALESCE(SUM(" + column + "), 0) AS " + d.pick("SIGNED", "INTEGER") + ")"
}

// AverageSum is the function that sums as AVG does.
func (d Grouping) AverageSum() string { return d.pick("SUM", "TOTAL") }

// Numbered lists format applied to 0 through n-1.
func Numbered(format string, n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(list, ", ")
}
