package reshard

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/job/mover"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// layout says where the source's rows go: where the catalog after the switch will look for them.
type layout struct {
	dialect       dialect.Dialect
	before, after *catalog.Catalog
}

func (l layout) tables() (tables []mover.Table) {
	position := map[string]int{}
	for target := range l.before.Split.To {
		for _, h := range l.after.Holdings(len(l.before.Databases) + target) {
			if _, listed := position[h.Name]; !listed {
				position[h.Name], tables = len(tables), append(tables, l.table(h))
			}
			t := &tables[position[h.Name]]
			t.In = append(t.In, target)
		}
	}
	return tables
}

func (l layout) table(h catalog.Holding) mover.Table {
	t := mover.Table{Name: ddl.SourceName(l.before, h), Copy: h.Name}
	var locate func(values []any) (database int, err error)
	switch {
	case h.Table == nil:
		t.Address, t.Where, t.Placing = "hash", "row_id <> 0", []string{"shard"}
		if h.Name == catalog.LocatorTable {
			t.Address, t.Where = "block", ""
		}
		locate = func(values []any) (int, error) {
			shard, _ := catalog.Integer(values[0])
			database, _ := l.after.Owner(int(shard))
			return database, nil
		}
	case h.Directory >= 0:
		u := index.For(l.dialect, l.after, h.Table).ValuedIn(h.Name)
		t.Address, t.Placing = index.OwnerColumn, u.StoredWeights()
		locate = func(values []any) (int, error) {
			weights := make([]driver.Value, len(values))
			for i, v := range values {
				weights[i] = v
			}
			return u.Place(weights)
		}
	default:
		t.Address, t.Placing = h.Table.Address(), routing(h.Table)
		locate = func(values []any) (int, error) { return l.locate(h, values[0], values[1], values[2]) }
	}
	if len(l.before.Split.To) == 1 {
		t.Placing, t.Place = nil, func([]any) (int, error) { return 0, nil }
		return t
	}
	if h.Table != nil && h.Directory < 0 {
		t.PlaceAll = func(_ context.Context, rows []mover.Row) error {
			return errors.Join(l.after.Prefetch(h.Table.Old.IDs, len(rows), func(i int) driver.Value { return rows[i].Values[0] }),
				l.after.Prefetch(h.Table.Old.Parents, len(rows), func(i int) driver.Value { return rows[i].Values[2] }))
		}
	}
	t.Place = func(values []any) (int, error) {
		database, err := locate(values)
		if err == nil && database < len(l.before.Databases) {
			err = fmt.Errorf("it has a row that does not belong in %s; find it with snowshard check", l.before.Split.From)
		}
		return database - len(l.before.Databases), err
	}
	return t
}

// routing reads a row's ID, key and parent as an app would pass them.
func routing(t *catalog.Table) []string {
	items := []string{"NULL", "NULL", "NULL"}
	for i, column := range []string{t.ID, t.Key, t.Parent} {
		switch name := sqltext.Quote(column); {
		case column == "":
		case column != t.Key || t.KeyType.Kind == catalog.IntegerKey:
			items[i] = name + " + 0"
		case t.KeyType.MaxChars > 0:
			items[i] = "CONVERT(" + name + " USING utf8mb4)"
		default:
			items[i] = name
		}
	}
	return items
}

func (l layout) locate(h catalog.Holding, id, key, parent driver.Value) (database int, err error) {
	t := h.Table
	if t.NoID {
		if t.Key == "" {
			key = parent
		}
		_, at, err := l.after.LocateBy(t, key)
		return at.Database, err
	}
	n, _ := catalog.Integer(id)
	shard, err := l.after.ShardOf(t, idgen.ID(n))
	if err != nil {
		return 0, err
	}
	if h.Slot == catalog.Legacy && t.LegacyAtHome() {
		shard = l.after.HomeShard()
	}
	at := catalog.Place{Slot: h.Slot}
	at.Database, _ = l.after.Owner(shard)
	if fits, _ := l.after.KeyFits(t, at, key); !fits && key != nil {
		return 0, &strandedError{t.Name, t.Key, 1, []int64{n}}
	}
	if fits, err := l.after.ParentFits(t, at, parent); errors.Is(err, catalog.ErrUnlocated) {
		return 0, err
	} else if !fits {
		return 0, &strandedError{t.Name, t.Parent, 1, []int64{n}}
	}
	return at.Database, nil
}

// mayStrand reports whether a table of the source has rows that are placed by their ID, and found by another column too.
func (l layout) mayStrand(table string) bool {
	t := l.before.Logical(table)
	return t != nil && !t.NoID && (t.Key != "" || t.Parent != "")
}

// strandedError is about rows whose ID leads to one target, and whose key or parent leads to another.
type strandedError struct {
	table, column string
	rows          int
	examples      []int64
}

func (e *strandedError) add(other *strandedError) {
	e.rows += other.rows
	if len(e.examples) < 5 {
		e.examples = slices.Concat(e.examples, other.examples)
	}
}

func (e *strandedError) Error() string {
	return fmt.Sprintf("%d rows, such as %v, would not be found by %s, which leads to another target than their ID; "+
		"tag that column mutable and migrate", e.rows, e.examples, e.column)
}
