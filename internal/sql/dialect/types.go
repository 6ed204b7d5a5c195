package dialect

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
)

// Type is the type of a result column, with what decides how its values compare.
type Type struct {
	Name  string // as the driver names it
	Scale int
	// Collation is empty if the values compare as numbers, times or bytes.
	Collation string
	// Pad is the weight of a space, if the collation pads with spaces.
	Pad []byte
	// Declared is the SQL for the type of a table's column, and empty for an expression.
	Declared string
	// Coercible is set for text that yields to a column's collation, as a literal does.
	Coercible bool
	// Wide is set if the values have come through Widen.
	Wide bool
	// Instant is set for a TIMESTAMP whose local time is not enough, since that repeats an hour when the clocks go back.
	Instant bool
	// explicit is set if the collation is a COLLATE clause's.
	explicit bool
	// opaque is set for a type that travels as text but has its own order, such as MariaDB's UUID.
	opaque bool
}

// Types that the router gives to values of its own.
var (
	BigInt = Type{Name: "BIGINT"}
	Double = Type{Name: "DOUBLE", Scale: maxScale + 1}
)

// Ranked reports whether the type sorts by its declaration, not by its text.
func (t Type) Ranked() bool { return t.Is("ENUM", "SET") }

// Integer reports whether the type is one of the integers.
func (t Type) Integer() bool {
	name := strings.ToUpper(t.Name)
	return strings.HasSuffix(name, "INT") && !strings.HasSuffix(name, "POINT") || name == "INTEGER"
}

// Is reports whether the driver's name for the type is one of these.
func (t Type) Is(names ...string) bool { return slices.Contains(names, t.Name) }

// Number reports whether the values are numbers.
func (t Type) Number() bool {
	return t.Integer() || t.Is("DECIMAL", "DOUBLE", "FLOAT", "YEAR", "BOOLEAN")
}

// Temporal reports whether the values are dates or times.
func (t Type) Temporal() bool { return t.dated() || t.Is("TIME") }

// FixedPoint reports whether the type is a float that shows a fixed number of decimals, as PI() does.
func (t Type) FixedPoint() bool { return t.Is("DOUBLE", "FLOAT") && t.Scale <= maxScale }

// NeedsDeclaration reports whether the type is more than the driver tells of it.
func (t Type) NeedsDeclaration() bool { return t.Ranked() || t.opaque || t.Is("BIT") }

func (t Type) dated() bool { return t.Is("DATE", "DATETIME", "TIMESTAMP") }

// MySQL computes a quotient to nine more decimals than it shows, or fewer, and no DECIMAL shows more than thirty.
const hiddenDigits, maxScale = 9, 30

// Widen returns what makes a server show the digits that a computed value of type t may hide, and the type of the result.
func (t Type) Widen() (Wrap, Type) {
	switch {
	case t.FixedPoint():
		return Wrap{"((", ") + 0e0)"}, Double
	case t.Is("DECIMAL") && t.Scale+hiddenDigits <= maxScale:
		t.Wide = true
		return Wrap{"((", ") * 1.000000000)"}, t
	}
	return Wrap{}, t
}

// Narrow undoes Widen for a column, if t is Wide: a division hides the digits again.
func (t Type) Narrow(column string) string {
	if !t.Wide {
		return column
	}
	return fmt.Sprintf("(ROUND(%[1]s, %[2]d) + ROUND((%[1]s - ROUND(%[1]s, %[2]d)) * 1000000000) / 1000000000)", column, t.Scale)
}

// NeedsDescribing reports whether the driver's name for a type leaves its comparison open.
func (d Types) NeedsDescribing(t Type) bool {
	return d.SQLite || !t.Number() && !t.Temporal() && !t.Is("NULL")
}

// describedWidth is the number of columns that Describe gives for each wanted one.
const describedWidth = 4

