package classify

import (
	"strings"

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
