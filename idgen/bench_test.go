//go:build unix

package idgen_test

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/bwmarrin/snowflake"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/testkit/bench"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

// rivals returns a generator that holds a lease, and a bwmarrin/snowflake node
// with as wide a sequence.
func rivals(b *testing.B, l idgen.Layout) (*idgen.Generator, *snowflake.Node) {
	k := testserver.SQLite
	g := start(b, idgen.Config{Layout: l, Worker: sqlstore.Leases(k.Open(b, k.NewDatabase(b)), sqlstore.Config{Driver: k.Driver()})})
	snowflake.NodeBits, snowflake.StepBits = uint8(l.ShardBits+l.WorkerBits), uint8(l.SequenceBits)
	node, err := snowflake.NewNode(0)
	if err != nil {
		b.Fatal(err)
	}
	return g, node
}

func nexts(b *testing.B, g *idgen.Generator) func(n int) {
	return func(n int) {
		for range n {
			if _, err := g.Next(context.Background()); err != nil {
				b.Error(err)
				return
			}
		}
	}
}

func generates(node *snowflake.Node) func(n int) {
	return func(n int) {
		for range n {
			node.Generate()
		}
	}
}

// spread shares n operations among goroutines.
func spread(goroutines int, work func(n int)) func(n int) {
	return func(n int) {
		var wg sync.WaitGroup
		for range goroutines {
			wg.Go(func() { work(n / goroutines) })
		}
		wg.Wait()
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkSustained asks one shard for more than the layout allows.
func BenchmarkSustained(b *testing.B) {
	const ticks = 300
	l := idgen.Classic()
	for _, goroutines := range []int{1, 2, 64} {
		b.Run(fmt.Sprint("goroutines=", goroutines), func(b *testing.B) {
			g, node := rivals(b, l)
			var ours, theirs []float64
			cpuOf := func(work func(int), shares *[]float64) func() float64 {
				return func() float64 {
					cpu, start := cpuTime(b), time.Now()
					spread(goroutines, work)(ticks * l.IDsPerTick())
					*shares = append(*shares, 100*float64(ticks*l.Tick)/float64(time.Since(start)))
					return float64(cpuTime(b) - cpu)
				}
			}
			var r bench.Result
			for b.Loop() {
				r = bench.Alternate(cpuOf(nexts(b, g), &ours), cpuOf(generates(node), &theirs))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(bench.Median(ours), "%-of-cap")
			b.ReportMetric(bench.Median(theirs), "their-%-of-cap")
			b.ReportMetric(r.Ratio, "cpu-ratio")
		})
	}
}

// BenchmarkUncapped has a sequence too wide to fill, so it measures a call alone.
func BenchmarkUncapped(b *testing.B) {
	l := idgen.Classic()
	l.ShardBits, l.WorkerBits, l.SequenceBits = 1, 1, 20
	for _, goroutines := range []int{1, 64} {
		b.Run(fmt.Sprint("goroutines=", goroutines), func(b *testing.B) {
			g, node := rivals(b, l)
			bench.Compare(b, 1<<21, spread(goroutines, nexts(b, g)), spread(goroutines, generates(node)))
		})
	}
}

// BenchmarkFill takes batches of 1,000 from 32 shards in turn, and reports for each ID.
func BenchmarkFill(b *testing.B) {
	l := idgen.Classic()
	g, node := rivals(b, l)
	ids := make([]idgen.ID, 1000)
	bench.Compare(b, 2_000_000, func(n int) {
		for i := range n / len(ids) {
			if err := g.Fill(context.Background(), i%l.Shards(), ids); err != nil {
				b.Fatal(err)
			}
		}
	}, generates(node))
}
