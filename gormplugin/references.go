package gormplugin

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"
)

// beforeUpdate guards the associations that an update saves.
func (p *plugin) beforeUpdate(db *gorm.DB) {
	if db.Error == nil {
		_ = db.AddError(p.checkReferences(db.Statement.Schema))
	}
}

// checkReferences refuses a struct with an association whose foreign key has no room
// for the ID that GORM would copy into it. GORM cuts the number and goes on.
func (p *plugin) checkReferences(s *schema.Schema) error {
	if s == nil {
		return nil
	}
	for _, ref := range p.narrowReferences(s) {
		if id, isID := p.address(ref.PrimaryKey.Schema); isID && id == ref.PrimaryKey {
			return fieldError(ref.ForeignKey, fmt.Errorf("it refers to %s, but %w", ref.PrimaryKey.Schema.Name, errNoRoom(ref.ForeignKey)))
		}
	}
	return nil
}

func (p *plugin) narrowReferences(s *schema.Schema) (narrow []*schema.Reference) {
	if cached, ok := p.narrow.Load(s); ok {
		return cached.([]*schema.Reference)
	}
	r := &s.Relationships
	for _, rel := range slices.Concat(r.HasOne, r.HasMany, r.BelongsTo, r.Many2Many) {
		for _, ref := range rel.References {
			if ref.PrimaryKey != nil && isNarrow(ref.ForeignKey.IndirectFieldType) {
				narrow = append(narrow, ref)
			}
		}
	}
	p.narrow.Store(s, narrow)
	return narrow
}

// isNarrow reports a number of fewer than 64 bits, also within a type such as sql.NullInt32.
func isNarrow(t reflect.Type) bool {
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return t.Bits() < 64
	case t.Kind() == reflect.Struct && t.NumField() > 0 && reflect.PointerTo(t).Implements(reflect.TypeFor[sql.Scanner]()):
		return isNarrow(t.Field(0).Type)
	default:
		return zero.CanFloat()
	}
}

// address returns the field whose value names a row's table, by the tags or the table's rule, and whether it is an ID.
func (p *plugin) address(s *schema.Schema) (_ *schema.Field, isID bool) {
	t, _ := parseTags(s)
	if t.id != nil || p.fleet == nil {
		return t.id, true
	} else if t.address() != nil {
		return t.address(), false
	}
	rule, _ := p.fleet.View.Rule(s.Table)
	return newColumn(s, rule.Address()).field, !rule.NoID
}
