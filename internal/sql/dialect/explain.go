package dialect

import (
	"slices"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Explain returns the query for a statement's plan, with a row for each table that it reads.
func Explain(d Dialect, statement string) string {
	if !d.MariaDB {
		return d.pick("EXPLAIN FORMAT=TRADITIONAL ", "EXPLAIN QUERY PLAN ") + statement
	}
	start, tokens := 0, sqltext.Tokens(d.Syntax, statement)
	if i := slices.IndexFunc(tokens, func(t sqltext.Token) bool { return t.Is("FOR") }); i > 0 && tokens[0].Is("SET") {
		start = tokens[i].End() // of SET STATEMENT … FOR
	}
	return statement[:start] + " EXPLAIN " + statement[start:]
}
