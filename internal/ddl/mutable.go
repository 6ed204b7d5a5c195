package ddl

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// Redeclare gives existing tables what rules may change: the period, between Auto and Month, and mutable columns.
// It also finishes where turning those on has stopped halfway. It does no I/O if nothing changes.
func Redeclare(ctx context.Context, f *fleet.Fleet, declared ...catalog.Rule) error {
	if err := setPeriods(ctx, f, declared); err != nil {
		return err
	}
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
		if err := x.listDisplaced(ctx, rule); err != nil {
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
	return x.createDisplaced(ctx)
}

func (x Indexer) createDisplaced(ctx context.Context) error {
	return x.EachMember(ctx, func(_ int, conn *sql.Conn) error { return index.CreateDisplaced(ctx, x.Fleet.Dialect, conn) })
}

// listDisplaced backfills the entries of a table's mutable columns, if it has any.
func (x Indexer) listDisplaced(ctx context.Context, rule catalog.Rule) error {
	if !rule.Mutable() {
		return nil
	}
	if err := x.createDisplaced(ctx); err != nil {
		return err
	}
	t := x.indexesOf(rule)
	_, err := x.backfill(ctx, t.Only(t.Displaced))
	return err
}

// redeclare applies what is declared for the table of a migration.
func (ch *Change) redeclare(ctx context.Context) error {
	if ch.verb == dropTable {
		return nil
	}
	other := func(r catalog.Rule) bool { return !strings.EqualFold(r.Name, ch.table) }
	return Redeclare(ctx, ch.fleet, slices.DeleteFunc(declaredRules(ctx, ch.fleet), other)...)
}
