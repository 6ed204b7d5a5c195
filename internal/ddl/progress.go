package ddl

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

type progressKey struct{}

// WithProgress has long work report the physical tables that it has dealt with.
func WithProgress(ctx context.Context, report func(done, total int)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// Progress follows work on many physical tables. It is safe for concurrent use.
type Progress struct {
	report func(done, total int)
	total  int

	mu   sync.Mutex // guards done, and calls of report
	done []string
}

// NewProgress starts at none of total.
func NewProgress(ctx context.Context, total int) *Progress {
	report, _ := ctx.Value(progressKey{}).(func(done, total int))
	return &Progress{report: report, total: total}
}

// Done counts one table.
func (t *Progress) Done(database, table string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done = append(t.done, database+"."+table); t.report != nil {
		t.report(len(t.done), t.total)
	}
}

// each does work on the tables of a database until it fails or the context ends.
func (t *Progress) each(ctx context.Context, database string, tables []string, work func(table string) error) error {
	for _, table := range tables {
		err := ctx.Err()
		if err == nil {
			err = work(table)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", table, err)
		}
		t.Done(database, table)
	}
	return nil
}

// partial says how far the work on a logical table came before err, which may be nil.
func (t *Progress) partial(table string, err error) error {
	if err == nil {
		return nil
	}
	return &PartialError{Table: table, Done: slices.Sorted(slices.Values(t.done)), Left: t.total - len(t.done), Err: err}
}

// PartialError means that a statement did not reach all physical tables.
type PartialError struct {
	Table string
	Done  []string
	Left  int
	Err   error
}

func (e *PartialError) Error() string {
	return fmt.Sprintf("sharding: %s: the change reached %d physical tables and %d are left; mend the cause and run it again, "+
		"which finishes it: %v",
		e.Table, len(e.Done), e.Left, e.Err)
}

func (e *PartialError) Unwrap() error { return e.Err }
