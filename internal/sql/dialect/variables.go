package dialect

import (
	"database/sql/driver"
	"fmt"
	"strings"
)

// LastInsertID is the session variable behind LAST_INSERT_ID().
const LastInsertID = "@@last_insert_id"

// VariablesQuery reads a connection's variables, which are named as in SQL.
func VariablesQuery(names []string) string {
	items := make([]string, len(names))
	for i, name := range names {
		items[i] = fmt.Sprintf("%[1]s, HEX(%[1]s), COLLATION(%[1]s)", name)
	}
	return "SELECT " + strings.Join(items, ", ") + " LIMIT 1"
}

// SetVariables reads the row of VariablesQuery, whose columns have these types.
// It returns, for each variable, the statement that gives a connection its value and type.
func SetVariables(names []string, types []Type, row []driver.Value) []Bound {
	statements := make([]Bound, len(names))
	for i, name := range names {
		value, bytes, collation := row[3*i], fmt.Sprintf("%s", row[3*i+1]), fmt.Sprintf("%s", row[3*i+2])
		sql := "?"
		switch t := types[3*i]; {
		case value == nil, t.Number() && !t.Is("DECIMAL"):
		case t.Is("DECIMAL"):
			value = fmt.Sprintf("%s", value)
			_, fraction, _ := strings.Cut(fmt.Sprint(value), ".")
			sql = fmt.Sprintf("CAST(? AS DECIMAL(65, %d))", min(len(fraction), maxScale))
		case collation == "binary":
			sql, value = "UNHEX(?)", bytes
		default:
			sql, value = collated("UNHEX(?)", collation), bytes
		}
		statements[i] = Bound{"SET " + name + " = " + sql, []driver.Value{value}}
	}
	return statements
}
