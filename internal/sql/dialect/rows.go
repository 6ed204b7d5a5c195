package dialect

import (
	"bytes"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Encoded returns the size of an exported value within a statement, or why a server would not take it back as it was.
func (d Carrier) Encoded(t Type, v driver.Value, sqlMode string) (size int, err error) {
	if d.SQLite {
		const placeholder = 1024 // charged dearly, since a statement takes few
		if literal := sqliteLiteral(v); literal != "?" {
			return len(literal), nil
		}
		text, _ := v.(string)
		return placeholder + len(text), nil
	}
	text, isText := v.([]byte)
	switch {
	case !isText:
		return 0, nil
	case t.binary():
		return 2 * len(text), nil
	case t.Is("JSON") && len(text) == 0:
		return 0, errors.New("holds a document with a decimal, a date or bytes in it, whose type its text does not show; " +
			"store such values as text, or " + castFirst("CHAR"))
	case t.Instant && len(text) == 0:
		return 0, errors.New("holds a TIMESTAMP in the hour that the time_zone repeats, and this statement tells the two hours apart; " +
			"set a time_zone such as '+00:00' in the DSN")
	case t.dated() && !d.MariaDB && rejectsDate(text, sqlMode):
		return 0, errors.New("holds a date with a zero in it, which this sql_mode lets no statement pass on; " +
			"correct the row, or " + castFirst("CHAR"))
	case !utf8.Valid(text):
		return 0, errors.New("holds text that is not valid Unicode; correct the row, or " + castFirst("BINARY"))
	}
	for _, r := range string(text) {
		size++
		if escaped(r) {
			size += 6*utf16.RuneLen(r) - 1
		}
	}
	return size, nil
}

// castFirst is the way to keep a stored value from being carried. A cast elsewhere is computed only after the column has been.
func castFirst(to string) string {
	return "cast the column to " + to + " in a derived table that reads only its table and has a LIMIT"
}

func rejectsDate(text []byte, sqlMode string) bool {
	if bytes.HasPrefix(text, []byte("0000-00-00")) {
		return strings.Contains(sqlMode, "NO_ZERO_DATE")
	}
	return bytes.Contains(text, []byte("-00")) && strings.Contains(sqlMode, "NO_ZERO_IN_DATE")
}

// Stored returns a table with the Storage of columns that holds the exported rows.
func (d Carrier) Stored(columns []Carried, rows [][]driver.Value) (from string, args []driver.Value) {
	if d.SQLite {
		return d.values(columns, rows)
	}
	argument := "?"
	if d.MariaDB {
		// It reads an escaped character into the document's own charset, and drops a text that does not fit.
		argument = "CONVERT(? USING utf8mb4)"
	}
	return d.jsonTable(columns, argument), []driver.Value{string(document(columns, rows))}
}

// StoredLiteral is Stored with no placeholder, for MySQL and MariaDB.
func (d Carrier) StoredLiteral(columns []Carried, rows [][]driver.Value) string {
	return d.jsonTable(columns, "_utf8mb4 x'"+hex.EncodeToString(document(columns, rows))+"'")
}

// StoreIn keeps exported rows in a user variable of MySQL.
func (d Carrier) StoreIn(variable string, columns []Carried, rows [][]driver.Value) Bound {
	return Bound{"SET " + variable + " = ?", []driver.Value{string(document(columns, rows))}}
}

// StoredIn is Stored for the rows of such variables.
func (d Carrier) StoredIn(variables []string, columns []Carried) string {
	batches := "SELECT " + strings.Join(variables, " AS _batch UNION ALL SELECT ") + " AS _batch"
	return "(" + batches + ") AS _batches, " + d.jsonTable(columns, "_batches._batch")
}

func document(columns []Carried, rows [][]driver.Value) []byte {
	out := []byte{'['}
	for _, row := range rows {
		out = append(out, '[')
		for i, c := range columns {
			out = append(appendJSON(out, c.Type, row[i]), ',')
		}
		out = append(out[:len(out)-1], "],"...)
	}
	return append(bytes.TrimSuffix(out, []byte(",")), ']')
}

// appendJSON writes ASCII alone, which every character set of a connection reads alike.
func appendJSON(out []byte, t Type, v driver.Value) []byte {
	switch v := v.(type) {
	case nil:
		return append(out, "null"...)
	case float64:
		// As a number of JSON, MySQL may read it wrong by its last bit.
		return append(strconv.AppendFloat(append(out, '"'), v, 'e', -1, 64), '"')
	case []byte:
		out = append(out, '"')
		if len(v) == 0 {
			out = append(out, t.invalidMember()...)
		}
		if t.binary() {
			return append(hex.AppendEncode(out, v), '"')
		}
		for _, r := range string(v) {
			if !escaped(r) {
				out = append(out, byte(r))
				continue
			}
			for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
				out = hex.AppendEncode(append(out, `\u`...), []byte{byte(unit >> 8), byte(unit)})
			}
		}
		return append(out, '"')
	}
	if t.Is("YEAR") {
		return fmt.Appendf(out, `"%04d"`, v) // MariaDB reads a plain 0 as 2000
	}
	if n, ok := v.(int64); ok {
		return strconv.AppendInt(out, n, 10)
	}
	return fmt.Append(out, v)
}

