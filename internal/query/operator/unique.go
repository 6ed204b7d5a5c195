package operator

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/index/directory"
)

// Indexed runs an UPDATE or a DELETE of known owners' rows, and makes the table's directories follow. It belongs under Atomic.
type Indexed struct {
	Table *directory.Table
	// Owners are those of the rows, and any that the change gives them.
	Owners  []driver.Value
	Deletes bool
	Input   Operator
}

// Run implements Operator.
func (x Indexed) Run(ctx context.Context, env *Env) (Result, error) {
	var o outcome
	err := x.around(ctx, env, func() error {
		r, err := x.Input.Run(ctx, env)
		if err != nil {
			return err
		}
		return o.add(env, r)
	})
	return o.result(env), err
}

func (x Indexed) around(ctx context.Context, env *Env, change func() error) error {
	k := env.Keeper(x.Table)
	if err := k.Begin(ctx); err != nil {
		return err
	}
	before, err := k.Read(ctx, x.Owners, directory.Exclusive)
	if err != nil {
		return err
	}
	if err := change(); err != nil || len(before) == 0 {
		return err
	}
	var after []directory.Row
	if !x.Deletes {
		if after, err = k.Read(ctx, x.Owners, directory.Exclusive); err != nil {
			return err
		}
	}
	return k.AsDriverError(ctx, k.Apply(ctx, directory.Entries(before), directory.Entries(after)))
}

// Describe implements Operator.
func (x Indexed) Describe() (Description, error) { return describeAll(keeping(x.Table), x.Input) }

func keeping(t *directory.Table) string {
	var names []string
	for _, index := range t.Directories {
		names = append(names, index.Name)
	}
	return "Keep the directories of " + strings.Join(slices.Compact(names), ", ")
}

// Buffer reads a result into memory. Fits is false if it is more than the statement may hold.
func Buffer(r Result, limits Limits) (buffered Result, rows int, fits bool, err error) {
	columns, all, fits, err := (&Env{Limits: limits}).collect(r.Rows)
	return Result{Rows: Buffered(columns, all)}, len(all), fits, err
}
