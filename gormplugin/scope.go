package gormplugin

import (
	"errors"
	"fmt"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// CreatedBetween is a scope for the rows whose IDs were made from one time up
// to, but not including, another, widened to whole ticks. It is a range of the
// primary key, so it needs no index, and on a cluster it reads only the periods
// that overlap it. A condition on a created_at column reads them all.
//
// An ID's time can be up to 90 s after its row's, if home had just restarted or failed over.
// The IDs of adopted rows hold no time, so a range that starts before a table's adoption is refused.
func CreatedBetween(from, to time.Time) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.Where(createdBetween{from, to}) }
}

// createdBetween finds its column when it is built, since scopes run before GORM knows the model.
type createdBetween struct{ from, to time.Time }

func (b createdBetween) Build(builder clause.Builder) {
	condition, err := b.condition(builder.(*gorm.Statement))
	if err != nil {
		_ = builder.AddError(fmt.Errorf("gormplugin: CreatedBetween: %w", err))
		return
	}
	condition.Build(builder)
}

func (b createdBetween) condition(stmt *gorm.Statement) (clause.Expression, error) {
	p, ok := stmt.Plugins[pluginName].(*plugin)
	if !ok {
		return nil, errors.New("the plugin is not installed; call db.Use(gormplugin.New(…)) first")
	}
	m, err := p.model(stmt)
	if err != nil {
		return nil, err
	}
	if m == nil {
		return nil, fmt.Errorf(`%s has no Snowflake ID; query it through a model with a field tagged snowflake:"pk"`, stmt.Table)
	}
	layout, known := p.layout()
	if !known {
		return nil, fmt.Errorf("a %T does not tell its layout; give it a method Layout() idgen.Layout", p.source)
	}
	if p.fleet != nil {
		if err := b.checkAdoption(stmt, p.fleet, m); err != nil {
			return nil, err
		}
	}
	lo, hi := layout.Bounds(b.from, b.to)
	id := clause.Column{Table: clause.CurrentTable, Name: m.id.name}
	return clause.And(clause.Gte{Column: id, Value: int64(lo)}, clause.Lt{Column: id, Value: int64(hi)}), nil
}

func (p *plugin) layout() (_ idgen.Layout, known bool) {
	if p.fleet != nil {
		return p.fleet.View.Catalog().IDLayout(), true
	}
	if source, ok := p.source.(interface{ Layout() idgen.Layout }); ok {
		return source.Layout(), true
	}
	return idgen.Layout{}, false
}

func (b createdBetween) checkAdoption(stmt *gorm.Statement, f *fleet.Fleet, m *model) error {
	if m.unsharded {
		return nil
	}
	name := stmt.Table
	if _, known := f.View.Rule(name); !known && stmt.TableExpr != nil {
		name = m.rule.Name // Table has given it an alias.
	}
	_, t, err := f.View.Table(stmt.Context, name)
	switch {
	case errors.Is(err, catalog.ErrNoPlace):
		return nil // The statement itself says so, unless it is a dry run.
	case err != nil || !t.Adopted():
		return err
	case t.AdoptedAt.IsZero():
		return refusal.Statement.Errorf(t.Name, "the IDs of its adopted rows hold no time, and the adoption has no date yet; "+
			"run snowshard maintain, or select by a column such as created_at")
	case b.from.Before(t.AdoptedAt):
		return refusal.Statement.Errorf(t.Name, "the IDs of its adopted rows hold no time; select by a column such as created_at, "+
			"or start the range at %s or later", t.AdoptedAt.Format(time.RFC3339Nano))
	}
	return nil
}
