package operator

import (
	"context"
	"slices"

	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/query/route"
	"github.com/snowshard/snowshard/internal/txn/control"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// byDatabase cuts a list that is in the order of the databases into a run for each.
func byDatabase[T any](list []T, database func(T) *fleet.Database) (runs [][]T, databases []*fleet.Database) {
	for start, end := 0, 1; start < len(list); end++ {
		if end == len(list) || database(list[end]) != database(list[start]) {
			runs, databases, start = append(runs, list[start:end]), append(databases, database(list[start])), end
		}
	}
	return runs, databases
}

// cannotClash reports whether no other transaction can hold a key of these rows: their IDs are new, and nothing else is unique.
func (in Insert) cannotClash(ctx context.Context, rows []route.Row) bool {
	if in.Table.NoID || in.Table.LocalUnique {
		return false
	}
	plugin := control.GeneratedIn(ctx)
	return plugin != nil && plugin.All || !slices.ContainsFunc(rows, func(row route.Row) bool { return !row.Generated })
}

// apply sends the statements of rows that no directory lists.
func (in Insert) apply(ctx context.Context, env *Env, p *placed, o *outcome) error {
	if env.WantsRows {
		return p.apply(ctx, env, o)
	}
	runs, databases := byDatabase(p.statements, func(st *session.Statement) *fleet.Database { return st.Database })
	if len(runs) > 1 && in.cannotClash(ctx, p.rows) {
		return p.applyAtOnce(ctx, env, runs, databases, o)
	}
	if err := env.Session.Join(ctx, databases); err != nil {
		return err
	}
	return p.apply(ctx, env, o)
}

// applyAtOnce is apply for writes that return no rows and cannot wait for each other's: the databases work in parallel.
func (p *placed) applyAtOnce(ctx context.Context, env *Env, runs [][]*session.Statement, databases []*fleet.Database, o *outcome) error {
	for _, run := range runs {
		if err := env.touch(len(run)); err != nil {
			return err
		}
	}
	results := make([][]Result, len(runs))
	err := env.Session.Parallel(ctx, databases, func(i int) error {
		for _, st := range runs[i] {
			written, err := env.Session.Exec(ctx, st)
			if err != nil {
				return p.blame(err, p.members[slices.Index(p.statements, st)])
			}
			results[i] = append(results[i], Result{Write: written})
		}
		return nil
	})
	for _, r := range slices.Concat(results...) {
		if err == nil {
			err = o.add(env, r)
		}
	}
	return err
}
