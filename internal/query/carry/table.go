// Package carry holds rows on their way from one server to another: the results of
// subqueries, partial groups and the sides of joins. Each value keeps its digits,
// type and collation; package dialect has the SQL for that.
package carry

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// ValueBytes is what a value costs beside its text.
const ValueBytes = 24

// Table is carried rows. The compiler declares it and writes SQL that reads it; an operator fills it.
type Table struct {
	// Name is its name in SQL and in plans.
	Name string
	// Of says whose rows they are.
	Of      string
	Columns []dialect.Carried
	Carrier dialect.Carrier
	// SQLMode is that of the connections.
	SQLMode string

	rows        [][]driver.Value
	count       int
	lastSize    int // of the newest row
	loaded      bool
	distinct    map[int][]driver.Value
	projections map[int]*Table

	storage []string // of its temporary table; nil unless it has spilled
	reads   int      // of that table, by the statement being written
	// variables, if there are any, hold a copy of that table, and are read in its place.
	variables []string
}

// Add keeps a copy of an exported row's leading columns, and returns its size.
func (t *Table) Add(row []driver.Value) (size int, err error) {
	kept := slices.Clone(row[:len(t.Columns)])
	for i, v := range kept {
		c := &t.Columns[i]
		if c.Type.Is("NULL") {
			kept[i], v = nil, nil // a constant's column, which is not read
		}
		encoded, err := t.Carrier.Encoded(c.Type, v, t.SQLMode)
		if err != nil {
			return 0, refusal.Value.Errorf(t.Of, "a column that must be carried between databases %w", err)
		}
		if text, ok := v.([]byte); ok {
			kept[i], c.Width = bytes.Clone(text), max(c.Width, encoded)
		}
		size += ValueBytes + encoded
	}
	t.rows, t.count, t.lastSize = append(t.rows, kept), t.count+1, size
	return size, nil
}

// Finish records that every row has been added.
func (t *Table) Finish() { t.loaded = true }

// Loaded reports whether Finish has been called since the last Reset.
func (t *Table) Loaded() bool { return t.loaded }

// Len counts the rows, in memory or not.
func (t *Table) Len() int { return t.count }

// Rows are those in memory.
func (t *Table) Rows() [][]driver.Value { return t.rows }

// Reset empties the table.
func (t *Table) Reset() {
	*t = Table{Name: t.Name, Of: t.Of, Columns: t.Columns, Carrier: t.Carrier, SQLMode: t.SQLMode}
}

// With returns a table of the same columns, and perhaps more, that holds other rows.
func (t *Table) With(rows [][]driver.Value, more ...dialect.Carried) *Table {
	return &Table{
		Name: t.Name, Of: t.Of, Columns: slices.Concat(t.Columns, more), Carrier: t.Carrier, rows: rows, count: len(rows), loaded: true,
	}
}

// Types are those of the columns.
func (t *Table) Types() []dialect.Type {
	types := make([]dialect.Type, len(t.Columns))
	for i, c := range t.Columns {
		types[i] = c.Type
	}
	return types
}

// Project returns a table of one column's Distinct values.
func (t *Table) Project(column int) *Table {
	if t.projections[column] == nil {
		values, _ := t.Distinct(column)
		rows := make([][]driver.Value, len(values))
		for i := range values {
			rows[i] = values[i : i+1]
		}
		projection := t.With(rows)
		projection.Name, projection.Columns = fmt.Sprint(t.Name, "_column", column), t.Columns[column:column+1]
		if t.projections == nil {
			t.projections = map[int]*Table{}
		}
		t.projections[column] = projection
	}
	return t.projections[column]
}

// Query returns SQL that gives the rows, with their columns' names and types.
func (t *Table) Query() (sql string, args []driver.Value) {
	from := t.Name
	switch {
	case t.variables != nil:
		return t.Carrier.Importing(t.Columns, t.Carrier.StoredIn(t.variables, t.Columns)), nil
	case !t.Spilled():
		from, args = t.Carrier.Stored(t.Columns, t.rows)
	case t.reads > 0 && !t.Carrier.ReopensTemporary():
		from = t.copyName(t.reads)
	}
	if t.Spilled() {
		t.reads++
	}
	return t.Carrier.Importing(t.Columns, from), args
}

// Distinct returns a column's values other than NULL, integers first and in order.
// It reports false unless all rows are in memory.
func (t *Table) Distinct(column int) ([]driver.Value, bool) {
	if !t.loaded || t.Spilled() {
		return nil, false
	}
	if values, ok := t.distinct[column]; ok {
		return values, true
	}
	var values []driver.Value
	for _, row := range t.rows {
		v := row[column]
		if _, unsigned := v.(uint64); unsigned {
			if n, ok := catalog.Integer(v); ok {
				v = n
			}
		}
		if v != nil {
			values = append(values, v)
		}
	}
	slices.SortFunc(values, compare)
	values = slices.CompactFunc(values, func(a, b driver.Value) bool { return compare(a, b) == 0 })
	if t.distinct == nil {
		t.distinct = map[int][]driver.Value{}
	}
	t.distinct[column] = values
	return values, true
}

// Integers is Distinct, if every value is an int64.
func (t *Table) Integers(column int) ([]driver.Value, bool) {
	values, ok := t.Distinct(column)
	if ok && len(values) > 0 {
		_, ok = values[len(values)-1].(int64)
	}
	return values, ok
}

// HasNull reports whether a column holds one, among the rows in memory.
func (t *Table) HasNull(column int) bool {
	return slices.ContainsFunc(t.rows, func(row []driver.Value) bool { return row[column] == nil })
}

// compare is any order in which only identical values are equal.
func compare(a, b driver.Value) int {
	x, aInteger := a.(int64)
	y, bInteger := b.(int64)
	switch {
	case aInteger && bInteger:
		return cmp.Compare(x, y)
	case aInteger:
		return -1
	case bInteger:
		return 1
	}
	if x, ok := a.([]byte); ok {
		if y, ok := b.([]byte); ok {
			return bytes.Compare(x, y)
		}
	}
	return cmp.Compare(fmt.Sprintf("%T %[1]v", a), fmt.Sprintf("%T %[1]v", b))
}
