package gormplugin

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/internal/catalog"
)

// model is all that Create needs to know of a struct, worked out once.
type model struct {
	name            string
	id, key, parent column
	rule            catalog.Rule
	unsharded       bool
	err             error

	// uniques are the columns of each unique index that the struct declares beside its ID.
	uniques [][]column
	// generated are the fields that the database gives a default to.
	generated []*schema.Field
	// insert stands in for the struct's schema during the INSERT; see insertSchema.
	// insertBlind does too, and asks for nothing back.
	insert, insertBlind *schema.Schema
	agreed              atomic.Pointer[agreement]
}

// agreement is the table that a model's tags were last found to agree with.
type agreement struct {
	catalog *catalog.Catalog
	table   *catalog.Table
}

// untagged identifies a struct without tags, or no struct, on a sharded table.
type untagged struct {
	schema *schema.Schema
	rule   catalog.Rule
}

// model returns the model of a statement, or nil if the plugin has no ID to give it.
func (p *plugin) model(stmt *gorm.Statement) (*model, error) {
	var m *model
	if stmt.Schema != nil {
		m = p.tagged(stmt)
	}
	if m == nil && p.fleet != nil {
		// Left alone, GORM would count up from LastInsertId to guess the IDs of a batch.
		if rule, ok := p.fleet.View.Rule(stmt.Table); ok {
			m = p.ruled(stmt, rule)
		}
	}
	if m == nil {
		return nil, nil
	}
	return m, m.err
}

// unshardedSince identifies a struct whose tags still shard a table that has been made plain.
type unshardedSince struct{ schema *schema.Schema }

// tagged returns the model that a struct's tags declare, or nil. On a table that has been made plain it has the option unsharded.
func (p *plugin) tagged(stmt *gorm.Statement) *model {
	m := p.asTagged(stmt)
	if m == nil || m.err != nil || m.unsharded || p.fleet == nil || !p.fleet.View.Catalog().Unsharded(stmt.Table) {
		return m
	}
	if cached, ok := p.models.Load(unshardedSince{stmt.Schema}); ok {
		return cached.(*model)
	}
	m = newModel(stmt, m.rule)
	m.unsharded = true
	p.models.Store(unshardedSince{stmt.Schema}, m)
	return m
}

func (p *plugin) asTagged(stmt *gorm.Statement) *model {
	if cached, ok := p.models.Load(stmt.Schema); ok {
		return cached.(*model)
	}
	var m *model
	if t, err := parseTags(stmt.Schema); err != nil {
		m = &model{err: err}
	} else if t.id != nil || t.sharded() && p.fleet != nil {
		m = newModel(stmt, t.rule(stmt.Schema.Table))
		m.unsharded = t.unsharded
	}
	p.models.Store(stmt.Schema, m)
	return m
}

func (p *plugin) ruled(stmt *gorm.Statement, rule catalog.Rule) *model {
	key := untagged{stmt.Schema, rule}
	if cached, ok := p.models.Load(key); ok {
		return cached.(*model)
	}
	m := newModel(stmt, rule)
	if m.insert == nil && m.err == nil && (stmt.Schema != nil || rule.NoID) {
		m = nil // The driver gives any ID, and the struct has no place for it.
	} else if f := m.id.field; f != nil && !holdsID(f) {
		m.err = fieldError(f, errNoRoom(f))
	}
	p.models.Store(key, m)
	return m
}

func newModel(stmt *gorm.Statement, rule catalog.Rule) *model {
	s := stmt.Schema
	m := &model{name: rule.Name, rule: rule, id: newColumn(s, rule.ID), key: newColumn(s, rule.Key), parent: newColumn(s, rule.Parent)}
	address := newColumn(s, rule.Address())
	if address.field == nil {
		return m
	}
	m.name = s.Name
	m.insert, m.err = insertSchema(stmt, address.name)
	if m.err != nil || rule.NoID {
		return m
	}
	for _, f := range m.insert.FieldsWithDefaultDBValue {
		if f.Readable {
			m.generated = append(m.generated, f)
		}
	}
	if len(m.generated) > 0 {
		m.insertBlind, m.err = insertSchema(stmt, m.id.name)
		if m.err != nil {
			return m
		}
		for _, f := range m.insertBlind.FieldsWithDefaultDBValue {
			f.Readable = false
		}
	}
	m.uniques = uniqueIndexes(m.insert, m.id.name)
	return m
}

// insertSchema parses the struct anew, into a schema whose address is an ordinary
// column. GORM takes an integer primary key for auto-increment, and would
// overwrite IDs from LastInsertId or RETURNING. Its own schema is shared among
// goroutines, and so cannot be changed.
func insertSchema(stmt *gorm.Statement, id string) (*schema.Schema, error) {
	s, err := schema.Parse(reflect.New(stmt.Schema.ModelType).Interface(), &sync.Map{}, stmt.NamingStrategy)
	if err != nil {
		return nil, fmt.Errorf("gormplugin: %s: %w", stmt.Schema.Name, err)
	}
	f := s.FieldsByDBName[id]
	f.AutoIncrement, f.HasDefaultValue = false, false
	s.FieldsWithDefaultDBValue = slices.DeleteFunc(s.FieldsWithDefaultDBValue, func(other *schema.Field) bool { return other.DBName == id })
	return s, nil
}

// uniqueIndexes leaves out those with the ID in them, which a new ID cannot violate.
func uniqueIndexes(s *schema.Schema, id string) [][]column {
	var all [][]column
	for _, f := range s.Fields {
		if f.Unique && f.DBName != "" {
			all = append(all, []column{newColumn(s, f.DBName)})
		}
	}
	for _, index := range s.ParseIndexes() {
		if index.Class != "UNIQUE" {
			continue
		}
		var columns []column
		for _, f := range index.Fields {
			columns = append(columns, newColumn(s, f.DBName))
		}
		all = append(all, columns)
	}
	return slices.DeleteFunc(all, func(columns []column) bool { return hasColumn(columns, id) })
}
