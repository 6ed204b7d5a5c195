package engine

import (
	"context"

	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/refusal"
)

// planFor plans a request. A transaction whose snapshots may be older than a copy's rows reads that table at home.
func planFor(req *Request, opts Options, planner *plan.Planner) (_ *plan.Planner, p *plan.Plan, cached bool) {
	if opts.Direct && opts.Once {
		return planner, planner.Uncached(req.SQL), false
	}
	p, cached = planner.Plan(req.SQL)
	if since := req.Session.Since(); p.NamesCopy && since != nil && !since.HasCopiesOf(&planner.Catalog.State) {
		planner = planner.HomeOnly()
		p, cached = planner.Plan(req.SQL)
	}
	return planner, p, cached
}

// checkCopies makes sure that the catalog is recent enough to tell which tables at home have copies. A read of
// a copy needs that. A write that would go home as it is goes on without, since home must be down or will tell.
func (e *Engine) checkCopies(ctx context.Context, planner *plan.Planner, p *plan.Plan) error {
	if !p.NamesCopy && (p.Routed() || p.Verb != classify.Write) || e.Fleet.Freshness.Trusts(planner.Catalog) {
		return nil
	}
	switch newest, err := e.Fleet.Freshness.Refresh(ctx); {
	case err == nil && newest != planner.Catalog:
		return errOutdated
	case err == nil, !p.NamesCopy:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return p.Refusef(refusal.StaleCatalog, "this process has been out of touch with the catalog too long to know whether the copies "+
			"of reference tables are kept; try again when home answers (%s)", err.Error())
	}
}

// defineReference runs DDL that concerns reference tables, and has their copies follow. It reports whether the request was such DDL.
func (e *Engine) defineReference(ctx context.Context, req *Request) (result operator.Result, handled bool, err error) {
	change, err := ddl.ReadReferenceChange(ctx, e.Fleet, req.SQL)
	if change == nil {
		return result, err != nil, err
	}
	if err := req.Session.Tx.CommitForDDL(ctx, req.SQL, req.Args); err != nil {
		return result, true, err
	}
	err = change.Apply(ctx, func(ctx context.Context) (err error) {
		result, err = e.Run(ctx, req)
		return err
	})
	return result, true, err
}
