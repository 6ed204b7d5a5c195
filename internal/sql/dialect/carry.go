package dialect

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// A carried value leaves one server through Export, travels as a number, UTF-8 or bytes
// that no option of a driver converts, and enters another through Import.

// Carried is a column of carried rows.
type Carried struct {
	Name string
	Type Type
	// Seed, if the type NeedsSeed, is a query for the table column that lends it its type.
	Seed string
	// SeedAtHome is set if no other database has that table.
	SeedAtHome bool
	// Width is the length of its longest text so far.
	Width int
}

// NeedsHome reports whether only the home database can read rows with these columns.
func NeedsHome(columns []Carried) bool {
	return slices.ContainsFunc(columns, func(c Carried) bool { return c.SeedAtHome && c.Seed != "" })
}

// AnyWidth is a Width that holds text of any length.
const AnyWidth = 512

// ComparesAlike reports whether two columns that are not numbers have the same equal values, whichever is on the left.
func (d Types) ComparesAlike(a, b Type) bool {
	if d.SQLite {
		return a.Name == b.Name && a.Collation == b.Collation
	}
	plain := func(t Type) bool { return t.Is("CHAR", "VARCHAR", "BINARY", "VARBINARY") }
	return plain(a) && plain(b) && a.Collation == b.Collation
}

// Holds reports whether a carried column of type t could store any value of another column unchanged.
// Integers count as such, since a server finds no match for one that is out of range.
func (t Type) Holds(other Type) bool {
	if t.Number() || t.Temporal() {
		return t.Integer() && other.Integer() || t.Declared != "" && t.Declared == other.Declared
	}
	return t.Collation == other.Collation && other.characters() > 0 && other.characters() <= t.characters()
}

// characters is the declared length of a CHAR or VARCHAR column that keeps it when carried, or 0.
func (t Type) characters() (n int) {
	if sized := typeName.FindStringSubmatch(t.Declared); t.Is("CHAR", "VARCHAR") && sized != nil && len(sized[2]) <= 3 {
		n, _ = strconv.Atoi(sized[2])
	}
	return n
}

// BitBytes is the length of the values of a table's BIT column.
func (t Type) BitBytes() int {
	size, _ := strconv.Atoi(strings.Trim(t.Declared, "bit()")) // the server's own text
	return (size + 7) / 8
}

// FixedZone reports whether a value of time_zone never repeats an hour. System is that of system_time_zone.
func FixedZone(zone, system string) bool {
	return strings.HasPrefix(zone, "+") || strings.HasPrefix(zone, "-") || zone == "UTC" || zone == "SYSTEM" && system == "UTC"
}

// Carries reports whether values of type t can be carried at all.
func (d Carrier) Carries(t Type) bool {
	return d.SQLite || !t.Is("VECTOR", "") && (t.Declared != "" || !t.NeedsDeclaration())
}

// NeedsSeed reports whether only a column of a real table can have the type. MariaDB's
// JSON_TABLE takes few types, and SQLite's driver converts values by a declared one.
func (d Carrier) NeedsSeed(t Type) bool {
	if d.SQLite {
		return slices.Contains([]string{"date", "datetime", "timestamp", "boolean"}, strings.ToLower(t.Name))
	}
	return d.MariaDB && (t.NeedsDeclaration() || t.Declared == "longtext" && t.Collation == "utf8mb4_bin") // the latter may be JSON
}

// Export is the expression that reads a column for carrying.
func (d Carrier) Export(t Type, column string) string {
	switch {
	case d.SQLite:
		return "+" + column // which has no declared type
	case t.Is("BOOLEAN", "TINYINT", "BIT"):
		return column + " + 0"
	case t.Is("FLOAT"), t.FixedPoint():
		return column + " + 0e0"
	case t.Instant:
		// One whose text leads back to another instant comes empty.
		return fmt.Sprintf("IF(UNIX_TIMESTAMP(%[1]s) <> UNIX_TIMESTAMP(CAST(%[1]s AS DATETIME(6))), '', CAST(%[1]s AS CHAR))", column)
	case t.dated():
		return "CAST(" + column + " AS CHAR)"
	case t.Is("JSON"):
		// A document's text does not show that a value in it is a decimal or a date. Such a one comes empty.
		text := "CAST(" + column + " AS CHAR CHARACTER SET utf8mb4)"
		return fmt.Sprintf("CAST(IF(CAST(%[1]s AS JSON) <> %[2]s OR LENGTH(CAST(%[1]s AS JSON)) <> LENGTH(%[1]s), "+
			"'', %[1]s) AS BINARY)", text, column)
	case t.Collation != "":
		return "CAST(CONVERT(" + column + " USING utf8mb4) AS BINARY)"
	}
	return column
}

