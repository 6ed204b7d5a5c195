package dialect

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Listing is a statement that lists home's tables, as migration tools send it:
// SHOW [FULL] TABLES, or SQLite's SELECT name FROM sqlite_master WHERE type = 'table'.
type Listing struct {
	dialect Dialect
	full    bool
	// filter is the text from LIKE or WHERE on.
	filter string
	like   bool
	// pattern is LIKE's, as the server puts it in the column's name.
	pattern string
}

// ReadListing reports whether text is a Listing.
func (d Dialect) ReadListing(text string) (l Listing, ok bool) {
	lexer := sqltext.NewLexer(d.Syntax, text)
	t := lexer.Next()
	take := func(words ...string) bool {
		ok := t.IsAny(words...)
		if ok {
			t = lexer.Next()
		}
		return ok
	}
	l.dialect = d
	if d.SQLite {
		ok = take("SELECT") && take("name", "tbl_name") && take("FROM") && take("sqlite_master", "sqlite_schema") &&
			take("WHERE") && take("type") && take("=") && t.Text == "'table'"
		t = lexer.Next()
		take(";")
		return l, ok && t.Kind == sqltext.End
	}
	if !take("SHOW") {
		return l, false
	}
	take("EXTENDED")
	if l.full = take("FULL"); !take("TABLES") {
		return l, false
	}
	if take("FROM", "IN") {
		if t.Unquoted() != d.Schema {
			return l, false
		}
		t = lexer.Next()
	}
	if l.like = t.Is("LIKE"); l.like || t.Is("WHERE") {
		l.filter = text[t.Start:]
		if pattern := lexer.Next(); l.like && pattern.Kind == sqltext.String {
			l.pattern = " (" + d.Value(pattern) + ")"
		}
		return l, true
	}
	take(";")
	return l, t.Kind == sqltext.End
}

// Unfiltered is the query for every table's name and type, as the server has them.
func (l Listing) Unfiltered() string {
	return l.dialect.pick("SHOW FULL TABLES", "SELECT name, type FROM sqlite_master WHERE type = 'table'")
}

// Over returns the listing as a query on other rows of Unfiltered, so that the server
// applies its condition. The query's own arguments go before those of the listing.
func (l Listing) Over(tables [][]string, anyCase bool) (query string, args []string) {
	name := l.dialect.pick(sqltext.Quote("Tables_in_"+l.dialect.Schema), "name")
	var text strings.Builder
	if text.WriteString("SELECT " + name); l.pattern != "" {
		text.WriteString(" AS " + sqltext.Quote("Tables_in_"+l.dialect.Schema+l.pattern))
	}
	if l.full {
		text.WriteString(", Table_type")
	}
	// The empty first branch names the columns, and gives names the collation that the server compares them by.
	empty := "SELECT '' AS name, '' AS Table_type WHERE 0"
	rows := " UNION ALL VALUES (?, ?)" + strings.Repeat(", (?, ?)", max(0, len(tables)-1))
	if !l.dialect.SQLite {
		collation := "utf8mb4_bin"
		if anyCase {
			collation = "utf8mb4_general_ci"
		}
		empty = "SELECT CONVERT('' USING utf8mb4) COLLATE " + collation + " AS " + name + ", '' AS Table_type FROM DUAL WHERE 0"
		rows = strings.Repeat(" UNION ALL SELECT ?, ?", len(tables))
	}
	if text.WriteString(" FROM (" + empty); len(tables) > 0 {
		text.WriteString(rows)
	}
	for _, table := range tables {
		args = append(args, table...)
	}
	text.WriteString(") AS listing ")
	if l.like {
		text.WriteString("WHERE " + name + " ")
	}
	return text.String() + l.filter, args
}
