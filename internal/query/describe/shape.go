package describe

import (
	"hash/maphash"

	"github.com/snowshard/snowshard/internal/txn/session"
)

var seed = maphash.MakeSeed()

// shapeOf digests a result's metadata, from one column on.
func shapeOf(r session.Rows, from int) uint64 {
	type column struct {
		name, typeName   string
		precision, scale int64
		nullable         bool
	}
	var h maphash.Hash
	h.SetSeed(seed)
	names := r.Columns()
	for i := from; i < len(names); i++ {
		c := column{name: names[i], typeName: r.ColumnTypeDatabaseTypeName(i)}
		c.precision, c.scale, _ = r.ColumnTypePrecisionScale(i)
		c.nullable, _ = r.ColumnTypeNullable(i)
		maphash.WriteComparable(&h, c)
	}
	return h.Sum64()
}
