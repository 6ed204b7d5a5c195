// Package bench compares two pieces of work within one benchmark run.
//
// A machine's speed drifts, so the two take turns, each round gives a ratio,
// and the median ratio is the result.
package bench

import (
	"slices"
	"testing"
	"time"
)

// Rounds is how many times each side runs in one comparison.
const Rounds = 31

// Compare times ours and theirs in alternating rounds, each doing n operations a
// round. It reports each side's median time for one operation, and returns and
// reports as "ratio" the median of ours over theirs.
func Compare(b *testing.B, n int, ours, theirs func(n int)) float64 {
	b.Helper()
	timed := func(work func(int)) func() float64 {
		return func() float64 {
			start := time.Now()
			work(n)
			return float64(time.Since(start)) / float64(n)
		}
	}
	var r Result
	for b.Loop() {
		r = Alternate(timed(ours), timed(theirs))
	}
	b.ReportMetric(r.Ours, "ns/op")
	b.ReportMetric(r.Theirs, "their-ns/op")
	b.ReportMetric(r.Ratio, "ratio")
	return r.Ratio
}

// Result holds the medians of one comparison. Ratio is ours over theirs.
type Result struct{ Ours, Theirs, Ratio float64 }

// Alternate takes any measurement of both sides, after a round to warm up. Each
// side goes first in every other round.
func Alternate(ours, theirs func() float64) Result {
	ours()
	theirs()
	var a, b, ratios [Rounds]float64
	for i := range Rounds {
		if i%2 == 0 {
			a[i], b[i] = ours(), theirs()
		} else {
			b[i], a[i] = theirs(), ours()
		}
		ratios[i] = a[i] / b[i]
	}
	return Result{Ours: Median(a[:]), Theirs: Median(b[:]), Ratio: Median(ratios[:])}
}

// Median returns the middle one of the values, of which there is at least one.
func Median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
