package operator

import (
	"context"
	"fmt"
	"strings"

	"github.com/snowshard/snowshard/internal/query/merge"
)

// MergeSort merges the rows of databases that have each sorted their own.
type MergeSort struct {
	Input Scatter
	Keys  []merge.Key
}

// Run implements Operator.
func (m MergeSort) Run(ctx context.Context, env *Env) (Result, error) {
	results, err := m.Input.Open(ctx, env)
	switch {
	case err != nil:
		return Result{}, err
	case len(results) == 1:
		return Result{Rows: results[0]}, nil
	}
	return Result{Rows: streamed{results[0], merge.Sort(streams(results), len(results[0].Columns()), m.Keys)}}, nil
}

// Describe implements Operator.
func (m MergeSort) Describe() (Description, error) {
	terms := make([]string, len(m.Keys))
	for i, key := range m.Keys {
		terms[i] = fmt.Sprint("column ", key.Column+1)
		if key.Desc {
			terms[i] += " descending"
		}
	}
	return describeAll("MergeSort by "+strings.Join(terms, ", "), m.Input)
}
