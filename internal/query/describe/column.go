package describe

import (
	"reflect"

	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Column is what a driver says of a result column.
type Column struct {
	Name, TypeName           string
	ScanType                 reflect.Type
	Length, Precision, Scale int64
	Nullable                 bool

	HasLength, HasScale, HasNullable bool
}

// ColumnsOf returns the columns of a result.
func ColumnsOf(r session.Rows) []Column {
	names := r.Columns()
	columns := make([]Column, len(names))
	for i, name := range names {
		c := &columns[i]
		c.Name, c.TypeName, c.ScanType = name, r.ColumnTypeDatabaseTypeName(i), r.ColumnTypeScanType(i)
		c.Length, c.HasLength = r.ColumnTypeLength(i)
		c.Nullable, c.HasNullable = r.ColumnTypeNullable(i)
		c.Precision, c.Scale, c.HasScale = r.ColumnTypePrecisionScale(i)
	}
	return columns
}

// Type is as much of the column's type as the driver tells.
func (c Column) Type() dialect.Type {
	return dialect.Type{Name: c.TypeName, Scale: int(min(c.Scale, 64))}
}

// Names returns the names of columns.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}
