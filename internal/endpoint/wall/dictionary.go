package wall

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// schemaColumns say where a view of information_schema names the schema that a row is about.
var schemaColumns = map[string]string{
	"SCHEMATA": "SCHEMA_NAME", "TABLES": "TABLE_SCHEMA", "COLUMNS": "TABLE_SCHEMA", "STATISTICS": "TABLE_SCHEMA", "VIEWS": "TABLE_SCHEMA",
	"PARTITIONS": "TABLE_SCHEMA", "KEY_COLUMN_USAGE": "TABLE_SCHEMA", "TABLE_CONSTRAINTS": "TABLE_SCHEMA",
	"CHECK_CONSTRAINTS": "CONSTRAINT_SCHEMA", "REFERENTIAL_CONSTRAINTS": "CONSTRAINT_SCHEMA", "TRIGGERS": "TRIGGER_SCHEMA",
	"ROUTINES": "ROUTINE_SCHEMA", "PARAMETERS": "SPECIFIC_SCHEMA", "EVENTS": "EVENT_SCHEMA", "ST_GEOMETRY_COLUMNS": "TABLE_SCHEMA",
}

// public views are about no schema and no session.
var public = strings.Fields("CHARACTER_SETS COLLATIONS COLLATION_CHARACTER_SET_APPLICABILITY ENGINES KEYWORDS")

func isDictionary(t sqltext.Token) bool {
	return t.IsName() && strings.EqualFold(t.Unquoted(), "information_schema")
}

// confine leaves the views of information_schema, and SHOW DATABASES, their rows about home's schema. Any other view, such as
// PROCESSLIST, is left none.
func (w *Wall) confine(st classify.Statement) string {
	replaced := map[int]string{}
	if at := shown(st); st.At(0).Is("SHOW") && st.At(at).IsAny("DATABASES", "SCHEMAS") {
		for i := range at {
			replaced[i] = ""
		}
		replaced[at] = "SELECT * FROM (SELECT DATABASE() AS `Database`) AS _databases "
		if st.At(at + 1).Is("LIKE") {
			replaced[at] += "WHERE `Database` "
		}
	}
	for i, t := range st.Tokens {
		view, next := st.At(i+2), st.At(i+3)
		if !isDictionary(t) || !st.At(i+1).Is(".") || slices.Contains(public, strings.ToUpper(view.Unquoted())) {
			continue
		}
		name := sqltext.Quote(view.Unquoted())
		replaced[i], replaced[i+1], replaced[i+2] = " ", "", name
		if next.Is(".") { // information_schema.tables.table_name
			continue
		}
		condition := "FALSE"
		if column := schemaColumns[strings.ToUpper(view.Unquoted())]; column != "" {
			// The first term spares the server a look into every schema, and the second is exact.
			condition = column + " = DATABASE() AND HEX(" + column + ") = '" + strings.ToUpper(hex.EncodeToString([]byte(w.Dialect.Schema))) + "'"
		}
		// The LIMIT keeps the client's own conditions from being tried on other rows, and quoting one in an error.
		replaced[i+2] = "(SELECT * FROM information_schema." + name + " WHERE " + condition + " LIMIT 9223372036854775807) "
		if !w.Dialect.MariaDB { // where a column of the result has the view's spelling, which only a merged table hands on
			replaced[i+2] = "(SELECT * FROM " + replaced[i+2] + "AS _own) "
		}
		if !next.IsName() || next.IsAny(classify.AfterTable...) {
			replaced[i+2] += "AS " + sqltext.Quote(spelling(st, view.Unquoted())) + " "
		}
	}
	return st.Replaced(replaced)
}

// spelling is a view's name as the statement's columns have it. An alias has one case, and the view's name any.
func spelling(st classify.Statement, view string) string {
	for i, t := range st.Tokens {
		if strings.EqualFold(t.Unquoted(), view) && st.At(i+1).Is(".") {
			return t.Unquoted()
		}
	}
	return view
}
