package bench_test

import (
	"fmt"

	"github.com/snowshard/snowshard/internal/testkit/bench"
)

// A machine that slows down as it runs, with one stall, leaves the ratio alone.
func ExampleAlternate() {
	calls := 0
	costing := func(cost float64) func() float64 {
		return func() float64 {
			slowness := float64(1 + calls/2)
			if calls++; calls == 7 {
				slowness *= 100
			}
			return cost * slowness
		}
	}
	fmt.Println(bench.Alternate(costing(1), costing(4)).Ratio)
	// Output: 0.25
}
