package gormplugin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"gorm.io/gorm"
	gormmigrator "gorm.io/gorm/migrator"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/control"
)

// migrator is the dialect's migrator, whose SQL the cluster's driver applies to every physical table.
// It adds what that SQL does not say: the rules in the tags, and which foreign keys cross databases.
type migrator struct {
	gorm.Migrator
	db *gorm.DB
	in *installation
	// typesIDs is set if the dialect's migrator takes its column types from idTypes.
	typesIDs bool
}

// autoMigrating marks the context of the steps of an AutoMigrate.
type autoMigrating struct{}

func (m migrator) context() context.Context { return m.db.Statement.Context }

// stock is the dialect's migrator under another context.
func (m migrator) stock(ctx context.Context) gorm.Migrator {
	return m.in.extend(m.db.WithContext(ctx)).Migrator
}

// base gives the helpers that every dialect's migrator shares.
func (m migrator) base() gormmigrator.Migrator {
	return gormmigrator.Migrator{Config: gormmigrator.Config{DB: m.db, Dialector: m.db.Dialector}}
}

// BuildIndexOptions is not part of gorm.Migrator, but GORM asserts it.
func (m migrator) BuildIndexOptions(options []schema.IndexOption, stmt *gorm.Statement) []any {
	return m.Migrator.(gormmigrator.BuildIndexOptionsInterface).BuildIndexOptions(options, stmt)
}

func (m migrator) AutoMigrate(values ...any) error {
	f := m.in.fleet
	if f == nil {
		targets, err := m.targets(values, true)
		if err != nil {
			return err
		}
		m.in.warnOfJSON(m.db, targets)
		return m.Migrator.AutoMigrate(values...)
	}
	ctx := m.context()
	if _, err := f.View.Reload(ctx); err != nil {
		return err
	}
	targets, err := m.targets(values, true)
	if err != nil {
		return err
	}
	m.in.warnOfJSON(m.db, targets)
	all := slices.Clone(targets)
	targets = slices.DeleteFunc(targets, func(t target) bool { return !t.sharded })
	if err := m.shardEmpty(ctx, targets); err != nil {
		return err
	}
	err = ddl.Migrate(ctx, f, func(ctx context.Context) error {
		return m.stock(context.WithValue(ddl.Leniently(ctx), autoMigrating{}, true)).AutoMigrate(values...)
	})
	if err != nil || m.db.DryRun {
		return err
	}
	// GORM sees an index that is there, though it may be local or half built.
	for _, t := range targets {
		if err := m.makeGlobal(ctx, t); err != nil {
			return err
		}
		if err := ddl.BuildIndexes(t.declare(ctx), f, t.rule.Name); err != nil {
			return err
		}
		if err := ddl.Redeclare(ctx, f, t.rule); err != nil {
			return err
		}
	}
	if err := m.completeKeys(all); err != nil {
		return err
	}
	return errors.Join(m.keepReferences(all), ddl.Maintain(ctx, f))
}

// shardEmpty lets GORM find the definition of an empty plain table in the sharded one, and so add to it.
func (m migrator) shardEmpty(ctx context.Context, targets []target) error {
	for _, t := range targets {
		if m.db.DryRun || m.in.fleet.View.Catalog().Table(t.rule.Name) != nil {
			continue
		}
		if err := commit(ctx, m.db); err != nil {
			return err
		}
		if err := ddl.ShardEmpty(ctx, m.in.fleet, t.rule); err != nil {
			return err
		}
	}
	return nil
}

// commit ends the transaction that db may be in, whose locks would block a change on other connections.
func commit(ctx context.Context, db *gorm.DB) error {
	return control.Do(ctx, db.Statement.ConnPool, func(s control.Session) error { return s.Commit(ctx) })
}

func (m migrator) CreateTable(values ...any) error {
	targets, err := m.targets(values, false)
	if err != nil {
		return err
	}
	for _, t := range targets {
		if err := m.createTable(t); err != nil {
			return err
		}
	}
	if m.context().Value(autoMigrating{}) != nil {
		return nil
	}
	if err := m.completeKeys(targets); err != nil {
		return err
	}
	return m.keepReferences(targets)
}

// mayChange stops an AutoMigrate that needs a lock before it sends a statement, whose failure GORM would log.
func (m migrator) mayChange() error {
	if m.db.DryRun {
		return nil
	}
	return ddl.MayChange(m.context())
}

