package classify

import (
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Facts is a set of the things that a connection remembers of its earlier statements.
type Facts uint8

// The facts.
const (
	InsertID         Facts = 1 << iota // LAST_INSERT_ID() and last_insert_rowid()
	InsertIDVariable                   // the same as @@last_insert_id or @@identity
	SetsInsertID                       // LAST_INSERT_ID(expr)
	RowCount                           // ROW_COUNT() and changes()
	FoundRows                          // FOUND_ROWS()
	TotalChanges                       // total_changes()
	Warnings                           // SHOW WARNINGS, SHOW ERRORS, their counts, and GET DIAGNOSTICS
)

// function returns the fact that a function without arguments reads, if any.
func function(syntax sqltext.Syntax, name sqltext.Token) Facts {
	switch sqlite := syntax.SQLite; {
	case !sqlite && name.Is("LAST_INSERT_ID"), sqlite && name.Is("last_insert_rowid"):
		return InsertID
	case !sqlite && name.Is("ROW_COUNT"), sqlite && name.Is("changes"):
		return RowCount
	case !sqlite && name.Is("FOUND_ROWS"):
		return FoundRows
	case sqlite && name.Is("total_changes"):
		return TotalChanges
	}
	return 0
}

func variable(t sqltext.Token) Facts {
	name := strings.Trim(t.Text[strings.LastIndexAny(t.Text, "@.")+1:], "`")
	switch {
	case strings.EqualFold(name, "last_insert_id"), strings.EqualFold(name, "identity"):
		return InsertIDVariable
	case strings.EqualFold(name, "warning_count"), strings.EqualFold(name, "error_count"):
		return Warnings
	}
	return 0
}

// note records what the token t, which follows past and last, has to do with earlier statements.
func (r *Result) note(syntax sqltext.Syntax, past, last, t sqltext.Token, later bool) {
	var asks Facts
	switch {
	case t.Kind == sqltext.Variable && strings.HasPrefix(t.Text, "@@"):
		asks = variable(t)
	case t.Kind == sqltext.Variable, t.Is("FROM"):
		r.NeedsHome = true
	case last.Is("(") && t.Is(")"):
		asks = function(syntax, past)
		r.Clock = r.Clock || past.Is("UNIX_TIMESTAMP")
		r.ReleasesLocks = r.ReleasesLocks || past.Is("RELEASE_ALL_LOCKS")
	case last.Is("(") && past.Is("LAST_INSERT_ID"), last.Is("last_insert_id") && t.IsAny("=", ":=") && r.Verb == Set:
		asks = SetsInsertID
	case t.Kind != sqltext.Word:
	case t.IsAny("WARNINGS", "ERRORS") && (last.Is("SHOW") || last.Is(")") && past.Is("*") && !r.Routable),
		t.Is("DIAGNOSTICS") && (last.Is("GET") || past.Is("GET")):
		asks = Warnings
	case t.Is("SQL_CALC_FOUND_ROWS"):
		r.CountsRows = true
	case t.IsAny("INSERT", "REPLACE") && (last.Kind == sqltext.End || last.IsAny(";", ")")):
		r.Inserts = true
	}
	r.Clock = r.Clock || t.Kind == sqltext.Word && sqltext.IsClock(t.Text)
	if later {
		// The text's earlier statements have replaced the rest.
		asks &= InsertID | InsertIDVariable | SetsInsertID
	}
	r.Asks |= asks
}

// stateful reports whether the token t, which follows past and last, may keep something in the connection.
func stateful(past, last, t sqltext.Token) bool {
	switch {
	case t.Kind == sqltext.Variable:
		return !strings.HasPrefix(t.Text, "@@")
	case t.Is("(") && last.IsName():
		return !past.Is("INTO") && (past.Is(".") || last.Kind != sqltext.Word || builtIn.find(last.Text) == "")
	}
	return last.Is("VALUE") && t.Is("FOR") // of a sequence
}

// Substitute puts a value for each call that reads a fact, in the first statement
// of text. It reports false if that would change the name of a column.
func Substitute(syntax sqltext.Syntax, text string, fact Facts, value int64) (string, bool) {
	var (
		out    strings.Builder
		copied int
		tokens = append(sqltext.Tokens(syntax, text), sqltext.Token{})
		named  = tokens[0].IsAny("SELECT", "WITH", "(", "VALUES")
	)
	for i := 1; i+3 < len(tokens) && !tokens[i].Is(";"); i++ {
		if function(syntax, tokens[i]) != fact || !tokens[i+1].Is("(") || !tokens[i+2].Is(")") {
			continue
		}
		out.WriteString(text[copied:tokens[i].Start])
		copied = tokens[i+2].End()
		// The sum is a BIGINT, as the call is, and no position in an ORDER BY.
		fmt.Fprintf(&out, "(%d + 0 * 9000000000000000000)", value)
		if !named || hasAlias(tokens[i+3:]) {
			continue
		}
		if !tokens[i-1].IsAny("SELECT", ",") || !endsItem(tokens[i+3]) || depth(tokens[:i]) > 0 {
			return "", false
		}
		out.WriteString(" AS " + sqltext.Quote(text[tokens[i].Start:copied]))
	}
	return out.String() + text[copied:], true
}

func endsItem(t sqltext.Token) bool {
	return t.Kind == sqltext.End || t.IsAny(",", ";", "FROM", "LIMIT", "INTO")
}

// hasAlias reports whether the select item that goes on with rest has an alias.
func hasAlias(rest []sqltext.Token) bool {
	if len(rest) > 1 && rest[0].IsName() && !endsItem(rest[0]) && endsItem(rest[1]) {
		return true
	}
	for i, t := range rest {
		if endsItem(t) {
			break
		}
		// The AS of a CAST is followed by a type and a parenthesis.
		if t.Is("AS") && i+2 < len(rest) && endsItem(rest[i+2]) {
			return true
		}
	}
	return false
}

func depth(tokens []sqltext.Token) (n int) {
	for _, t := range tokens {
		n += nesting(t)
	}
	return n
}
