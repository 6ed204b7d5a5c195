package job

import (
	"context"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/fleet"
)

// Unit is what a meter counts.
type Unit int

// The units. Only Rows have a rate.
const (
	Tables Unit = iota
	Rows
	// Copied counts the rows of a schema change, whose step is the name of the table.
	Copied
)

// Progress says how far a step of a job has come.
type Progress struct {
	Step        string
	Done, Total int64
	// Elapsed is the time that the step has taken in this run. Left is an estimate of the rest, or zero.
	Elapsed, Left time.Duration
}

type (
	progressKey Unit
	rateKey     struct{}
)

// WithProgress has the meters of a unit call report, one call at a time.
func WithProgress(ctx context.Context, unit Unit, report func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey(unit), report)
}

// WithRate limits the rows that each meter lets pass in a second. Zero is no limit.
func WithRate(ctx context.Context, rowsPerSecond int) context.Context {
	return context.WithValue(ctx, rateKey{}, rowsPerSecond)
}

// Meter follows a job, one step at a time. Count is safe for concurrent use.
type Meter struct {
	// Report passes progress on as it is, and Rate is the limit or zero.
	Report func(Progress)
	Rate   int

	mu          sync.Mutex // guards the fields below, and Count's calls of Report
	at          Progress
	first       int64
	began, last time.Time
}

// NewMeter starts at none of total, with the context's report and rate.
func NewMeter(ctx context.Context, unit Unit, total int) *Meter {
	m := &Meter{Report: func(Progress) {}, at: Progress{Total: int64(total)}, began: time.Now(), last: time.Now()}
	if report, _ := ctx.Value(progressKey(unit)).(func(Progress)); report != nil {
		m.Report = report
	}
	if unit == Rows {
		m.Rate, _ = ctx.Value(rateKey{}).(int)
	}
	return m
}

// Begin starts a step, of which an earlier run may have done some.
func (m *Meter) Begin(step string, done, total int64) {
	m.at, m.first = Progress{Step: step, Done: done, Total: max(done, total)}, done
	m.began, m.last = time.Now(), time.Now()
	m.Report(m.at)
}

// Done is how much of the present step has been counted.
func (m *Meter) Done() int64 { return m.at.Done }

// Count adds work that has just been done.
func (m *Meter) Count(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &m.at
	p.Done += n
	p.Total, p.Elapsed = max(p.Done, p.Total), time.Since(m.began)
	if p.Done > m.first {
		p.Left = time.Duration(float64(p.Elapsed) * float64(p.Total-p.Done) / float64(p.Done-m.first))
	}
	m.Report(*p)
}

// Pace is Count for one goroutine, which it first holds back for as long as the rate asks.
func (m *Meter) Pace(ctx context.Context, n int64) error {
	if m.Rate > 0 {
		if err := fleet.Sleep(ctx, time.Duration(n)*time.Second/time.Duration(m.Rate)-time.Since(m.last)); err != nil {
			return err
		}
	}
	m.last = time.Now()
	m.Count(n)
	return nil
}
