package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/query/merge"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Atomic runs a write that reads first, all or nothing. What it reads stays locked until it is done.
type Atomic struct {
	// Lead, if set, joins the transaction before any other database.
	Lead *fleet.Database
	// Locks go first. On SQLite they stand in for the locks of the reads.
	Locks []*session.Statement
	Input Operator
}

// Run implements Operator.
func (a Atomic) Run(ctx context.Context, env *Env) (Result, error) {
	var o outcome
	err := env.Session.Atomically(func() error {
		if a.Lead != nil {
			if err := env.Session.Join(ctx, []*fleet.Database{a.Lead}); err != nil {
				return err
			}
		}
		for _, st := range a.Locks {
			if _, err := env.Session.Exec(ctx, st); err != nil {
				return err
			}
		}
		return o.run(ctx, env, a.Input)
	})
	return o.result(env), err
}

// Describe implements Operator.
func (a Atomic) Describe() (Description, error) { return describeAll("Atomic", a.Input) }

// outcome is what the statements of a write did together.
type outcome struct {
	first    driver.Result
	affected int64
	writes   int
	columns  []describe.Column
	returned [][][]driver.Value // by statement
	bytes    int                // of those rows
}

// apply runs statements in the order given, which is that of databases and periods,
// so that two writes do not wait for each other where no server can see it.
func (o *outcome) apply(ctx context.Context, env *Env, statements []*session.Statement) error {
	for _, st := range statements {
		r, err := env.send(ctx, st)
		if err == nil {
			err = o.add(env, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// run takes in an operator's whole result, since the transaction goes on before the user reads.
func (o *outcome) run(ctx context.Context, env *Env, input Operator) error {
	r, err := input.Run(ctx, env)
	if err != nil {
		return err
	}
	return o.add(env, r)
}

func (o *outcome) add(env *Env, r Result) error {
	if r.Rows == nil {
		n, err := r.Write.RowsAffected()
		o.affected, o.writes = o.affected+n, o.writes+1
		if o.first == nil {
			o.first = r.Write
		}
		return err
	}
	columns, rows, fits, err := env.collect(r.Rows)
	o.bytes += merge.Size(rows...)
	switch {
	case err != nil:
		return err
	case !fits || o.bytes > env.MaxHeldBytes:
		return env.tooMuchHeld("its RETURNING")
	case o.returned != nil && !slices.Equal(describe.Names(columns), describe.Names(o.columns)):
		return differingColumns(env)
	}
	o.columns, o.returned = columns, append(o.returned, rows)
	return nil
}

func (o *outcome) result(env *Env) Result {
	switch {
	case env.WantsRows:
		return Result{Rows: Buffered(o.columns, slices.Concat(o.returned...))}
	case o.writes == 1:
		return Result{Write: o.first}
	}
	return Result{Write: Written{Affected: o.affected}}
}
