package gormplugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/catalog/mint"
)

// column is a column that the plugin reads or writes. The zero column is none.
type column struct {
	name  string
	field *schema.Field // nil if there is no struct, or it lacks the column
}

func newColumn(s *schema.Schema, name string) column {
	if s != nil && name != "" {
		if i := slices.IndexFunc(s.DBNames, func(n string) bool { return strings.EqualFold(n, name) }); i >= 0 {
			return column{s.DBNames[i], s.FieldsByDBName[s.DBNames[i]]}
		}
	}
	return column{name: name}
}

// of is the column's field in a struct.
func (c column) of(ctx context.Context, row reflect.Value) reflect.Value {
	if index := c.field.StructField.Index; len(index) == 1 && index[0] >= 0 {
		return row.Field(index[0])
	}
	return c.field.ReflectValueOf(ctx, row)
}

func hasColumn(columns []column, name string) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return c.name == name })
}

// batch is the argument of Create: structs or maps, one or many.
type batch struct {
	structs reflect.Value
	maps    []map[string]any
}

func newBatch(stmt *gorm.Statement) (batch, error) {
	var b batch
	switch dest := stmt.Dest.(type) {
	case map[string]any:
		b.maps = []map[string]any{dest}
	case *map[string]any:
		b.maps = []map[string]any{*dest}
	case []map[string]any:
		b.maps = dest
	case *[]map[string]any:
		b.maps = *dest
	default:
		b.structs = stmt.ReflectValue
	}
	if s := b.structs; s.Kind() == reflect.Slice && stmt.Schema != nil && s.Type().Elem() == stmt.Schema.ModelType {
		return b, nil
	}
	for i := range b.len() {
		r := b.row(i)
		if r.entries != nil {
			continue
		}
		if stmt.Schema == nil || r.value.Kind() != reflect.Struct ||
			r.value.Type() != stmt.Schema.ModelType && !r.value.Type().ConvertibleTo(stmt.Schema.ModelType) {
			return b, fmt.Errorf("gormplugin: %s: row %d is nil, or neither the model's struct nor a map: %w",
				stmt.Table, i, gorm.ErrInvalidData)
		}
	}
	return b, nil
}

func (b batch) len() int {
	switch b.structs.Kind() {
	case reflect.Invalid:
		return len(b.maps)
	case reflect.Slice, reflect.Array:
		return b.structs.Len()
	}
	return 1
}

func (b batch) row(i int) row {
	switch b.structs.Kind() {
	case reflect.Invalid:
		return row{entries: b.maps[i]}
	case reflect.Slice, reflect.Array:
		return row{value: reflect.Indirect(b.structs.Index(i))}
	}
	return row{value: b.structs}
}

// row is a struct or a map.
type row struct {
	value   reflect.Value
	entries map[string]any
}

// entry is the name under which a map has a column, or should be given it.
func (r row) entry(c column) string {
	if _, ok := r.entries[c.name]; ok {
		return c.name
	}
	for name := range r.entries {
		if strings.EqualFold(name, c.name) || c.field != nil && c.field.Schema.LookUpField(name) == c.field {
			return name
		}
	}
	return c.name
}

// get returns what GORM would write to a column; nil if it would write nothing.
func (r row) get(ctx context.Context, c column) any {
	switch {
	case c.name == "":
		return nil
	case r.entries != nil:
		return r.entries[r.entry(c)]
	case c.field == nil:
		return nil
	}
	v, zero := c.field.ValueOf(ctx, r.value)
	if zero && c.field.HasDefaultValue {
		return c.field.DefaultValueInterface
	}
	return v
}

// id returns a row's ID. It is unset if the row has none, and zero but set if a
// map holds something that only the database can read, such as an expression.
func (r row) id(ctx context.Context, c column) (id idgen.ID, set bool) {
	if r.entries != nil {
		v, err := mint.Value(r.entries[r.entry(c)])
		n, isInteger := catalog.Integer(v)
		return idgen.ID(n), err != nil || n != 0 || v != nil && !isInteger
	}
	if !r.value.CanAddr() {
		// ReflectValueOf would allocate an embedded pointer.
		copied := reflect.New(r.value.Type()).Elem()
		copied.Set(r.value)
		r.value = copied
	}
	switch v := reflect.Indirect(c.of(ctx, r.value)); {
	case v.CanInt():
		id = idgen.ID(v.Int())
	case v.CanUint():
		id = idgen.ID(v.Uint())
	}
	return id, id != 0
}

// setID writes an ID, or with zero takes it away.
func (r row) setID(ctx context.Context, c column, id idgen.ID) {
	if r.entries != nil {
		if id == 0 {
			delete(r.entries, r.entry(c))
		} else {
			r.entries[r.entry(c)] = int64(id)
		}
		return
	}
	v := c.of(ctx, r.value)
	if id == 0 {
		v.SetZero()
		return
	}
	if v.Kind() == reflect.Pointer {
		// Rows may share the zero that they point to.
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if v.CanInt() {
		v.SetInt(int64(id))
	} else {
		v.SetUint(uint64(id))
	}
}

func (r row) writable() bool { return r.entries != nil || r.value.CanAddr() }
