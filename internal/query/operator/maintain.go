package operator

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/index"
)

// Maintain makes a table's global indexes follow a write to the rows of known owners. It reads
// those rows before and after, so the server decides what the write does. It belongs under Atomic.
type Maintain struct {
	Table *index.Table
	// Owners are those of the rows, and any that the write gives them.
	Owners []driver.Value
	// Deletes is set if the owners are left with no rows.
	Deletes   bool
	Placement Placement
	Input     Operator
}

// Placement refuses a row that a write has changed, and that lookups would now miss.
type Placement interface {
	CheckRows(before, after []index.Row) error
}

// Run implements Operator.
func (m Maintain) Run(ctx context.Context, env *Env) (Result, error) {
	tx := env.IndexTx(m.Table, false)
	if err := tx.Begin(ctx); err != nil {
		return Result{}, err
	}
	before, err := tx.Read(ctx, m.Owners, index.Exclusive)
	if err != nil {
		return Result{}, err
	}
	var o outcome
	if err := o.run(ctx, env, m.Input); err != nil || len(before) == 0 {
		return o.result(env), err
	}
	var after []index.Row
	if !m.Deletes {
		if after, err = tx.Read(ctx, m.Owners, index.Exclusive); err != nil {
			return Result{}, err
		}
	}
	if err := m.Placement.CheckRows(before, after); err != nil {
		return Result{}, err
	}
	return o.result(env), tx.AsDriverError(ctx, tx.Apply(ctx, index.Entries(before), index.Entries(after)))
}

// Describe implements Operator.
func (m Maintain) Describe() (Description, error) { return describeAll(maintaining(m.Table), m.Input) }

func maintaining(t *index.Table) string { return "Maintain the entries of " + t.String() }
