package engine

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
)

// adoptedSince reads the catalog, and reports whether it has an adopted table that an older one lacks.
func (e *Engine) adoptedSince(ctx context.Context, old *catalog.Catalog) bool {
	newest, err := e.Fleet.View.ReloadForStatement(ctx)
	return err == nil && slices.ContainsFunc(newest.Tables, func(t catalog.TableState) bool {
		return t.Legacy != "" && old.Table(t.Name) == nil
	})
}

// admitOld has the catalog record a table's first use of old IDs. An Explain only assumes it.
func (e *Engine) admitOld(ctx context.Context, req *Request, old *plan.Planner, use *catalog.FirstOld) (*plan.Planner, error) {
	// Each use is met once, or twice if its rule is changed meanwhile.
	if req.admissions++; req.admissions > 8 {
		return nil, use
	}
	if req.Explain == nil {
		if err := e.Fleet.Locators.Admit(ctx, use); err != nil {
			return nil, err
		}
		return e.Planner(), nil
	}
	assumed, err := catalog.New(*old.Catalog.Admitting(*use), old.Catalog.Version)
	if err != nil {
		return nil, err
	}
	return plan.NewPlanner(e.Fleet.Dialect, assumed, e.Fleet.Rules), nil
}

// located returns the catalog with what a statement needs to place old IDs.
func (e *Engine) located(ctx context.Context, req *Request, c *catalog.Catalog) *catalog.Catalog {
	switch {
	case c != c.Shared():
		return c
	case req.Explain != nil:
		return e.Fleet.Locators.Reader(ctx, c)
	}
	return e.Fleet.Locators.Writer(ctx, c)
}