func (m migrator) createTable(t target) error {
	if err := m.mayChange(); err != nil {
		return err
	}
	all := foreignKeys(m.db, t.stmt.Schema)
	postpones := !t.sharded && !m.db.DryRun && slices.ContainsFunc(all, m.in.awaitsParent)
	kept := slices.DeleteFunc(slices.Clone(all), m.in.crosses)
	if !t.sharded && len(kept) == len(all) {
		return m.Migrator.CreateTable(t.value)
	}
	// GORM writes all of a table's foreign keys or none. If one must wait for its parent, the server's own are added afterwards.
	err := ddl.Together(ddl.Leniently(t.declare(m.context())), func(ctx context.Context) error {
		bare := m.db.WithContext(ctx)
		bare.DisableForeignKeyConstraintWhenMigrating = bare.DisableForeignKeyConstraintWhenMigrating || postpones
		return m.in.extend(bare).Migrator.CreateTable(t.value)
	})
	if err != nil || !postpones {
		return err
	}
	for _, fk := range kept {
		if err := m.Migrator.CreateConstraint(t.value, fk.Name); err != nil {
			return err
		}
	}
	// On SQLite that rebuilt the table, without its indexes.
	for _, index := range t.stmt.Schema.ParseIndexes() {
		if !m.db.DryRun && !m.HasIndex(t.value, index.Name) {
			if err := m.Migrator.CreateIndex(t.value, index.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// DropTable keeps to the caller's connection for a sharded table, since MySQL's migrator would wait for its transaction.
func (m migrator) DropTable(values ...any) error {
	targets, err := m.targets(values, false)
	if err != nil {
		return err
	}
	for _, t := range slices.Backward(targets) {
		if t.sharded {
			err = m.db.WithContext(ddl.Leniently(t.declare(m.context()))).Exec("DROP TABLE IF EXISTS ?", m.base().CurrentTable(t.stmt)).Error
		} else {
			err = m.stock(ddl.Leniently(m.context())).DropTable(t.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// HasTable does not take a plain table for the sharded one that is yet to be made. AutoMigrate asks it first of each table.
func (m migrator) HasTable(value any) bool {
	t, err := m.target(value)
	if err == nil {
		ddl.Visit(m.context(), t.stmt.Table)
	}
	if err != nil || !t.sharded {
		return m.Migrator.HasTable(value)
	}
	_, _, err = m.in.fleet.View.Table(m.context(), t.rule.Name)
	return err == nil
}

// ColumnTypes asks one physical table, since GORM reads a row for it.
func (m migrator) ColumnTypes(value any) ([]gorm.ColumnType, error) {
	t, err := m.target(value)
	if err != nil {
		return nil, err
	} else if !t.sharded {
		return m.Migrator.ColumnTypes(value)
	}
	var columns []gorm.ColumnType
	home := m.in.fleet.Databases[catalog.Home].Admin
	err = ddl.OnSample(m.context(), m.in.fleet, t.rule.Name, func(_ *catalog.Table, sample string) (err error) {
		direct := m.db.Session(&gorm.Session{NewDB: true, Context: m.context()})
		direct.DryRun, direct.ConnPool, direct.Statement.ConnPool = false, home, home
		columns, err = direct.Migrator().ColumnTypes(sample)
		return err
	})
	return columns, err
}

// MigrateColumnUnique keeps a sharded table's unique indexes that GORM did not name, which it would drop as redundant.
func (m migrator) MigrateColumnUnique(value any, field *schema.Field, column gorm.ColumnType) error {
	t, err := m.target(value)
	if err != nil {
		return err
	}
	if unique, _ := column.Unique(); t.sharded && unique && !field.Unique {
		asking, _ := m.base().GetQueryAndExecTx()
		if !asking.Migrator().HasConstraint(value, m.db.NamingStrategy.UniqueName(t.stmt.Table, field.DBName)) {
			return nil
		}
	}
	return m.Migrator.MigrateColumnUnique(value, field, column)
}

func (m migrator) AddColumn(value any, field string) error {
	return m.alter(value, field, gorm.Migrator.AddColumn)
}

func (m migrator) CreateIndex(value any, name string) error {
	return m.alter(value, name, gorm.Migrator.CreateIndex)
}

func (m migrator) AlterColumn(value any, field string) error {
	return m.rebuild(value, field, gorm.Migrator.AlterColumn)
}

// step is a method of a migrator that changes a named part of a table.
type step func(m gorm.Migrator, value any, name string) error

// alter takes a step under the rule of the value's tags.
func (m migrator) alter(value any, name string, change step) error {
	t, err := m.target(value)
	if err = cmp.Or(err, m.mayChange()); err != nil {
		return err
	}
	return change(m.stock(t.declare(m.context())), value, name)
}

// rebuild is alter for the steps that SQLite's migrator takes by copying the table.
func (m migrator) rebuild(value any, name string, change step) error {
	if t, _ := m.target(value); t.sharded && m.db.DryRun && m.in.fleet.Dialect.SQLite {
		return refusal.Statement.Errorf(t.rule.Name, "on SQLite this change copies each physical table, which a dry run cannot show; "+
			"run it on a copy of the files")
	}
	return m.alter(value, name, m.detached(change))
}
