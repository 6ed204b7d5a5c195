package ddl

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index/displaced"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// MakeMutable turns on the mutable columns that rules declare for existing tables,
// and finishes where that has stopped halfway. It does no I/O if they are on.
func MakeMutable(ctx context.Context, f *fleet.Fleet, declared ...catalog.Rule) error {
	due := func(rule catalog.Rule) bool {
		t := f.View.Catalog().Table(rule.Name)
		return t != nil && (t.WithMutable(rule) != t.Rule || t.Pending != catalog.Pending{})
	}
	if !slices.ContainsFunc(declared, due) {
		return nil
	}
	return Locked(ctx, f, func(ctx context.Context, c *Coordinator) error {
		var errs []error
		for _, rule := range declared {
			if due(rule) {
				errs = append(errs, c.Indexes.makeMutable(ctx, f.View.Catalog().Table(rule.Name).WithMutable(rule)))
			}
		}
		return errors.Join(errs...)
	})
}

// makeMutable allows the first change only once every reader would look for the row.
func (x Indexer) makeMutable(ctx context.Context, rule catalog.Rule) error {
	if err := x.prepareMutable(ctx, rule); err != nil {
		return err
	}
	if err := x.Update(ctx, func(s *catalog.State) { s.MakeMutable(rule) }); err != nil {
		return err
	}
	if err := x.Fleet.Freshness.Propagate(ctx); err != nil {
		return err
	}
	// In a database of one shard, no row lies outside its value's shard yet.
	if slices.ContainsFunc(x.Fleet.View.Catalog().Databases, func(d catalog.Database) bool { return len(d.Shards) > 1 }) {
		if err := x.listDisplaced(ctx, rule.Name); err != nil {
			return err
		}
	}
	return x.Update(ctx, func(s *catalog.State) { s.Find(rule.Name).Pending = catalog.Pending{} })
}

// prepareMutable makes what a rule's mutable columns need, if it has any.
func (x Indexer) prepareMutable(ctx context.Context, rule catalog.Rule) error {
	if !rule.Mutable() {
		return nil
	}
	if x.Fleet.OneDatabase {
		return refusal.Schema.Errorf(rule.Name, "changing a mutable key or parent writes to a second database, which OneDatabase refuses; "+
			"use another commit mode")
	}
	return x.EachMember(ctx, func(_ int, conn *sql.Conn) error { return displaced.Create(ctx, x.Fleet.Dialect, conn) })
}

// Displaced returns the upkeep of a table's displaced rows.
func Displaced(f *fleet.Fleet, cat *catalog.Catalog, t *catalog.Table) (displaced.Upkeep, error) {
	members, err := f.View.Owners(cat)
	return displaced.Upkeep{List: displaced.List{Catalog: cat, Table: t, Dialect: f.Dialect}, Members: members}, err
}

// listDisplaced makes the entries of a table with mutable columns agree with its rows.
func (x Indexer) listDisplaced(ctx context.Context, name string) error {
	cat := x.Fleet.View.Catalog()
	t := cat.Table(name)
	upkeep, err := Displaced(x.Fleet, cat, t)
	if err != nil || !t.Mutable() {
		return err
	}
	if err := x.EachMember(ctx, func(_ int, conn *sql.Conn) error { return displaced.Create(ctx, x.Fleet.Dialect, conn) }); err != nil {
		return err
	}
	places := upkeep.Places()
	progress := newTally(ctx, len(places))
	for _, at := range places {
		if err := upkeep.Fill(ctx, at); err != nil {
			return fmt.Errorf("sharding: %s: list the displaced rows of %s: %w", t.Name, t.At(at.Slot), err)
		}
		progress.add(cat.Databases[at.Database].Name, t.At(at.Slot))
	}
	return upkeep.Sweep(ctx)
}

// SweepDisplaced removes the entries of rows that went with their physical tables, or with the logical one.
func (x Indexer) SweepDisplaced(ctx context.Context, rule catalog.Rule) error {
	if !rule.Mutable() {
		return nil
	}
	cat := x.Fleet.View.Catalog()
	upkeep, err := Displaced(x.Fleet, cat, cat.Table(rule.Name))
	switch {
	case err != nil:
		return err
	case upkeep.Table != nil:
		return upkeep.Sweep(ctx)
	}
	return displaced.Scan(ctx, upkeep.Members, rule.Name, func(database int, entries []displaced.Entry) error {
		return upkeep.Delete(ctx, upkeep.Members[database].Admin, entries)
	})
}

// makeMutable turns on what is declared for the table of a migration.
func (ch *Change) makeMutable(ctx context.Context) error {
	if ch.verb == dropTable {
		return nil
	}
	other := func(r catalog.Rule) bool { return !strings.EqualFold(r.Name, ch.table) }
	return MakeMutable(ctx, ch.fleet, slices.DeleteFunc(declaredRules(ctx, ch.fleet), other)...)
}
