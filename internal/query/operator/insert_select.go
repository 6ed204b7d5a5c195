package operator

import (
	"context"
	"database/sql/driver"

	"github.com/snowshard/snowshard/internal/fleet"
)

// InsertSelect reads all the rows of an INSERT … SELECT, so that it cannot see its own,
// and then inserts them in batches. It belongs under Atomic.
type InsertSelect struct {
	Read *Materialize
	// Batch inserts rows of the read. For none it is a statement that inserts nothing.
	Batch func(rows [][]driver.Value) Operator
	// Database takes the rows that spill.
	Database *fleet.Database
}

// Run implements Operator.
func (in InsertSelect) Run(ctx context.Context, env *Env) (Result, error) {
	var o outcome
	to := &spill{database: in.Database}
	_, err := in.Read.load(ctx, env, env.MaxHeldBytes, to)
	if tables := env.Tables; err == nil {
		err = to.batches(ctx, in.Read.Table, nil, func(rows [][]driver.Value) error {
			env.Tables = tables // batches go to the same ones
			r, err := in.Batch(rows).Run(ctx, env)
			if err != nil {
				return err
			}
			return o.add(env, r)
		})
	}
	in.Read.release(env)
	if closed := to.close(env); err == nil {
		err = closed
	}
	r := o.result(env)
	if total, ok := r.Write.(Written); ok && o.writes > 1 {
		id, err := o.first.LastInsertId()
		r.Write = Written{LastID: id, Affected: total.Affected, Several: err != nil || id != 0}
	}
	return r, err
}

// Describe shows the insert as it is for no rows.
func (in InsertSelect) Describe() (Description, error) {
	return describeAll[describer]("InsertSelect, each row into its table", in.Read, in.Batch(nil))
}
