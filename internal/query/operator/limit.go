package operator

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/internal/query/merge"
)

// Limit passes over Offset rows and yields at most Count.
type Limit struct {
	Input         Operator
	Offset, Count int64
}

// Run implements Operator.
func (l Limit) Run(ctx context.Context, env *Env) (Result, error) {
	r, err := Run(ctx, env, l.Input)
	if err != nil {
		return r, err
	}
	return Result{Rows: streamed{r.Rows, merge.Limit(r.Rows, l.Offset, l.Count)}}, nil
}

// Describe implements Operator.
func (l Limit) Describe() (Description, error) {
	text := fmt.Sprint("Limit ", l.Count)
	if l.Offset > 0 {
		text += fmt.Sprint(" after ", l.Offset)
	}
	return describeAll(text, l.Input)
}
