package gormplugin

import (
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/txn/control"
)

// creation follows one Create through the plugin's three callbacks.
type creation struct {
	plugin *plugin
	stmt   *gorm.Statement
	model  *model
	rows   batch

	// minted holds, by row, the ID that the plugin gave it, or zero.
	minted []idgen.ID
	one    [1]idgen.ID // minted's storage for one row
	// key and parent are the model's, unless Select or Omit leaves them out.
	key, parent column

	// schema and selects are the statement's own, put back after the INSERT.
	schema  *schema.Schema
	selects []string
	// generated is the INSERT's context, if the plugin gave any row its ID.
	generated control.Generated
}

// Build lets a creation ride among the statement's clauses. That is cheaper than
// its Settings, which the statements of associations would also inherit.
func (*creation) Build(clause.Builder) {}

func creationOf(stmt *gorm.Statement) *creation {
	if c, ok := stmt.Clauses[pluginName].Expression.(*creation); ok && c.stmt == stmt {
		return c
	}
	return nil
}

// beforeHooks fills the IDs, so that BeforeSave and BeforeCreate see them.
func (p *plugin) beforeHooks(db *gorm.DB) {
	if db.Error == nil {
		_ = db.AddError(p.begin(db.Statement))
	}
}

func (p *plugin) begin(stmt *gorm.Statement) error {
	m, err := p.model(stmt)
	if err == nil {
		err = p.checkReferences(stmt.Schema)
	}
	if m == nil || err != nil {
		return err
	}
	if m.rule.NoID {
		// The driver places the rows, so GORM need only be kept from numbering them.
		stmt.Clauses[pluginName] = clause.Clause{Expression: &creation{plugin: p, stmt: stmt, model: m, schema: stmt.Schema}}
		_, _, err = p.table(stmt, m)
		return err
	}
	rows, err := newBatch(stmt)
	if err != nil {
		return err
	}
	c := &creation{plugin: p, stmt: stmt, model: m, rows: rows, schema: stmt.Schema, selects: stmt.Selects}
	c.minted = c.one[:]
	if rows.len() != 1 {
		c.minted = make([]idgen.ID, rows.len())
	}
	stmt.Clauses[pluginName] = clause.Clause{Expression: c}
	if err := c.checkColumns(); err != nil {
		return err
	}
	return c.fill(false)
}

// beforeInsert settles the IDs, now that hooks and belongs-to associations have
// had their say, and keeps GORM from touching them.
func beforeInsert(db *gorm.DB) {
	c := creationOf(db.Statement)
	if c == nil || db.Error != nil {
		return
	}
	stmt := c.stmt
	c.selects = stmt.Selects
	if c.model.rule.NoID {
		stmt.Schema = c.model.insert
		return
	}
	if db.AddError(c.checkColumns()) != nil {
		return
	}
	if len(stmt.Selects) > 0 {
		stmt.Selects = append(slices.Clip(stmt.Selects), c.model.id.name)
	}
	defer c.announceIDs()
	if c.schema == nil {
		return
	}
	if (c.hooked() || len(c.schema.Relationships.BelongsTo) > 0) && db.AddError(c.fill(true)) != nil {
		return
	}
	stmt.Schema = c.model.insert
	if c.returnsOutOfStep() {
		stmt.Schema = c.model.insertBlind
	}
}

// announceIDs tells the driver that the IDs are generated, for the sake of LAST_INSERT_ID().
func (c *creation) announceIDs() {
	if c.plugin.fleet == nil || !slices.ContainsFunc(c.minted, func(id idgen.ID) bool { return id != 0 }) {
		return
	}
	c.generated = control.Generated{Context: c.stmt.Context, Active: true}
	c.generated.All = !slices.Contains(c.minted, 0)
	if _, upsert := c.conflict(); !upsert && len(c.minted) == 1 && c.hasMinted(0) {
		c.generated.ID = int64(c.minted[0])
	}
	c.stmt.Context = &c.generated
}

// afterInsert makes each struct's ID the ID of its row, before associations copy it.
func afterInsert(db *gorm.DB) {
	c := creationOf(db.Statement)
	if c == nil {
		return
	}
	stmt := c.stmt
	blind := stmt.Schema != nil && stmt.Schema == c.model.insertBlind
	stmt.Schema, stmt.Selects = c.schema, c.selects
	delete(stmt.Clauses, pluginName)
	if c.model.rule.NoID {
		return
	}
	c.generated.Active = false
	if stmt.Context == &c.generated {
		stmt.Context = c.generated.Context
	}
	if db.Error == nil && !db.DryRun && c.mayHaveMissed() {
		_ = db.AddError(c.reconcile())
	}
	if db.Error == nil && !db.DryRun && blind {
		_ = db.AddError(c.loadGenerated())
	}
	if db.Error != nil {
		c.takeBack()
	} else if c.schema == nil {
		// GORM guesses "@id" by counting from LastInsertId.
		for _, entries := range c.rows.maps {
			id, _ := row{entries: entries}.id(stmt.Context, c.model.id)
			entries["@id"] = int64(id)
		}
	}
}

func (c *creation) hooked() bool {
	return c.schema != nil && !c.stmt.SkipHooks && (c.schema.BeforeSave || c.schema.BeforeCreate)
}

// checkColumns applies Select and Omit.
func (c *creation) checkColumns() error {
	m, stmt := c.model, c.stmt
	c.key, c.parent = m.key, m.parent
	if len(stmt.Selects) == 0 && len(stmt.Omits) == 0 {
		return nil
	}
	chosen, restricted := stmt.SelectAndOmitColumns(true, false)
	if written, named := chosen[m.id.name]; named && !written {
		return fmt.Errorf("gormplugin: %s: Omit leaves out the ID, which the database does not generate; "+
			"set it to zero to be given a new one", m.describe(m.id))
	}
	for _, col := range []*column{&c.key, &c.parent} {
		if written, named := chosen[col.name]; !written && (named || restricted) {
			*col = column{}
		}
	}
	return nil
}

// takeBack leaves the rows of a failed INSERT without IDs, as auto-increment
// does, so that they can be tried again with other keys.
func (c *creation) takeBack() {
	for i := range min(len(c.minted), c.rows.len()) {
		if r := c.rows.row(i); c.hasMinted(i) {
			r.setID(c.stmt.Context, c.model.id, 0)
		}
	}
}

// hasMinted reports whether a row still has the ID that the plugin gave it.
func (c *creation) hasMinted(i int) bool {
	if i >= len(c.minted) || c.minted[i] == 0 {
		return false
	}
	id, _ := c.rows.row(i).id(c.stmt.Context, c.model.id)
	return id == c.minted[i]
}

// describe names a column as the user wrote it.
func (m *model) describe(c column) string {
	if c.field != nil {
		return m.name + "." + c.field.Name
	}
	return m.name + "." + c.name
}
