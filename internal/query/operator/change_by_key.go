package operator

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// ChangeByKey runs an UPDATE or a DELETE that no table can run alone. A locking read
// finds the rows' keys and what their new values need of other tables; then each row
// is changed by its key. It belongs under Atomic.
type ChangeByKey struct {
	Read    *Materialize
	Targets []Target
	// Database takes the rows that spill.
	Database *fleet.Database
	// Ordered is set if each statement returns the ID last, and the rows must come in the order of Read.
	Ordered bool
}

// Target is a table that is changed.
type Target struct {
	// Key lists the columns of the read that hold its key.
	Key []int
	// Repeats is set if the read can find a row more than once. It is changed only once.
	Repeats bool
	// Mutable is nil unless the change may add or remove entries of displaced rows.
	Mutable *Mutable
	// Statements change these rows of the read. For none there is one, which changes nothing.
	Statements func(rows [][]driver.Value) ([]*session.Statement, error)
	// Indexed is nil unless the change must keep directories.
	Indexed func(rows [][]driver.Value) Indexed
}

// Run implements Operator.
func (c ChangeByKey) Run(ctx context.Context, env *Env) (Result, error) {
	for _, target := range c.Targets {
		if err := target.Mutable.Begin(ctx, env); err != nil {
			return Result{}, err
		}
	}
	to := &spill{database: c.Database}
	r, err := c.run(ctx, env, to)
	c.Read.release(env)
	if closed := to.close(env); err == nil {
		err = closed
	}
	return r, err
}

func (c ChangeByKey) run(ctx context.Context, env *Env, to *spill) (Result, error) {
	if _, err := c.Read.load(ctx, env, env.MaxHeldBytes, to); err != nil {
		return Result{}, err
	}
	var (
		o     outcome
		ranks = map[int64]int{}
	)
	for _, target := range c.Targets {
		distinct := keyFilter{target: target, sorted: c.Read.Table.Spilled()}
		err := to.batches(ctx, c.Read.Table, distinct.order(), func(rows [][]driver.Value) error {
			for _, row := range rows {
				if id, _ := catalog.Integer(row[0]); c.Ordered {
					ranks[id] = len(ranks)
				}
			}
			rows = distinct.filter(rows)
			statements, err := target.Statements(rows)
			if err != nil {
				return err
			}
			defer func(tables int) { env.Tables = tables }(env.Tables) // the read has paid for them
			env.Tables = 0
			return target.Mutable.around(ctx, env, idsOf(rows, target.Key[0]), func() error {
				return target.change(ctx, env, rows, func() error { return o.apply(ctx, env, statements) })
			})
		})
		if err != nil {
			return Result{}, err
		}
	}
	if c.Ordered {
		o.sortByLastColumn(ranks)
	}
	return o.result(env), nil
}

func (t Target) change(ctx context.Context, env *Env, rows [][]driver.Value, apply func() error) error {
	if t.Indexed == nil {
		return apply()
	}
	return t.Indexed(rows).around(ctx, env, apply)
}

func (o *outcome) sortByLastColumn(ranks map[int64]int) {
	last, rows := len(o.columns)-1, slices.Concat(o.returned...)
	rank := func(row []driver.Value) int {
		id, _ := catalog.Integer(row[last])
		return ranks[id]
	}
	slices.SortFunc(rows, func(a, b []driver.Value) int { return rank(a) - rank(b) })
	o.columns, o.returned = o.columns[:last], [][][]driver.Value{rows}
}

// keyFilter keeps the first row of each key, and none whose key an outer join has made NULL.
type keyFilter struct {
	target Target
	sorted bool // equal keys follow each other, so only the last need be remembered
	seen   map[string]bool
}

func (f *keyFilter) order() []int {
	if f.target.Repeats {
		return f.target.Key
	}
	return nil
}

func (f *keyFilter) filter(rows [][]driver.Value) (kept [][]driver.Value) {
	if !f.target.Repeats {
		return rows
	}
	for _, row := range rows {
		var key string
		for _, column := range f.target.Key {
			key += fmt.Sprint(row[column], ",")
		}
		if row[f.target.Key[0]] == nil || f.seen[key] {
			continue
		}
		if f.seen == nil || f.sorted {
			f.seen = map[string]bool{}
		}
		f.seen[key], kept = true, append(kept, row)
	}
	return kept
}

// Describe shows each target's statement as it is for no rows.
func (c ChangeByKey) Describe() (Description, error) {
	d, err := describeAll("ChangeByKey, in each table that has a row of the read", c.Read)
	for _, target := range c.Targets {
		if err == nil {
			var statements []*session.Statement
			statements, err = target.Statements(nil)
			d.Statements = append(d.Statements, statements...)
		}
	}
	return d, err
}
