package gormplugin

import (
	"context"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	gormschema "gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

func (m fleetMigrator) AddColumn(value any, field string) error {
	return m.alter(value, func(inner gorm.Migrator) error { return inner.AddColumn(value, field) })
}

func (m fleetMigrator) RenameColumn(value any, from, to string) error {
	return m.alter(value, func(inner gorm.Migrator) error { return inner.RenameColumn(value, from, to) })
}

func (m fleetMigrator) CreateIndex(value any, name string) error {
	return m.alter(value, func(inner gorm.Migrator) error { return inner.CreateIndex(value, name) })
}

func (m fleetMigrator) DropIndex(value any, name string) error {
	return m.alter(value, func(inner gorm.Migrator) error { return inner.DropIndex(value, name) })
}

func (m fleetMigrator) AlterColumn(value any, field string) error {
	return m.rebuild(value, func(inner gorm.Migrator) error { return inner.AlterColumn(value, field) })
}

func (m fleetMigrator) DropColumn(value any, field string) error {
	return m.rebuild(value, func(inner gorm.Migrator) error { return inner.DropColumn(value, field) })
}

func (m fleetMigrator) CreateConstraint(value any, name string) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	switch constraint, _ := m.base().GuessConstraintInterfaceAndTable(t.stmt, name); constraint := constraint.(type) {
	case *gormschema.Constraint:
		if !m.cannotHold(constraint) {
			return m.Migrator.CreateConstraint(value, name)
		}
		if m.context().Value(autoMigrating{}) != nil {
			m.warnLeftOut(constraint)
			return nil
		}
		return errForeignKey(t.stmt.Table, constraint)
	case *gormschema.UniqueConstraint:
		if err := m.checkUniques(t); err != nil {
			return err
		}
	}
	return m.rebuild(value, func(inner gorm.Migrator) error { return inner.CreateConstraint(value, name) })
}

func (m fleetMigrator) DropConstraint(value any, name string) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	constraint, _ := m.base().GuessConstraintInterfaceAndTable(t.stmt, name)
	if fk, ok := constraint.(*gormschema.Constraint); ok && m.cannotHold(fk) && !m.HasConstraint(value, name) {
		return nil // It was left out.
	}
	return m.rebuild(value, func(inner gorm.Migrator) error { return inner.DropConstraint(value, name) })
}

func (m fleetMigrator) RenameIndex(value any, from, to string) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	if !t.sharded || !m.fleet.Dialect.SQLite {
		return m.alter(value, func(inner gorm.Migrator) error { return inner.RenameIndex(value, from, to) })
	}
	// SQLite's migrator remakes the index from its stored SQL, which names a physical table.
	return m.rewrite(t, func(tx *gorm.DB, table string) error {
		return tx.Migrator().RenameIndex(table, ddl.IndexName(m.fleet, t.rule, table, from),
			ddl.IndexName(m.fleet, t.rule, table, to))
	})
}

// alter runs a change that the dialect's migrator makes with DDL alone.
func (m fleetMigrator) alter(value any, change func(inner gorm.Migrator) error) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	return change(m.on(m.ddl(t)).Migrator)
}

// rebuild runs a change for which SQLite's migrator copies the table. Each
// physical table takes the logical name meanwhile, so that GORM derives the
// same names from the model as it did at first.
func (m fleetMigrator) rebuild(value any, change func(inner gorm.Migrator) error) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	if !t.sharded || !m.fleet.Dialect.SQLite {
		return m.alter(value, change)
	}
	return m.rewrite(t, func(tx *gorm.DB, table string) error {
		const rename = "ALTER TABLE ? RENAME TO ?"
		physical, logical := clause.Table{Name: table}, clause.Table{Name: t.stmt.Table}
		if err := tx.Exec(rename, physical, logical).Error; err != nil {
			return err
		}
		if err := change(m.dialector.innerMigrator(tx)); err != nil {
			return err
		}
		return tx.Exec(rename, logical, physical).Error
	})
}

// rewrite changes each physical table in a transaction of its own.
func (m fleetMigrator) rewrite(t target, change func(tx *gorm.DB, table string) error) error {
	if m.db.DryRun {
		return refusal.Statement.Errorf(t.rule.Name, "on SQLite this change copies each physical table, which a dry run cannot show; "+
			"run it on a copy of the files")
	}
	if _, err := commit(m.context(), m.db.Statement.ConnPool); err != nil {
		return err
	}
	return ddl.Rewrite(m.context(), m.fleet, t.rule.Name, func(ctx context.Context, d *fleet.Database, table string) error {
		return m.direct(ctx, d).Transaction(func(tx *gorm.DB) error { return change(tx, table) })
	})
}

// pastRouter marks the context of a direct session.
type pastRouter struct{}

// direct is a session on one database, past the router and the plugin's migrator.
func (m fleetMigrator) direct(ctx context.Context, d *fleet.Database) *gorm.DB {
	db := m.db.WithContext(context.WithValue(ctx, pastRouter{}, true))
	db.ConnPool, db.Statement.ConnPool = d.Admin, d.Admin
	return db
}
