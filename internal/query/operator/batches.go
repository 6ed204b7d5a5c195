package operator

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fleet"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

// Batches is a write that reads first. It reads all of its rows, so that it cannot see its own
// work, and then runs each step over them, a batch at a time. It belongs under Atomic.
type Batches struct {
	// Text names the strategy.
	Text  string
	Read  *Materialize
	Steps []Step
	// Database takes the rows that spill.
	Database *fleet.Database
	Inserts  bool
}

// Step writes to one table.
type Step struct {
	// Distinct, if the read can find a row more than once, lists the columns that identify it. It is written only once.
	Distinct []int
	Writer   BatchWriter
}

// BatchWriter plans the write for some rows of a read. For none, it is one that changes nothing.
type BatchWriter interface {
	Batch(rows [][]driver.Value) (Operator, error)
}

// Run implements Operator.
func (b Batches) Run(ctx context.Context, env *Env) (Result, error) {
	var o outcome
	to := &spill{database: b.Database}
	_, err := b.Read.load(ctx, env, env.MaxHeldBytes, to)
	for i := 0; i < len(b.Steps) && err == nil; i++ {
		err = b.Steps[i].run(ctx, env, b.Read, to, &o)
	}
	b.Read.release(env)
	if closed := to.close(env); err == nil {
		err = closed
	}
	r := o.result(env)
	if total, ok := r.Write.(Written); ok && o.writes > 1 && b.Inserts {
		id, err := o.first.LastInsertId()
		total.Several = err != nil || id != 0
		r.Write = total
	}
	return r, err
}

func (s Step) run(ctx context.Context, env *Env, read *Materialize, from *spill, o *outcome) error {
	distinct, done := keyFilter{key: s.Distinct, sorted: read.Table.Spilled()}, 0
	return from.batches(ctx, read.Table, s.Distinct, func(rows [][]driver.Value) error {
		write, err := s.Writer.Batch(distinct.filter(rows))
		if err != nil {
			return err
		}
		// Batches go to the same tables, mostly those that the read has paid for.
		tables := env.Tables
		env.Tables = 0
		err = dialect.Renumber(o.run(ctx, env, write), func(row int) int { return done + row })
		env.Tables, done = max(tables, env.Tables), done+len(rows)
		return err
	})
}

// keyFilter keeps the first row of each key.
type keyFilter struct {
	key    []int
	sorted bool // equal keys follow each other, so only the last need be remembered
	seen   map[string]bool
}

func (f *keyFilter) filter(rows [][]driver.Value) (kept [][]driver.Value) {
	if f.key == nil {
		return rows
	}
	for _, row := range rows {
		var key []byte
		for _, column := range f.key {
			key = fmt.Appendf(key, "%#v,", row[column])
		}
		if f.seen[string(key)] {
			continue
		}
		if f.seen == nil || f.sorted {
			f.seen = map[string]bool{}
		}
		f.seen[string(key)], kept = true, append(kept, row)
	}
	return kept
}

// Describe shows each step as it is for no rows.
func (b Batches) Describe() (Description, error) {
	inputs := []describer{b.Read}
	for _, step := range b.Steps {
		write, err := step.Writer.Batch(nil)
		if err != nil {
			return Description{}, err
		}
		inputs = append(inputs, write)
	}
	return describeAll(b.Text, inputs...)
}

// InOrder sorts the rows that a write returns, each of which ends in its ID, as IDs has them. It drops that last column.
type InOrder struct {
	IDs   []driver.Value
	Input Operator
}

// Run implements Operator.
func (s InOrder) Run(ctx context.Context, env *Env) (Result, error) {
	var o outcome
	if err := o.run(ctx, env, s.Input); err != nil {
		return Result{}, err
	}
	ranks, last, rows := map[int64]int{}, len(o.columns)-1, slices.Concat(o.returned...)
	integer := func(v driver.Value) int64 { n, _ := catalog.Integer(v); return n }
	for i, id := range s.IDs {
		ranks[integer(id)] = i
	}
	slices.SortStableFunc(rows, func(a, b []driver.Value) int { return ranks[integer(a[last])] - ranks[integer(b[last])] })
	return Result{Rows: Buffered(o.columns[:last], rows)}, nil
}

// Describe implements Operator.
func (s InOrder) Describe() (Description, error) {
	return describeAll("Return in the order of the read", s.Input)
}
