package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// admit lets a statement at its tables: not while one is switching to a new definition, nor in a snapshot that is too old for one.
func (e *Engine) admit(ctx context.Context, req *Request, planned *catalog.Catalog, p *plan.Plan) error {
	if req.Explain != nil {
		return nil
	}
	s := req.Session
	for _, source := range p.Sharded {
		t := source.Logical
		if t.Filling() && (!req.fills || source != p.Write.Targets[0]) {
			return fleet.NotCreated(t.Name)
		}
		if t.Altering != nil && e.yields(s, planned, t) {
			// The wait is a courtesy. Without a newer catalog, the statement finds its tables or fails.
			if newest, err := e.Fleet.View.AwaitPause(ctx); err == nil && newest != planned {
				return errOutdated
			} else if err == nil && ddl.Stranded(newest) {
				return cmp.Or(e.rescue(ctx), errOutdated)
			}
		}
		if err := s.Use(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// yields reports whether a session should wait for a switch. One whose transaction holds a switching table is what the switch waits for.
// Once it is decided nobody holds the table, and on MariaDB a transaction that missed a new name would keep it from being taken.
func (e *Engine) yields(s *session.Session, cat *catalog.Catalog, t *catalog.Table) bool {
	holds := s.Engaged() && e.Fleet.Dialect.Locks().DatabaseLock() != "" || slices.ContainsFunc(cat.Tables, func(t catalog.TableState) bool {
		return t.Altering != nil && t.Altering.Switching && s.HasUsed(cat.Table(t.Name))
	})
	return t.Altering.Decided != nil || t.Altering.Switching && !holds
}

// rescue ends a switch whose process has died. Statements that come together share the work.
func (e *Engine) rescue(ctx context.Context) error {
	select {
	case result := <-e.rescuing.DoChan("", func() (any, error) { return nil, ddl.Rescue(e.Fleet.Life, e.Fleet) }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}
