package engine

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// checkViews reports whether a plan has the present queries of its views.
func (e *Engine) checkViews(ctx context.Context, planner *plan.Planner, p *plan.Plan) (current bool, _ error) {
	newest, err := e.Fleet.Freshness.ForViews(ctx)
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case err != nil:
		// The cause is quoted, not wrapped: it may match driver.ErrBadConn.
		return false, refusal.StaleCatalog.Errorf(p.Views[0], "home does not say whether the view has changed; name its tables (%s)", err.Error())
	}
	return slices.Equal(newest.Views, planner.Catalog.Views), nil
}

// gainedView reports whether the newest catalog that was read has a view which an older one lacks.
func (e *Engine) gainedView(old *catalog.Catalog) bool {
	return slices.ContainsFunc(e.Fleet.View.Catalog().Views, func(v catalog.View) bool { return old.FindView(v.Name) == nil })
}

// with is the request for another text with the same placeholders.
func (req *Request) with(text string) *Request {
	other := *req
	other.SQL, other.Prepared = text, nil
	return &other
}

func (c client) Views(query string) []string {
	p, _ := c.engine.Planner().Plan(query)
	return p.Views
}

func (c client) PinNames(ctx context.Context, home dialect.Querier, view, query string) (string, error) {
	f := c.engine.Fleet
	return c.engine.Planner().PinNames(view, query, func(s *plan.Source) ([]dialect.Field, error) {
		question, _ := f.Dialect.Types().FieldsQuery(definedBy(f, s))
		rows, err := dialect.Texts(ctx, home, question)
		return f.Dialect.Types().Fields(rows), err
	})
}
