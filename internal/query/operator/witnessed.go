package operator

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/snowshard/snowshard/internal/query/describe"
	"github.com/snowshard/snowshard/internal/sql/dialect"
	"github.com/snowshard/snowshard/internal/txn/session"
)

// Witnessed is a read of an unsharded table that also checks the table's definition; see describe.Witness.
type Witnessed struct {
	// Input gives columns of Types, one that is NULL only in the row which stands for none, and then the witness's.
	Input   Operator
	Types   []dialect.Type
	Witness *describe.Witness
}

// Run implements Operator.
func (w Witnessed) Run(ctx context.Context, env *Env) (Result, error) {
	r, err := Run(ctx, env, w.Input)
	if err != nil {
		return r, err
	}
	first := make([]driver.Value, len(r.Rows.Columns()))
	if err = r.Rows.Next(first); err == nil {
		err = w.Witness.Hear(r.Rows, first, len(w.Types)+1)
	}
	if err != nil {
		return Result{}, errors.Join(err, r.Rows.Close())
	}
	return Result{Rows: &witnessedRows{Rows: r.Rows, of: w, first: first}}, nil
}

// Describe shows only the input.
func (w Witnessed) Describe() (Description, error) { return w.Input.Describe() }

type witnessedRows struct {
	session.Rows
	of    Witnessed
	first []driver.Value // nil once it has been given out
}

func (r *witnessedRows) Next(dest []driver.Value) error {
	if r.first != nil {
		copy(dest, r.first)
		r.first = nil
	} else if err := r.Rows.Next(dest); err != nil {
		return err
	}
	if dest[len(r.of.Types)] == nil {
		return io.EOF
	}
	for i, t := range r.of.Types {
		if err := r.of.Witness.Admit(t, dest[i]); err != nil {
			return err
		}
	}
	return nil
}
