package dialect

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// StandIns keep the names of the views that the catalog stores. Their form is a stored format.
//
// On a server a stand-in is a view with the same columns, which names no table and fails whenever it is read. So tools
// list and describe it, and a process that has not heard of the view gets no rows from it. On SQLite it is a placeholder.
type StandIns struct {
	Dialect Dialect
	Querier Querier
}

// ViewColumn is a column of a view.
type ViewColumn struct{ Name, Type string }

// Columns returns those of a view that the database has itself.
func (s StandIns) Columns(ctx context.Context, view string) (columns []ViewColumn, err error) {
	rows, err := Texts(ctx, s.Querier, s.Dialect.pick(
		"SELECT column_name, column_type FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? "+
			"ORDER BY ordinal_position", "SELECT name, type FROM pragma_table_info(?)"), view)
	for _, row := range rows {
		columns = append(columns, ViewColumn{row[0], row[1]})
	}
	return columns, err
}

// Define makes a stand-in. Verb is CREATE, CREATE OR REPLACE or ALTER.
func (s StandIns) Define(ctx context.Context, verb, name string, columns []ViewColumn) error {
	if s.Dialect.SQLite {
		return Placeholders(s).Create(ctx, name)
	}
	clauses := make([]string, len(columns))
	for i, c := range columns {
		clauses[i] = sqltext.Quote(c.Name) + " " + inJSONTable(c.Type) + " PATH '$'"
	}
	// The LIMIT keeps a server from merging the view, after which it might not need the row that fails.
	_, err := s.Querier.ExecContext(ctx, verb+" SQL SECURITY INVOKER VIEW "+sqltext.Quote(name)+" AS SELECT _columns.* "+
		"FROM (SELECT 1 AS "+placeholderColumn+" FROM DUAL WHERE "+overflow+") AS _fails "+
		"STRAIGHT_JOIN JSON_TABLE('[]', '$[*]' COLUMNS ("+strings.Join(clauses, ", ")+")) AS _columns LIMIT 1")
	return err
}

// inJSONTable is the nearest type that a column of a JSON_TABLE can have.
func inJSONTable(declared string) string {
	declared, _, _ = strings.Cut(declared, " /*") // as in time /* mariadb-5.3 */
	word := strings.FieldsFunc(declared, func(r rune) bool { return r == '(' || r == ' ' })[0]
	switch {
	case word == "enum", word == "set", word == "uuid", strings.HasPrefix(word, "inet"):
		return "text"
	case word == "vector", strings.HasPrefix(word, "geom"), strings.HasSuffix(word, "point"), strings.HasSuffix(word, "linestring"),
		strings.HasSuffix(word, "polygon"):
		return "longblob"
	}
	return declared
}

// Drop frees a name, if a stand-in has it.
func (s StandIns) Drop(ctx context.Context, name string) error {
	if s.Dialect.SQLite {
		return Placeholders(s).Drop(ctx, name)
	}
	_, err := s.Querier.ExecContext(ctx, "DROP VIEW IF EXISTS "+sqltext.Quote(name))
	return err
}

// FitsView reports whether a server lets a column within a view have a name. It makes one up for an expression whose text does not fit.
func FitsView(name string) bool {
	return name != "" && utf8.RuneCountInString(name) <= 64 && !strings.HasSuffix(name, " ")
}

// KeepOrder follows the ORDER BY of a view. MariaDB sorts a view's rows by that, but a derived table's only if it has a LIMIT.
func KeepOrder(d Dialect) string {
	if d.MariaDB {
		return d.NoLimit()
	}
	return ""
}

// RecursiveView returns the error that a server gives for a view that would read itself.
func RecursiveView(d Dialect, name string) error {
	return serverError(1462, "HY000", sqltext.Quote(d.Schema)+"."+sqltext.Quote(name)+" contains view recursion")
}
