package gormplugin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// foreignKeys are those that GORM would put in a struct's CREATE TABLE.
func foreignKeys(db *gorm.DB, s *schema.Schema) (all []*schema.Constraint) {
	if s == nil || db.DisableForeignKeyConstraintWhenMigrating || db.IgnoreRelationshipsWhenMigrating {
		return nil
	}
	for _, rel := range s.Relationships.Relations {
		if fk := rel.ParseConstraint(); fk != nil && fk.Schema == s && !rel.Field.IgnoreMigration {
			all = append(all, fk)
		}
	}
	slices.SortFunc(all, func(a, b *schema.Constraint) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// crosses reports whether a foreign key leads to or from a sharded table, so that the catalog has it and no server does.
func (p *plugin) crosses(fk *schema.Constraint) bool {
	return p.fleet != nil && slices.ContainsFunc([]*schema.Schema{fk.Schema, fk.ReferenceSchema}, p.shards)
}

// shards reports whether a struct's table is sharded, by its tags or by a rule.
func (p *plugin) shards(s *schema.Schema) bool {
	t, _ := parseTags(s)
	_, ruled := p.fleet.View.Rule(s.Table)
	return ruled || t.sharded() && !p.fleet.View.Catalog().Unsharded(s.Table)
}

// awaitsParent reports whether a key leads to a sharded table that is yet to be made, which a server would take for a plain one.
func (p *plugin) awaitsParent(fk *schema.Constraint) bool {
	return p.crosses(fk) && fk.ReferenceSchema.Table != fk.Schema.Table && p.shards(fk.ReferenceSchema) &&
		p.fleet.View.Catalog().Table(fk.ReferenceSchema.Table) == nil
}

// keyOf is a constraint of a table as the catalog has it.
func keyOf(table string, fk *schema.Constraint) catalog.ForeignKey {
	action := func(tag string) catalog.Action {
		return catalog.Action(strings.Join(strings.Fields(strings.ToUpper(tag)), " "))
	}
	key := catalog.ForeignKey{
		Name: fk.Name, Table: table, Parent: fk.ReferenceSchema.Table, OnDelete: action(fk.OnDelete), OnUpdate: action(fk.OnUpdate),
	}
	for i, field := range fk.ForeignKeys {
		key.Columns, key.References = append(key.Columns, field.DBName), append(key.References, fk.References[i].DBName)
	}
	return key
}

// crossing returns the named constraint of a model, if it is a foreign key that crosses databases.
func (m migrator) crossing(value any, name string) (key catalog.ForeignKey, ok bool) {
	t, err := m.target(value)
	if err != nil || m.in.fleet == nil {
		return key, false
	}
	constraint, table := m.base().GuessConstraintInterfaceAndTable(t.stmt, name)
	if fk, ok := constraint.(*schema.Constraint); ok && m.in.crosses(fk) {
		return keyOf(table, fk), true
	}
	key = catalog.ForeignKey{Name: name, Table: table}
	return key, constraint == nil && m.in.lists(key)
}

// lists reports whether the catalog has a key.
func (p *plugin) lists(key catalog.ForeignKey) bool {
	return slices.ContainsFunc(p.fleet.View.Catalog().KeysFrom(key.Table), key.Same)
}

func (m migrator) HasConstraint(value any, name string) bool {
	key, crosses := m.crossing(value, name)
	if !crosses {
		return m.Migrator.HasConstraint(value, name)
	}
	if m.context().Value(autoMigrating{}) == nil { // which has just read the catalog
		if _, err := m.in.fleet.View.Reload(m.context()); err != nil {
			return false
		}
	}
	return m.in.lists(key)
}

func (m migrator) CreateConstraint(value any, name string) error {
	key, crosses := m.crossing(value, name)
	switch {
	case !crosses || key.Parent == "":
		return m.rebuild(value, name, gorm.Migrator.CreateConstraint)
	case m.context().Value(autoMigrating{}) != nil && !m.db.DryRun:
		return nil // completeKeys adds it, once every table has its columns and indexes
	}
	return m.alterKeys(m.context(), key.Table, "ADD "+key.Clause())
}

func (m migrator) DropConstraint(value any, name string) error {
	key, crosses := m.crossing(value, name)
	switch {
	case !crosses:
		return m.rebuild(value, name, gorm.Migrator.DropConstraint)
	case !m.HasConstraint(value, name):
		return nil // an earlier release has left it out
	}
	return m.dropKey(key)
}

func (m migrator) dropKey(key catalog.ForeignKey) error {
	return m.alterKeys(m.context(), key.Table, "DROP FOREIGN KEY "+sqltext.Quote(key.Name))
}

// alterKeys sends MySQL's form, which the cluster takes on SQLite too.
func (m migrator) alterKeys(ctx context.Context, table, clause string) error {
	return m.db.Session(&gorm.Session{NewDB: true, Context: ctx}).Exec("ALTER TABLE " + sqltext.Quote(table) + " " + clause).Error
}

// DropColumn drops the column's keys first on SQLite, whose migrator would leave them behind in its copy of the table.
func (m migrator) DropColumn(value any, field string) error {
	if t, err := m.target(value); err == nil && m.in.fleet != nil && m.in.fleet.Dialect.SQLite {
		column := field
		if t.stmt.Schema != nil && t.stmt.Schema.LookUpField(field) != nil {
			column = t.stmt.Schema.LookUpField(field).DBName
		}
		for _, key := range m.in.fleet.View.Catalog().KeysTo(t.stmt.Table) {
			if slices.Contains(key.References, column) {
				return m.in.fleet.Dialect.KeyFault(dialect.DropsReference, column, key.Name, key.Table)
			}
		}
		for _, key := range m.in.fleet.View.Catalog().KeysFrom(t.stmt.Table) {
			if slices.Contains(key.Columns, column) {
				if err := m.dropKey(key); err != nil {
					return err
				}
			}
		}
	}
	return m.rebuild(value, field, gorm.Migrator.DropColumn)
}

// completeKeys adds the crossing keys that some tables lack: those that an earlier release has left out, and those to a later table.
func (m migrator) completeKeys(targets []target) error {
	for _, t := range targets {
		for _, fk := range foreignKeys(m.db, t.stmt.Schema) {
			if m.in.crosses(fk) && !m.db.DryRun {
				if err := m.completeKey(keyOf(t.stmt.Table, fk)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// completeKey adds a key for new writes. Neither orphans nor a key that cannot be enforced keep an app from starting.
func (m migrator) completeKey(key catalog.ForeignKey) error {
	ctx := m.context()
	if m.in.lists(key) {
		return nil
	}
	fault, err := ddl.Enforceable(ctx, m.in.fleet, key)
	if fault == nil && m.in.fleet.View.Catalog().Split != nil {
		fault = errors.New("it would have to wait for the split that is running; migrate again after that")
	}
	if fault == nil && err == nil {
		if err = m.alterKeys(ddl.Leniently(ctx), key.Table, "ADD "+key.Clause()); dialect.IsDenied(err) {
			fault, err = err, nil
		}
	}
	if fault != nil {
		m.db.Logger.Warn(ctx, "gormplugin: the foreign key %s of %s is left out, and not enforced: %v", key.Name, key.Table, fault)
	}
	return err
}

// keepKeys has the catalog's keys outlast SQLite's migrator, which drops a table at home for a changed copy of it.
func (in *installation) keepKeys(db *gorm.DB) {
	text := db.Statement.SQL.String()
	if table, copied := in.copying.Load(db.Config); copied && text == "DROP TABLE "+sqltext.Quote(table.(string)) {
		in.copying.Delete(db.Config)
		db.Statement.Context = ddl.KeepKeys(db.Statement.Context)
	} else if names := gormDDL.FindStringSubmatch(text); names != nil && strings.HasPrefix(text, "CREATE TABLE") {
		table, copies := strings.CutSuffix(names[2], copySuffix)
		if cat := in.fleet.View.Catalog(); copies && cat.HasKeys(table) && cat.Table(table) == nil {
			in.copying.Store(db.Config, table)
		}
	}
}
