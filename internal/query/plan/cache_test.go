package plan_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/query/plan"
	"github.com/snowshard/snowshard/internal/sql/dialect"
)

func newPlanner() *plan.Planner {
	orders := catalog.TableState{Rule: catalog.Rule{Name: "orders", Period: "year"}.WithDefaults(), First: 2025, Last: 2026}
	c, err := catalog.New(catalog.State{
		Layout: catalog.Layout(idgen.Classic()), Databases: []catalog.Database{{Name: "db0", Shards: []int{0}}},
		Sizes: []int{1}, Ring: []int{0}, RingSizes: []int{1}, Writable: 1, Tables: []catalog.TableState{orders},
	}, 1)
	if err != nil {
		panic(err)
	}
	return plan.NewPlanner(dialect.Dialect{}, c, nil)
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTheCacheStaysWithinItsBytesAndKeepsWhatIsUsed(t *testing.T) {
	const hot = "SELECT * FROM orders WHERE id = ?"
	planner, before := newPlanner(), liveBytes()
	planner.Plan(hot)
	var wg sync.WaitGroup
	for _, text := range []string{
		"SELECT * FROM orders WHERE id IN (?" + strings.Repeat(", ?", 1000) + ")",
		"SELECT * FROM orders WHERE id = 1" + strings.Repeat(" OR id = 1", 500),
	} {
		wg.Go(func() {
			for i := range 200 {
				planner.Plan(fmt.Sprint(text, " LIMIT ", i))
				planner.Plan(hot)
			}
		})
	}
	wg.Wait()
	if held := liveBytes() - before; held > plan.CacheBytes || held < plan.CacheBytes/8 {
		t.Errorf("the cache holds %d bytes, and its limit is %d", held, plan.CacheBytes)
	}
	if _, cached := planner.Plan(hot); !cached {
		t.Error("the plan in constant use was evicted")
	}
}

func TestAHugeTextIsNotCached(t *testing.T) {
	planner, text := newPlanner(), "SELECT '"+strings.Repeat("a", plan.CacheBytes/4)+"'"
	planner.Plan(text)
	if _, cached := planner.Plan(text); cached {
		t.Error("one text took a quarter of the cache")
	}
}

func ExamplePlanner_Plan() {
	planner := newPlanner()
	for _, text := range []string{"SELECT * FROM orders WHERE id = ?", "SELECT * FROM orders", "SELECT orders FROM users"} {
		p, _ := planner.Plan(text)
		fmt.Println("routed:", p.Routed(), "by one ID:", p.Point != nil)
	}
	// Output:
	// routed: true by one ID: true
	// routed: true by one ID: false
	// routed: false by one ID: false
}
