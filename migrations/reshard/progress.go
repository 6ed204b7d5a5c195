package reshard

import (
	"context"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
)

// Step is a part of a split.
type Step string

// The steps, in their order.
const (
	Checking   Step = "checking"    // for rows that the split would strand
	Copying    Step = "copying"     // all rows
	Verifying  Step = "verifying"   // by checksums, while the binary log is followed
	CatchingUp Step = "catching up" // until few changes are left; Total is those of the last round
	Switched   Step = "switched"    // reported once; Elapsed is how long the source's statements paused
	Retiring   Step = "retiring"    // until nothing needs the source
)

// Progress says how far a split has come.
type Progress struct {
	Step Step
	// Done and Total count rows. Total is an estimate.
	Done, Total int64
	// Elapsed is the time that this step has taken in this run. Left is an estimate of the rest, or zero.
	Elapsed, Left time.Duration
}

type (
	progressKey struct{}
	rateKey     struct{}
)

// WithProgress has a split under the returned context call report, from its own goroutine, at each step and many times within.
func WithProgress(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// WithRate limits the rows that a split checks, copies or verifies each second. Zero is no limit.
// Rows that the app changes meanwhile are always copied at once.
func WithRate(ctx context.Context, rowsPerSecond int) context.Context {
	return context.WithValue(ctx, rateKey{}, rowsPerSecond)
}

// meter reports progress, and keeps to the rate.
type meter struct {
	report func(Progress)
	rate   int

	step               Step
	first, done, total int64
	began, last        time.Time
}

func newMeter(ctx context.Context) *meter {
	m := &meter{report: func(Progress) {}}
	if report, _ := ctx.Value(progressKey{}).(func(Progress)); report != nil {
		m.report = report
	}
	m.rate, _ = ctx.Value(rateKey{}).(int)
	return m
}

func (m *meter) begin(step Step, done, total int64) {
	m.step, m.first, m.done, m.total, m.began = step, done, done, total, time.Now()
	m.last = m.began
	m.report(Progress{Step: step, Done: done, Total: max(done, total)})
}

func (m *meter) count(ctx context.Context, rows int64) error {
	if m.rate > 0 {
		if err := fleet.Sleep(ctx, time.Duration(rows)*time.Second/time.Duration(m.rate)-time.Since(m.last)); err != nil {
			return err
		}
	}
	m.done, m.last = m.done+rows, time.Now()
	p := Progress{Step: m.step, Done: m.done, Total: max(m.done, m.total), Elapsed: time.Since(m.began)}
	if m.done > m.first {
		p.Left = time.Duration(float64(p.Elapsed) * float64(p.Total-p.Done) / float64(m.done-m.first))
	}
	m.report(p)
	return nil
}

func (m *meter) switched(pause time.Duration) { m.report(Progress{Step: Switched, Elapsed: pause}) }
