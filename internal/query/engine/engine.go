// Package engine takes a statement through the pipeline: plan, describe, compile, run.
// SQL that names no sharded table goes home as it is.
package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/ddl"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/foreignkey"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/classify"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Engine is shared by all connections of a cluster.
type Engine struct {
	Fleet *fleet.Fleet
	IDs   idgen.Source
	// CatchUp, if set, makes any periods that are missing.
	CatchUp func(context.Context) error

	RequirePruning bool
	Limits         operator.Limits
	// Described keeps what is learnt about columns.
	Described *describe.Cache

	// The counters count statements that name a sharded table.
	Routed, Refused, Tables, Moved, PlanMisses atomic.Int64

	planner  atomic.Pointer[plan.Planner]
	rescuing singleflight.Group
	// definitions are those of tables with foreign keys.
	definitions foreignkey.Definitions
}

// Options are what a context asks of its statements.
type Options struct {
	// Database receives the SQL verbatim, if Direct.
	Database string
	Direct   bool
	Replica  bool
	Unpruned bool
	Torn     bool
	// Once is set, beside Direct, for SQL that has its values in its text, whose plan is not worth keeping.
	Once bool
}

type optionsKey struct{}

// OptionsOf returns the options of a context.
func OptionsOf(ctx context.Context) Options {
	opts, _ := ctx.Value(optionsKey{}).(Options)
	return opts
}

// In returns a context that carries the options.
func (o Options) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, optionsKey{}, o)
}

// Request is one statement from the user.
type Request struct {
	Session *session.Session
	SQL     string
	Args    []driver.NamedValue
	// Rows is set for a Query, and unset for an Exec.
	Rows bool
	// Prepared is set for a sql.Stmt.
	Prepared *session.Prepared
	// Explain, if set, is filled in instead of running the statement.
	Explain *operator.Description

	translated bool  // by inspect
	fills      bool  // a table that is being made, for ddl
	repeats    int   // under an unchanged catalog
	step       *step // nil for the whole of a statement
	admissions int   // of old IDs
}

// Planner returns the planner for the newest catalog.
func (e *Engine) Planner() *plan.Planner {
	c, p := e.Fleet.View.Catalog(), e.planner.Load()
	if p == nil || p.Catalog != c {
		p = plan.NewPlanner(e.Fleet.Dialect, c, e.Fleet.Rules)
		e.planner.Store(p)
	}
	return p
}

// errOutdated means that a newer catalog was found before anything was run.
var errOutdated = errors.New("the catalog has changed")

// Run executes a request. If it fails in a way that a newer catalog may cure,
// which is always with nothing done, it is planned again under that catalog.
func (e *Engine) Run(ctx context.Context, req *Request) (operator.Result, error) {
	opts := OptionsOf(ctx)
	for newest := e.Planner(); ; {
		planner, p, cached := planFor(req, opts, newest)
		if p.Views != nil && !opts.Direct {
			if current, err := e.checkViews(ctx, planner, p); err != nil {
				return operator.Result{}, err
			} else if !current {
				newest = e.Planner()
				continue
			}
		}
		if !opts.Direct {
			if result, done, err := e.runComposite(ctx, req, p); done {
				return result, err
			}
		}
		response, err := e.attempt(ctx, req, opts, planner, p)
		if err != nil {
			var newer *plan.Planner
			if newer, err = e.newer(ctx, req, opts, planner, p, err); newer != nil {
				newest = newer
				continue
			}
		}
		if p.Routed() && req.Explain == nil {
			e.count(cached, err)
		}
		return response, err
	}
}

// runComposite runs a request that is made of other statements: a question about tables or plans, a LOAD, or DDL.
// It reports whether the request was one.
func (e *Engine) runComposite(ctx context.Context, req *Request, p *plan.Plan) (_ operator.Result, done bool, _ error) {
	if p.Inspects && !req.translated {
		result, err := e.inspect(ctx, *req)
		return result, true, err
	}
	routedOther := p.Verb == classify.Other && p.Routed()
	if routedOther && req.Explain == nil && !e.Fleet.Dialect.SQLite {
		if load, ok := classify.One(e.Fleet.Dialect.Syntax, req.SQL).Load(); ok {
			result, err := e.load(ctx, req, p, load)
			return result, true, err
		}
	}
	if (routedOther || p.Verb == classify.Define) && !req.Rows && req.Explain == nil {
		return e.define(ctx, req, p.Verb)
	}
	return operator.Result{}, false, nil
}

