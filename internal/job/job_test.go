package job_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshard/snowshard/internal/job"
)

// scan reads the numbers from 1 to rows, in chunks of 10.
func scan(ctx context.Context, rows int) (seen []int, reads int, err error) {
	read := func(after *int) (chunk []int, _ error) {
		reads++
		first := 1
		if after != nil {
			first = *after + 1
		}
		for n := first; n <= min(rows, first+9); n++ {
			chunk = append(chunk, n)
		}
		return chunk, nil
	}
	err = job.Scan(ctx, job.NewMeter(ctx, job.Rows, 0), 10, read, func(chunk []int) (int64, error) {
		seen = append(seen, chunk...)
		return int64(len(chunk)), nil
	})
	return seen, reads, err
}

func TestAScanVisitsEachRowOnce(t *testing.T) {
	for _, rows := range []int{0, 9, 10, 25} {
		seen, reads, err := scan(t.Context(), rows)
		if err != nil || len(seen) != rows || len(slices.Compact(seen)) != rows || reads != rows/10+1 {
			t.Errorf("of %d rows, %d reads gave %v, %v", rows, reads, seen, err)
		}
	}
}

func TestAScanKeepsToItsRateUntilItIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(job.WithRate(t.Context(), 10), 2500*time.Millisecond)
		defer cancel()
		if seen, _, err := scan(ctx, 100); len(seen) != 30 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %d rows, and %v", len(seen), err)
		}
	})
}

func TestAResumedStepIsEstimatedByThisRunAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last job.Progress
		ctx := job.WithProgress(t.Context(), job.Rows, func(p job.Progress) { last = p })
		meter := job.NewMeter(ctx, job.Rows, 0)
		meter.Begin("copying", 50, 100)
		time.Sleep(time.Second)
		meter.Count(10)
		job.NewMeter(ctx, job.Tables, 3).Count(1)
		if want := (job.Progress{Step: "copying", Done: 60, Total: 100, Elapsed: time.Second, Left: 4 * time.Second}); last != want {
			t.Errorf("got %+v, want %+v", last, want)
		}
	})
}
