package operator

import (
	"context"
	"fmt"
)

// Lookup answers a join whose order and limit come from one table. It reads that table's
// first rows, fetches their matches, and has a server run the statement on those. If too
// few rows come of it, it starts again with more. Rows from further on could only sort later.
type Lookup struct {
	// Gather runs the statement. Driver is the one of its inputs that takes the first of Rows.
	Gather Finish
	Driver *Materialize
	Rows   Ordered
	// Offset and Count are the statement's.
	Offset, Count int64
	// Locks is set if the rows are locked. The first attempts then add only as many as are lacking.
	Locks bool
}

// Ordered is a read in some order.
type Ordered interface {
	Page(offset, count int64) Operator
}

func (l Lookup) attempt(rows int64) Operator {
	l.Driver.Input = l.Rows.Page(0, rows)
	return l.Gather
}

const exactAttempts = 8

// Run implements Operator.
func (l Lookup) Run(ctx context.Context, env *Env) (Result, error) {
	tables := env.Tables
	for n, attempt := l.Offset+l.Count, 1; ; attempt++ {
		r, err := Run(ctx, env, l.attempt(n))
		if err != nil || int64(l.Driver.Table.Len()) < n {
			return r, err
		}
		columns, rows, fits, err := env.collect(r.Rows)
		if err != nil || int64(len(rows)) >= l.Count {
			return Result{Rows: Buffered(columns, rows)}, err
		}
		env.Tables = tables
		if !fits {
			return Run(ctx, env, l.attempt(All))
		}
		if l.Locks && attempt < exactAttempts {
			n += l.Count - int64(len(rows))
		} else {
			n *= growth
		}
	}
}

// Describe shows the first attempt.
func (l Lookup) Describe() (Description, error) {
	n := l.Offset + l.Count
	text := fmt.Sprintf("Lookup from the first %d rows of %s, then %d times as many until the limit is met", n, l.Driver.Table.Of, growth)
	return describeAll(text, l.attempt(n))
}
