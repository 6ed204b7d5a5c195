package engine

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/query/splice"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// route takes a statement that names a sharded table from its plan to its result: describe, compile, run.
func (e *Engine) route(ctx context.Context, req *Request, opts Options, planner *plan.Planner, p *plan.Plan) (operator.Result, error) {
	args, err := bind(p, req.Args)
	if err != nil {
		return operator.Result{}, err
	}
	router := route.Router{Plan: p, Catalog: planner.Catalog, Args: args}
	if router.Catalog.Locators {
		router.Catalog = e.located(ctx, req, planner.Catalog)
	}
	if err := router.CheckDigits(); err != nil {
		return operator.Result{}, err
	}
	if at, ok := e.onePlace(req, &router); ok && !req.guarded() {
		return e.sendRenamed(ctx, req, opts, p, at)
	}
	x := &execution{Engine: e, req: *req, opts: opts} // a copy, so that a request for one table can stay on the stack
	x.in = compile.Input{
		Planner: planner, Plan: p, Args: args, Now: e.Fleet.Clock.Present(), Facts: e.facts(req, &router), Members: e.Fleet.View,
		Located: e.located(ctx, req, router.Catalog),
		Limits:  e.Limits, WantsRows: req.Rows, Prepared: req.Prepared != nil, Replica: opts.Replica, FoundRows: e.Fleet.FoundRows,
		RequirePruning: e.RequirePruning && !opts.Unpruned, Once: !e.keeps(p, args), General: control.General(ctx),
		StepsApart: req.Session.StepsApart(),
	}
	if req.step != nil {
		x.in.Attempt, x.in.Guard = req.step.attempt, req.step.guard
	}
	return x.execute(ctx)
}

// onePlace finds the physical table of a statement that needs nothing but that table's name. Most do, and are not compiled.
func (e *Engine) onePlace(req *Request, router *route.Router) (catalog.Place, bool) {
	p := router.Plan
	if !p.Positional || p.UsesIndexes() || p.Write != nil && p.Write.Watched {
		return catalog.Place{}, false
	}
	if in := p.Statement.Insert; in == nil || in.Columns == nil || len(p.Scopes) > 1 || p.Stateful != "" {
		at, ok := router.Point()
		// Only an address leads to the same table under every later catalog.
		return at, ok && (router.PointIsFinal() ||
			e.Fleet.Freshness.Trusts(router.Catalog.Shared()) && !lacksPeriod(p.Sharded[0].Logical, e.Fleet.Clock.Present()))
	}
	router.Now = e.Fleet.Clock.Present()
	row, ok := router.OnePlace()
	if ok {
		req.Session.Inserted(row.Shard)
	}
	return row.Place, ok
}

func (e *Engine) sendRenamed(ctx context.Context, req *Request, opts Options, p *plan.Plan, at catalog.Place) (operator.Result, error) {
	st, err := e.renamed(req, opts, p, at)
	if err != nil {
		return operator.Result{}, err
	}
	if req.Explain == nil {
		e.Tables.Add(1)
	}
	r, err := req.send(ctx, &st)
	if in := p.Statement.Insert; r.Write != nil && in != nil && in.Updates != nil && len(in.Rows) == 1 && !p.Sharded[0].Logical.LocalUnique {
		r.Write = operator.Met(r.Write, (&route.Router{Plan: p, Args: req.Args}).OwnID())
	}
	return r, err
}

// renamed is a request with the name of one physical table.
func (e *Engine) renamed(req *Request, opts Options, p *plan.Plan, at catalog.Place) (session.Statement, error) {
	d, err := e.Fleet.View.Member(at.Database)
	return session.Statement{
		Database: d, SQL: splice.Renamed(p, at.Slot), Args: req.Args, Tables: p.Sharded[0].Logical.Only(at.Slot),
		Writes: p.Write != nil, Locks: p.Locks, Keep: e.keeps(p, req.Args), Binary: req.Prepared != nil,
		Replica: opts.Replica && p.Write == nil && !p.Locks,
	}, err
}

// keeps reports whether a request's statements may be ones that are kept prepared.
func (e *Engine) keeps(p *plan.Plan, args []driver.NamedValue) bool {
	return !e.Fleet.Dialect.Preparing().RemembersArgumentTypes || p.Reusable(args)
}

func (e *Engine) facts(req *Request, router *route.Router) *describe.Facts {
	if len(req.Session.Settings()) > 0 && !e.Fleet.Dialect.SQLite {
		return describe.New(e.Fleet.Dialect, nil) // one of them may be the sql_mode
	}
	mode := e.Fleet.Dialect.SQLMode()
	facts := describe.New(e.Fleet.Dialect, &mode)
	if !e.Fleet.Dialect.InProcess() { // where a question costs no round trip
		p := router.Plan
		facts.Use(describe.Use{
			Cache: e.Described, Catalog: router.Catalog.Version, Plan: p, Typing: p.TypingArguments(router.Args),
			Trusts: req.Explain == nil && p.Write == nil,
		})
	}
	return facts
}

// lacksPeriod reports a period that another process may make, and write to, at any moment.
func lacksPeriod(t *catalog.Table, now catalog.Present) bool {
	return t.Period.Of(now.Latest.Add(route.WriteAhead)) > t.Last
}

// checkCurrent makes sure that the catalog is recent enough to list every place in which these tables have rows.
func (e *Engine) checkCurrent(ctx context.Context, p *plan.Plan, c *catalog.Catalog, tables []*catalog.Table, now catalog.Present) error {
	if len(tables) == 0 {
		return nil
	}
	current, reload := e.Fleet.Freshness.Trusts(c), e.Fleet.Freshness.Refresh
	for _, t := range tables {
		if lacksPeriod(t, now) {
			current, reload = false, e.Fleet.View.ReloadForStatement
		}
	}
	if current {
		return nil
	}
	switch newest, err := reload(ctx); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		// The cause is quoted, not wrapped: it may match driver.ErrBadConn.
		return p.Refusef(refusal.StaleCatalog, "this process has been out of touch with the catalog too long to know every table, "+
			"so it could miss rows; statements by ID still work (%s)", err.Error())
	case newest != c:
		return errOutdated
	}
	return nil
}
