package gormplugin

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"gorm.io/gorm"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/control"
)

// fleetMigrator takes logical names. It leaves an unsharded table to the
// dialect's migrator, on the caller's connection. For a sharded one it has that
// migrator inspect one physical table, and write DDL for all of them.
//
// GORM's migrators call db.Migrator() for each step of their work, so
// AutoMigrate and MigrateColumn arrive at the methods here.
type fleetMigrator struct {
	migrator
	fleet *fleet.Fleet
}

// autoMigrating marks the context of the steps of an AutoMigrate.
type autoMigrating struct{}

func (m fleetMigrator) AutoMigrate(values ...any) error {
	return ddl.Migrate(m.context(), m.fleet, func(ctx context.Context) error {
		m := m.on(m.db.WithContext(ctx))
		targets, err := m.targets(values, true)
		if err != nil {
			return err
		}
		for _, t := range targets {
			if t.sharded && !m.db.DryRun {
				if err := ddl.ShardEmpty(ctx, m.fleet, t.rule); err != nil {
					return err
				}
			}
		}
		marked := m.db.WithContext(context.WithValue(ctx, autoMigrating{}, true))
		if err := m.on(marked).Migrator.AutoMigrate(values...); err != nil || m.db.DryRun {
			return err
		}
		// GORM sees an index that is there, though it may be local or half built.
		for _, t := range slices.DeleteFunc(targets, func(t target) bool { return !t.sharded }) {
			if err := ddl.BuildIndexes(ddl.WithRule(ctx, t.rule), m.fleet, t.rule.Name); err != nil {
				return err
			}
			if err := ddl.MakeMutable(ctx, m.fleet, t.rule); err != nil {
				return err
			}
		}
		return ddl.Maintain(ctx, m.fleet)
	})
}

// MigrateColumnUnique keeps a sharded table's unique indexes that GORM did not name, which it would drop as redundant.
func (m fleetMigrator) MigrateColumnUnique(value any, field *gormschema.Field, column gorm.ColumnType) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	unique, _ := column.Unique()
	if t.sharded && unique && !field.Unique && !m.HasConstraint(value, m.db.NamingStrategy.UniqueName(t.stmt.Table, field.DBName)) {
		return nil
	}
	return m.Migrator.MigrateColumnUnique(value, field, column)
}

func (m fleetMigrator) CreateTable(values ...any) error {
	targets, err := m.targets(values, false)
	if err != nil {
		return err
	}
	for _, t := range targets {
		if err := m.createTable(t); err != nil {
			return err
		}
	}
	return nil
}

func (m fleetMigrator) createTable(t target) error {
	all := t.foreignKeys()
	kept := slices.DeleteFunc(slices.Clone(all), m.cannotHold)
	if !t.sharded && len(kept) == len(all) {
		return m.Migrator.CreateTable(t.value)
	}
	if err := m.checkUniques(t); err != nil {
		return err
	}
	for _, fk := range all {
		if m.cannotHold(fk) {
			m.warnLeftOut(fk)
		}
	}
	// GORM writes all of a table's foreign keys or none, so those that can hold are added afterwards.
	bare := m.ddl(t).Session(&gorm.Session{})
	bare.DisableForeignKeyConstraintWhenMigrating = true
	err := ddl.Together(bare.Statement.Context, func(ctx context.Context) error {
		return m.on(bare.WithContext(ctx)).Migrator.CreateTable(t.value)
	})
	if err != nil || len(kept) == 0 {
		return err
	}
	for _, fk := range kept {
		if err := m.Migrator.CreateConstraint(t.value, fk.Name); err != nil {
			return err
		}
	}
	// On SQLite that rebuilt the table, without its indexes.
	for _, index := range t.stmt.Schema.ParseIndexes() {
		if !m.db.DryRun && !m.Migrator.HasIndex(t.value, index.Name) {
			if err := m.Migrator.CreateIndex(t.value, index.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// cannotHold reports whether a foreign key leads to or from a sharded table.
func (m fleetMigrator) cannotHold(fk *gormschema.Constraint) bool {
	return slices.ContainsFunc([]*gormschema.Schema{fk.Schema, fk.ReferenceSchema}, func(s *gormschema.Schema) bool {
		t, _ := parseTags(s)
		_, ruled := m.fleet.Rule(s.Table)
		return ruled || t.sharded()
	})
}

// warnLeftOut tells of a foreign key that cannot hold, if the app relies on it to change rows.
func (m fleetMigrator) warnLeftOut(fk *gormschema.Constraint) {
	if fk.OnDelete+fk.OnUpdate != "" {
		m.db.Logger.Warn(m.context(), "gormplugin: the foreign key %s involves a sharded table and is left out, "+
			"with its ON DELETE and ON UPDATE; delete children with Select(…).Delete", fk.Name)
	}
}

func errForeignKey(table string, fk *gormschema.Constraint) error {
	return refusal.Schema.Errorf(table, "the foreign key %s involves a sharded table, whose rows lie in many tables; "+
		"check the reference in the application", fk.Name)
}

// checkUniques refuses before the table is made: on SQLite its indexes come later.
func (m migrator) checkUniques(t target) error {
	if !t.sharded || t.rule.LocalUnique || t.stmt.Schema == nil {
		return nil
	}
	for _, columns := range uniqueIndexes(t.stmt.Schema, t.rule.Address()) {
		var names []string
		for _, c := range columns {
			names = append(names, c.name)
		}
		if err := ddl.CheckIndex(m.dialector.plugin.fleet, t.rule, names); err != nil {
			return err
		}
	}
	return nil
}

func (m fleetMigrator) DropTable(values ...any) error {
	targets, err := m.targets(values, false)
	if err != nil {
		return err
	}
	for _, t := range slices.Backward(targets) {
		if t.sharded {
			err = m.ddl(t).Exec("DROP TABLE IF EXISTS ?", m.base().CurrentTable(t.stmt)).Error
		} else {
			err = m.Migrator.DropTable(t.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m fleetMigrator) RenameTable(from, to any) error {
	return m.alter(from, func(inner gorm.Migrator) error { return inner.RenameTable(from, to) })
}

func (m fleetMigrator) context() context.Context { return m.db.Statement.Context }

func (m fleetMigrator) on(db *gorm.DB) fleetMigrator {
	return m.dialector.migrator(db).(fleetMigrator)
}

// ddl returns the session in which to change a table.
func (m fleetMigrator) ddl(t target) *gorm.DB {
	if !t.sharded {
		return m.db
	}
	db := m.db.WithContext(ddl.WithRule(m.context(), t.rule))
	db.Statement.ConnPool = fanOut{db.Statement.ConnPool, m.fleet}
	return db
}

// fanOut sends DDL on a sharded table to all of its physical tables.
type fanOut struct {
	gorm.ConnPool
	fleet *fleet.Fleet
}

func (f fanOut) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	change, err := ddl.Read(ctx, f.fleet, query)
	if err != nil {
		return nil, err
	}
	if change != nil {
		settings, err := commit(ctx, f.ConnPool)
		if err != nil {
			return nil, err
		}
		return driver.RowsAffected(0), change.ApplyUnder(ctx, settings)
	}
	return f.ConnPool.ExecContext(ctx, query, args...)
}

// commit ends the transaction that a pool may be, before a sharded table is changed, and returns its connection's settings.
func commit(ctx context.Context, pool gorm.ConnPool) (settings []control.Setting, err error) {
	err = control.Do(ctx, pool, func(s control.Session) error {
		settings = s.Settings()
		return s.Commit(ctx)
	})
	return settings, err
}
