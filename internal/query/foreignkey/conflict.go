package foreignkey

import (
	"context"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/query/operator"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/sql/parse"
	"github.com/snowshard/snowshard/internal/sql/refusal"
	"github.com/snowshard/snowshard/internal/sql/sqltext"
)

// newRow is one row of an INSERT, which may meet others by their unique values.
type newRow struct {
	insertion
	number int

	part operator.Part
	// replaced counts the rows that it has deleted, where a server counts those.
	replaced int64
	// updates is set once it has met a row to update.
	updates bool
}

// write reports whether the row was stored as a new one.
func (r *newRow) write(ctx context.Context, env *operator.Env) (inserted bool, err error) {
	stmt := r.plan.Statement
	replaces, updates := stmt.Replace && r.isParent(r.table), stmt.Insert.Updates != nil
	met := rowChanges{table: r.table}
	if replaces || updates {
		if met, err = r.inTheWay(ctx); err != nil {
			return false, err
		}
	}
	if replaces {
		if err := r.replace(ctx, met); err != nil {
			return false, err
		}
	}
	if r.part, err = operator.RunPart(ctx, env, r.rows.Writer, []int{r.number}); err != nil {
		return false, err
	}
	n, known := r.part.Rows()
	switch {
	case updates && met.before != nil:
		r.updates = true
		return false, r.followUpdate(ctx, met)
	case (replaces || updates) && n > 1:
		return false, dialect.Deadlock() // a row has come in between, at a level that locks no gaps
	}
	return n > 0 || !known, nil
}

// inTheWay locks the rows that have one of the new row's unique values. Their primary key comes first.
func (r *newRow) inTheWay(ctx context.Context) (met rowChanges, err error) {
	def, err := r.define(ctx, r.table)
	if err != nil {
		return met, err
	}
	if def.primary == nil {
		return met, operator.Keyless(r.plan.Write.Targets[0])
	}
	met = rowChanges{table: r.table, columns: union(def.primary, r.tracked(r.table, true))}
	for _, u := range def.uniques {
		columns, values, err := r.uniqueValues(ctx, def, u)
		if err != nil {
			return met, err
		} else if !refers(values) {
			continue
		}
		rows, err := r.read(ctx, r.table, met.columns, columns, []tuple{values})
		if err != nil {
			return met, err
		}
		for _, row := range rows {
			if !slices.ContainsFunc(met.before, func(other tuple) bool { return fingerprint(other) == fingerprint(row) }) {
				met.before = append(met.before, row)
			}
		}
	}
	return met, nil
}

func (r *newRow) uniqueValues(ctx context.Context, def *Definition, u dialect.Unique) (columns []string, values tuple, err error) {
	for _, part := range u.Parts {
		c, logical := def.column(part.Column), r.plan.Write.Targets[0].Logical
		if part.Column == "" || part.Prefix > 0 || c.Computed {
			return nil, nil, refusal.Statement.Errorf(r.table, "its foreign keys need the rows that this statement meets, and the unique index %s "+
				"is on a prefix or a computed value; look the row up, and then UPDATE it or INSERT it", u.Name)
		}
		if position(def.triggered, c.Name) >= 0 {
			return nil, nil, refusal.Statement.Errorf(r.table, "its foreign keys need the rows that this statement meets, and a trigger "+
				"may change the unique value of %s; look the row up, and then UPDATE it or INSERT it", c.Name)
		}
		v, err := r.given(ctx, r.number, c.Name)
		if numbered := c.Serial || logical != nil && strings.EqualFold(c.Name, logical.ID); err == nil && !numbered {
			v, err = r.stored(ctx, r.table, c.Name, v)
		}
		if err != nil {
			return nil, nil, err
		}
		if r.rules().Typed && v != nil && c.Inexact(v) {
			return nil, nil, refusal.Statement.Errorf(r.table, "its foreign keys need the rows that this statement meets, which cannot be found "+
				"by this value of %s; look the row up, and then UPDATE it or INSERT it", c.Name)
		}
		columns, values = append(columns, c.Name), append(values, v)
	}
	return columns, values, nil
}

// replace deletes the rows in the way, as a DELETE would.
func (r *newRow) replace(ctx context.Context, met rowChanges) error {
	def, err := r.define(ctx, r.table)
	for i := 0; i < len(met.before) && err == nil; i++ {
		var n int64
		n, err = r.run(ctx, "DELETE FROM "+sqltext.Quote(r.table)+" WHERE "+equals(def.primary, " AND "), met.before[i][:len(def.primary)])
		if r.rules().CountsReplaced {
			r.replaced += n
		}
	}
	return err
}

// followUpdate reacts to what an upsert has made of the row that it met.
func (r *newRow) followUpdate(ctx context.Context, met rowChanges) error {
	def, err := r.define(ctx, r.table)
	if err != nil {
		return err
	}
	var all []rowChanges
	for _, row := range met.before {
		one := rowChanges{table: r.table, columns: met.columns, before: []tuple{row}}
		one.after, err = r.read(ctx, r.table, met.columns, def.primary, []tuple{row[:len(def.primary)]})
		if one.after == nil && err == nil {
			var key tuple
			if key, err = r.newKey(ctx, def.primary, row); err == nil {
				one.after, err = r.read(ctx, r.table, met.columns, def.primary, []tuple{key})
			}
		}
		if err != nil {
			return err
		} else if len(one.after) != 1 {
			return errUnfound(r.plan.Write.Targets[0])
		}
		all = append(all, one)
	}
	for i := 0; i < len(all) && err == nil; i++ {
		err = r.react(ctx, all[i])
	}
	return err
}

// newKey is the primary key that an upsert has given a row.
func (r *newRow) newKey(ctx context.Context, primary []string, row tuple) (key tuple, err error) {
	key = slices.Clone(row[:len(primary)])
	for i := 0; i < len(key) && err == nil; i++ {
		e := lastValue(r.plan.Statement.Insert.Updates, primary[i])
		switch {
		case e == nil || !assigns([]parse.Assignment{{Column: &parse.Expr{Name: primary[i]}, Value: e}}, primary[i:i+1]):
			continue
		case r.isNew(e, primary[i]):
			key[i], err = r.given(ctx, r.number, primary[i])
		default:
			var known bool
			if key[i], known = r.value(e); !known {
				err = refusal.Statement.Errorf(r.table, "this upsert computes a new primary key, by which its foreign keys cannot follow the row; "+
					"change %s with an UPDATE", primary[i])
			}
		}
		if err == nil {
			key[i], err = r.stored(ctx, r.table, primary[i], key[i])
		}
	}
	return key, err
}
