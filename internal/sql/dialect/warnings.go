package dialect

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-sql-driver/mysql"
)

// strictStates has the warnings that strict mode makes errors of within a write, each with its SQLSTATE.
var strictStates = map[int]string{
	1210: "HY000", 1260: "HY000", 1264: "22003", 1265: "01000", 1292: "22007", 1300: "HY000", 1301: "HY000", 1365: "22012", 1366: "22007",
	1406: "22001", 1411: "HY000", 1441: "22008", 1525: "HY000", 3020: "2201E", 3155: "22003", 3156: "22018",
}

// FailsOnWarnings reports whether a write, which may be a DELETE, fails where a SELECT only warns.
func FailsOnWarnings(d Dialect, sqlMode string, deletes bool) bool {
	return !d.SQLite && d.Strict(sqlMode) && (!d.MariaDB || !deletes)
}

// StrictError reads a row of SHOW WARNINGS. It returns the error that a write would have failed with, or nil.
func StrictError(d Dialect, warning []driver.Value) error {
	code, _ := strconv.Atoi(fmt.Sprint(warning[1])) // 0 is no warning's
	state, listed := strictStates[code]
	if fmt.Sprintf("%s", warning[0]) != "Warning" || !listed && !d.MariaDB || slices.Contains([]int{1287, 1592}, code) {
		return nil
	}
	err := &mysql.MySQLError{Number: uint16(code), SQLState: [5]byte([]byte("HY000")), Message: fmt.Sprintf("%s", warning[2])}
	copy(err.SQLState[:], state)
	return err
}

// SafeUpdatesQuery reads whether sql_safe_updates is on.
const SafeUpdatesQuery = "SELECT @@sql_safe_updates LIMIT 1"

// ExplainTables goes before a statement, for a row about each table that it reads.
func ExplainTables(d Dialect) string {
	if d.MariaDB {
		return "EXPLAIN "
	}
	return "EXPLAIN FORMAT=TRADITIONAL "
}

// ScansTable reports whether such a row is for a table of the statement itself that no index can narrow.
func ScansTable(columns []string, row []driver.Value) bool {
	is := func(column string, texts ...string) bool {
		return slices.Contains(texts, fmt.Sprintf("%s", row[slices.Index(columns, column)]))
	}
	return is("Extra", "Deleting all rows") ||
		is("select_type", "SIMPLE", "PRIMARY", "UPDATE", "DELETE") && is("type", "ALL", "index") &&
			row[slices.Index(columns, "possible_keys")] == nil
}

// UnsafeUpdate is the error of sql_safe_updates.
func UnsafeUpdate() error {
	return &mysql.MySQLError{Number: 1175, SQLState: [5]byte([]byte("HY000")),
		Message: "You are using safe update mode and you tried to update a table without a WHERE that uses a KEY column"}
}

var atRow = regexp.MustCompile(`at row (\d+)$`)

// Renumber changes the row that a server's error names, from its place in a physical statement to that in the user's. Both count from 0.
func Renumber(err error, number func(int) int) error {
	var failure *mysql.MySQLError
	if !errors.As(err, &failure) {
		return err
	}
	if match := atRow.FindStringSubmatchIndex(failure.Message); match != nil {
		row, _ := strconv.Atoi(failure.Message[match[2]:]) // digits
		failure.Message = failure.Message[:match[2]] + strconv.Itoa(number(max(row, 1)-1)+1)
	}
	return err
}
