package operator

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/internal/query/carry"
)

// Lookup answers a join whose order and limit come from one table. It reads that table's
// first rows, fetches their matches, and has a server run the statement on those. If too
// few rows come of it, it starts again with more. Rows from further on could only sort later.
type Lookup struct {
	// Attempt runs the statement on so many rows of the driving table, which it puts in Driver.
	Attempt func(rows int64) Operator
	Driver  *carry.Table
	// Offset and Count are the statement's.
	Offset, Count int64
	// Locks is set if the rows are locked. The first attempts then add only as many as are lacking.
	Locks bool
}

const exactAttempts = 8

// Run implements Operator.
func (l Lookup) Run(ctx context.Context, env *Env) (Result, error) {
	tables := env.Tables
	for n, attempt := l.Offset+l.Count, 1; ; attempt++ {
		r, err := l.Attempt(n).Run(ctx, env)
		if err != nil || int64(l.Driver.Len()) < n {
			return r, err
		}
		columns, rows, fits, err := env.collect(r.Rows)
		if err != nil || int64(len(rows)) >= l.Count {
			return Result{Rows: Buffered(columns, rows)}, err
		}
		env.Tables = tables
		if !fits {
			return l.Attempt(All).Run(ctx, env)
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
	text := fmt.Sprintf("Lookup from the first %d rows of %s, then %d times as many until the limit is met", n, l.Driver.Of, growth)
	return describeAll(text, l.Attempt(n))
}
