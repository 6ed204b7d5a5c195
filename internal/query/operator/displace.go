package operator

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/index/displaced"
	"github.com/snowshard/snowshard/internal/query/route"
)

const keepsEntries = "Keep the entries of displaced rows"

// Displace runs an UPDATE or a DELETE of one row, and keeps its entries. It belongs under Atomic.
type Displace struct {
	*Mutable
	ID    idgen.ID
	Input Operator
}

// Run implements Operator.
func (d Displace) Run(ctx context.Context, env *Env) (Result, error) {
	if err := d.Begin(ctx, env); err != nil {
		return Result{}, err
	}
	var o outcome
	err := d.around(ctx, env, []idgen.ID{d.ID}, func() error { return o.run(ctx, env, d.Input) })
	return o.result(env), err
}

// Describe implements Operator.
func (d Displace) Describe() (Description, error) { return describeAll(keepsEntries, d.Input) }

// InsertDisplaced is an Insert into a table with a mutable key or parent.
type InsertDisplaced struct {
	*Mutable
	Input Insert
	// Keys and Parents are what an upsert assigns to those columns, beside the new rows' own.
	Keys, Parents []any
}

// Run implements Operator.
func (in InsertDisplaced) Run(ctx context.Context, env *Env) (Result, error) {
	rows, err := in.Input.Rows()
	if err != nil {
		return Result{}, err
	}
	insert := in.Input
	insert.Rows = func() ([]route.Row, error) { return rows, nil } // it fills in their IDs and places
	if !in.Assigns && !slices.ContainsFunc(rows, in.mayBeDisplaced) {
		return insert.Run(ctx, env)
	}
	var o outcome
	err = env.Session.Atomically(func() error {
		if err := in.Begin(ctx, env); err != nil {
			return err
		}
		before, err := in.replaced(ctx, env, rows)
		if err != nil {
			return err
		}
		if in.Assigns {
			env.displacing = in.Mutable
		}
		if err := o.run(ctx, env, insert); err != nil {
			return err
		}
		if !in.Assigns && !slices.ContainsFunc(rows, in.mayBeDisplaced) {
			return nil
		}
		return in.after(ctx, env, in.written(rows), before)
	})
	return o.result(env), err
}

func (in InsertDisplaced) mayBeDisplaced(row route.Row) bool {
	if row.ID == 0 {
		return in.Table.MutableKey && row.Key != nil && row.Parent != nil // the parent chooses its shard
	}
	buckets, _ := in.Catalog.Displaced(in.Table, row.ID, row.Key, row.Parent)
	return buckets != nil
}

// replaced returns the entries of the rows that an upsert or a REPLACE will meet. It locks only those
// that a plain read finds, since two inserts that had locked the gap for a new ID would deadlock.
func (in InsertDisplaced) replaced(ctx context.Context, env *Env, rows []route.Row) ([]displaced.Entry, error) {
	if !in.Assigns {
		return nil, nil
	}
	var existing [][]driver.Value
	err := in.read(ctx, env, in.byID(rowIDs(rows)), "", func(row []driver.Value, _ catalog.Place) error {
		existing = append(existing, row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return in.before(ctx, env, idsOf(existing, 0))
}

// written selects the rows that the statement may have written. Through a local unique
// index an upsert meets rows with other IDs, and those are found by their new values.
func (in InsertDisplaced) written(rows []route.Row) []selection {
	all := in.byID(slices.Concat(rowIDs(rows), in.NewIDs))
	if !in.Assigns || !in.Table.LocalUnique {
		return all
	}
	for _, members := range ByPlace(len(rows), func(i int) catalog.Place { return rows[i].Place }) {
		at := rows[members[0]].Place
		keys, parents := selection{at, in.Table.Key, slices.Clone(in.Keys)}, selection{at, in.Table.Parent, slices.Clone(in.Parents)}
		for _, i := range members {
			keys.values, parents.values = append(keys.values, rows[i].Key), append(parents.values, rows[i].Parent)
		}
		if in.Table.MutableKey {
			all = append(all, keys)
		}
		if in.Table.MutableParent {
			all = append(all, parents)
		}
	}
	return all
}

func rowIDs(rows []route.Row) []idgen.ID {
	ids := make([]idgen.ID, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return ids
}

// Describe implements Operator.
func (in InsertDisplaced) Describe() (Description, error) {
	if rows, _ := in.Input.Rows(); !in.Assigns && !slices.ContainsFunc(rows, in.mayBeDisplaced) {
		return in.Input.Describe()
	}
	return describeAll(keepsEntries, in.Input)
}
