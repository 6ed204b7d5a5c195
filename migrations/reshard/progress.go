package reshard

import (
	"context"
	"time"

	"github.com/snowshard/snowshard/internal/job"
)

// Step is a part of a split or another move.
type Step string

// The steps, in their order.
const (
	Checking   Step = "checking"    // for rows that the split would strand
	Copying    Step = "copying"     // all rows
	Verifying  Step = "verifying"   // by checksums, while changes are followed
	CatchingUp Step = "catching up" // until few changes are left; Total is those of the last round
	Switched   Step = "switched"    // reported once; Elapsed is how long statements paused
	Retiring   Step = "retiring"    // until nothing needs the source
)

// Progress says how far a move has come.
type Progress struct {
	Step Step
	// Done and Total count rows. Total is an estimate.
	Done, Total int64
	// Elapsed is the time that this step has taken in this run. Left is an estimate of the rest, or zero.
	Elapsed, Left time.Duration
}

// WithProgress has a move under the returned context call report, from its own goroutine, at each step and many times within.
func WithProgress(ctx context.Context, report func(Progress)) context.Context {
	if report == nil {
		return job.WithProgress(ctx, job.Rows, nil)
	}
	return job.WithProgress(ctx, job.Rows, func(p job.Progress) { report(Progress{Step(p.Step), p.Done, p.Total, p.Elapsed, p.Left}) })
}

// WithRate limits the rows that a move checks, copies or verifies each second. Zero is no limit.
// Rows that the app changes meanwhile are always copied at once.
func WithRate(ctx context.Context, rowsPerSecond int) context.Context {
	return job.WithRate(ctx, rowsPerSecond)
}