// invalidMember is a text that an ENUM takes for the invalid value, which it shows as an empty string but refuses as one.
// It is empty for another type, and for an ENUM that has the empty string as a member.
func (t Type) invalidMember() string {
	isEmpty := func(token sqltext.Token) bool { return token.Text == "''" }
	if !t.Is("ENUM") || slices.ContainsFunc(sqltext.Tokens(sqltext.Syntax{}, t.Declared), isEmpty) {
		return ""
	}
	zero := "0"
	for strings.Contains(t.Declared, "'"+zero+"'") {
		zero += "0"
	}
	return zero
}

func escaped(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }

// values binds only what has no exact literal, since SQLite allows few placeholders.
func (d Carrier) values(columns []Carried, rows [][]driver.Value) (from string, args []driver.Value) {
	items, anchors := make([]string, len(columns)), make([]string, len(columns))
	var seeds []string
	for i, c := range columns {
		affinity, alias := c.Type.affinity(rows, i), Types(d).Collate(c.Type)+fmt.Sprint(" AS _j", i)
		items[i], anchors[i] = affinity.Before+fmt.Sprint("column", i+1)+affinity.After+alias, affinity.Before+"NULL"+affinity.After+alias
		if c.Seed != "" {
			anchors[i], seeds = fmt.Sprintf("_s%d.*", i), append(seeds, fmt.Sprintf("(%s LIMIT 0) AS _s%d", c.Seed, i))
		}
	}
	where := ""
	if len(rows) == 0 {
		rows, where = [][]driver.Value{make([]driver.Value, len(columns))}, " WHERE 0"
	}
	tuples, literals := make([]string, len(rows)), make([]string, len(columns))
	for i, row := range rows {
		for j := range columns {
			literals[j] = sqliteLiteral(row[j])
			if literals[j] == "?" {
				args = append(args, row[j])
			}
		}
		tuples[i] = "(" + strings.Join(literals, ",") + ")"
	}
	query := "SELECT " + strings.Join(items, ", ") + " FROM (VALUES " + strings.Join(tuples, ",") + ")" + where
	if seeds != nil {
		// A compound takes its collations from its first arm, and its declared types from its last.
		anchor := "SELECT " + strings.Join(anchors, ", ") + " FROM " + strings.Join(seeds, ", ")
		query = anchor + " UNION ALL " + query + " UNION ALL " + anchor
	}
	return "(WITH _carried(" + Numbered("_j%d", len(columns)) + ") AS (" + query + ") SELECT * FROM _carried)", args
}

// affinity is a cast that changes none of a column's values, and gives it the affinity
// of its declared type, by which it converts what it is compared with.
func (t Type) affinity(rows [][]driver.Value, column int) Wrap {
	declared := strings.ToUpper(t.Name)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
	affinity := "NUMERIC"
	switch {
	case has("INT"):
	case has("CHAR", "CLOB", "TEXT"):
		affinity = "TEXT"
	case has("BLOB"), declared == "":
		return Wrap{}
	case has("REAL", "FLOA", "DOUB"):
		affinity = "REAL"
	}
	for _, row := range rows {
		_, text := row[column].(string)
		if _, blob := row[column].([]byte); blob || row[column] != nil && text != (affinity == "TEXT") {
			return Wrap{}
		}
	}
	return Wrap{"CAST(", " AS " + affinity + ")"}
}

func sqliteLiteral(v driver.Value) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case int64:
		return strconv.FormatInt(v, 10)
	case []byte:
		return "x'" + hex.EncodeToString(v) + "'"
	case string:
		if !strings.Contains(v, "\x00") {
			return "'" + strings.ReplaceAll(v, "'", "''") + "'"
		}
	}
	return "?"
}

// Seed is a Carried.Seed.
func Seed(schema, table, column string) string {
	return "SELECT " + sqltext.Quote(column) + " AS _seed FROM " + QualifiedName(schema, table)
}
