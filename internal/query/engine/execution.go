package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/index"
	"github.com/snowshard/snowshard/internal/query/compile"
	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// execution is one run of a statement that needs more than another name for its table.
type execution struct {
	*Engine
	req  Request
	opts Options
	in   compile.Input
	env  operator.Env
	// unsure is set once a unique index has failed to answer.
	unsure bool
	whole  wholeRead
}

// execute plans the statement and runs it. It starts again, before any row is out or any change is kept, with what a failure has taught.
func (x *execution) execute(ctx context.Context) (operator.Result, error) {
	for {
		r, err := x.once(ctx)
		if err == nil && r.Rows != nil {
			r, err = x.unlessOvertaken(r)
		}
		switch {
		case errors.Is(err, errOvertaken):
		case err == nil, ctx.Err() != nil, errors.Is(err, errOutdated):
			return r, err
		case errors.Is(err, operator.ErrUnsure) && !x.unsure:
			x.unsure = true
		case x.req.step != nil && x.in.Plan.Write != nil:
			return r, err
		case errors.Is(err, operator.ErrDeclined) && x.in.Attempt < compile.LockingGaps:
			x.in.Attempt++
		case !x.in.Facts.Reconsider(err):
			return r, err
		}
	}
}

var errOvertaken = errors.New("sharding: a row with an old ID was made while it was sought")

// unlessOvertaken keeps a read from seeing the rest of a commit, but not its row with an old ID that had no shard when the read began.
func (x *execution) unlessOvertaken(r operator.Result) (operator.Result, error) {
	if p := x.in.Plan; p.Write != nil || p.Stateful != "" || p.Result.Stateful || x.opts.Torn {
		return r, nil
	}
	overtaken, err := x.in.Located.Overtaken()
	if overtaken {
		err = errOvertaken
	}
	if err != nil {
		_ = r.Rows.Close() // the first error says more
		return operator.Result{}, err
	}
	return r, nil
}

func (x *execution) once(ctx context.Context) (operator.Result, error) {
	s, in := x.req.Session, &x.in
	x.env = operator.Env{
		Limits: x.Limits, Session: s, Fork: func() operator.Conn { return s.Fork() }, IDs: x.IDs,
		MaxPacket: fleet.SmallestPacket(x.Fleet.Databases),
		Located:   in.Located,
		Dialect:   in.Planner.Dialect, Members: in.Members, Horizon: in.Now.Latest.Add(route.ReadAhead), FoundRows: in.FoundRows,
		Table: in.Plan.Mention, WantsRows: x.req.Rows, ReportsLastID: in.Planner.Dialect.SQLite,
	}
	root, err := x.plan(ctx)
	if err != nil {
		return operator.Result{}, err
	}
	if x.req.Explain != nil {
		*x.req.Explain, err = root.Describe()
		return x.req.done(), err
	}
	result, err := operator.Run(ctx, &x.env, root)
	x.Tables.Add(int64(x.env.Tables))
	x.Moved.Add(int64(x.env.Moved))
	if s.ClockPinned() {
		result, err = operator.ThenRelease(result, err, func() error { s.ReleaseClock(ctx); return nil })
	}
	if err != nil || x.req.Rows || result.Rows == nil {
		return result, err
	}
	_, err = drain(result.Rows)
	return x.req.done(), err
}

// plan returns the statement's operators. Where they depend on the entries of an index, it returns the lookup of those.
func (x *execution) plan(ctx context.Context) (operator.Operator, error) {
	x.in.Confined, x.in.Displaced = nil, nil
	lookup, err := x.lookUpUnique(ctx)
	if l, ok := lookup.(operator.IndexLookup); ok && err == nil && l.NonUnique && l.Lock == index.NoLock {
		return x.wholly(lookup, (*execution).plan), nil // its entries are part of what must be whole
	} else if lookup != nil || err != nil {
		return lookup, err
	}
	return x.compile(ctx)
}

func (x *execution) compile(ctx context.Context) (operator.Operator, error) {
	root, err := x.operators(ctx)
	if err != nil {
		return nil, err
	}
	return x.wholly(root, (*execution).operators), nil
}

func (x *execution) operators(ctx context.Context) (operator.Operator, error) {
	in := &x.in
	x.wantDisplaced()
	for {
		if lookup, err := x.lookUpDisplaced(ctx); lookup != nil || err != nil {
			return lookup, err
		}
		in.AwayFromHome = in.Plan.Write != nil && x.req.Session.TemporaryHost() != x.Fleet.Databases[catalog.Home]
		program, err := compile.Compile(in)
		switch {
		case errors.Is(err, compile.ErrUndescribed):
			if err := in.Facts.Learn(ctx, x.describer(x.req.Session, in.Plan)); err != nil {
				return nil, err
			}
		case in.Displaced.Settle():
			if err != nil {
				return nil, err
			}
			return program.Root, x.checkCurrent(ctx, in.Plan, in.Planner.Catalog, program.Scanned, in.Now)
		}
	}
}

// drain runs a read to its end, as Exec does with a SELECT, and counts its rows.
func drain(rows session.Rows) (int64, error) {
	row := make([]driver.Value, len(rows.Columns()))
	for n := int64(0); ; n++ {
		if err := rows.Next(row); errors.Is(err, io.EOF) {
			return n, rows.Close()
		} else if err != nil {
			_ = rows.Close() // the first error says more
			return n, err
		}
	}
}
