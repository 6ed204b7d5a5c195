package dialect

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// RefersTo is a condition for the rows of a child whose columns refer to the parents that meet another condition.
func (d Dialect) RefersTo(child string, columns []string, parent string, references []string, condition string) string {
	var own, theirs, equal []string
	for i, column := range columns {
		own, theirs = append(own, sqltext.Quote(column)), append(theirs, sqltext.Quote(references[i]))
		equal = append(equal, "parents."+theirs[i]+" = "+sqltext.Quote(child)+"."+own[i])
	}
	from := "FROM " + sqltext.Quote(parent) + " AS parents WHERE " + condition
	if d.SQLite { // the left side's collation decides
		return "EXISTS (SELECT 1 " + from + " AND " + strings.Join(equal, " AND ") + ")"
	}
	// MySQL lets a write read its own table only through a derived table that it cannot merge.
	return fmt.Sprintf("(%s) IN (SELECT %[2]s FROM (SELECT DISTINCT %[2]s %s) AS referred)", strings.Join(own, ", "),
		strings.Join(theirs, ", "), from)
}

// OwnCollations maps the lower-case names of a SQLite table's columns to their collations, unless those are BINARY.
// A server's key has the same collation at both ends, so it has no need of them.
func (d Dialect) OwnCollations(ctx context.Context, q Querier, table string) (map[string]string, error) {
	if !d.SQLite {
		return nil, nil
	}
	rows, err := Texts(ctx, q, "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE", table)
	if rows == nil {
		return nil, err
	}
	collations, depth, column := map[string]string{}, 0, ""
	tokens := sqltext.Tokens(d.Syntax, rows[0][0])
	for i, t := range tokens[:len(tokens)-1] {
		if t.Is("(") {
			depth++
		} else if t.Is(")") {
			depth--
		}
		switch next := tokens[i+1]; {
		case depth != 1:
		case t.IsAny("(", ","):
			column = strings.ToLower(strings.Trim(next.Unquoted(), "'"))
		case t.Is("COLLATE"):
			if name := strings.ToUpper(strings.Trim(next.Unquoted(), "'")); name != "BINARY" {
				collations[column] = name
			}
		}
	}
	return collations, err
}

// InCharset is an expression for what a server's column of a collation makes of a placeholder's value.
// It is empty if the column is sure to keep the value's characters.
func InCharset(collation string, v driver.Value) string {
	charset, _, _ := strings.Cut(collation, "_")
	source := "CONVERT(? USING utf8mb4)"
	if _, ok := v.([]byte); ok && charset != "utf8mb4" { // a driver sends them as text or as bytes, by its settings
		source, charset = "CONCAT(?, '')", "ascii"
	}
	lacks := func(r rune) bool {
		switch charset {
		case "utf8mb4":
			return false
		case "utf8mb3", "utf8":
			return r > 0xFFFF
		case "latin1":
			return r >= utf8.RuneSelf && r < 0xA0 || r > 0xFF
		}
		return r >= utf8.RuneSelf
	}
	if collation == "" || !strings.ContainsFunc(AsText(v), lacks) {
		return ""
	}
	return collated(source, collation)
}
