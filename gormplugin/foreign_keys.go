package gormplugin

import (
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/sql/refusal"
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
	return all
}

// cannotHold reports whether a foreign key leads to or from a sharded table.
func (p *plugin) cannotHold(fk *schema.Constraint) bool {
	return p.fleet != nil && slices.ContainsFunc([]*schema.Schema{fk.Schema, fk.ReferenceSchema}, p.shards)
}

// shards reports whether a struct's table is sharded, by its tags or by a rule.
func (p *plugin) shards(s *schema.Schema) bool {
	t, _ := parseTags(s)
	_, ruled := p.fleet.View.Rule(s.Table)
	return ruled || t.sharded()
}

// warnLeftOut tells of a foreign key that cannot hold, if the app relies on it to change rows.
func warnLeftOut(db *gorm.DB, fk *schema.Constraint) {
	if fk.OnDelete+fk.OnUpdate != "" {
		db.Logger.Warn(db.Statement.Context, "gormplugin: the foreign key %s involves a sharded table and is left out, "+
			"with its ON DELETE and ON UPDATE; delete children with Select(…).Delete", fk.Name)
	}
}

func errForeignKey(fk *schema.Constraint) error {
	return refusal.Schema.Errorf(fk.Schema.Table, "the foreign key %s involves a sharded table, whose rows lie in many tables; "+
		"check the reference in the application", fk.Name)
}
