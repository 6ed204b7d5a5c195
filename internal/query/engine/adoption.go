package engine

import (
	"context"
	"errors"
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

// admitSmallIDs records that a table has small IDs, so that other rows may name them as parents. An Explain only assumes it.
func (e *Engine) admitSmallIDs(ctx context.Context, req *Request, small *catalog.FirstSmallID) (*plan.Planner, error) {
	admit := func(s *catalog.State) error {
		if t := s.Find(small.Table); t != nil {
			t.NoSmallIDs = false
		}
		return nil
	}
	if req.Explain == nil {
		// The reading waits out an adoption's pause, which the update would end.
		_, err := e.Fleet.View.ReloadForStatement(ctx)
		if err == nil {
			_, err = e.Fleet.View.Update(ctx, admit)
		}
		if err != nil {
			return nil, errors.Join(small, err)
		}
		return e.Planner(), nil
	}
	state := e.Fleet.View.Catalog().State
	state.Tables = slices.Clone(state.Tables)
	_ = admit(&state) // which cannot fail
	assumed, err := catalog.New(state, e.Fleet.View.Catalog().Version)
	if err != nil {
		return nil, err
	}
	return plan.NewPlanner(e.Fleet.Dialect, assumed, e.Fleet.Rules), nil
}
