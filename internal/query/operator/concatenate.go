package operator

import (
	"context"

	"github.com/snowshard/snowshard/internal/query/merge"
)

// Concatenate yields the rows of every database, in any order.
type Concatenate struct{ Input Scatter }

// Run implements Operator.
func (c Concatenate) Run(ctx context.Context, env *Env) (Result, error) {
	results, err := c.Input.Open(ctx, env)
	if err != nil {
		return Result{}, err
	}
	return Result{Rows: streamed{results[0], merge.Interleave(streams(results))}}, nil
}

// Describe implements Operator.
func (c Concatenate) Describe() (Description, error) {
	return describeAll("Concatenate in any order", c.Input)
}
