package ddl

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/snowshard/snowshard/internal/job"
)

// tally follows work on many physical tables, to say how far it came if it fails. It is safe for concurrent use.
type tally struct {
	meter *job.Meter
	total int

	mu   sync.Mutex // guards done
	done []string
}

func newTally(ctx context.Context, total int) *tally {
	return &tally{meter: job.NewMeter(ctx, job.Tables, total), total: total}
}

func (t *tally) add(database, table string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done = append(t.done, database+"."+table)
	t.meter.Count(1)
}

// each does work on the tables of a database until it fails or the context ends.
func (t *tally) each(ctx context.Context, database string, tables []string, work func(table string) error) error {
	for _, table := range tables {
		err := ctx.Err()
		if err == nil {
			err = work(table)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", table, err)
		}
		t.add(database, table)
	}
	return nil
}

// quietly keeps the work of undoing a change from being reported as progress.
func quietly(ctx context.Context) context.Context { return job.WithProgress(ctx, job.Tables, nil) }

// partial says how far the work on a logical table came before err, which may be nil.
func (t *tally) partial(table string, err error) error {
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
