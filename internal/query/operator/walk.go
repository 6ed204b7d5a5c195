package operator

import (
	"context"
	"fmt"
)

// Walk answers ORDER BY id LIMIT n from the first few periods in that order, and widens
// them until they hold enough rows. Each attempt stands alone and no row goes out before
// the last, so the attempts need share no snapshot.
type Walk struct {
	Periods Periods
	First   int
	Need    int64
}

// Periods is a read of the first rows of each database, whose periods are in the order of the rows.
type Periods interface {
	// Count counts those that can hold a match.
	Count() int
	// First reads so many of them.
	First(n int) Operator
}

// growth is how much wider each attempt is. All attempts together cost half as much again as the last.
const growth = 3

// Run implements Operator.
func (w Walk) Run(ctx context.Context, env *Env) (Result, error) {
	all, tables := w.Periods.Count(), env.Tables
	for periods := w.First; periods < all; periods *= growth {
		r, err := Limit{Input: w.Periods.First(periods), Count: w.Need}.Run(ctx, env)
		if err != nil {
			return r, err
		}
		columns, rows, fits, err := env.collect(r.Rows)
		if err != nil || int64(len(rows)) >= w.Need {
			return Result{Rows: Buffered(columns, rows)}, err
		}
		env.Tables = tables
		if !fits {
			break
		}
	}
	return Run(ctx, env, w.Periods.First(all))
}

// Describe shows the first attempt.
func (w Walk) Describe() (Description, error) {
	all := w.Periods.Count()
	if all <= w.First {
		return w.Periods.First(all).Describe()
	}
	text := fmt.Sprintf("Walk %d of %d periods, then %d times as many until they hold %d rows", w.First, all, growth, w.Need)
	return describeAll(text, w.Periods.First(w.First))
}
