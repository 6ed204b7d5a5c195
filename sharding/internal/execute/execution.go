package execute

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"math"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/refusal"
	"github.com/snowshard/snowshard/sharding/internal/merge"
	"github.com/snowshard/snowshard/sharding/internal/plan"
	"github.com/snowshard/snowshard/sharding/internal/route"
	"github.com/snowshard/snowshard/sharding/internal/session"
	"github.com/snowshard/snowshard/sharding/internal/splice"
)

// noLimit is a count of rows that is never reached.
const noLimit = math.MaxInt64

// execution is one run of a statement that names a sharded table.
type execution struct {
	*splice.Splicer
	engine  *Engine
	req     Request
	opts    Options
	planner *plan.Planner

	tables int // touched so far
	budget int // bytes that may still be held
	// buffered is set if the statement runs in a transaction or savepoint of its own.
	buffered bool
	// carries is set once values have gone from one statement into another.
	carries bool
	known   map[*catalog.Table][]column
	// stuck holds the subqueries that could not be run first, and obstacle says why.
	stuck    map[*plan.Scope]bool
	obstacle error
}

func (e *Engine) route(ctx context.Context, req *Request, opts Options, planner *plan.Planner, p *plan.Plan) (Response, error) {
	args, err := bind(p, req.Args)
	if err != nil {
		return Response{}, err
	}
	router := route.Router{Plan: p, Catalog: planner.Catalog, Args: args}
	if err := router.CheckDigits(); err != nil {
		return Response{}, err
	}
	// A statement for one physical table needs nothing but that table's name.
	at, ok := router.Point()
	if ok && p.Positional {
		return e.sendRenamed(ctx, req, opts, p, at)
	}
	general := router
	general.Now = e.Fleet.Now()
	var insert *insertion
	if in := p.Statement.Insert; in != nil && len(p.Scopes) == 1 && in.Columns != nil && p.Positional {
		if len(in.Rows) > 2 && p.Statement.Stateful == "" {
			if ends, ok := general.Extremes(); ok {
				if two, err := e.placeRows(ctx, req, &general, in.Columns, ends[:]); err == nil && len(two.places) == 1 {
					return e.sendRenamed(ctx, req, opts, p, two.places[0])
				}
			}
		}
		if insert, err = e.placeRows(ctx, req, &general, in.Columns, in.Rows); err != nil {
			return Response{}, err
		}
		if len(insert.places) == 1 && !insert.generated && p.Statement.Stateful == "" {
			return e.sendRenamed(ctx, req, opts, p, insert.places[0])
		}
	}
	x := e.execution(req, opts, planner, general)
	if p.Write != nil {
		return x.write(ctx, insert)
	}
	result, err := x.read(ctx, p.Root, reading{most: noLimit})
	if x.carries && dialect.IsCollationMix(err) {
		// The cause is quoted, since it is not the error that one table would give.
		err = p.Refusef("text that is carried between databases keeps its collation more firmly than a literal does; give the comparison a COLLATE (%s)", err.Error())
	}
	if err != nil || req.Rows {
		return Response{Rows: result.rows}, err
	}
	return req.done(), drain(result.rows)
}

func (e *Engine) execution(req *Request, opts Options, planner *plan.Planner, router route.Router) *execution {
	return &execution{
		Splicer: splice.New(&router, e.Fleet.Dialect), engine: e, req: *req, opts: opts, planner: planner,
		budget: e.MaxHeldBytes, known: map[*catalog.Table][]column{}, stuck: map[*plan.Scope]bool{},
	}
}

