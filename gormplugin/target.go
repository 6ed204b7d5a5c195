package gormplugin

import (
	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
)

// target is the table that an argument of the migrator, a model or a name, stands for.
type target struct {
	value   any
	stmt    *gorm.Statement
	sharded bool
	rule    catalog.Rule
}

func (m migrator) target(value any) (t target, err error) {
	t.value = value
	if err := m.base().RunWithValue(value, func(stmt *gorm.Statement) error { t.stmt = stmt; return nil }); err != nil {
		return t, err
	}
	return m.withRule(t)
}

// withRule fills in whether and how the table of t's statement is sharded.
func (m migrator) withRule(t target) (_ target, err error) {
	p := m.dialector.plugin
	var tagged *model
	if t.stmt.Schema != nil {
		if tagged = p.tagged(t.stmt); tagged != nil && tagged.err != nil {
			return t, tagged.err
		}
	}
	if p.fleet == nil {
		return t, nil
	}
	t.rule, t.sharded = p.fleet.Rule(t.stmt.Table)
	switch {
	case tagged == nil:
	case tagged.unsharded && t.sharded:
		return t, errSharded(tagged, t.stmt.Table)
	case !tagged.unsharded:
		if t.sharded {
			err = checkAgrees(tagged, t.rule)
		}
		t.sharded, t.rule = true, tagged.rule.WithMutable(t.rule)
		t.rule.Name = t.stmt.Table
	}
	return t, err
}

// targets orders tables as GORM does, those referred to first, and with related
// adds the ones that AutoMigrate brings in through relations.
func (m migrator) targets(values []any, related bool) ([]target, error) {
	// ReorderModels panics on a value that is no model.
	for _, value := range values {
		if _, err := m.target(value); err != nil {
			return nil, err
		}
	}
	var all []target
	for _, value := range m.base().ReorderModels(values, related) {
		t, err := m.target(value)
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

// column is the name of a column that may be given by its field's name.
func (t target) column(name string) string {
	if t.stmt.Schema != nil {
		if f := t.stmt.Schema.LookUpField(name); f != nil {
			return f.DBName
		}
	}
	return name
}

// index is the name of an index that may be given by the name of a field in it.
func (t target) index(name string) string {
	if index := t.stmt.Schema.LookIndex(name); index != nil {
		return index.Name
	}
	return name
}

// foreignKeys are those that GORM would put in the table's CREATE TABLE.
func (t target) foreignKeys() []*schema.Constraint {
	if t.stmt.Schema == nil || t.stmt.DisableForeignKeyConstraintWhenMigrating || t.stmt.IgnoreRelationshipsWhenMigrating {
		return nil
	}
	var all []*schema.Constraint
	for _, rel := range t.stmt.Schema.Relationships.Relations {
		if fk := rel.ParseConstraint(); fk != nil && fk.Schema == t.stmt.Schema && !rel.Field.IgnoreMigration {
			all = append(all, fk)
		}
	}
	return all
}
