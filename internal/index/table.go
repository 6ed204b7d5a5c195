package index

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// Table is a logical table with its global indexes, under one catalog. It never changes.
type Table struct {
	Catalog *catalog.Catalog
	Logical *catalog.Table
	Indexes []Index
	// Uniques are all of its unique indexes, in the server's order. Directories are those of them that are global.
	Uniques, Directories []*Unique
	// Valued are its Directories, and then its NonUnique indexes.
	Valued []*Valued
	// Displaced is nil unless its key or parent is mutable.
	Displaced *Displaced
	// ChangeLog is nil unless it is being rebuilt.
	ChangeLog *ChangeLog

	dialect  dialect.Dialect
	address  string // the quoted column whose value is the owner
	rowItems string // the select list of Read
	// byPrimary is set if the primary key starts with the address, and byID if it is the ID alone.
	byPrimary, byID bool
	dropped         bool
}

// For returns a table's global indexes, or nil if it has none.
func For(d dialect.Dialect, c *catalog.Catalog, logical *catalog.Table) *Table {
	if len(logical.Indexes) == 0 && !logical.Mutable() && logical.ChangeLog() == "" {
		return nil
	}
	t := &Table{Catalog: c, Logical: logical, dialect: d, address: sqltext.Quote(logical.Address())}
	var indexes []Index
	for i := range logical.Indexes {
		if stored := &logical.Indexes[i]; stored.NonUnique {
			if stored.Directory != "" {
				n := newNonUnique(t, stored)
				t.Valued, indexes = append(t.Valued, &n.Valued), append(indexes, n)
			}
			continue
		}
		u := newUnique(t, &logical.Indexes[i])
		t.Uniques = append(t.Uniques, u)
		if u.Directory != "" {
			t.Directories, t.Valued, indexes = append(t.Directories, u), append(t.Valued, &u.Valued), append(indexes, u)
		}
		if u.Name == "PRIMARY" && d.HintsIndexes() && strings.EqualFold(u.Parts[0].Column, logical.Address()) {
			t.byPrimary, t.byID = true, !logical.NoID && len(u.Parts) == 1
		}
	}
	if logical.Mutable() {
		t.Displaced = newDisplaced(t)
		indexes = append(indexes, t.Displaced)
	}
	if name := logical.ChangeLog(); name != "" {
		t.ChangeLog = newChangeLog(t, name)
		indexes = append(indexes, t.ChangeLog)
	}
	t.keep(indexes)
	return t
}

// withoutChangeLog leaves the indexes in which every row has its entries.
func (t *Table) withoutChangeLog() *Table {
	if t.ChangeLog == nil {
		return t
	}
	rest := *t
	rest.ChangeLog = nil
	rest.keep(t.Indexes[:len(t.Indexes)-1])
	return &rest
}

// Dropped is For a table that has left the catalog, so that all of its entries are orphans.
func Dropped(d dialect.Dialect, c *catalog.Catalog, rule catalog.Rule) *Table {
	t := For(d, c, &catalog.Table{TableState: catalog.TableState{Rule: rule}})
	if t != nil {
		t.dropped = true
	}
	return t
}

// Only returns the table with one of its indexes.
func (t *Table) Only(index Index) *Table {
	only := *t
	only.keep([]Index{index})
	return &only
}

func (t *Table) keep(indexes []Index) {
	items := []string{t.address, "NULL", "NULL"}
	for i, column := range []string{t.Logical.Key, t.Logical.Parent} {
		if column != "" {
			items[1+i] = sqltext.Quote(column)
		}
	}
	for _, index := range indexes {
		items = append(items, index.items()...)
	}
	t.Indexes, t.rowItems = indexes, strings.Join(items, ", ")
}

// String lists the indexes.
func (t *Table) String() string {
	names := make([]string, len(t.Indexes))
	for i, index := range t.Indexes {
		names[i] = index.String()
	}
	return strings.Join(slices.Compact(names), ", ")
}

// DependsOn reports whether an UPDATE that assigns to a column may change an entry.
func (t *Table) DependsOn(column string) bool {
	return strings.EqualFold(column, t.Logical.Address()) ||
		slices.ContainsFunc(t.Indexes, func(index Index) bool { return index.dependsOn(column) })
}

// HasNonUnique reports whether one of its indexes is a NonUnique.
func (t *Table) HasNonUnique() bool { return len(t.Valued) > len(t.Directories) }

// ListsEveryRow reports whether a change of any row may need an entry, although the row is in nobody's way. The table may be nil.
func (t *Table) ListsEveryRow() bool { return t != nil && (t.ChangeLog != nil || t.HasNonUnique()) }

// ValuedIn returns the index that has a directory of some name, or nil.
func (t *Table) ValuedIn(directory string) *Valued {
	if i := slices.IndexFunc(t.Valued, func(v *Valued) bool { return v.Directory == directory }); i >= 0 {
		return t.Valued[i]
	}
	return nil
}

// InDirectory reports whether an assignment to a column may change the values of a unique index that has a directory.
func (t *Table) InDirectory(column string) bool {
	return slices.ContainsFunc(t.Directories, func(u *Unique) bool { return u.dependsOn(column) })
}

// GeneratesKeys reports whether the values of such an index are computed from other columns.
func (t *Table) GeneratesKeys() bool {
	return slices.ContainsFunc(t.Directories, (*Unique).generated)
}

// On returns the table under a catalog that has a locator, or as it is for nil.
func (t *Table) On(located *catalog.Catalog) *Table {
	if located == nil {
		return t
	}
	on := *t
	on.Catalog = located
	return &on
}

// Locate is the physical table of an owner's rows, if any could hold them.
func (t *Table) Locate(owner driver.Value) (catalog.Place, bool, error) {
	switch {
	case t.dropped:
		return catalog.Place{}, false, nil
	case t.Logical.NoID:
		_, at, err := t.Catalog.LocateBy(t.Logical, owner)
		if errors.Is(err, catalog.ErrUnlocated) || errors.As(err, new(*catalog.FirstOld)) && t.Logical.Old.Settling {
			return at, false, err
		}
		return at, err == nil, nil
	}
	id, ok := catalog.Integer(owner)
	at, held, err := t.Catalog.Locate(t.Logical, idgen.ID(id))
	return at, ok && held, err
}

// Places lists the physical tables of a logical one that can have rows, if no row's ID has reached horizon.
func Places(c *catalog.Catalog, t *catalog.Table, horizon time.Time) (places []catalog.Place) {
	for database := range c.Databases {
		for slot := catalog.Legacy; slot <= t.SlotAt(horizon); slot++ {
			if at := (catalog.Place{Database: database, Slot: slot}); c.Holds(t, at) {
				places = append(places, at)
			}
		}
	}
	return places
}

// is compares a column with an owner, which may be NULL.
func (t *Table) is(column string) string { return column + " " + t.dialect.NullSafeEqual() + " ?" }