func (e *Engine) sendRenamed(ctx context.Context, req *Request, opts Options, p *plan.Plan, at catalog.Place) (Response, error) {
	d, err := e.Fleet.Member(at.Database)
	if err != nil {
		return Response{}, err
	}
	table := p.Sharded[0].Logical
	if req.Explain == nil {
		e.Tables.Add(1)
	}
	return req.send(ctx, &session.Statement{
		Database: d, SQL: splice.Renamed(p, at.Slot), Args: req.Args, Tables: table.Only(at.Slot),
		Writes: p.Write != nil, Locks: p.Locks, Keep: true, Binary: req.Prepared != nil,
		Replica: opts.Replica && p.Write == nil && !p.Locks,
	})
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

// statement addresses spliced SQL to a database, as a read.
func (x *execution) statement(database int, sql splice.SQL) (*session.Statement, error) {
	d, err := x.engine.Fleet.Member(database)
	if err != nil {
		return nil, err
	}
	if len(sql.Args) > x.Dialect.MaxParams() {
		return nil, x.Plan.Refusef("repeated for each period, its placeholders come to %d, and a server takes %d; narrow the range of IDs or pass fewer values",
			len(sql.Args), x.Dialect.MaxParams())
	}
	locks := x.Plan.Locks || x.Lock != ""
	return &session.Statement{
		Database: d, SQL: sql.Text, Args: sql.Args, Tables: sql.Tables, Locks: locks, Keep: !sql.Once,
		Verbatim: x.Plan.Statement.Stateful != "", Replica: x.opts.Replica && x.Plan.Write == nil && !locks,
	}, nil
}

// query starts a read of users' rows, which Explain only records.
func (x *execution) query(ctx context.Context, st *session.Statement, next func() (*session.Statement, error)) (session.Rows, error) {
	if x.req.Explain == nil {
		return x.req.Session.Query(ctx, st, next)
	}
	for st != nil {
		x.req.Explain.add(st)
		var err error
		if st = nil; next != nil {
			if st, err = next(); err != nil {
				return nil, err
			}
		}
	}
	return &rows{Stream: merge.Buffer(nil)}, nil
}

// collect holds rows in memory, within the statement's budget.
func (x *execution) collect(input merge.Stream, width int, most int64) ([][]driver.Value, error) {
	budget := x.budget
	held, err := merge.Collect(input, width, most, &budget)
	if errors.Is(err, merge.ErrFull) {
		return nil, x.Plan.Refusef("its groups, subquery results or returned rows need more than %d bytes; narrow it, or raise Config.MaxHeldBytes", x.engine.MaxHeldBytes)
	}
	x.budget = budget
	return held, err
}

// survey routes a scope under a catalog that is recent enough for it.
func (x *execution) survey(ctx context.Context, s *plan.Scope) (route.Survey, error) {
	survey := x.Survey(s)
	if survey.Exact {
		return survey, nil
	}
	current, reload := x.engine.Fleet.Trusts(x.Catalog), x.engine.Fleet.Refresh
	for _, source := range survey.Sources {
		// Another process may make the missing period, and write to it, at any moment.
		if source.Logical.Period.Of(x.Now.Add(route.WriteAhead)) > source.Logical.Last {
			current, reload = false, x.engine.Fleet.ReloadForStatement
		}
	}
	if current {
		return survey, nil
	}
	switch newest, err := reload(ctx); {
	case ctx.Err() != nil:
		return survey, ctx.Err()
	case err != nil:
		// The cause is quoted, not wrapped: it may match driver.ErrBadConn.
		return survey, x.Plan.Refusef("this process has been out of touch with the catalog too long to know every table, so it could miss rows; statements by ID still work (%s)", err.Error())
	case newest != x.Catalog:
		return survey, errOutdated
	}
	return survey, nil
}

// place decides where a scope runs. Unless renaming is enough, the nested
// queries that can run alone are run first, and stand as constants from then on.
func (x *execution) place(ctx context.Context, s *plan.Scope, split bool) (route.Survey, error) {
	survey, err := x.survey(ctx, s)
	if err == nil && (split || !survey.Simple()) && len(s.Children) > 0 {
		if err = x.holdWithin(ctx, s, false); err == nil {
			survey, err = x.survey(ctx, s)
		}
		if err == nil && len(survey.Databases) > 1 && s.Anchor() == nil {
			if err = x.holdWithin(ctx, s, true); err == nil {
				survey, err = x.survey(ctx, s)
			}
		}
	}
	if err != nil {
		return survey, err
	}
	stmt := x.Plan.Statement
	switch x.tables += survey.Tables; {
	case x.tables > x.engine.MaxTables:
		return survey, x.tooManyTables()
	case x.engine.RequirePruning && !x.opts.Unpruned && survey.Unpruned != nil:
		return survey, refusal.Errorf("%s: no condition on the ID, key or parent rules out any physical table; add one, or use a context from sharding.AllowUnpruned", survey.Unpruned.Logical.Name)
	case stmt.Stateful != "" && (len(survey.Databases) > 1 || survey.Databases[0] != catalog.Home):
		return survey, x.notAtHome()
	case stmt.Live && !survey.Simple():
		return survey, x.live()
	case len(survey.Databases) > 1 && survey.Stray != nil:
		return survey, x.apart(survey.Stray)
	}
	if x.req.Explain == nil {
		x.engine.Tables.Add(int64(survey.Tables))
	}
	return survey, nil
}

func (x *execution) tooManyTables() error {
	return x.Plan.Refusef("it would touch %d physical tables, over the limit of %d; narrow the range of IDs, or raise Config.MaxTables", x.tables, x.engine.MaxTables)
}

func (x *execution) live() error {
	return x.Plan.Refusef("this statement must be rearranged, and a /*! … */ comment cannot be; write its SQL plainly")
}

func (x *execution) notAtHome() error {
	return x.Plan.Refusef("%s belongs to the connection at home, and these rows may lie elsewhere; pass values as arguments, and count rows with COUNT(*)", x.Plan.Statement.Stateful)
}

func (x *execution) apart(stray *plan.Source) error {
	if errors.Is(x.obstacle, refusal.Err) {
		return x.obstacle
	}
	const advice = "rows of %s may lie in another database than the rows they are joined with; join a child to its parent by the parent column, or read each side on its own, as GORM's Preload does"
	if x.obstacle != nil {
		return x.Plan.Refusef(advice+" (alone, the subquery fails: %w)", stray.Name, x.obstacle)
	}
	return x.Plan.Refusef(advice, stray.Name)
}

func (x *execution) fullText() error {
	return x.Plan.Refusef("each physical table has a full-text index of its own, so relevance cannot be compared; use MATCH … AGAINST (… IN BOOLEAN MODE) as a plain condition on this table alone")
}
