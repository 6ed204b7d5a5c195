package gormplugin

import (
	"context"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/ddl"
)

// keepReferences gives the reference tables among some that have been migrated their copies. An AutoMigrate does so once, at its end.
func (m migrator) keepReferences(targets []target) error {
	f, ctx := m.in.fleet, m.context()
	if f == nil || m.db.DryRun || ctx.Value(autoMigrating{}) != nil {
		return nil
	}
	var (
		names []string
		due   bool
	)
	for _, t := range targets {
		if t.reference || f.View.Catalog().Reference(t.stmt.Table) != nil {
			names, due = append(names, t.stmt.Table), due || !f.View.Catalog().Copied(t.stmt.Table)
		}
	}
	if !due {
		return nil
	}
	if err := commit(ctx, m.db); err != nil {
		return err
	}
	return ddl.KeepReferences(ctx, f, names...)
}

// detached makes one change of the statements by which SQLite's migrator copies a reference table, whose DROP would end its copies.
func (m migrator) detached(change step) step {
	return func(stock gorm.Migrator, value any, name string) error {
		t, _ := m.target(value)
		if f := m.in.fleet; f == nil || !f.Dialect.SQLite || m.db.DryRun {
			return change(stock, value, name)
		}
		around := ddl.ChangeOfReference(m.in.fleet, t.stmt.Table)
		if around == nil {
			return change(stock, value, name)
		}
		if err := commit(m.context(), m.db); err != nil {
			return err
		}
		return around.Apply(m.context(), func(ctx context.Context) error { return change(m.stock(ctx), value, name) })
	}
}
