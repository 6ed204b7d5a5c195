package dialect

import (
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Listing is a statement that lists home's tables, as migration tools send it:
// SHOW [FULL] TABLES, or SQLite's SELECT name FROM sqlite_master WHERE type = 'table'.
type Listing struct {
	Dialect Dialect
	Full    bool
	// Filter is the text from LIKE or WHERE on, and Like is set for the former.
	Filter string
	Like   bool
	// Pattern is LIKE's, as the server puts it in the column's name.
	Pattern string
}

// Unfiltered is the query for every table's name and type, as the server has them.
func (l Listing) Unfiltered() string {
	return l.Dialect.pick("SHOW FULL TABLES", "SELECT name, type FROM sqlite_master WHERE type = 'table'")
}

// Over returns the listing as a query on other rows of Unfiltered, so that the server
// applies its condition. The query's own arguments go before those of the listing.
func (l Listing) Over(tables [][]string) (query string, args []string) {
	name := l.Dialect.pick(sqltext.Quote("Tables_in_"+l.Dialect.Schema), "name")
	var text strings.Builder
	text.WriteString("SELECT " + name)
	if l.Pattern != "" {
		text.WriteString(" AS " + sqltext.Quote("Tables_in_"+l.Dialect.Schema+l.Pattern))
	}
	if l.Full {
		text.WriteString(", Table_type")
	}
	// The empty first branch names the columns, and gives names the collation that the server compares them by.
	empty := "SELECT '' AS name, '' AS Table_type WHERE 0"
	rows := " UNION ALL VALUES (?, ?)" + strings.Repeat(", (?, ?)", max(0, len(tables)-1))
	if !l.Dialect.SQLite {
		collation := "utf8mb4_bin"
		if !l.Dialect.NamesHaveCase() {
			collation = "utf8mb4_general_ci"
		}
		empty = "SELECT CONVERT('' USING utf8mb4) COLLATE " + collation + " AS " + name + ", '' AS Table_type FROM DUAL WHERE 0"
		rows = strings.Repeat(" UNION ALL SELECT ?, ?", len(tables))
	}
	text.WriteString(" FROM (" + empty)
	if len(tables) > 0 {
		text.WriteString(rows)
	}
	for _, table := range tables {
		args = append(args, table...)
	}
	text.WriteString(") AS listing ")
	if l.Like {
		text.WriteString("WHERE " + name + " ")
	}
	return text.String() + l.Filter, args
}
