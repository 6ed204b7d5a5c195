package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index/directory"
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
	if err := router.CheckDigits(); err != nil {
		return operator.Result{}, err
	}
	if at, ok := e.onePlace(req, &router); ok {
		return e.sendRenamed(ctx, req, opts, p, at)
	}
	in := &compile.Input{
		Planner: planner, Plan: p, Args: args, Now: e.Fleet.Time().Present(), Facts: e.facts(req), Member: e.Fleet.Member,
		Limits: e.Limits, WantsRows: req.Rows, Prepared: req.Prepared != nil, Replica: opts.Replica, FoundRows: e.Fleet.FoundRows,
		RequirePruning: e.RequirePruning && !opts.Unpruned, Once: !e.keeps(p, args), General: control.General(ctx),
	}
	held := *req // so that a request for one table can stay on the stack
	if p.Unique != nil {
		return e.unique(ctx, &held, opts, in)
	}
	return e.execute(ctx, &held, in)
}

// execute starts again, before any row is out, if cached facts prove wrong.
func (e *Engine) execute(ctx context.Context, req *Request, in *compile.Input) (operator.Result, error) {
	for {
		r, err := e.compileAndRun(ctx, req, in)
		if err == nil || ctx.Err() != nil || errors.Is(err, errOutdated) || !in.Facts.Reconsider(err) {
			return r, err
		}
	}
}

func (e *Engine) compileAndRun(ctx context.Context, req *Request, in *compile.Input) (operator.Result, error) {
	p, planner := in.Plan, in.Planner
	displaced, err := readDisplaced(ctx, req, in)
	if err != nil {
		return operator.Result{}, err
	}
	program, err := displaced.compile(ctx, func() (*compile.Program, error) {
		program, err := compile.Compile(in)
		for errors.Is(err, compile.ErrUndescribed) {
			if err = in.Facts.Learn(ctx, e.describer(req.Session, p)); err == nil {
				program, err = compile.Compile(in)
			}
		}
		return program, err
	})
	if err == nil {
		err = e.checkCurrent(ctx, p, planner.Catalog, program.Scanned, in.Now)
	}
	switch {
	case err != nil:
		return operator.Result{}, err
	case req.Explain != nil:
		description, err := program.Root.Describe()
		*req.Explain = displaced.describe(description)
		return req.done(), err
	}
	return e.run(ctx, req, p, program.Root)
}

// onePlace finds the physical table of a statement that needs nothing but that table's name. Most do, and are not compiled.
func (e *Engine) onePlace(req *Request, router *route.Router) (catalog.Place, bool) {
	p := router.Plan
	if !p.Positional || p.Unique != nil {
		return catalog.Place{}, false
	}
	if in := p.Statement.Insert; in == nil || in.Columns == nil || len(p.Scopes) > 1 || p.Stateful != "" {
		at, ok := router.Point()
		// Only an address leads to the same table under every later catalog.
		return at, ok && (p.Point.Column == plan.ID || p.Sharded[0].Logical.NoID || e.Fleet.Trusts(router.Catalog))
	}
	router.Now = e.Fleet.Time().Present()
	row, ok := router.OnePlace()
	if ok {
		req.Session.Inserted(row.Shard)
	}
	return row.Place, ok
}

func (e *Engine) sendRenamed(ctx context.Context, req *Request, opts Options, p *plan.Plan, at catalog.Place) (operator.Result, error) {
	d, err := e.Fleet.Member(at.Database)
	if err != nil {
		return operator.Result{}, err
	}
	if req.Explain == nil {
		e.Tables.Add(1)
	}
	return req.send(ctx, &session.Statement{
		Database: d, SQL: splice.Renamed(p, at.Slot), Args: req.Args, Tables: p.Sharded[0].Logical.Only(at.Slot),
		Writes: p.Write != nil, Locks: p.Locks, Keep: e.keeps(p, req.Args), Binary: req.Prepared != nil,
		Replica: opts.Replica && p.Write == nil && !p.Locks,
	})
}

// keeps reports whether a request's statements may be ones that are kept prepared.
func (e *Engine) keeps(p *plan.Plan, args []driver.NamedValue) bool {
	return !e.Fleet.Dialect.RemembersArgumentTypes() || p.Reusable(args)
}

func (e *Engine) facts(req *Request) *describe.Facts {
	if len(req.Session.Settings()) > 0 {
		return describe.New(e.Fleet.Dialect, nil) // one of them may be the sql_mode
	}
	mode := e.Fleet.Dialect.SQLMode()
	facts := describe.New(e.Fleet.Dialect, &mode)
	if !e.Fleet.Dialect.InProcess() { // where a question costs no round trip
		facts.Use(e.Described, req.Explain == nil)
	}
	return facts
}

// server sends describe's questions. One that any database can answer brings none into the transaction.
func (e *Engine) server(s *session.Session) describe.Server {
	return func(ctx context.Context, st *session.Statement) (rows session.Rows, err error) {
		if st.Database != nil {
			return s.Query(ctx, st, nil)
		}
		err = s.Anywhere(ctx, func(database int) (err error) {
			if st.Database, err = e.Fleet.Member(database); err == nil {
				rows, err = s.Query(ctx, st, nil)
			}
			return err
		})
		return rows, err
	}
}

// checkCurrent makes sure that the catalog is recent enough to list every place in which these tables have rows.
func (e *Engine) checkCurrent(ctx context.Context, p *plan.Plan, c *catalog.Catalog, tables []*catalog.Table, now catalog.Present) error {
	if len(tables) == 0 {
		return nil
	}
	current, reload := e.Fleet.Trusts(c), e.Fleet.Refresh
	for _, t := range tables {
		// Another process may make the missing period, and write to it, at any moment.
		if t.Period.Of(now.Latest.Add(route.WriteAhead)) > t.Last {
			current, reload = false, e.Fleet.ReloadForStatement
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

func (e *Engine) run(ctx context.Context, req *Request, p *plan.Plan, root operator.Operator) (operator.Result, error) {
	s := req.Session
	env := &operator.Env{
		Limits: e.Limits, Session: s, Fork: func() operator.Conn { return s.Fork() }, IDs: e.IDs,
		MaxPacket: fleet.SmallestPacket(e.Fleet.Databases),
		Table:     p.Mention, WantsRows: req.Rows, ReportsLastID: e.Fleet.Dialect.SQLite,
	}
	if p.Unique != nil {
		env.Keeper = func(t *directory.Table) directory.Keeper { return e.keeper(s, t, false) }
	}
	result, err := root.Run(ctx, env)
	e.Tables.Add(int64(env.Tables))
	e.Moved.Add(int64(env.Moved))
	if s.ClockPinned() {
		result, err = operator.ThenRelease(result, err, func() error { s.ReleaseClock(ctx); return nil })
	}
	if err != nil || req.Rows || result.Rows == nil {
		return result, err
	}
	return req.done(), drain(result.Rows)
}

// drain runs a read to its end, as Exec does with a SELECT.
func drain(rows session.Rows) error {
	row := make([]driver.Value, len(rows.Columns()))
	for {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return rows.Close()
		} else if err != nil {
			_ = rows.Close() // the first error says more
			return err
		}
	}
}
