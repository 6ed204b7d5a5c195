package classify

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// inspects reports whether the token t, which follows last, shows that a statement asks about tables or plans.
func inspects(syntax sqltext.Syntax, last, t sqltext.Token) bool {
	switch {
	case last.Kind == sqltext.End:
		return t.IsAny("EXPLAIN", "DESCRIBE", "DESC")
	case syntax.SQLite:
		return t.IsAny("sqlite_master", "sqlite_schema")
	case t.Is("."):
		return last.IsName() && strings.EqualFold(strings.Trim(last.Text, "`\""), "information_schema")
	}
	return last.Is("SHOW") && t.IsAny("TABLES", "TABLE", "CREATE", "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS", "FULL", "EXTENDED")
}

// Explanation is an EXPLAIN whose answer a tree can give.
type Explanation struct {
	Statement string
	Analyze   bool
}

// Explanation reports whether the statement is one.
func (s Statement) Explanation() (e Explanation, ok bool) {
	if !s.At(0).IsAny("EXPLAIN", "DESCRIBE", "DESC") {
		return e, false
	}
	rest := s.Tokens[1:]
	if e.Analyze = rest.StartsWith("ANALYZE"); e.Analyze {
		rest = rest[1:]
	}
	if rest.StartsWith("QUERY", "PLAN") {
		rest = rest[2:]
	} else if rest.StartsWith("FORMAT", "=", "TREE") {
		rest = rest[3:]
	}
	if !rest.At(0).IsAny("SELECT", "WITH", "(", "INSERT", "REPLACE", "UPDATE", "DELETE") {
		return Explanation{}, false
	}
	e.Statement = s.Text[rest[0].Start:]
	return e, true
}

// Listing reports whether the statement lists home's tables.
func (s Statement) Listing(d dialect.Dialect) (l dialect.Listing, ok bool) {
	rest := s.Tokens
	take := func(words ...string) bool {
		ok := rest.At(0).IsAny(words...)
		if ok {
			rest = rest[1:]
		}
		return ok
	}
	l.Dialect = d
	if d.SQLite {
		return l, take("SELECT") && take("name", "tbl_name") && take("FROM") && take("sqlite_master", "sqlite_schema") &&
			take("WHERE") && take("type") && take("=") && rest.At(0).Text == "'table'" && rest[1:].ended()
	}
	if !take("SHOW") {
		return l, false
	}
	take("EXTENDED")
	l.Full = take("FULL")
	if !take("TABLES") {
		return l, false
	}
	if take("FROM", "IN") {
		if rest.At(0).Unquoted() != d.Schema {
			return l, false
		}
		rest = rest[1:]
	}
	if !rest.At(0).IsAny("LIKE", "WHERE") {
		return l, rest.ended()
	}
	l.Like, l.Filter = rest[0].Is("LIKE"), s.Text[rest[0].Start:]
	if l.Like && rest.At(1).Kind == sqltext.String {
		l.Pattern = " (" + d.Value(rest[1]) + ")"
	}
	return l, true
}

// ended reports that no more than a semicolon is left.
func (t Tokens) ended() bool { return len(t) == 0 || len(t) == 1 && t[0].Is(";") }
