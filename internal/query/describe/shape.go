package describe

import (
	"hash/maphash"

	"github.com/snowshard/snowshard/internal/txn/session"
)

var shapeSeed = maphash.MakeSeed()

// shapeOf digests a result's metadata.
func shapeOf(r session.Rows) uint64 {
	type column struct {
		name, typeName   string
		precision, scale int64
		nullable         bool
	}
	var h maphash.Hash
	h.SetSeed(shapeSeed)
	for i, name := range r.Columns() {
		c := column{name: name, typeName: r.ColumnTypeDatabaseTypeName(i)}
		c.precision, c.scale, _ = r.ColumnTypePrecisionScale(i)
		c.nullable, _ = r.ColumnTypeNullable(i)
		maphash.WriteComparable(&h, c)
	}
	return h.Sum64()
}

// reflects reports whether a result's columns are so like those of one table that a change to
// the table would show in them. A UNION or carried rows can hide a type, or that a column has no NULLs.
func reflects(result, described []Column, constant []bool) bool {
	if len(result) < len(described) {
		return false
	}
	for i, d := range described {
		r := result[i]
		sameType := r.TypeName == d.TypeName && (r.Scale == d.Scale || !d.HasScale) || isText(r) && isText(d)
		if (!sameType || r.Nullable && !d.Nullable) && (i >= len(constant) || !constant[i]) {
			return false
		}
	}
	return true
}

func isText(c Column) bool {
	return c.Type().Is("CHAR", "VARCHAR", "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT", "ENUM", "SET")
}
