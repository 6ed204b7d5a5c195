package dialect

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Column is what sharding must know of a table's column.
type Column struct {
	Name, Declared string
	// Bits is the width of an integer column, and otherwise 0.
	Bits     int
	Unsigned bool
	// Text is set for strings and bytes, which MaxChars and MaxBytes bound unless they are 0.
	Text               bool
	MaxChars, MaxBytes int
	// Padded is set if shorter values are filled up to MaxBytes.
	Padded bool
	// Collation is empty for bytes. SQLite does not tell it.
	Collation string
	Nullable  bool
	// Default is the SQL or value of a default other than NULL.
	Default    string
	HasDefault bool
	// Computed is set for a generated column, and Serial for one that the server numbers.
	Computed, Serial bool
}

// Columns describes the columns of a table.
func (d DDL) Columns(ctx context.Context, q Querier, table string) (columns []Column, err error) {
	rows, err := Texts(ctx, q, d.pick(
		`SELECT column_name, column_type, is_nullable = 'YES', column_default, column_default IS NOT NULL, generation_expression <> '',
			extra LIKE '%auto_increment%', data_type, character_maximum_length, character_octet_length, collation_name
		FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position`,
		`SELECT name, type, NOT "notnull", dflt_value, dflt_value IS NOT NULL, hidden > 0,
			pk AND upper(type) = 'INTEGER' AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')
		FROM pragma_table_xinfo(?1)`), table)
	for _, row := range rows {
		c := Column{Name: row[0], Declared: row[1], Nullable: row[2] == "1", Default: row[3], HasDefault: row[4] == "1",
			Computed: row[5] == "1", Serial: row[6] == "1"}
		if (d.SQLite || d.MariaDB) && strings.EqualFold(c.Default, "NULL") {
			c.Default, c.HasDefault = "", false
		}
		if d.SQLite {
			c.readAffinity()
		} else {
			c.readType(row[7], row[8], row[9], row[10])
		}
		columns = append(columns, c)
	}
	return columns, err
}

func (c *Column) readAffinity() {
	declared := strings.ToUpper(c.Declared)
	has := func(part string) bool { return strings.Contains(declared, part) }
	if has("INT") {
		c.Bits = 64
	} else {
		c.Text = declared == "" || has("CHAR") || has("CLOB") || has("TEXT") || has("BLOB")
	}
}

// IntegerBits are the widths of MySQL's integer types.
var IntegerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

func (c *Column) readType(name, chars, bytes, collation string) {
	c.Bits, c.Unsigned = IntegerBits[name], strings.Contains(c.Declared, " unsigned")
	c.Text = slices.ContainsFunc([]string{"char", "binary", "text", "blob"}, func(end string) bool { return strings.HasSuffix(name, end) })
	c.Collation = collation
	if !c.Text {
		return
	}
	c.Padded = name == "binary"
	c.MaxBytes, _ = strconv.Atoi(bytes) // the servers' own numbers
	if collation != "" {
		c.MaxChars, _ = strconv.Atoi(chars)
	}
}

// Equality says which different texts a collation takes for equal.
type Equality uint8

// The equalities.
const (
	Unknown Equality = iota
	// Exact equates at most texts that differ in ASCII case or trailing spaces.
	Exact
	// ExactInASCII is Exact among printable ASCII. Other text may be equated, or not stored as sent.
	ExactInASCII
)

// Collations for a language are left out: some equate ASCII letters, as the Roman one does I and J.
var exactInASCII = regexp.MustCompile(`^latin1_swedish_ci$|` +
	`^(utf8|utf8mb3|utf8mb4|ascii|latin1)_((nopad_)?bin|(general|unicode|unicode_520|0900|uca1400)(_nopad)?(_a[is])?_c[is])$`)

// Equality classifies a collation. The empty one is that of bytes.
func (d Types) Equality(collation string) Equality {
	collation = strings.ToLower(collation)
	switch {
	case collation == "", d.SQLite && slices.Contains([]string{"binary", "nocase", "rtrim"}, collation):
		return Exact
	case d.SQLite:
		return Unknown
	case strings.HasPrefix(collation, "utf8mb4_") && strings.HasSuffix(collation, "_bin"):
		return Exact
	case exactInASCII.MatchString(collation):
		return ExactInASCII
	}
	return Unknown
}