// attempt runs a request once, as one statement of its session.
func (e *Engine) attempt(ctx context.Context, req *Request, opts Options, planner *plan.Planner, p *plan.Plan) (operator.Result, error) {
	if req.Explain != nil {
		return e.dispatch(ctx, req, opts, planner, p)
	}
	request := session.Request{Result: p.Result, Routed: p.Routed() && !opts.Direct, Direct: opts.Direct, Torn: opts.Torn}
	request.WritesHome = request.Routed && p.Write != nil && compile.WritesAtHome(p)
	if err := req.Session.Before(ctx, request); err != nil {
		return operator.Result{}, err
	}
	response, err := e.dispatch(ctx, req, opts, planner, p)
	written, generated := response.Write.(operator.Written)
	generated = generated && !written.Existing
	if p.Write != nil && p.Write.Watched && e.Fleet.Dialect.SQLite {
		generated = true // what the library wrote after the user's row has moved last_insert_rowid()
	}
	req.Session.After(session.Outcome{Result: response.Write, Generated: generated, Err: err})
	return response, err
}

func (e *Engine) count(cached bool, err error) {
	e.Routed.Add(1)
	if !cached {
		e.PlanMisses.Add(1)
	}
	if err != nil && errors.Is(err, refusal.Err) {
		e.Refused.Add(1)
	}
}

// newer returns a planner under which a failed request deserves another try, or else the error to report.
func (e *Engine) newer(
	ctx context.Context, req *Request, opts Options, old *plan.Planner, p *plan.Plan, err error,
) (*plan.Planner, error) {
	var use *catalog.FirstOld
	switch {
	case errors.Is(err, errOutdated):
		return e.Planner(), nil
	case opts.Direct:
		return nil, err
	case dialect.MayBePlaceholder(err) && (e.adoptedSince(ctx, old.Catalog) || e.gainedView(old.Catalog)):
	case errors.As(err, &use):
		return e.admitOld(ctx, req, old, use)
	case dialect.IsMissingTable(err), (p.UsesIndexes() || foreignkey.Concerns(old.Catalog, p)) && dialect.IsUnknownColumn(err):
	case p.Routed() && dialect.IsUnfitArgument(err):
		// A kept statement converts its arguments before it looks for its table.
	case dialect.IsDeadlock(err) && session.Retryable(err) && p.Routed() && !req.Session.InTransaction():
		// The RENAME of a split wins any deadlock over table locks.
	case errors.Is(err, catalog.ErrNoPlace):
		// DDL must not run beside a transaction that holds locks.
		if e.CatchUp != nil && !req.Session.Engaged() && req.Explain == nil && e.CatchUp(ctx) != nil {
			return nil, err
		}
	default:
		return nil, err
	}
	if err := e.reloadAfter(ctx, req, p, err); err != nil {
		return nil, err
	}
	planner := e.Planner()
	// SQL that went home as written may have done part of its work.
	if again, _ := planner.Plan(req.SQL); !p.Routed() && again.Views == nil && (!again.Routed() || again.Err != nil) {
		return nil, err
	}
	if planner.Catalog == old.Catalog {
		// A fence is lifted in the catalog before its tables have their names back.
		req.repeats++
		if req.repeats > 1 || !old.Catalog.Split.Copying() {
			return nil, err
		}
	}
	req.Session.Rerouted(old.Catalog, planner.Catalog)
	return planner, nil
}

// reloadAfter reads the catalog for a request that has failed. If it cannot, it returns the error to report.
func (e *Engine) reloadAfter(ctx context.Context, req *Request, p *plan.Plan, failure error) error {
	missed := p.Routed() && dialect.IsMissingTable(failure)
	_, err := e.Fleet.View.ReloadYielding(ctx, func(source string) {
		if missed && p.Write != nil {
			req.Session.Yield(ctx, source)
		}
	})
	switch {
	case err == nil && missed && ddl.Stranded(e.Fleet.View.Catalog()):
		return e.rescue(ctx)
	case err == nil:
		return nil
	case !missed:
		return failure
	}
	return cmp.Or(ctx.Err(), session.Unrouted(failure, err))
}