// Exporting encloses a query whose leading columns have these types, so that it exports them, if a driver could change them.
// The query's columns are _c0 and on within it, and a clause may follow After.
func (d Carrier) Exporting(types []Type, width int) Wrap {
	if !slices.ContainsFunc(types, func(t Type) bool { return d.Export(t, "c") != "c" }) {
		return Wrap{}
	}
	items := make([]string, width)
	for i := range items {
		items[i] = fmt.Sprint("_c", i)
		if i < len(types) {
			items[i] = d.Export(types[i], items[i])
		} else if d.SQLite {
			items[i] = "+" + items[i]
		}
	}
	return Wrap{"WITH _export(" + Numbered("_c%d", width) + ") AS (", ") SELECT " + strings.Join(items, ", ") + " FROM _export"}
}

// binary reports whether the values are bytes, which travel in hexadecimal.
func (t Type) binary() bool {
	return t.Collation == "" && !t.Number() && !t.Temporal() && !t.Is("JSON", "BIT", "NULL")
}

// Storage returns the definitions of the columns _j0 and on, in which a server holds carried values.
func (d Carrier) Storage(columns []Carried) []string {
	definitions, wide := make([]string, len(columns)), overflowsRow(columns)
	for i, c := range columns {
		if wide {
			c.Width = AnyWidth
		}
		definitions[i] = fmt.Sprint("_j", i, " ")
		if !d.SQLite {
			definitions[i] += d.storedAs(c.Type, c.Width)
		} else if c.Type.Name != "" {
			definitions[i] += sqltext.Quote(c.Type.Name)
		}
		definitions[i] += Types(d).Collate(c.Type)
	}
	return definitions
}

// overflowsRow reports whether the columns' texts, each as a VARCHAR, may need more than the 65,535 bytes of a table's row.
func overflowsRow(columns []Carried) bool {
	const maxCharacters = 65535 / 4
	characters := 0
	for _, c := range columns {
		if sized := typeName.FindStringSubmatch(c.Type.Declared); c.Type.Is("CHAR", "VARCHAR") && sized != nil {
			declared, _ := strconv.Atoi(sized[2])
			characters += declared
		}
		characters += 1 << bits.Len(uint(min(c.Width, AnyWidth-1)|63))
	}
	return characters > maxCharacters
}

// storedAs rounds widths up, so that the text of a statement seldom changes and it stays prepared.
func (d Carrier) storedAs(t Type, width int) string {
	text := "LONGTEXT"
	if n := t.characters(); n > 0 {
		text = fmt.Sprintf("VARCHAR(%d)", n)
	} else if width < AnyWidth {
		text = fmt.Sprintf("VARCHAR(%d)", 1<<bits.Len(uint(width|63)))
	}
	switch name, unsigned := strings.CutPrefix(t.Name, "UNSIGNED "); {
	case t.Is("BIT") && d.MariaDB:
		return "BIGINT UNSIGNED"
	case t.Wide:
		return fmt.Sprintf("DECIMAL(65, %d)", t.Scale+hiddenDigits)
	case t.Is("BIT"):
		// JSON_TABLE garbles the bits beyond whole bytes.
		return fmt.Sprintf("BIT(%d)", 8*t.BitBytes())
	case t.Declared != "" && t.Number():
		return t.Declared
	case unsigned:
		return name + " UNSIGNED"
	case t.Is("NULL", "BOOLEAN"):
		return "TINYINT"
	case t.FixedPoint():
		return fmt.Sprintf("%s(255, %d)", t.Name, t.Scale)
	case t.Is("DECIMAL"):
		return fmt.Sprintf("DECIMAL(65, %d)", min(t.Scale, 38))
	case t.Is("DATETIME", "TIMESTAMP"):
		return fmt.Sprintf("DATETIME(%d)", min(t.Scale, 6))
	case t.Is("TIME"):
		return fmt.Sprintf("TIME(%d)", min(t.Scale, 6))
	case t.Is("JSON"):
		return text + " CHARACTER SET utf8mb4"
	case t.binary():
		return text + " CHARACTER SET ascii"
	case t.Ranked() && !d.MariaDB:
		return t.Declared + t.charset()
	case t.Collation != "":
		return text + t.charset()
	}
	return t.Name
}

func (t Type) charset() string {
	if t.Collation == "" {
		return ""
	}
	charset, _, _ := strings.Cut(t.Collation, "_")
	return " CHARACTER SET " + sqltext.Quote(charset) + " COLLATE " + sqltext.Quote(t.Collation)
}

// Import is the expression that gives a stored column its type again. One that is Wide still needs Narrow.
func (d Carrier) Import(t Type, column string) string {
	switch {
	case d.SQLite:
	case t.Is("JSON"):
		return "CAST(" + column + " AS JSON)"
	case t.Is("GEOMETRY"):
		// Its bytes are the SRID, lowest byte first, and then WKB.
		options := ", 'axis-order=long-lat'"
		if d.MariaDB {
			options = ""
		}
		return fmt.Sprintf("ST_GeomFromWKB(UNHEX(SUBSTRING(%[1]s, 9)), CONV(HEX(REVERSE(UNHEX(LEFT(%[1]s, 8)))), 16, 10) + 0%[2]s)",
			column, options)
	case t.binary() && d.MariaDB:
		// Its UNHEX overflows at the length of a LONGTEXT, and declares a result of no bytes.
		return "UNHEX(LEFT(" + column + ", 2147483647))"
	case t.binary():
		return "UNHEX(" + column + ")"
	case t.explicit:
		return column + " COLLATE " + sqltext.Quote(t.Collation)
	}
	return column
}

