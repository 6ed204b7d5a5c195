package index

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// class groups the column types whose values are handled alike.
type class uint8

const (
	unsupported class = iota
	dynamic           // any type of SQLite's
	integer
	decimal
	float
	temporal
	instant // TIMESTAMP, whose text depends on the session's time zone
	text
	binary
	opaque // MariaDB's UUID and addresses
)

var classes = func() map[string]class {
	all := map[string]class{}
	for c, names := range map[class]string{
		integer: "tinyint smallint mediumint int bigint bit year", decimal: "decimal", float: "float double",
		temporal: "date datetime time", instant: "timestamp", text: "char varchar tinytext text mediumtext longtext enum set",
		binary: "binary varbinary tinyblob blob mediumblob longblob", opaque: "uuid inet4 inet6",
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = c
		}
	}
	return all
}()

// columnType is a declared type, such as "decimal(10,2) unsigned", with its collation.
type columnType struct {
	class
	declared, name, collation string
	// parameters is the "(10,2)", and size its one number, if it has but one.
	parameters string
	size       int
}

func readType(d dialect.Dialect, declared, collation string) columnType {
	t := columnType{class: dynamic, declared: declared, name: declared, collation: collation}
	if d.SQLite {
		return t
	}
	if end := strings.IndexAny(declared, "( "); end >= 0 {
		t.name, t.parameters = declared[:end], declared[end:max(end, strings.LastIndexByte(declared, ')')+1)]
	}
	t.class = classes[t.name]
	t.size, _ = strconv.Atoi(strings.Trim(t.parameters, "()")) // 0 if there is none
	return t
}

func (t columnType) charset() string {
	charset, _, _ := strings.Cut(t.collation, "_")
	return charset
}

// collated gives text or bytes the column's character set and collation.
func (t columnType) collated(value string) string {
	return "CONVERT(" + value + " USING " + t.charset() + ") COLLATE " + t.collation
}

// affinity is SQLite's, by its rules for a declared type.
func (t columnType) affinity() string {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToUpper(t.declared), part) })
	}
	switch {
	case has("INT"):
	case has("CHAR", "CLOB", "TEXT"):
		return "TEXT"
	case has("BLOB"), t.declared == "":
		return "BLOB"
	case has("REAL", "FLOA", "DOUB"):
		return "REAL"
	}
	return "NUMERIC"
}

// compared converts a value to the type, and cuts nothing off. On MySQL it names the value once.
func (t columnType) compared(value string) string {
	switch t.class {
	case dynamic:
		return fmt.Sprintf(map[string]string{
			"BLOB": "%[1]s", "TEXT": "CASE WHEN typeof(%[1]s) IN ('integer', 'real') THEN CAST(%[1]s AS TEXT) ELSE %[1]s END",
			"REAL":    "CASE WHEN CAST(%[1]s AS REAL) = %[1]s THEN CAST(%[1]s AS REAL) ELSE %[1]s END",
			"NUMERIC": "CASE WHEN CAST(%[1]s AS NUMERIC) = %[1]s THEN CAST(%[1]s AS NUMERIC) ELSE %[1]s END",
		}[t.affinity()], value)
	case integer:
		return "CAST(" + value + " AS DECIMAL(20, 0))"
	case temporal:
		// MySQL would give a placeholder the type, and then read the text of a TIME as a date.
		return "CAST(CONCAT(" + value + ") AS " + t.name + t.parameters + ")"
	case decimal, opaque:
		return "CAST(" + value + " AS " + t.name + t.parameters + ")"
	case float:
		return "CAST(" + value + " AS " + t.name + ")"
	case instant:
		return "CAST(" + value + " AS DATETIME" + t.parameters + ")"
	case text:
		return t.collated(value)
	case binary:
		return "CAST(" + value + " AS BINARY)"
	}
	return value
}

// stored is what the column would hold of a value.
func (t columnType) stored(value string) string {
	switch value = t.compared(value); {
	case t.class == dynamic:
	case t.name == "binary":
		return "CAST(" + value + " AS BINARY" + t.parameters + ")"
	case t.name == "char":
		return "RTRIM(" + left(value, t.size) + ")"
	case t.name == "varchar", t.name == "varbinary":
		return left(value, t.size)
	}
	return value
}

func left(value string, n int) string {
	if n == 0 {
		return value
	}
	return "LEFT(" + value + ", " + strconv.Itoa(n) + ")"
}

// definition declares a column that holds the type's values, or so many characters of them.
func (t columnType) definition(prefix int) string {
	switch t.class {
	case dynamic:
		return t.affinity() + " COLLATE " + cmp.Or(t.collation, "BINARY")
	case integer:
		if t.name == "bit" || strings.Contains(t.declared, "unsigned") {
			return "BIGINT UNSIGNED"
		}
		return "BIGINT"
	case decimal:
		return t.name + t.parameters
	case float:
		return "DOUBLE"
	case instant:
		return "DECIMAL(17, 6)"
	case text:
		const longestMember = 255 // of an ENUM
		return fmt.Sprintf("VARCHAR(%d) CHARACTER SET %s COLLATE %s", cmp.Or(prefix, t.size, longestMember), t.charset(), t.collation)
	case binary:
		return fmt.Sprintf("VARBINARY(%d)", cmp.Or(prefix, t.size))
	}
	return t.declared
}