// Describe encloses a query of n columns, which should return no rows, in one
// that returns a single row about the wanted columns.
func (d Types) Describe(n int, wanted []int) Wrap {
	var facts, columns, samples []string
	for _, i := range wanted {
		c := fmt.Sprintf("_c%d", i)
		columns, samples = append(columns, c), append(samples, "'a'")
		if d.SQLite {
			// A compound's column takes its collation from the first arm.
			facts = append(facts, fmt.Sprintf("(SELECT %[1]s FROM _probe), "+
				"CASE WHEN %[1]s = 'A' THEN 'NOCASE' WHEN %[1]s = 'a ' THEN 'RTRIM' ELSE 'binary' END, NULL, NULL", c))
			continue
		}
		empty := "LEFT(COALESCE(" + c + ", ''), 0)"
		facts = append(facts, fmt.Sprintf("%[1]s, COLLATION(%[1]s), "+
			"IF(CONCAT(%[2]s, 'a') = CONCAT(%[2]s, 'a '), WEIGHT_STRING(CONCAT(%[2]s, ' ')), NULL), COERCIBILITY(%[1]s)", c, empty))
	}
	from := d.pick("(SELECT 1) AS _one LEFT JOIN _probe ON TRUE",
		"(SELECT "+strings.Join(columns, ", ")+" FROM _probe UNION ALL SELECT "+strings.Join(samples, ", ")+")")
	return Wrap{"WITH _probe(" + Numbered("_c%d", n) + ") AS (", ") SELECT " + strings.Join(facts, ", ") + " FROM " + from}
}

// Described reads the row that Describe's query returned, given the driver's types for it.
func (d Types) Described(columns []Type, row []driver.Value) (types []Type) {
	for i := 0; i+describedWidth <= len(row); i += describedWidth {
		t := columns[i]
		if collation := fmt.Sprintf("%s", row[i+1]); collation != "binary" && d.NeedsDescribing(t) {
			t.Collation = collation
			t.Pad, _ = row[i+2].([]byte)
			coercibility := row[i+3]
			t.explicit, t.Coercible = coercibility == int64(0), !d.SQLite && coercibility != int64(0) && coercibility != int64(2)
			t.opaque = d.MariaDB && coercibility == int64(5)
		}
		types = append(types, t)
	}
	return types
}

// Collate is the clause that gives a value t's collation where it would be
// lost: SQLite's aggregates and VALUES have none.
func (d Types) Collate(t Type) string {
	if d.SQLite && t.Collation != "" {
		return " COLLATE " + t.Collation
	}
	return ""
}

// Comparison is how the client compares the values of a sort key.
type Comparison uint8

// The comparisons.
const (
	Numeric Comparison = iota // integers, floats and decimal text
	Weights                   // bytes, the shorter padded with Pad
	Dynamic                   // SQLite's: numbers, then text, then blobs
	NoCase                    // Dynamic, with ASCII case ignored
	RTrim                     // Dynamic, with trailing spaces ignored
)

// SortKey says how to fetch a value whose client-side order is the server's.
type SortKey struct {
	Wrap
	Comparison Comparison
	Pad        []byte
	// AfterUnion is set if a UNION must sort by the key, since it changes the value's order.
	AfterUnion bool
}

// SortKey returns the key for an expression of type t, which may be a bare column.
// It reports false if the type has an order that no key shows.
func (d Types) SortKey(t Type, column bool) (SortKey, bool) {
	switch {
	case d.SQLite:
		key := SortKey{Comparison: map[string]Comparison{"": Dynamic, "NOCASE": NoCase, "RTRIM": RTrim}[t.Collation]}
		if column {
			key.Wrap = Wrap{"+(", ")"}
		}
		return key, true
	case t.Is("TIMESTAMP"):
		// Its text repeats an hour when the clocks go back.
		return SortKey{Wrap: Wrap{"UNIX_TIMESTAMP(", ")"}, AfterUnion: true}, true
	case t.Is("FLOAT"):
		return SortKey{Wrap: Wrap{"(", ") + 0e0"}}, true // the text protocol drops digits of a FLOAT
	case t.Temporal(), t.Ranked(), t.Is("BIT", "BOOLEAN"):
		return SortKey{Wrap: Wrap{"(", ") + 0"}, AfterUnion: t.Ranked()}, true
	case t.Number(), t.Is("NULL"):
		return SortKey{}, true
	case t.opaque, t.Is("JSON", "GEOMETRY", "VECTOR"), len(t.Pad) > 3: // such a collation pads each of several levels
		return SortKey{}, false
	case t.Collation == "":
		return SortKey{Comparison: Weights}, true
	}
	return SortKey{Wrap: Wrap{"WEIGHT_STRING(", ")"}, Comparison: Weights, Pad: t.Pad}, true
}