// Importing returns a query for carried rows. From is a table with their Storage.
func (d Carrier) Importing(columns []Carried, from string) string {
	names, items, anchors := make([]string, len(columns)), make([]string, len(columns)), make([]string, len(columns))
	var seeds string
	for i, c := range columns {
		names[i] = sqltext.Quote(c.Name)
		items[i] = d.Import(c.Type, fmt.Sprint("_j", i)) + " AS " + names[i]
		anchors[i] = items[i]
		if c.Seed != "" && !d.SQLite {
			anchors[i], seeds = fmt.Sprintf("_s%d._seed AS %s", i, names[i]), fmt.Sprintf("%s, (%s LIMIT 0) AS _s%d", seeds, c.Seed, i)
		}
	}
	query := "SELECT " + strings.Join(items, ", ") + " FROM " + from
	if seeds == "" {
		// Materialized, it is indexed for joins. A bare JSON_TABLE is read again for each outer row.
		return query + d.noLimit()
	}
	typed := d.likeAnchor(names, "SELECT "+strings.Join(anchors, ", ")+" FROM "+d.jsonTable(columns, "'[]'")+seeds)
	return typed.Before + query + typed.After
}

// likeAnchor gives a query's columns the types of another's. On MariaDB a recursive CTE has those of its anchor.
func (d Carrier) likeAnchor(names []string, anchor string) Wrap {
	list := strings.Join(names, ", ")
	return Wrap{
		"WITH RECURSIVE _typed(_step, " + list + ") AS (SELECT 0, _anchor.* FROM (SELECT 1) AS _one LEFT JOIN (" +
			anchor + " LIMIT 0) AS _anchor ON TRUE " +
			"UNION ALL SELECT 1, _rows.* FROM _typed, (",
		") AS _rows WHERE _typed._step = 0) SELECT " + list + " FROM _typed WHERE _step = 1" + d.noLimit(),
	}
}

// Retyping encloses a UNION of tables, which makes text of an ENUM, so that its columns have
// their declared types again. Anchor is the same select list on one of the tables.
func (d Carrier) Retyping(columns []Carried, anchor string) Wrap {
	lost := func(c Carried) bool { return c.Type.Ranked() }
	if d.SQLite || !slices.ContainsFunc(columns, lost) {
		return Wrap{}
	}
	names, items := make([]string, len(columns)), make([]string, len(columns))
	var tables string
	for i, c := range columns {
		names[i] = sqltext.Quote(c.Name)
		items[i] = "_union." + names[i]
		if invalid := c.Type.invalidMember(); invalid != "" {
			items[i] = fmt.Sprintf("IF(%[1]s = '', '%[2]s', %[1]s)", items[i], invalid)
		}
		if lost(c) {
			tables += fmt.Sprintf(", JSON_TABLE(JSON_ARRAY(%s), '$' COLUMNS (v %s PATH '$[0]' ERROR ON ERROR)) AS _r%d",
				items[i], d.storedAs(c.Type, 0), i)
			items[i] = fmt.Sprintf("_r%d.v AS %s", i, names[i])
		}
	}
	if d.MariaDB {
		return d.likeAnchor(names, anchor)
	}
	return Wrap{"SELECT " + strings.Join(items, ", ") + " FROM (", ") AS _union" + tables + d.noLimit()}
}

func (d Carrier) jsonTable(columns []Carried, document string) string {
	definitions := d.Storage(columns)
	for i := range definitions {
		definitions[i] += fmt.Sprintf(" PATH '$[%d]' ERROR ON ERROR", i)
	}
	return "JSON_TABLE(" + document + ", '$[*]' COLUMNS (" + strings.Join(definitions, ", ") + ")) AS _carried"
}

// CreateTemporary makes a table for carried rows. Its last column numbers them, since a server may demand a primary key.
func (d Carrier) CreateTemporary(name string, columns []Carried) string {
	key := d.pick("_row BIGINT AUTO_INCREMENT PRIMARY KEY", "_row INTEGER PRIMARY KEY")
	return "CREATE TEMPORARY TABLE " + name + " (" + strings.Join(append(d.Storage(columns), key), ", ") + ")"
}

// CopyTemporary makes a second such table with the same rows.
func (d Carrier) CopyTemporary(name, of string) string {
	return "CREATE TEMPORARY TABLE " + name + " (PRIMARY KEY (_row)) AS SELECT * FROM " + of
}

// AlterTemporary widens such a table's columns. SQLite's have no width, so there it is never needed.
func (d Carrier) AlterTemporary(name string, columns []Carried) string {
	return "ALTER TABLE " + name + " MODIFY " + strings.Join(d.Storage(columns), ", MODIFY ")
}

// ReopensTemporary reports whether a statement can read a temporary table more than once.
func (d Carrier) ReopensTemporary() bool { return d.SQLite || d.MariaDB }