func (e *Engine) dispatch(ctx context.Context, req *Request, opts Options, planner *plan.Planner, p *plan.Plan) (operator.Result, error) {
	switch {
	case p.Verb == classify.Transact:
		return operator.Result{}, refusal.Transaction.Errorf("", "a transaction must begin and end on every database that it uses; "+
			"call BeginTx, Commit and Rollback instead of sending them as SQL")
	case p.Several:
		return operator.Result{}, refusal.Session.Errorf("",
			"a statement that changes the session cannot share a text with others; send it alone")
	case p.Verb == classify.Savepoint && req.Explain == nil:
		return req.done(), req.Session.Savepoint(ctx, req.SQL)
	case opts.Direct && p.Verb != classify.Connection:
		d := e.Fleet.Named(opts.Database)
		if d == nil {
			return operator.Result{}, refusal.Fleet.Errorf("",
				"WithDatabase names %q, which is not in the config; name one of its databases", opts.Database)
		}
		return req.verbatim(ctx, d, opts, p)
	}
	if err := protect(ctx, e.Fleet, req, p.Verb); err != nil {
		return operator.Result{}, err
	}
	if err := e.checkCopies(ctx, planner, p); err != nil {
		return operator.Result{}, err
	}
	if err := req.Session.UseUnsharded(ctx, planner.Catalog, req.SQL); err != nil {
		return operator.Result{}, err
	}
	switch {
	case p.Err != nil:
		return operator.Result{}, p.Err
	case p.Statement != nil:
		if err := e.admit(ctx, req, planner.Catalog, p); err != nil {
			return operator.Result{}, err
		}
		if e.heedsKeys(req, planner.Catalog, p) {
			return e.enforce(ctx, *req, opts, planner, p)
		}
		return e.route(ctx, req, opts, planner, p)
	case p.Verb == classify.Connection:
		return operator.Result{}, refusal.Session.Errorf("", "USE, LOCK TABLES and ATTACH would hold on one database only; "+
			"qualify the table's name, or lock rows with SELECT … FOR UPDATE")
	case p.Verb == classify.Set && req.Explain == nil:
		return e.set(ctx, req, p)
	}
	if p.Views != nil {
		req = req.with(p.Text)
	}
	return req.verbatim(ctx, e.Fleet.Databases[catalog.Home], opts, p)
}

// Prepare checks a statement, and returns its number of placeholders or -1.
func (e *Engine) Prepare(ctx context.Context, req *Request) (int, error) {
	p, _ := e.Planner().Plan(req.SQL)
	if p.Routed() || p.Views != nil || p.Verb >= classify.Set || OptionsOf(ctx).Direct {
		// Which tables it will use depends on its arguments.
		return -1, nil
	}
	home := e.Fleet.Databases[catalog.Home]
	inputs, err := req.Session.Prepare(ctx, &session.Statement{Database: home, SQL: req.SQL, Prepared: req.Prepared})
	if dialect.IsMissingTable(err) || dialect.MayBePlaceholder(err) {
		if _, failed := e.Fleet.View.ReloadForStatement(ctx); failed == nil {
			if again, _ := e.Planner().Plan(req.SQL); again.Routed() {
				return -1, nil
			}
		}
	}
	return inputs, err
}

func (e *Engine) set(ctx context.Context, req *Request, p *plan.Plan) (operator.Result, error) {
	everywhere, err := classify.Setting(e.Fleet.Dialect, req.SQL, req.Args)
	if err == nil && everywhere {
		err = req.Session.Set(ctx, session.Statement{SQL: req.SQL, Args: req.Args})
	}
	if err != nil || everywhere && !req.Rows {
		return req.done(), err
	}
	// Setting a constant twice does no harm, and a PRAGMA answers with a row.
	return req.verbatim(ctx, e.Fleet.Databases[catalog.Home], Options{}, p)
}

func (req *Request) verbatim(ctx context.Context, d *fleet.Database, opts Options, p *plan.Plan) (operator.Result, error) {
	reads := p.Verb == classify.Read
	return req.send(ctx, &session.Statement{
		Database: d, SQL: req.SQL, Args: req.Args, Prepared: req.Prepared, Verbatim: true,
		Writes: !reads && p.Verb != classify.Set, Locks: p.Locks, Defines: p.Verb == classify.Define,
		Replica: opts.Replica && reads && !p.Locks,
	})
}

// send runs a statement whose result is the request's.
func (req *Request) send(ctx context.Context, st *session.Statement) (r operator.Result, err error) {
	st.Whole = true
	switch {
	case req.Explain != nil:
		explained := *st // so that st can stay on the stack
		*req.Explain = operator.Description{Statements: []*session.Statement{&explained}}
		return req.done(), nil
	case req.Rows && st.Defines && req.Session.Engaged():
		// Exec is where the session follows DDL's implicit commit.
		return r, refusal.Transaction.Errorf("", "DDL commits the transaction that it is in; run it with Exec")
	case req.Rows:
		r.Rows, err = req.Session.Query(ctx, st, nil)
	default:
		r.Write, err = req.Session.Exec(ctx, st)
	}
	return r, err
}

// done is the response to a statement with no rows.
func (req *Request) done() operator.Result {
	if req.Rows {
		return operator.Result{Rows: operator.Buffered(nil, nil)}
	}
	return operator.Result{Write: operator.Written{}}
}
