package engine

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/foreignkey"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// step is what a statement has that is one of several for the user's write. Only the whole can be undone, so only that starts again.
type step struct {
	attempt compile.Attempt
	guard   operator.Guard
}

// heedsKeys reports whether a statement must go by enforce.
func (e *Engine) heedsKeys(req *Request, c *catalog.Catalog, p *plan.Plan) bool {
	return len(c.ForeignKeys) > 0 && p.Write != nil && (foreignkey.Concerns(c, p) || e.locksAhead(req))
}

// locksAhead reports whether a write takes the lock of every database, which is SQLite's only kind. A later check of its
// transaction would need them, and two transactions that each held one already would wait for each other.
func (e *Engine) locksAhead(req *Request) bool {
	return e.Fleet.Dialect.InProcess() && req.Session.InTransaction() && req.Explain == nil
}

// enforce is route under foreign keys.
func (e *Engine) enforce(ctx context.Context, req Request, opts Options, planner *plan.Planner, p *plan.Plan) (operator.Result, error) {
	if foreignkey.Concerns(planner.Catalog, p) && planner.Dialect.HintsKeyChecks(p.Text) {
		return operator.Result{}, p.Refusef(refusal.Statement, "a hint cannot turn the checks of foreign keys across databases on or off; "+
			"send SET foreign_key_checks before this statement, on the same connection")
	}
	checks, err := req.Session.ChecksForeignKeys(ctx)
	if checks && e.locksAhead(&req) {
		err = e.lockAll(ctx, req.Session)
	}
	if err != nil {
		return operator.Result{}, err
	} else if !checks || !foreignkey.Concerns(planner.Catalog, p) {
		return e.route(ctx, &req, opts, planner, p)
	}
	bound, err := bind(p, req.Args)
	if err != nil {
		return operator.Result{}, err
	}
	args := make([]driver.Value, len(bound))
	for i, arg := range bound {
		args[i] = arg.Value
	}
	for runner := (&steps{Engine: e, ctx: ctx, req: req, opts: opts, planner: planner, plan: p}); ; runner.attempt++ {
		statement := &foreignkey.Statement{
			Engine: runner, Planner: planner, Session: req.Session, MaxBytes: e.Limits.MaxHeldBytes, FoundRows: e.Fleet.FoundRows,
		}
		root, err := statement.Plan(ctx, p, args, req.Rows)
		if err != nil {
			return operator.Result{}, err
		}
		if req.Explain != nil {
			*req.Explain, err = root.Describe()
			return req.done(), err
		}
		r, err := root.Run(ctx, &operator.Env{
			Limits: e.Limits, Session: req.Session, Table: p.Mention, WantsRows: req.Rows, ReportsLastID: planner.Dialect.SQLite,
		})
		if !errors.Is(err, operator.ErrDeclined) || runner.attempt == compile.LockingGaps {
			return r, err
		}
	}
}

// steps implements foreignkey.Engine for one request.
type steps struct {
	*Engine
	// ctx serves Describe, which no operator gives one.
	ctx     context.Context
	req     Request
	opts    Options
	planner *plan.Planner
	plan    *plan.Plan
	attempt compile.Attempt
}

func (s *steps) Run(ctx context.Context, r foreignkey.Request) (operator.Result, error) {
	return s.run(ctx, r, nil)
}

func (s *steps) Describe(r foreignkey.Request) (d operator.Description, err error) {
	_, err = s.run(s.ctx, r, &d)
	return d, err
}

func (s *steps) run(ctx context.Context, r foreignkey.Request, explain *operator.Description) (result operator.Result, err error) {
	req, opts, p := s.req, s.opts, s.plan
	req.step, req.Explain = &step{s.attempt, r.Guard}, explain
	if r.Whole {
		return s.route(ctx, &req, opts, s.planner, p)
	}
	req.SQL, req.Args, req.Rows, req.Prepared = r.SQL, positional(r.Args), r.Rows, nil
	opts.Replica, opts.Unpruned = false, opts.Unpruned || !r.Users
	switch p, _ = s.planner.Plan(r.SQL); {
	case p.Err != nil:
		return result, p.Err
	case p.Statement != nil:
		if err := s.admit(ctx, &req, s.planner.Catalog, p); err != nil {
			return result, err
		}
		return s.route(ctx, &req, opts, s.planner, p)
	}
	send := func(database int) error {
		const keptArgs = 16 // a longer list seldom has the same length twice
		st := &session.Statement{
			SQL: r.SQL, Args: req.Args, Locks: p.Locks, Verbatim: r.Users, Keep: !r.Users && len(r.Args) > 0 && len(r.Args) <= keptArgs,
			Version: uint64(s.planner.Catalog.Version),
		}
		if st.Database, err = s.Fleet.View.Member(database); err == nil {
			result, err = req.send(ctx, st)
		}
		return err
	}
	if r.Nearby {
		err = req.Session.Anywhere(ctx, send)
	} else {
		err = send(catalog.Home)
	}
	return result, err
}

func positional(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, v := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	return args
}

func (s *steps) Define(ctx context.Context, table string) (*foreignkey.Definition, error) {
	def, err := s.definitions.Get(ctx, s.Fleet, s.planner.Catalog, table)
	if def != nil || err != nil {
		return def, err
	}
	// It may have been adopted, renamed, or made as a sharded one.
	if newest, err := s.Fleet.View.ReloadForStatement(ctx); err != nil || newest == s.planner.Catalog {
		return nil, err
	}
	return nil, errOutdated
}

func (s *steps) LockAll(ctx context.Context) error { return s.lockAll(ctx, s.req.Session) }

func (e *Engine) lockAll(ctx context.Context, s *session.Session) error {
	lock := e.Fleet.Dialect.Locks().DatabaseLock()
	if lock == "" {
		return nil
	}
	members, err := e.Fleet.View.Members()
	for i := 0; i < len(members) && err == nil; i++ {
		_, err = s.Exec(ctx, &session.Statement{Database: members[i], SQL: lock, Locks: true, Keep: true})
	}
	return err
}

func (req *Request) guarded() bool { return req.step != nil && req.step.guard != nil }
