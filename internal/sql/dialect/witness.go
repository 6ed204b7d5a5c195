package dialect

import (
	"database/sql/driver"
	"strings"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Witnessing encloses a query of some columns, so that its result also shows how a table is defined. After the query's columns come a
// digest of the table's collations, and a NULL for each of its columns. A query with no rows gives one, in which its own are NULL too.
func Witnessing(schema, table string, fields []Field, width int) Wrap {
	collations := []string{"' '", "''"}
	for _, f := range fields {
		if !f.Type.Number() && !f.Type.Temporal() {
			collations = append(collations, "COLLATION(_witness."+sqltext.Quote(f.Name)+")")
		}
	}
	return Wrap{
		"WITH _side(" + Numbered("_c%d", width) + ") AS (",
		") SELECT _side.*, CRC32(CONCAT_WS(" + strings.Join(collations, ", ") + ")), _witness.* FROM (SELECT 1) AS _one LEFT JOIN " +
			QualifiedName(schema, table) + " AS _witness ON FALSE LEFT JOIN _side ON TRUE",
	}
}

// Witnessed reports whether Witnessing shows every change of a column that matters to its carried values, but for Outgrown.
func (f Field) Witnessed() bool { return !f.Invisible && !f.Type.NeedsDeclaration() }

// Outgrown reports whether an exported value is longer than a column of this type could hold.
func (t Type) Outgrown(value driver.Value) bool {
	text, ok := value.([]byte)
	if !ok {
		return false
	}
	most := t.characters()
	return most > 0 && len(text) > most && utf8.RuneCount(text) > most
}
